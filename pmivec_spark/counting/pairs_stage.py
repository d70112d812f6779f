"""Pair counts.

Reads: the chunks. Shuffles: pairs, already summed within each task, by their rarer word; and beside
them each task's share of the marginals. Gives the driver: each word's marginal, once.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import route
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.pairs import (
    Detailed,
    Keys,
    Pairs,
    combine,
    folded,
    keys_of_distinct,
    merge,
    merge_distinct,
    sqrt_expected_of,
)
from pmivec_spark.counting.vocabulary import WordCounts, pairs_in, with_exact_counts
from pmivec_spark.errors import TooLittleError
from pmivec_spark.spark import sizing
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage import schemas

_DEGREE_SHARDS = 64
NO_PAIRS = (
    "There are no pairs: no two different words of the vocabulary are near each other in a row. "
    "Put whole sentences or sequences on each row, or lower --min-count."
)


@dataclass
class Counts:
    """All that a fit needs. `vocabulary` is the table of that name; a count is a weight over `unit`."""

    vocabulary: pa.Table
    pairs: Flow[Pairs]
    pair_count: int
    unit: int
    detailed: Flow[Detailed] | None = None  # the same pairs, if they are of items
    second_weight_kind: str | None = None

    @cached_property
    def degrees(self) -> np.ndarray:
        """How many partners each word has."""
        size, shards = len(self.vocabulary), min(self.pairs.partitions, _DEGREE_SHARDS)

        def send(own: Iterator[Pairs]) -> Iterator[tuple[int, np.ndarray]]:
            degrees = np.zeros(size, np.int32)
            for ids in (ids for pairs in own for ids in pairs[:2]):
                degrees += np.bincount(ids, minlength=size)
            return enumerate(np.array_split(degrees, shards))

        summed = self.pairs.pipe(send).shuffle(shards, lambda _, parts: [sum(parts)])
        with summed.held:
            return np.concatenate(summed.collect())

    @property
    def marginals(self) -> np.ndarray:
        return self.vocabulary["marginal"].to_numpy()

    @property
    def sqrt_expected(self) -> np.ndarray:
        return sqrt_expected_of(self.marginals / self.unit).astype(np.float32)


class _Shard(NamedTuple):
    pairs: Any  # `Pairs`, or `Detailed`
    marginals: np.ndarray  # of every word whose id leaves the shard's number as remainder


def count_pairs(
    chunks: Flow[Chunk], vocabulary: WordCounts, tally: Counter[str], settings: Settings,
    if_none: str | None = NO_PAIRS, totals_unit: int | None = None,
) -> Counts:  # fmt: skip
    """With `totals_unit`, the chunks are a lake's totals: each pair once, with weights in that unit."""
    engine, size = chunks.engine, len(vocabulary.words)
    shards = settings.run.partitions or sizing.pair_shards(
        vocabulary.counts, tally["pair_events"], engine.slots(), bool(settings.kind.second_weight_kind)
    )
    held, second_weight_kind = engine.holder(), settings.kind.second_weight_kind
    words = engine.share(vocabulary.words, held)

    def send(own: Iterator[Chunk]) -> Iterator[tuple[int, Any]]:
        for keys in (keys_of_distinct if totals_unit else combine)(pairs_in(own, words()), size):
            yield from keys.sharded(shards, bool(second_weight_kind))
            ids, sums = (keys.ascending() if second_weight_kind == "undamped" else keys).marginals(size)
            yield from ((shard, (ids[at] // shards, sums[at])) for shard, at in route(ids % shards, shards))

    def receive(shard: int, parts: Iterator[Any]) -> list[_Shard]:
        marginals = np.zeros(len(range(shard, size, shards)), np.int64)

        def keys() -> Iterator[Keys]:
            for part in parts:
                if isinstance(part, Keys):
                    yield part
                else:
                    marginals[part[0]] += part[1]

        pairs = (merge_distinct if totals_unit else merge)(keys(), size)
        return [_Shard(folded(pairs, second_weight_kind) if second_weight_kind else pairs, marginals)]

    merged = chunks.pipe(send).shuffle(shards, receive)
    merged.held.callback(held.close)  # not sooner: a lost shard is counted again
    merged = merged.pin()
    marginals, pair_count = np.empty(size, np.int64), 0
    for shard, (own, pairs) in enumerate(merged.map(lambda s: (s.marginals, len(s.pairs.a))).collect()):
        marginals[shard::shards], pair_count = own, pair_count + pairs
    if if_none and not pair_count:
        raise TooLittleError(if_none)
    columns = [np.arange(size), vocabulary.words, vocabulary.counts // settings.resolution, marginals]
    table = pa.table(columns, schemas.VOCABULARY.names).cast(schemas.VOCABULARY)
    if second_weight_kind == "undamped" and (vocabulary.counts % settings.resolution).any():
        table = with_exact_counts(table, vocabulary.counts / settings.resolution)
    unit = totals_unit or settings.weight_unit
    return counts_of(table, merged.map(lambda shard: shard.pairs), pair_count, unit, second_weight_kind)


def counts_of(
    vocabulary: pa.Table, pairs: Flow[Any], pair_count: int, unit: int, second_weight_kind: str | None
) -> Counts:
    if second_weight_kind:
        return Counts(vocabulary, pairs.map(Detailed.plain), pair_count, unit, pairs, second_weight_kind)
    return Counts(vocabulary, pairs, pair_count, unit)
