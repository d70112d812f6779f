"""What both steps of spelling work with: the evidence on each word, the ends of links, and sums over them."""

from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import dots, strides
from pmivec_spark.fitting.int16_factor import ROWS_AT_ONCE, Int16Factor

# The vectors of about this many ends are gathered at once, so that they stay in cache.
ENDS_AT_ONCE = 2048


class WordEvidence(NamedTuple):
    """How much the counts say about each word."""

    # This is how often the word was seen. A word with 0 here takes suggestions and gives none.
    counts: np.ndarray
    sqrt_expected: np.ndarray  # r_i / √N
    # This is W_i of `objective.py`. It is infinite for a word that must not move.
    total_weight: np.ndarray


class LinkEnds(NamedTuple):
    """Each link as seen from either of its words, sorted by word, without the words that must not move."""

    word: np.ndarray
    partner: np.ndarray
    link: np.ndarray
    # This is +1 if the word is the link's derived form, and -1 if it is the base.
    side: np.ndarray

    @classmethod
    def of(cls, base: np.ndarray, derived: np.ndarray, total_weight: np.ndarray) -> "LinkEnds":
        word = np.append(base, derived)
        partner = np.append(derived, base)
        link = np.tile(np.arange(len(base)), 2)
        side = np.array([-1, 1], np.float32).repeat(len(base))

        order = np.argsort(word, kind="stable")
        may_move = np.isfinite(total_weight[word[order]])
        order = order[may_move]
        return cls(word[order], partner[order], link[order], side[order])


def directions(factor: Int16Factor, words: np.ndarray) -> np.ndarray:
    """The words' codes as floats. They serve as directions, since rows of codes all have one length."""
    return factor.codes.take(words, axis=0).astype(np.float32)


def code_products(
    factor_a: Int16Factor,
    a: np.ndarray,
    factor_b: Int16Factor,
    b: np.ndarray,
    signs: np.ndarray | None = None,
) -> np.ndarray:
    """For each k, the inner product of the codes of `a[k]` in one factor and of `b[k]` in the other."""
    products = np.empty(len(a))
    for span in strides(len(a), ROWS_AT_ONCE):
        rows_a = directions(factor_a, a[span])
        if signs is not None:
            rows_a *= signs
        products[span] = dots(rows_a, directions(factor_b, b[span]))
    return products


def weighted_sums(bounds: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Σ weight × row, over the rows between each bound and the next."""
    # Only the tasks that respell pay for this import.
    from scipy import sparse

    groups = sparse.csr_array((weights.astype(np.float32), np.arange(len(rows)), bounds))
    return groups @ rows
