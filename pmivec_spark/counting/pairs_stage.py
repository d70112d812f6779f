"""The stage that counts the pairs.

Reads: the chunks, and the vocabulary's index, which each executor gets once.
Shuffles: each task's pairs, already summed within the task, as keys of 8 bytes (see `pair_keys.py`). A pair
    goes to the shard of its rarer word. Beside the keys goes the task's share of each word's marginal.
Gives the driver: each word's marginal, once. The pairs stay on the executors.

A word belongs to the shard `id % shards`. With two shards, the pairs (0, 3) and (2, 3) are both summed in
shard 1, while the marginals of the words 0 and 2 are summed in shard 0.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import route
from pmivec_spark.config import SecondWeight, Settings
from pmivec_spark.counting import pair_sums
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.pair_keys import KeyLayout, Keys
from pmivec_spark.counting.pairs import Pairs, sqrt_expected_of
from pmivec_spark.counting.vocabulary import WordCounts, pairs_in, with_exact_counts
from pmivec_spark.counting.word_index import WordIndex
from pmivec_spark.spark import sizing
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage import schemas

_MOST_DEGREE_SHARDS = 64


@dataclass
class Counts:
    """All that a fit needs: the vocabulary table, and every pair once. A count is a weight over `unit`."""

    vocabulary: pa.Table
    pairs: Flow[Pairs]
    pair_count: int
    unit: int
    second_weight_kind: SecondWeight | None = None

    @property
    def marginals(self) -> np.ndarray:
        """For each word, the sum of the weights of its pairs."""
        return self.vocabulary["marginal"].to_numpy()

    @property
    def sqrt_expected(self) -> np.ndarray:
        """See `pairs.sqrt_expected_of`. These are in counts, and not in weights."""
        return sqrt_expected_of(self.marginals / self.unit).astype(np.float32)

    @cached_property
    def degrees(self) -> np.ndarray:
        """For each word, the number of its pairs. The first use runs a Spark job."""
        word_count = len(self.vocabulary)
        shards = min(self.pairs.partitions, _MOST_DEGREE_SHARDS)

        def send(parts: Iterator[Pairs]) -> Iterator[tuple[int, np.ndarray]]:
            degrees = np.zeros(word_count, np.int32)
            for pairs in parts:
                # `np.bincount` would make an array as long as the vocabulary for every part.
                np.add.at(degrees, pairs.a, np.int32(1))
                np.add.at(degrees, pairs.b, np.int32(1))
            return enumerate(np.array_split(degrees, shards))

        summed = self.pairs.pipe(send).shuffle(shards, lambda _, parts: [sum(parts)])
        with summed.owner:
            return np.concatenate(summed.collect())


@dataclass(frozen=True)
class PairCounting:
    """What `count_pairs` is to count."""

    # The second weight that the chunks' pairs have, if any.
    second_weight_kind: SecondWeight | None
    # The integer count of a word that occurs once, and the integer weight of a pair whose count is 1.
    resolution: int
    weight_unit: int
    # How many pairs of tokens the chunks give. It decides the number of shards, unless `partitions` does.
    pair_events: int
    partitions: int | None
    # Whether the chunks are ready totals, in which a task has nothing to sum.
    is_summed: bool = False

    @classmethod
    def of(cls, settings: Settings, tally: Counter[str]) -> "PairCounting":
        """The counting of a corpus that was read with these settings, and gave this tally."""
        return cls(
            second_weight_kind=settings.kind.second_weight_kind,
            resolution=settings.resolution,
            weight_unit=settings.weight_unit,
            pair_events=tally["pair_events"],
            partitions=settings.run.partitions,
        )


class _Marginals(NamedTuple):
    """A task's share of some marginals. `places` are the words' positions among those of their shard."""

    places: np.ndarray
    sums: np.ndarray


class _Shard(NamedTuple):
    """The pairs whose rarer word belongs to one shard, and the marginals of that shard's words."""

    pairs: Pairs
    marginals: np.ndarray


@dataclass(frozen=True)
class _Shuffle:
    """The two sides of the shuffle, which run on the executors."""

    layout: KeyLayout
    shards: int
    is_summed: bool

    def send(self, pairs: Iterator[Pairs]) -> Iterator[tuple[int, Keys | _Marginals]]:
        to_keys = pair_sums.pack_all if self.is_summed else pair_sums.combine
        for keys in to_keys(pairs, self.layout):
            yield from keys.sharded(self.shards)
            ids, sums = keys.marginals()
            for shard, positions in route(ids % self.shards, self.shards):
                yield shard, _Marginals(ids[positions] // self.shards, sums[positions])

    def receive(self, shard: int, messages: Iterator[Keys | _Marginals]) -> list[_Shard]:
        shard_ids = range(shard, self.layout.word_count, self.shards)
        marginals = np.zeros(len(shard_ids), np.int64)

        def received_keys() -> Iterator[Keys]:
            for message in messages:
                if isinstance(message, Keys):
                    yield message
                else:
                    marginals[message.places] += message.sums

        pairs = pair_sums.merge(received_keys(), self.layout)
        return [_Shard(pairs, marginals)]


def count_pairs(chunks: Flow[Chunk], vocabulary: WordCounts, counting: PairCounting) -> Counts:
    """Count the pairs of the vocabulary's words. Spark holds them until `Counts.pairs` is released."""
    engine = chunks.engine
    has_second_weight = counting.second_weight_kind is not None
    shard_count = counting.partitions or sizing.pair_shards(
        vocabulary.counts, counting.pair_events, engine.slots(), has_second_weight
    )
    layout = KeyLayout(len(vocabulary.words), counting.second_weight_kind)
    shuffle = _Shuffle(layout, shard_count, counting.is_summed)

    resources = engine.new_owner()
    index = engine.share(WordIndex.of(vocabulary.words), resources)
    sent = chunks.pipe(lambda some_chunks: shuffle.send(pairs_in(some_chunks, index())))
    shards = sent.shuffle(shard_count, shuffle.receive)
    # The shared vocabulary must last as long as the shards do, since a lost shard is counted again.
    shards.owner.callback(resources.close)
    shards = shards.pin()

    marginals, pair_count = _collect_marginals(shards, layout.word_count)
    table = _vocabulary_table(vocabulary, marginals, counting)
    pairs = shards.map(lambda shard: shard.pairs)
    return Counts(table, pairs, pair_count, counting.weight_unit, counting.second_weight_kind)


def _collect_marginals(shards: Flow[_Shard], word_count: int) -> tuple[np.ndarray, int]:
    """Every word's marginal, and the number of distinct pairs."""
    summaries = shards.map(lambda shard: (shard.marginals, len(shard.pairs.a))).collect()
    marginals = np.empty(word_count, np.int64)
    pair_count = 0
    for number, (shard_marginals, shard_pair_count) in enumerate(summaries):
        marginals[number :: len(summaries)] = shard_marginals
        pair_count += shard_pair_count
    return marginals, pair_count


def _vocabulary_table(vocabulary: WordCounts, marginals: np.ndarray, counting: PairCounting) -> pa.Table:
    whole_counts, remainders = np.divmod(vocabulary.counts, counting.resolution)
    columns = [np.arange(len(marginals)), vocabulary.words, whole_counts, marginals]
    table = pa.table(columns, schemas.VOCABULARY.names).cast(schemas.VOCABULARY)
    # Confidence and lift divide undamped weights by the items' counts, which must then not be rounded.
    if counting.second_weight_kind is SecondWeight.UNDAMPED and remainders.any():
        return with_exact_counts(table, vocabulary.counts / counting.resolution)
    return table
