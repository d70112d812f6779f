"""A warm start: another model's vectors, which a fit starts from and whose coordinates it ends in.

Ending in the same coordinates keeps whatever was built on the old vectors comparable with the new ones.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strides, strings
from pmivec_spark.counting.vocabulary import ids_in
from pmivec_spark.fitting.als_state import random_vectors
from pmivec_spark.fitting.factors import alignment

# A tail with this share of the counts, or more, shapes the core, and so needs all its rounds.
_LARGE_TAIL_SHARE = 0.25
# The tail's vectors are read in parts of this many, so that the driver never holds them all.
_ROWS_AT_ONCE = 100_000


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
    # This gives a mask of the tail's words to solve again. Without it, all are solved.
    choose_tail_words: Callable[[TailCounts], np.ndarray] | None = None


class MatchedStart:
    """A warm start whose words are matched with those of the vocabulary that is being fitted."""

    def __init__(self, warm_start: WarmStart, vocabulary: pa.Table, core_size: int) -> None:
        self.warm_start = warm_start
        self._vocabulary = vocabulary
        self._core_size = core_size
        # Each word has its row in the warm start here, or -1 if it is new.
        rows = ids_in(strings(vocabulary["word"]), strings(warm_start.vocabulary["word"]))
        self._core_rows = rows[:core_size]
        self._tail_rows = rows[core_size:]

    def fill_fixed_factor(self, factor: np.ndarray, has_pairs: np.ndarray) -> None:
        """Give the core's known words their old vectors, times the signs. The other rows stay as they are."""
        known_ids = np.flatnonzero((self._core_rows >= 0) & has_pairs)
        factor[known_ids] = self.warm_start.vectors[self._core_rows[known_ids]] * self.warm_start.signs

    def rotation_for(self, core_vectors: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """The rotation that takes newly fitted vectors into the warm start's coordinates."""
        known_ids = np.flatnonzero(self._core_rows >= 0)
        old_vectors = self.warm_start.vectors[self._core_rows[known_ids]]
        return alignment(core_vectors[known_ids], old_vectors, signs)

    def tail_ids_to_solve(self, unit: int, signs: np.ndarray) -> np.ndarray | None:
        """The ids past the core to solve again, which include every new word. None means the whole tail.

        `signs` are those of the newly fitted core, and the old tail is of no use if they have changed.
        """
        choose_tail_words = self.warm_start.choose_tail_words
        if choose_tail_words is None or not np.array_equal(signs, self.warm_start.signs):
            return None
        marginals = self._vocabulary["marginal"].to_numpy() / unit
        tail_marginals = marginals[self._core_size :]
        if not len(tail_marginals) or tail_marginals.sum() >= _LARGE_TAIL_SHARE * marginals.sum():
            return None

        tail_words = strings(self._vocabulary["word"][self._core_size :])
        is_chosen = choose_tail_words(TailCounts(tail_words, tail_marginals, self._tail_rows))
        is_new = self._tail_rows < 0
        return self._core_size + np.flatnonzero(is_new | is_chosen)

    def tail_parts(self, seed: int) -> Iterator[np.ndarray]:
        """The tail's old vectors, with small random ones for its new words, in parts in order of id."""
        dim = len(self.warm_start.signs)
        for span in strides(len(self._tail_rows), _ROWS_AT_ONCE):
            rows = self._tail_rows[span]
            is_new = rows < 0
            first_id = self._core_size + span.start
            part = np.asarray(self.warm_start.vectors[rows])
            part[is_new] = random_vectors(np.ones(np.count_nonzero(is_new)), dim, (seed, first_id))
            yield part

    def updated_tail_parts(
        self, seed: int, solved_ids: np.ndarray, solved_parts: Iterable[np.ndarray]
    ) -> Iterator[np.ndarray]:
        """As `tail_parts`, but with the vectors of these ascending ids replaced by the solved ones."""
        solved_parts = iter(solved_parts)
        # The two streams are cut at different places, so solved rows wait here for their part.
        waiting = self.warm_start.vectors[:0]
        first_id = self._core_size
        for part in self.tail_parts(seed):
            start, stop = np.searchsorted(solved_ids, [first_id, first_id + len(part)])
            rows = solved_ids[start:stop] - first_id
            while len(waiting) < len(rows):
                waiting = np.vstack([waiting, next(solved_parts)])
            part[rows] = waiting[: len(rows)]
            waiting = waiting[len(rows) :]
            first_id += len(part)
            yield part
