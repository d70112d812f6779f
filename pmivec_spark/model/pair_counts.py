"""Counted pairs over a model's words, read a batch at a time so that memory stays bounded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pmivec_spark.arrays import mixed, pack_pair
from pmivec_spark.counting.pairs import Pairs, counted_pmi, sqrt_expected_of

WELL_COUNTED = 10
CHECKED_PAIRS = 1_000_000


@dataclass
class PairCounts:
    """A pair's count is its weight over `unit`."""

    batches: Callable[[], Iterator[Pairs]]
    marginals: np.ndarray
    unit: int

    @classmethod
    def stored(cls, table: Any, marginals: np.ndarray, unit: int) -> "PairCounts":
        """`table` is a PMI table, as a pyarrow dataset."""

        def batches() -> Iterator[Pairs]:
            for batch in table.to_batches(list(Pairs._fields), batch_readahead=1, fragment_readahead=1):
                yield Pairs(*(column.to_numpy() for column in batch.columns))

        return cls(batches, marginals, unit)

    @cached_property
    def chance(self) -> np.ndarray:
        return sqrt_expected_of(self.marginals)

    def expected(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self.chance[a] * self.chance[b] / self.unit

    def pmi(self, pairs: Pairs) -> np.ndarray:
        return counted_pmi(pairs, self.chance)

    def at(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The count of each pair, in either order."""
        wanted, places = np.unique(_keys(np.minimum(a, b), np.maximum(a, b)), return_inverse=True)
        weights = np.zeros(len(wanted))
        for pairs in self.batches() if len(wanted) else ():
            keys = _keys(pairs.a, pairs.b)
            nearest = np.minimum(np.searchsorted(wanted, keys), len(wanted) - 1)
            found = wanted[nearest] == keys
            weights[nearest[found]] = pairs.weight[found]
        return weights[places] / self.unit

    def sample(self, least: float = 0) -> tuple[Pairs, int]:
        """The pairs counted `least` times or more, and their number. Past a million, a hash picks some."""
        least *= self.unit
        total = sum(int((pairs.weight >= least).sum()) for pairs in self.batches())
        drawn = []
        for a, b, weight in self.batches():
            kept = (weight >= least) & (mixed(_keys(a, b)) * (total / 2**32) < CHECKED_PAIRS)
            drawn.append((a[kept], b[kept], weight[kept]))
        a, b, weight = map(np.concatenate, zip(*drawn, strict=True))
        order = np.argsort(_keys(a, b))  # the same for any partitions
        return Pairs(a[order], b[order], weight[order]), total

    def best(self, words: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of the words, its `top` pairs by counted PMI."""
        bar = np.full(len(self.marginals), np.inf)
        bar[words] = -np.inf
        word, partner, score = (np.empty(0, kind) for kind in ("i", "i", "f"))
        for pairs in self.batches():
            own, other, pmi = np.append(pairs.a, pairs.b), np.append(pairs.b, pairs.a), self.pmi(pairs)
            new = np.flatnonzero(np.tile(pmi, 2) >= bar[own])
            word, partner = np.append(word, own[new]), np.append(partner, other[new])
            score = np.append(score, pmi[new % len(pmi)])
            order = np.lexsort((partner, -score, word))
            rank = np.arange(len(order)) - np.searchsorted(word[order], word[order])
            bar[word[order[rank == top - 1]]] = score[order[rank == top - 1]]
            word, partner, score = (each[order[rank < top]] for each in (word, partner, score))
        return word, partner


def _keys(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return pack_pair(b, a)
