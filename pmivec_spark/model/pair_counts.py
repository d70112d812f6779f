"""Counted pairs of a model's words, for comparing with what the model predicts.

A PMI table may be larger than memory, so each method scans it a batch at a time.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import mixed, pack_pair
from pmivec_spark.counting.pairs import Pairs, counted_pmi, sqrt_expected_of
from pmivec_spark.model.search import places_in_groups

if TYPE_CHECKING:
    from pyarrow.dataset import Dataset

# A sample has about this many pairs at most.
SAMPLE_SIZE = 1_000_000
_HASH_RANGE = 2**32


class PairSample(NamedTuple):
    """Some pairs, and the number of pairs that they were drawn from."""

    pairs: Pairs
    total: int


@dataclass
class PairCounts:
    """Each call of `batches` scans all the pairs. A pair's count is its integer weight over `unit`."""

    batches: Callable[[], Iterator[Pairs]]
    marginals: np.ndarray
    unit: int

    @classmethod
    def from_table(
        cls, table: "Dataset", marginals: np.ndarray, unit: int, column: str = "weight"
    ) -> "PairCounts":
        """The counts in one column of a stored PMI table."""

        def batches() -> Iterator[Pairs]:
            for batch in table.to_batches(["a", "b", column], batch_readahead=1, fragment_readahead=1):
                yield pairs_in(batch, column)

        return cls(batches, marginals, unit)

    @cached_property
    def _sqrt_expected(self) -> np.ndarray:
        return sqrt_expected_of(self.marginals)

    def expected(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The count that each pair would have if its two words were independent."""
        return self._sqrt_expected[a] * self._sqrt_expected[b] / self.unit

    def pmi(self, pairs: Pairs) -> np.ndarray:
        """The counted PMI of pairs that came from this table."""
        return counted_pmi(pairs, self._sqrt_expected)

    def count_of(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The count of each pair, whose words may be in either order. It is 0 for a pair never seen."""
        if len(a) == 0:
            return np.zeros(0)
        asked_keys = _pair_keys(np.minimum(a, b), np.maximum(a, b))
        distinct_keys, place_of_asked = np.unique(asked_keys, return_inverse=True)

        weights = np.zeros(len(distinct_keys))
        for pairs in self.batches():
            keys = _pair_keys(pairs.a, pairs.b)
            places = np.minimum(np.searchsorted(distinct_keys, keys), len(distinct_keys) - 1)
            is_asked = distinct_keys[places] == keys
            weights[places[is_asked]] = pairs.weight[is_asked]
        return weights[place_of_asked] / self.unit

    def sample(self, min_count: float = 0) -> PairSample:
        """The pairs counted `min_count` times or more, or about `SAMPLE_SIZE` of them if there are more.

        A hash of each pair decides, and the result is sorted, so it is the same for any partitioning.
        """
        min_weight = min_count * self.unit
        total = sum(int((pairs.weight >= min_weight).sum()) for pairs in self.batches())

        parts = []
        for pairs in self.batches():
            # Each pair's hash gives it a lot from 0 to `total`.
            lots = mixed(_pair_keys(pairs.a, pairs.b)) * (total / _HASH_RANGE)
            is_drawn = (pairs.weight >= min_weight) & (lots < SAMPLE_SIZE)
            parts.append(pairs.take(is_drawn))

        drawn = Pairs(
            np.concatenate([part.a for part in parts]),
            np.concatenate([part.b for part in parts]),
            np.concatenate([part.weight for part in parts]),
        )
        order = np.argsort(_pair_keys(drawn.a, drawn.b))
        return PairSample(drawn.take(order), total)

    def top_pairs(self, words: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of the words, its `top` pairs by counted PMI, as an array of words and one of partners."""
        # A pair must reach this PMI to enter a word's list. It rises once the list is full.
        entry_pmi = np.full(len(self.marginals), np.inf)
        entry_pmi[words] = -np.inf

        best_words = np.empty(0, np.int32)
        best_partners = np.empty(0, np.int32)
        best_pmi = np.empty(0, np.float32)
        for pairs in self.batches():
            pmi = self.pmi(pairs)
            # The table has each pair once, and it may enter the list of either word.
            for word, partner in ((pairs.a, pairs.b), (pairs.b, pairs.a)):
                enters = pmi >= entry_pmi[word]
                best_words = np.append(best_words, word[enters])
                best_partners = np.append(best_partners, partner[enters])
                best_pmi = np.append(best_pmi, pmi[enters])

            order = np.lexsort((best_partners, -best_pmi, best_words))
            ranks = places_in_groups(best_words[order])
            last_of_full_lists = order[ranks == top - 1]
            entry_pmi[best_words[last_of_full_lists]] = best_pmi[last_of_full_lists]

            survivors = order[ranks < top]
            best_words = best_words[survivors]
            best_partners = best_partners[survivors]
            best_pmi = best_pmi[survivors]
        return best_words, best_partners


def pairs_in(batch: pa.RecordBatch, column: str = "weight") -> Pairs:
    """The pairs in a batch of a PMI table."""
    return Pairs(batch["a"].to_numpy(), batch["b"].to_numpy(), batch[column].to_numpy())


def _pair_keys(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Keys that sort as a PMI table does: by b, and then by a."""
    return pack_pair(b, a)
