"""Finding phrases.

Reads: the chunks. Shuffles: word counts and adjacent pairs, as the vocabulary and the pairs do.
Gives the driver: the phrases, which each executor then gets once.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strings
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.pairs_stage import count_pairs
from pmivec_spark.counting.vocabulary_stage import count_words
from pmivec_spark.progress import Progress
from pmivec_spark.spark.flows import Flow
from pmivec_spark.text import phrases
from pmivec_spark.text.phrases import Phrases
from pmivec_spark.text.tokenizers import Tokenizer

_SPACE = pa.scalar(" ", pa.large_string())


def find(
    chunks: Flow[Chunk],
    settings: Settings,
    tokenizer: Tokenizer,
    listed_lines: list[str],
    progress: Progress,
    check_tally: Callable[[Counter[str]], None],
) -> Phrases:
    adjacent = settings.changed(items=True, max_vocab=None)
    vocabulary, tally = count_words(chunks, adjacent, Counter(), check_tally)
    own, single = listed(listed_lines, tokenizer if tally["text_rows"] else Tokenizer("whitespace"))
    if single:
        lines = f"{len(single):,} lines of {settings.counts.phrase_list}"
        progress.warn(f"{lines} are not two words or more, such as {single[0][:40]!r}.")
    parts, scores = [own], []
    if settings.counts.phrases:
        tally["pair_events"] = tally["tokens"] // 2  # as many as can be distinct, for the sizes of the shards
        counts = count_pairs(chunks.map(phrases.adjacent), vocabulary, tally, adjacent, None)
        assert counts.detailed
        shared = chunks.engine.share(vocabulary.counts, counts.pairs.held)
        least, threshold = (
            max(settings.vocabulary.min_count, phrases.LEAST_COUNT) * settings.resolution,
            settings.counts.phrase_threshold,
        )
        found = counts.detailed.map(lambda pairs: phrases.scored(pairs, shared(), least, threshold)).collect()
        counts.pairs.release()
        first, second, score = map(np.concatenate, zip(*found, strict=True))
        joined = pc.binary_join_element_wise(
            vocabulary.words.take(first), vocabulary.words.take(second), _SPACE
        )
        parts, scores = [joined, *parts], score.tolist()
    every = pa.concat_arrays(parts)
    scored = pa.array(scores + [None] * (len(every) - len(scores)), pa.float32())
    return Phrases.of(every, scored, tokenizer.name == "chinese" and bool(tally["text_rows"]))


def listed(listed_lines: list[str], tokenizer: Tokenizer) -> tuple[pa.Array, list[str]]:
    """The parts of the user's own phrases, and the lines that are too short to be one."""
    words, codes, offsets = tokenizer.split(lines := strings(listed_lines))
    parts = pc.binary_join(pa.LargeListArray.from_arrays(offsets, words.take(codes)), _SPACE)
    several = np.diff(offsets) > 1
    return parts.filter(pa.array(several)), lines.filter(pa.array(~several)).to_pylist()


def applied(chunks: Flow[Chunk], found: Phrases) -> Flow[Chunk]:
    """A kept flow, which takes the place of `chunks`."""
    shared = chunks.engine.share(found.table, chunks.held)
    return chunks.pipe(lambda own: map(Phrases(shared()).in_chunk, own)).keep()
