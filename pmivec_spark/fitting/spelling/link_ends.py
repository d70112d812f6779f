"""What both steps of spelling work with: the evidence on each word, the ends of links, and sums over them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import pack_pair, strides
from pmivec_spark.fitting.int16_factor import Int16Factor

# The vectors of about this many ends are gathered at once, so that they stay in cache.
ENDS_AT_ONCE = 4096


class WordEvidence(NamedTuple):
    """How much the counts say about each word."""

    # This is how often the word was seen. A word with 0 here takes suggestions and gives none.
    counts: np.ndarray
    sqrt_expected: np.ndarray  # r_i / √N
    # This is W_i of `objective.py`. It is infinite for a word that must not move.
    total_weight: np.ndarray


class LinkEnds(NamedTuple):
    """Links as some of their words see them. A link between two of those words is here twice."""

    word: np.ndarray
    partner: np.ndarray
    link: np.ndarray
    # This is +1 if the word is the link's derived form, and -1 if it is the base.
    side: np.ndarray

    @classmethod
    def of(cls, base: np.ndarray, derived: np.ndarray, is_wanted: np.ndarray) -> "LinkEnds":
        """The ends at the words of a mask."""
        at_base = np.flatnonzero(is_wanted[base])
        at_derived = np.flatnonzero(is_wanted[derived])
        return cls(
            word=np.append(base[at_base], derived[at_derived]),
            partner=np.append(derived[at_base], base[at_derived]),
            link=np.append(at_base, at_derived),
            side=np.array([-1, 1], np.float32).repeat([len(at_base), len(at_derived)]),
        )

    def take(self, places: np.ndarray) -> "LinkEnds":
        return LinkEnds(self.word[places], self.partner[places], self.link[places], self.side[places])

    def with_partners(self, is_wanted: np.ndarray) -> np.ndarray:
        """A mask of words, widened by the partners of these ends."""
        widened = is_wanted.copy()
        widened[self.partner] = True
        return widened


def equal_groups(keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of keys that occur equally often, with a matrix that has a row of places for each.

    numpy can then work on a whole batch at once. The keys [5, 3, 5, 8] give these two batches:

        keys 3  places 1        keys 5  places 0 2
             8         3
    """
    group_sizes = np.bincount(keys)[keys]
    order = np.argsort(pack_pair(group_sizes, keys), kind="stable")
    size_changes = np.flatnonzero(np.diff(group_sizes[order], prepend=0, append=0))
    for start, end in pairwise(size_changes):
        group_size = group_sizes[order[start]]
        places = order[start:end].reshape(-1, group_size)
        for span in strides(len(places), max(ENDS_AT_ONCE // group_size, 1)):
            yield keys[places[span, 0]], places[span]


def directions(factor: Int16Factor, words: np.ndarray) -> np.ndarray:
    """The words' codes as floats. They serve as directions, since rows of codes all have one length."""
    return factor.codes.take(words, axis=0).astype(np.float32)


def weighted_sums(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each group g of a batch, Σ_k weights[g, k] × rows[g, k]."""
    return (weights.astype(np.float32)[:, None, :] @ rows)[:, 0]
