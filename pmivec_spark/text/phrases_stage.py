"""The stage that finds phrases: two words that stand side by side far more often than by chance.

Reads: the chunks, before any phrase is joined.
Shuffles: word counts and pairs of adjacent words, as the vocabulary and pairs stages do.
Gives the driver: the phrases, which each executor then gets once.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strings
from pmivec_spark.config import SecondWeight, Settings
from pmivec_spark.counting.chunks import Chunk, Sequences
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.counting.pairs_stage import PairCounting, count_pairs
from pmivec_spark.counting.vocabulary import WordCounts
from pmivec_spark.counting.vocabulary_stage import count_words
from pmivec_spark.progress import Progress
from pmivec_spark.spark.flows import Flow
from pmivec_spark.text.phrases import Phrases
from pmivec_spark.text.tokenizers import Tokenizer

# Two words that met fewer times may have a high PMI by accident, however low --min-count is.
_LEAST_COUNT = 5
_SPACE = pa.scalar(" ", pa.large_string())


class _Bigrams(NamedTuple):
    """The ids of two words in their order, and their score as a phrase."""

    first: np.ndarray
    second: np.ndarray
    score: np.ndarray


def find_phrases(
    chunks: Flow[Chunk],
    settings: Settings,
    tokenizer: Tokenizer,
    listed_lines: list[str],
    progress: Progress,
    check_tally: Callable[[Counter[str]], None],
) -> Phrases:
    """The phrases of the user's list, and with --phrases those that the chunks show."""
    # A word may be too rare for --max-vocab on its own, and still be part of a phrase.
    every_word = replace(settings.vocabulary, max_vocab=None)
    vocabulary, tally = count_words(chunks, every_word, settings.resolution, Counter(), check_tally)
    is_text = bool(tally["text_rows"])

    parts, short_lines = parse_phrase_list(listed_lines, tokenizer if is_text else Tokenizer("whitespace"))
    if short_lines:
        progress.warn(
            f"{len(short_lines):,} lines of {settings.counts.phrase_list} are not two words or more, "
            f"such as {short_lines[0][:40]!r}."
        )
    scores = pa.nulls(len(parts), pa.float32())

    if settings.counts.phrases:
        bigrams = _best_bigrams(chunks, vocabulary, tally["tokens"], settings)
        first_words = vocabulary.words.take(bigrams.first)
        second_words = vocabulary.words.take(bigrams.second)
        parts = pa.concat_arrays([pc.binary_join_element_wise(first_words, second_words, _SPACE), parts])
        scores = pa.concat_arrays([pa.array(bigrams.score.astype(np.float32)), scores])
    return Phrases.of(parts, scores, segmented=is_text and tokenizer.name == "chinese")


def parse_phrase_list(listed_lines: list[str], tokenizer: Tokenizer) -> tuple[pa.Array, list[str]]:
    """The `parts` of the phrases in the user's list, and the lines that are too short to be a phrase."""
    lines = strings(listed_lines)
    words, codes, offsets = tokenizer.split(lines)
    parts = pc.binary_join(pa.LargeListArray.from_arrays(offsets, words.take(codes)), _SPACE)
    is_phrase = np.diff(offsets) > 1
    return parts.filter(pa.array(is_phrase)), lines.filter(pa.array(~is_phrase)).to_pylist()


def _best_bigrams(chunks: Flow[Chunk], vocabulary: WordCounts, tokens: int, settings: Settings) -> _Bigrams:
    """Count each pair of adjacent words in both of its orders, and keep those that score as phrases."""
    counting = PairCounting(
        second_weight_kind=SecondWeight.FORWARD,
        resolution=settings.resolution,
        weight_unit=settings.resolution,
        # There is one pair for each token, and the number of shards is doubled for a second weight.
        pair_events=tokens // 2,
        partitions=settings.run.partitions,
    )
    pairs = count_pairs(chunks.map(_only_adjacent_pairs), vocabulary, counting).pairs

    word_counts = chunks.engine.share(vocabulary.counts, pairs.owner)
    least_weight = max(settings.vocabulary.min_count, _LEAST_COUNT) * settings.resolution
    threshold = settings.counts.phrase_threshold
    by_shard = pairs.map(
        lambda shard: _score_bigrams(shard, word_counts(), least_weight, threshold)
    ).collect()
    pairs.release()
    return _Bigrams(
        np.concatenate([bigrams.first for bigrams in by_shard]),
        np.concatenate([bigrams.second for bigrams in by_shard]),
        np.concatenate([bigrams.score for bigrams in by_shard]),
    )


def _only_adjacent_pairs(chunk: Chunk) -> Chunk:
    """The chunk with a window of 1, and pairs that remember which word came first."""
    if not isinstance(chunk, Sequences):
        return chunk
    return replace(chunk, slope=np.ones(1, np.int64), second_weight_kind=SecondWeight.FORWARD)


def _score_bigrams(pairs: Pairs, word_counts: np.ndarray, least_weight: int, threshold: float) -> _Bigrams:
    """The bigrams whose normalised PMI reaches the threshold. Weights and word counts are in one unit.

    The score is log(P(ab) / (P(a) P(b))) / −log P(ab), which is 1 for two words that never part.
    """
    forward = pairs.second_weight
    assert forward is not None
    weight = np.append(forward, pairs.weight - forward)
    is_frequent = weight >= least_weight
    first = np.append(pairs.a, pairs.b)[is_frequent]
    second = np.append(pairs.b, pairs.a)[is_frequent]
    weight = weight[is_frequent]

    total = word_counts.sum(dtype=float)
    pmi = np.log(weight * total / word_counts[first] / word_counts[second])
    score = pmi / np.log(total / weight)
    is_phrase = score >= threshold
    return _Bigrams(first[is_phrase], second[is_phrase], score[is_phrase])


def join_phrases(chunks: Flow[Chunk], phrases: Phrases) -> Flow[Chunk]:
    """The chunks with their phrases joined, as a kept flow that takes the place of `chunks`."""
    table = chunks.engine.share(phrases.table, chunks.owner)
    return chunks.pipe(lambda some_chunks: map(Phrases(table()).in_chunk, some_chunks)).keep()
