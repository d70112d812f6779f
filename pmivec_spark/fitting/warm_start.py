"""A warm start: another model's vectors, which a fit starts from and whose coordinates it ends in.

Ending in the same coordinates keeps whatever was built on the old vectors comparable with the new ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.counting.vocabulary import ids_in
from pmivec_spark.fitting.factors import alignment
from pmivec_spark.fitting.starting_vectors import OldVectors

# A tail with this share of the counts, or more, shapes the core, and so none of it is held still.
_LARGE_TAIL_SHARE = 0.25


class TailCounts(NamedTuple):
    """The words past the core, their marginals, and each one's row in the warm start or -1."""

    words: pa.Array
    marginals: np.ndarray
    start_rows: np.ndarray


@dataclass(frozen=True)
class WarmStart:
    """The other model's words and vectors, and how much of a fit the caller wants from them."""

    vocabulary: pa.Table
    vectors: np.ndarray
    signs: np.ndarray
    # With this the fit starts from noise, and is only turned into these vectors' coordinates at its end.
    only_coordinates: bool = False
    # Without a number here or in the settings, the fit runs until the loss settles.
    passes: int | None = None
    # This gives a mask of the tail's words to move. Without it, all of them move.
    choose_tail_words: Callable[[TailCounts], np.ndarray] | None = None


class MatchedStart:
    """A warm start whose words are matched with those of the vocabulary that is being fitted."""

    def __init__(self, warm_start: WarmStart, vocabulary: pa.Table, core_size: int) -> None:
        self.warm_start = warm_start
        self._vocabulary = vocabulary
        self._core_size = core_size
        # Each word has its row in the warm start here, or -1 if it is new.
        self._rows = ids_in(strings(vocabulary["word"]), strings(warm_start.vocabulary["word"]))

    def vectors(self, seed: int) -> OldVectors:
        return OldVectors(self.warm_start.vectors, self._rows, seed)

    def held_words(self, unit: int) -> np.ndarray | None:
        """A mask of the words that keep their old vectors, or None if every word moves."""
        choose_tail_words = self.warm_start.choose_tail_words
        if choose_tail_words is None:
            return None
        marginals = self._vocabulary["marginal"].to_numpy() / unit
        tail_marginals = marginals[self._core_size :]
        if not len(tail_marginals) or tail_marginals.sum() >= _LARGE_TAIL_SHARE * marginals.sum():
            return None

        tail_rows = self._rows[self._core_size :]
        tail_words = strings(self._vocabulary["word"][self._core_size :])
        is_chosen = choose_tail_words(TailCounts(tail_words, tail_marginals, tail_rows))
        is_held = (tail_rows >= 0) & ~is_chosen
        return np.pad(is_held, (self._core_size, 0)) if is_held.any() else None

    def rotation_for(self, core_vectors: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """The rotation that takes newly fitted vectors into the warm start's coordinates."""
        core_rows = self._rows[: self._core_size]
        known_ids = np.flatnonzero(core_rows >= 0)
        return alignment(core_vectors[known_ids], self.warm_start.vectors[core_rows[known_ids]], signs)
