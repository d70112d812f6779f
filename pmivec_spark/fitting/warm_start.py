"""A warm start: vectors that a fit starts from, and whose coordinates it ends in."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strides, strings
from pmivec_spark.counting.vocabulary import ids_in
from pmivec_spark.fitting.als_state import random_vectors

# A tail with more than this share of the counts shapes the core, and so needs all its rounds.
_LARGEST_TAIL = 0.25
_ROWS_AT_ONCE = 100_000


class TailCounts(NamedTuple):
    """The words past the core, their marginals, and each one's row in the warm start or -1."""

    words: pa.Array
    marginals: np.ndarray
    start_rows: np.ndarray


@dataclass
class WarmStart:
    vocabulary: pa.Table
    vectors: np.ndarray
    signs: np.ndarray
    # The fit starts from noise, and is only turned into these vectors' coordinates at its end.
    only_coordinates: bool = False
    # Without a number, the fit runs until the loss settles.
    passes: int | None = None
    # This gives a mask of the tail's words to solve again. Without it, all are solved.
    choose_tail_words: Callable[[TailCounts], np.ndarray] | None = None

    def rows_of(self, vocabulary: pa.Table) -> np.ndarray:
        """For each word of the new vocabulary its row here, or -1."""
        return ids_in(strings(vocabulary["word"]), strings(self.vocabulary["word"]))

    def moved(
        self, vocabulary: pa.Table, unit: int, row_of: np.ndarray, core: int, signs: np.ndarray
    ) -> np.ndarray | None:
        """The ids past the core to solve again, which include every new word. None means the whole tail."""
        marginals = vocabulary["marginal"].to_numpy() / unit
        has_small_tail = core < len(marginals) and marginals[core:].sum() < _LARGEST_TAIL * marginals.sum()
        if not (self.choose_tail_words and has_small_tail and np.array_equal(signs, self.signs)):
            return None
        tail = TailCounts(strings(vocabulary["word"][core:]), marginals[core:], row_of[core:])
        is_new = tail.start_rows < 0
        return core + np.flatnonzero(is_new | self.choose_tail_words(tail))

    def tail(
        self, row_of: np.ndarray, core: int, seed: int, moved: np.ndarray | None = None,
        solved: Iterable[np.ndarray] = (),
    ) -> Iterator[np.ndarray]:  # fmt: skip
        """The vectors past the core: `solved` for the `moved`, a start for new words, else the old."""
        solved, waiting = iter(solved), self.vectors[:0]
        for span in strides(len(row_of) - core, _ROWS_AT_ONCE):
            rows, first = row_of[core:][span], core + span.start
            part = np.asarray(self.vectors[rows])
            part[rows < 0] = random_vectors(np.ones(int((rows < 0).sum())), len(self.signs), (seed, first))
            if moved is not None:
                own = moved[slice(*np.searchsorted(moved, [first, first + len(rows)]))] - first
                while len(waiting) < len(own):
                    waiting = np.vstack([waiting, next(solved)])
                part[own], waiting = waiting[: len(own)], waiting[len(own) :]
            yield part
