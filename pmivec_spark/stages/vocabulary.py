"""The vocabulary.

Reads: the chunks' dictionaries. Shuffles: word counts, by a hash of the word.
Gives the driver: the words that reach the minimum count, and the tally of what was read.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..config import MAX_WORDS, Settings
from ..errors import InputError
from ..kernels.counting.chunks import Chunk
from ..kernels.counting.vocabulary import WordCounts, combine_words, joined, merge_words
from ..kernels.text.lookouts import DOUBT
from ..kernels.text.pieces import COMPLAINT
from ..progress import Progress
from ..spark.flows import Flow

_MAX_SHARDS = 1024


def count_words(
    chunks: Flow[Chunk], settings: Settings, progress: Progress, tally: Counter[str]
) -> tuple[WordCounts, Counter[str]]:
    """The vocabulary, most frequent word first; and `tally`, with the chunks' tallies added."""
    shards, least = min(chunks.partitions, _MAX_SHARDS), settings.min_count * settings.resolution

    def send(own: Iterator[Chunk]) -> Iterator[tuple[int, Any]]:
        tally: Counter[str] = Counter()

        def dictionaries() -> Iterator[WordCounts]:
            for chunk in own:
                tally.update(chunk.tally)
                yield WordCounts(chunk.words, chunk.occurrences)

        yield from (addressed for part in combine_words(dictionaries()) for addressed in part.sharded(shards))
        yield 0, tally

    def receive(_: int, parts: Iterator[Any]) -> list[tuple[WordCounts, Counter[str], int]]:
        tally: Counter[str] = Counter()

        def word_counts() -> Iterator[WordCounts]:
            for part in parts:
                if isinstance(part, WordCounts):
                    yield part
                else:
                    tally.update(part)

        total = merge_words(word_counts())
        tally["distinct_words"] = int(np.count_nonzero(total.counts))
        tally["occurrences"] = int(total.counts.sum())
        frequent = total.take(np.flatnonzero(total.counts >= least))
        if settings.max_vocab and len(frequent.words) > settings.max_vocab:
            frequent = frequent.most_frequent(settings.max_vocab)
        return [(frequent, tally, int(total.counts.max(initial=0)))]

    counted = chunks.pipe(send).shuffle(shards, receive)
    parts, tallies, highest = zip(*counted.collect(), strict=True)
    counted.release()
    tally = tally.copy()
    for each in tallies:
        tally.update(each)
    check_tally(tally, progress)
    vocabulary = joined(parts).most_frequent(settings.max_vocab)
    if not len(vocabulary.words):
        raise InputError(
            f"No word reaches --min-count {settings.min_count:,}: the most frequent one is seen "
            f"{max(highest) / settings.resolution:,.12g} times. Lower --min-count, or give more input."
        )
    if len(vocabulary.words) > MAX_WORDS:
        raise InputError(
            f"{len(vocabulary.words):,} words pass the limit of {MAX_WORDS:,}. Raise --min-count."
        )
    tally["words"] = len(vocabulary.words)
    tally["rare_words"] = tally.pop("distinct_words") - tally["words"]
    tally["rare_tokens"] = (tally.pop("occurrences") - int(vocabulary.counts.sum())) // settings.resolution
    return vocabulary, tally


def check_tally(tally: Counter[str], progress: Progress) -> None:
    """Refuse input that holds nothing or too much, and warn of input that looks misread."""
    complaints = sorted(key for key in tally if key.startswith(COMPLAINT))
    for key in complaints:
        del tally[key]
    complaint = complaints[0].removeprefix(COMPLAINT) if complaints else None
    for key in sorted(key for key in tally if key.startswith(DOUBT)):
        progress.warn(key.removeprefix(DOUBT))
        del tally[key]
    if not tally["tokens"] and not tally["pair_events"]:
        if tally["held_out_items"]:
            raise InputError("Every event comes after --hold-out-after. Give a later date.")
        reason = "has a weight of 0 or null, or is empty" if tally["weightless_rows"] else "is null or empty"
        reason = "pairs a word with itself, or is empty" if tally["self_pairs"] else reason
        reason = (
            "lacks an item, a group or a time" if tally["groupless_rows"] + tally["untimed_rows"] else reason
        )
        rows = f"each of its {tally['rows']:,} rows {reason}" if tally["rows"] else "it has no rows"
        raise InputError(complaint or f"The input is empty: {rows}. Check the path and --column.")
    if complaint:
        progress.warn(f"Rows were skipped as empty: {complaint}")
    if (
        tally["untimed_rows"] + tally["groupless_rows"] + tally["itemless_rows"] + tally["surplus_events"]
        > tally["rows"] / 2
        > 0
        and tally["groups"]
    ):
        progress.warn(
            "Over half of the events make no pairs. The summary says why; check the columns and --max-group."
        )
    if tally["weight_bound"] >= 2**62:
        raise InputError("The weights add up to more than 64-bit counts can hold. Divide them by a constant.")
    if tally["han_clauses"] > tally["tokens"] / 20:
        progress.warn(
            "This looks like Chinese text, and whole clauses are taken for words. Use --tokenizer chinese."
        )
