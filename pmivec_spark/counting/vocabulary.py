"""Word counts from the chunks' dictionaries, and the ids that the vocabulary gives their words."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import in_groups, route, strings, sum_by
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.pairs import Keys, Pairs, folded, merge

BUFFERED_WORDS = 2_000_000
BUFFERED_TOKENS = 32_000_000


class WordCounts(NamedTuple):
    words: pa.Array
    counts: np.ndarray

    def take(self, positions: np.ndarray) -> "WordCounts":
        return WordCounts(self.words.take(positions), self.counts[positions])

    def sharded(self, shards: int) -> Iterator[tuple[int, "WordCounts"]]:
        shard_of = (word_hashes(self.words) % np.uint64(shards)).astype(np.int32)
        return ((shard, self.take(positions)) for shard, positions in route(shard_of, shards))

    def most_frequent(self, limit: int | None) -> "WordCounts":
        """Ties are broken by the word, so that ids depend on nothing but the counts."""
        table = pa.table({"count": self.counts, "word": self.words})
        order = pc.sort_indices(table, [("count", "descending"), ("word", "ascending")])
        return self.take(order.to_numpy()[:limit])


def word_hashes(words: pa.Array) -> np.ndarray:
    """64 bits a word, the same in every process. Lakes store sums of them, so they may never change."""
    from pandas.util import hash_array

    return hash_array(words.to_numpy(zero_copy_only=False), categorize=False)


def joined(parts: Iterable[WordCounts]) -> WordCounts:
    words, counts = zip(WordCounts(strings([]), np.empty(0, np.int64)), *parts, strict=True)
    return WordCounts(pa.concat_arrays(words), np.concatenate(counts))


def summed(parts: list[WordCounts]) -> WordCounts:
    words, counts = joined(parts)
    encoded = words.dictionary_encode()
    return WordCounts(encoded.dictionary, sum_by(encoded.indices.to_numpy(), counts, len(encoded.dictionary)))


def combine_words(parts: Iterable[WordCounts]) -> Iterator[WordCounts]:
    """Sum equal words a bufferful at a time. Results may share words."""
    return map(summed, in_groups(parts, lambda part: len(part.words), BUFFERED_WORDS))


def merge_words(parts: Iterable[WordCounts]) -> WordCounts:
    total = joined([])
    waiting: list[WordCounts] = []
    for part in parts:  # summing only once the waiting parts match the total keeps the time linear
        waiting.append(part)
        if sum(len(each.words) for each in waiting) >= max(len(total.words), BUFFERED_WORDS):
            total, waiting = summed([total, *waiting]), []
    return summed([total, *waiting])


def ids_in(words: pa.Array, vocabulary: pa.Array) -> np.ndarray:
    """Each word's place in the vocabulary, or -1."""
    return pc.index_in(words, value_set=vocabulary).fill_null(-1).to_numpy()


def with_exact_counts(vocabulary: pa.Table, counts: np.ndarray) -> pa.Table:
    """For baskets that are weighted or faded, whose `count` is rounded."""
    others = [name for name in vocabulary.schema.names if name != "exact_count"]
    return vocabulary.select(others).append_column("exact_count", pa.array(counts, pa.float64()))


def with_ids(chunks: Iterable[Chunk], vocabulary: pa.Array) -> Iterator[tuple[Chunk, np.ndarray]]:
    """Each look-up hashes the whole vocabulary, so chunks share one until they are as large."""
    for group in in_groups(
        chunks, lambda c: max(len(c.words) / len(vocabulary), c.size / BUFFERED_TOKENS), 1
    ):
        ids = ids_in(pa.concat_arrays([chunk.words for chunk in group]), vocabulary)
        yield from zip(
            group, np.split(ids, np.cumsum([len(chunk.words) for chunk in group])[:-1]), strict=True
        )


def pairs_in(chunks: Iterable[Chunk], vocabulary: pa.Array) -> Iterator[Pairs]:
    return (pairs for chunk, ids in with_ids(chunks, vocabulary) for pairs in chunk.pairs(ids))


def count_here(chunks: Iterable[Chunk], vocabulary: pa.Array, second_weight_kind: str | None = None) -> Pairs:
    """All the pairs, counted in this process."""
    size = len(vocabulary)
    kinds = set()

    def noted() -> Iterator[Chunk]:
        for chunk in chunks:
            kinds.add(chunk.second_weight_kind)
            yield chunk

    merged = merge((Keys.of(pairs, size) for pairs in pairs_in(noted(), vocabulary)), size)
    second_weight_kind = next(filter(None, kinds), None)
    return folded(merged, second_weight_kind).plain() if second_weight_kind else merged
