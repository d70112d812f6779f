"""The vocabulary.

Reads: the chunks' dictionaries. Shuffles: word counts, by a hash of the word.
Gives the driver: the words that reach the minimum count, and the tally of what was read.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pmivec_spark.config import MAX_WORDS, Settings
from pmivec_spark.counting.chunks import Chunk, added_tallies
from pmivec_spark.counting.vocabulary import WordCounts, combine_words, joined, merge_words
from pmivec_spark.errors import InputError, TooLittleError
from pmivec_spark.spark.flows import Flow

_MAX_SHARDS = 1024


def count_words(
    chunks: Flow[Chunk], settings: Settings, tally: Counter[str], check_tally: Callable[[Counter[str]], None]
) -> tuple[WordCounts, Counter[str]]:
    """The vocabulary, most frequent word first; and `tally`, with the chunks' tallies added.

    `check_tally` may refuse the input, before an empty vocabulary is refused for a vaguer reason.
    """
    shards, least = min(chunks.partitions, _MAX_SHARDS), settings.vocabulary.min_count * settings.resolution

    def send(own: Iterator[Chunk]) -> Iterator[tuple[int, Any]]:
        tally: Counter[str] = Counter()

        def dictionaries() -> Iterator[WordCounts]:
            for chunk in own:
                tally.update(chunk.tally)
                if chunk.occurrences.any():  # most of a lake's totals have only pairs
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
        if settings.vocabulary.max_vocab and len(frequent.words) > settings.vocabulary.max_vocab:
            frequent = frequent.most_frequent(settings.vocabulary.max_vocab)
        return [(frequent, tally, int(total.counts.max(initial=0)))]

    counted = chunks.pipe(send).shuffle(shards, receive)
    parts, tallies, highest = zip(*counted.collect(), strict=True)
    counted.release()
    tally = added_tallies([tally, *tallies])
    check_tally(tally)
    vocabulary = joined(parts).most_frequent(settings.vocabulary.max_vocab)
    if not len(vocabulary.words):
        raise TooLittleError(
            f"No word reaches --min-count {settings.vocabulary.min_count:,}: the most frequent one is seen "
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
