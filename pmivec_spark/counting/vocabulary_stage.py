"""The stage that counts the words, and chooses the vocabulary.

Reads: the chunks' dictionaries, and not their tokens.
Shuffles: word counts, by a hash of the word.
Gives the driver: the words that reach the minimum count, and the tally of what was read.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.config import MAX_WORDS, VocabularySettings
from pmivec_spark.counting.chunks import Chunk, add_tallies
from pmivec_spark.counting.vocabulary import (
    WordCounts,
    combine_words,
    concatenate_words,
    merge_words,
    with_exact_counts,
)
from pmivec_spark.counting.word_index import WordIndex, quick_hashes
from pmivec_spark.errors import InputError, TooLittleError
from pmivec_spark.spark.flows import Flow

_MOST_SHARDS = 1024
# A task sends its word counts to their shards, and its tally to the first one.
_Message = WordCounts | Counter[str]


class _Shard(NamedTuple):
    """The frequent words of one shard, and figures of all its words."""

    frequent: WordCounts
    distinct_words: int
    occurrences: int
    highest_count: int
    tally: Counter[str]


def count_words(
    chunks: Flow[Chunk],
    settings: VocabularySettings,
    resolution: int,
    tally: Counter[str],
    check_tally: Callable[[Counter[str]], None],
) -> tuple[WordCounts, Counter[str]]:
    """The vocabulary, most frequent word first; and `tally`, with the chunks' tallies added.

    `resolution` is the count of a word that occurs once. `check_tally` may refuse the input, before an
    empty vocabulary is refused for a vaguer reason.
    """
    shard_count = min(chunks.partitions, _MOST_SHARDS)
    sent = chunks.pipe(lambda some_chunks: _send(some_chunks, shard_count))
    received = sent.shuffle(shard_count, lambda _, messages: [_receive(messages, settings, resolution)])
    # The shards are freed before the sort, so that the driver holds two copies of the words and not three.
    whole = _join_shards(received.collect())
    received.release()

    tally = add_tallies([tally, whole.tally])
    check_tally(tally)
    vocabulary = whole.frequent.most_frequent(settings.max_vocab)
    _check_size(len(vocabulary.words), settings.min_count, whole.highest_count / resolution)

    rare_occurrences = whole.occurrences - int(vocabulary.counts.sum())
    tally["words"] = len(vocabulary.words)
    tally["rare_words"] = whole.distinct_words - len(vocabulary.words)
    tally["rare_tokens"] = rare_occurrences // resolution
    return vocabulary, tally


def _send(chunks: Iterator[Chunk], shard_count: int) -> Iterator[tuple[int, _Message]]:
    tally: Counter[str] = Counter()

    def dictionaries() -> Iterator[WordCounts]:
        for chunk in chunks:
            tally.update(chunk.tally)
            # Most chunks of ready totals have only pairs, and their words are counted in other chunks.
            if chunk.occurrences.any():
                yield WordCounts.of(chunk)

    for counts in combine_words(dictionaries()):
        yield from counts.sharded(quick_hashes(counts.words), shard_count)
    yield 0, tally


def _receive(messages: Iterator[_Message], settings: VocabularySettings, resolution: int) -> _Shard:
    tally: Counter[str] = Counter()

    def word_counts() -> Iterator[WordCounts]:
        for message in messages:
            if isinstance(message, WordCounts):
                yield message
            else:
                tally.update(message)

    total = merge_words(word_counts())
    frequent = total.take(np.flatnonzero(total.counts >= settings.min_count * resolution))
    # The driver sorts all the words, which is several times quicker if each shard's are in order.
    frequent = frequent.most_frequent(settings.max_vocab)
    return _Shard(
        frequent=frequent,
        distinct_words=int(np.count_nonzero(total.counts)),
        occurrences=int(total.counts.sum()),
        highest_count=int(total.counts.max(initial=0)),
        tally=tally,
    )


def _join_shards(shards: list[_Shard]) -> _Shard:
    return _Shard(
        frequent=concatenate_words([shard.frequent for shard in shards]),
        distinct_words=sum(shard.distinct_words for shard in shards),
        occurrences=sum(shard.occurrences for shard in shards),
        highest_count=max(shard.highest_count for shard in shards),
        tally=add_tallies(shard.tally for shard in shards),
    )


def _check_size(word_count: int, min_count: int, highest_count: float) -> None:
    if not word_count:
        raise TooLittleError(
            f"No word reaches --min-count {min_count:,}: the most frequent one is seen "
            f"{highest_count:,.12g} times. Lower --min-count, or give more input."
        )
    if word_count > MAX_WORDS:
        raise InputError(f"{word_count:,} words pass the limit of {MAX_WORDS:,}. Raise --min-count.")


def add_exact_counts(vocabulary: pa.Table, fractional_counts: Flow[WordCounts]) -> pa.Table:
    """The vocabulary with these counts as its `exact_count`. The flow has each word at most once."""
    engine = fractional_counts.engine
    with engine.new_owner() as resources:
        index = engine.share(WordIndex.of(strings(vocabulary["word"])), resources)
        by_task = fractional_counts.pipe(lambda parts: [_by_id(list(parts), index())]).collect()
    exact_counts = np.zeros(len(vocabulary))
    for ids, counts in by_task:
        exact_counts[ids] += counts
    return with_exact_counts(vocabulary, exact_counts)


def _by_id(parts: list[WordCounts], vocabulary: WordIndex) -> tuple[np.ndarray, np.ndarray]:
    """The ids of those words that the vocabulary has, and their counts."""
    words, counts = concatenate_words(parts)
    ids = vocabulary.ids_of(words)
    is_known = ids >= 0
    return ids[is_known], counts[is_known]
