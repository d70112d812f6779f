"""Pairs of words with their integer weights, and the PMI that follows from them."""

from dataclasses import dataclass

import numpy as np

from pmivec_spark.arrays import mixed, strides, sum_by

# A task sorts and sums this many pairs at once. More would combine little better, and sort more slowly.
BUFFERED_PAIRS = 12_000_000
# Array steps take this many pairs at once, so that their temporaries stay in the processor's cache.
STRIDE = 1 << 15


@dataclass(frozen=True, eq=False)
class Pairs:
    """A table of word ids a < b, and the integer weight of each pair.

    Pairs of items also have a `second_weight`, whose meaning `config.SecondWeight` gives.

    Until pairs have been summed, one may come many times, and a `weight` with a single element stands for
    that of every pair.
    """

    a: np.ndarray
    b: np.ndarray
    weight: np.ndarray
    second_weight: np.ndarray | None = None

    @classmethod
    def empty(cls) -> "Pairs":
        return cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int64))

    def take(self, chosen: np.ndarray | slice) -> "Pairs":
        """The pairs that a mask, a slice or an array of positions chooses."""
        second_weight = None if self.second_weight is None else self.second_weight[chosen]
        return Pairs(self.a[chosen], self.b[chosen], self.weight[chosen], second_weight)

    def scaled(self, factor: int) -> "Pairs":
        second_weight = None if self.second_weight is None else self.second_weight * factor
        return Pairs(self.a, self.b, self.weight * factor, second_weight)

    def marginals(self, word_count: int) -> np.ndarray:
        """For each word, the sum of the weights of its pairs."""
        return sum_by(self.a, self.weight, word_count) + sum_by(self.b, self.weight, word_count)


def is_pair(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Two tokens make a pair if they are different words, and neither has the id -1 of an unknown word."""
    return (np.minimum(left, right) >= 0) & (left != right)


def select_weights(weight: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`weight[mask]`, except that a single weight that stands for every pair stays as it is."""
    return weight[mask] if len(weight) == len(mask) else weight


def word_pairs(
    left: np.ndarray, right: np.ndarray, weight: np.ndarray, wanted: np.ndarray | bool = True
) -> Pairs:
    """The `wanted` pairs of two columns of token ids, with the lower id first. See `is_pair`."""
    a = np.minimum(left, right)
    b = np.maximum(left, right)
    counts = (a >= 0) & (a != b) & wanted
    return Pairs(a[counts], b[counts], select_weights(weight, counts))


def sqrt_expected_of(marginals: np.ndarray) -> np.ndarray:
    """r / √N for each word's marginal r, where N is the sum of the marginals.

    The product of two words' values is the count E that their pair would have by chance.
    """
    return marginals / np.sqrt(marginals.sum(dtype=float))


def counted_pmi(pairs: Pairs, sqrt_expected: np.ndarray) -> np.ndarray:
    """log(c / E) for each pair's count c. The weights and the marginals may be in any one unit."""
    pmi = np.empty(len(pairs.a), np.float32)
    for span in strides(len(pmi), STRIDE):
        expected = sqrt_expected.take(pairs.a[span]) * sqrt_expected.take(pairs.b[span])
        pmi[span] = np.log(pairs.weight[span] / expected)
    return pmi


def fingerprint(ids: np.ndarray, weights: np.ndarray) -> int:
    """The sum of each id's hash times its weight, by which a PMI table is checked against its vocabulary.

    Modulo 2⁶⁴, the fingerprints of a table's columns a and b add up to that of its words' marginals.
    """
    hashes = mixed(ids + 1).view(np.uint64)
    return int((hashes * weights.view(np.uint64)).sum())
