"""Which pairs' PMI rose or fell beyond chance between two versions.

If a pair's PMI has not changed, its two counts stand in the same ratio as its two expected counts, which
follow from its words' own counts. A G-test says how far they are from that. It takes the versions for
independent samples, which they are not if they share batches, and so it errs towards silence.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import pack_pair, unpack_pair
from pmivec_spark.model.pair_counts import PairCounts
from pmivec_spark.model.stored import StoredModel

# A pair is tested if it has this count in either version.
_LEAST_COUNT = 5
# This is the chance that any at all of the pairs that are shown changed by chance alone.
_FALSE_ALARM_RATE = 0.05
# To bound the memory, only about this many of a version's pairs are tested: those with the highest counts.
_MOST_PAIRS = 3_000_000


class PairTests(NamedTuple):
    """The pairs of the new model's rows `a` and `b`. `pmi` has an old row and a new one."""

    a: np.ndarray
    b: np.ndarray
    pmi: np.ndarray
    # This is the signed root of G. It is positive for a rise, and standard normal if nothing changed.
    z: np.ndarray

    def significant(self, direction: int) -> np.ndarray:
        """The places of the pairs that rose (1) or fell (-1) beyond chance, the surest first."""
        # The test is two-sided, with Bonferroni's correction for the number of pairs.
        threshold = -NormalDist().inv_cdf(_FALSE_ALARM_RATE / 2 / max(len(self.z), 1))
        scores = direction * self.z
        places = np.flatnonzero(scores > threshold)
        return places[np.argsort(-scores[places])]


def compare_pairs(
    old: StoredModel, new: StoredModel, rows_in_old: np.ndarray, rows_in_new: np.ndarray
) -> PairTests:
    """`rows_in_old` has the old row of each new word, or -1, and `rows_in_new` the reverse."""
    old_counts = old.training_counts()
    new_counts = new.training_counts()
    if not (old_counts and new_counts):
        no_rows = np.empty(0, np.int64)
        return PairTests(no_rows, no_rows, pmi=np.empty((2, 0)), z=np.empty(0))

    new_rows_if_shared = np.where(rows_in_old < 0, -1, np.arange(len(new)))
    keys = np.union1d(
        _frequent_pair_keys(old_counts, rows_in_new), _frequent_pair_keys(new_counts, new_rows_if_shared)
    )
    b, a = unpack_pair(keys)
    counts = np.array([old_counts.count_of(rows_in_old[a], rows_in_old[b]), new_counts.count_of(a, b)])
    expected = np.array([old_counts.expected(rows_in_old[a], rows_in_old[b]), new_counts.expected(a, b)])
    with np.errstate(all="ignore"):
        pmi = np.log(counts / expected)
    return PairTests(a, b, pmi, _signed_root_of_g(counts, expected))


def _signed_root_of_g(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """G = 2 Σ count × ln(count / count if unchanged), over the two versions."""
    with np.errstate(all="ignore"):
        if_unchanged = expected * counts.sum(axis=0) / expected.sum(axis=0)
        terms = np.where(counts > 0, counts * np.log(counts / if_unchanged), 0)
    g = np.maximum(2 * terms.sum(axis=0), 0)
    return np.sign(counts[1] - if_unchanged[1]) * np.sqrt(g)


def _frequent_pair_keys(counts: PairCounts, new_rows: np.ndarray) -> np.ndarray:
    """The keys of one version's frequent pairs. `new_rows` renumbers its words, with -1 to leave one out."""
    keys = np.empty(0, np.int64)
    weights = np.empty(0, np.int64)
    least_weight = _LEAST_COUNT * counts.unit
    for pairs in counts.batches():
        frequent = np.flatnonzero(pairs.weight >= least_weight)
        a = new_rows[pairs.a[frequent]]
        b = new_rows[pairs.b[frequent]]
        is_shared = (a >= 0) & (b >= 0)
        keys = np.append(keys, pack_pair(np.maximum(a, b), np.minimum(a, b))[is_shared])
        weights = np.append(weights, pairs.weight[frequent][is_shared])
        if len(weights) > _MOST_PAIRS:
            least_weight = int(np.median(weights)) + 1
            is_frequent = weights >= least_weight
            keys = keys[is_frequent]
            weights = weights[is_frequent]
    return keys
