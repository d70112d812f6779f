"""Word counts from the chunks' dictionaries, and the ids that a vocabulary gives the chunks' words."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import in_groups, route, strings, sum_by
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.pair_keys import KeyLayout
from pmivec_spark.counting.pair_sums import sum_pairs
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.counting.word_index import WordIndex, encode_words

# A task holds about this many dictionary entries before it sums them.
BUFFERED_WORDS = 2_000_000


class WordCounts(NamedTuple):
    """Words, and how often each one occurs."""

    words: pa.Array
    counts: np.ndarray

    @classmethod
    def of(cls, chunk: Chunk) -> "WordCounts":
        return cls(chunk.words, chunk.occurrences)

    def take(self, positions: np.ndarray) -> "WordCounts":
        return WordCounts(self.words.take(positions), self.counts[positions])

    def without_zeros(self) -> "WordCounts":
        return self.take(np.flatnonzero(self.counts))

    def sharded(self, hashes: np.ndarray, shards: int) -> Iterator[tuple[int, "WordCounts"]]:
        """Divide the counts among shards, given a hash for each."""
        for shard, positions in route((hashes % np.uint64(shards)).astype(np.int32), shards):
            yield shard, self.take(positions)

    def most_frequent(self, limit: int | None) -> "WordCounts":
        """Sorted by count. Ties are broken by the word, so that ids depend on nothing but the counts."""
        table = pa.table({"count": self.counts, "word": self.words})
        order = pc.sort_indices(table, [("count", "descending"), ("word", "ascending")])
        return self.take(order.to_numpy()[:limit])


def word_hashes(words: pa.Array) -> np.ndarray:
    """64 bits for each word, the same in every process. Lakes store sums of them, so they cannot change."""
    from pandas.util import hash_array

    return hash_array(words.to_numpy(zero_copy_only=False), categorize=False)


def concatenate_words(parts: list[WordCounts]) -> WordCounts:
    """The parts end to end, with nothing summed."""
    words = pa.concat_arrays([strings([]), *(part.words for part in parts)])
    counts = np.concatenate([np.empty(0, np.int64), *(part.counts for part in parts)])
    return WordCounts(words, counts)


def sum_words(parts: list[WordCounts]) -> WordCounts:
    """Every word once, with the sum of its counts."""
    words, counts = concatenate_words(parts)
    distinct_words, codes = encode_words(words)
    return WordCounts(distinct_words, sum_by(codes, counts, len(distinct_words)))


def combine_words(parts: Iterable[WordCounts]) -> Iterator[WordCounts]:
    """Sum equal words a bufferful at a time. Results may share words."""
    bufferfuls = in_groups(parts, lambda part: len(part.words), BUFFERED_WORDS)
    return map(sum_words, bufferfuls)


def merge_words(parts: Iterable[WordCounts]) -> WordCounts:
    """As `sum_words`, but in memory that grows only with the distinct words."""
    total = concatenate_words([])
    waiting: list[WordCounts] = []
    waiting_words = 0
    for part in parts:
        waiting.append(part)
        waiting_words += len(part.words)
        # Summing only once the waiting parts are as large as the total keeps the time linear.
        if waiting_words >= max(len(total.words), BUFFERED_WORDS):
            total = sum_words([total, *waiting])
            waiting = []
            waiting_words = 0
    return sum_words([total, *waiting])


def ids_in(words: pa.Array, vocabulary: pa.Array) -> np.ndarray:
    """Each word's place in the vocabulary, or -1."""
    return pc.index_in(words, value_set=vocabulary).fill_null(-1).to_numpy()


def split_by_lengths(values: np.ndarray, lengths: list[int]) -> list[np.ndarray]:
    """Consecutive parts of `values` with these lengths."""
    return np.split(values, np.cumsum(lengths)[:-1])


def with_exact_counts(vocabulary: pa.Table, counts: np.ndarray) -> pa.Table:
    """The vocabulary with the column `exact_count`, for baskets whose `count` is a rounded fraction."""
    other_columns = [name for name in vocabulary.schema.names if name != "exact_count"]
    return vocabulary.select(other_columns).append_column("exact_count", pa.array(counts, pa.float64()))


def pairs_in(chunks: Iterable[Chunk], vocabulary: WordIndex) -> Iterator[Pairs]:
    """The chunks' pairs of the vocabulary's words, not yet summed."""
    for chunk in chunks:
        if chunk.size:
            yield from chunk.pairs(vocabulary.ids_of(chunk.words))


def count_pairs_in_process(chunks: Iterable[Chunk], vocabulary: pa.Array) -> Pairs:
    """Every pair of the chunks once, counted in this process, and without any second weight."""
    return sum_pairs(pairs_in(chunks, WordIndex.of(vocabulary)), KeyLayout(len(vocabulary)))
