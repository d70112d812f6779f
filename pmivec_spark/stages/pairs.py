"""Pair counts.

Reads: the chunks. Shuffles: pairs, already summed within each task, by their rarer word; and beside
them each task's share of the marginals. Gives the driver: each word's marginal, once.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..cluster import sizing
from ..config import Settings
from ..errors import InputError
from ..kernels.arrays import route
from ..kernels.counting.chunks import Chunk
from ..kernels.counting.pairs import Keys, Pairs, chance_of, combine, merge
from ..kernels.counting.vocabulary import WordCounts, pairs_in
from ..spark.flows import Flow
from ..storage import schemas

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

    @property
    def marginals(self) -> np.ndarray:
        return self.vocabulary["marginal"].to_numpy()

    @property
    def chance(self) -> np.ndarray:
        return chance_of(self.marginals / self.unit).astype(np.float32)


class _Shard(NamedTuple):
    pairs: Pairs
    marginals: np.ndarray  # of every word whose id leaves the shard's number as remainder


def count_pairs(
    chunks: Flow[Chunk], vocabulary: WordCounts, tally: Counter[str], settings: Settings,
    if_none: str = NO_PAIRS,
) -> Counts:  # fmt: skip
    engine, size = chunks.engine, len(vocabulary.words)
    shards = settings.partitions or sizing.pair_shards(
        vocabulary.counts, tally["pair_events"], engine.slots()
    )
    held = engine.holder()
    words = engine.share(vocabulary.words, held)

    def send(own: Iterator[Chunk]) -> Iterator[tuple[int, Any]]:
        for keys in combine(pairs_in(own, words()), size):
            yield from keys.sharded(shards)
            ids, sums = keys.marginals(size)
            yield from ((shard, (ids[at] // shards, sums[at])) for shard, at in route(ids % shards, shards))

    def receive(shard: int, parts: Iterator[Any]) -> list[_Shard]:
        marginals = np.zeros(len(range(shard, size, shards)), np.int64)

        def keys() -> Iterator[Keys]:
            for part in parts:
                if isinstance(part, Keys):
                    yield part
                else:
                    marginals[part[0]] += part[1]

        return [_Shard(merge(keys(), size), marginals)]

    merged = chunks.pipe(send).shuffle(shards, receive)
    merged.held.callback(held.close)  # not sooner: a lost shard is counted again
    merged = merged.pin()
    marginals, pair_count = np.empty(size, np.int64), 0
    for shard, (own, pairs) in enumerate(merged.map(lambda s: (s.marginals, len(s.pairs.a))).collect()):
        marginals[shard::shards], pair_count = own, pair_count + pairs
    if not pair_count:
        raise InputError(if_none)
    columns = [np.arange(size), vocabulary.words, vocabulary.counts // settings.resolution, marginals]
    table = pa.table(columns, schemas.VOCABULARY.names).cast(schemas.VOCABULARY)
    return Counts(table, merged.map(lambda shard: shard.pairs), pair_count, settings.weight_unit)
