"""What a fit takes from an earlier model, and how much work the counts that changed since are worth."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..arrays import strides, strings
from ..counting.vocabulary import ids_in, word_hashes
from .alternation import random_vectors

SMALL_TURNOVER, FEW_PASSES = 0.25, 3
_MOVED = 0.15  # the change in a word's marginal for which it is solved at once
_MOST_NIGHTS = 30  # between a word's turns, on average
_LARGEST_TAIL = 0.25  # a share of the counts. A larger tail needs its rounds, since it shapes the core.
_ROWS_AT_ONCE = 100_000


@dataclass
class Earlier:
    vocabulary: pa.Table
    unit: int
    vectors: np.ndarray
    signs: np.ndarray
    warm: bool  # if not, it gives only the coordinates, and not the start
    turnover: float  # the weight that was added and taken back since, over all that there is now
    night: int

    def rows_of(self, vocabulary: pa.Table) -> np.ndarray:
        """For each word of the new vocabulary its row here, or -1."""
        return ids_in(strings(vocabulary["word"]), strings(self.vocabulary["word"]))

    @property
    def passes(self) -> int | None:
        """None leaves it to the loss."""
        return FEW_PASSES if self.warm and self.turnover < SMALL_TURNOVER else None

    def moved(
        self, vocabulary: pa.Table, unit: int, row_of: np.ndarray, core: int, signs: np.ndarray
    ) -> np.ndarray | None:
        """The ids past the core to solve again, or None for a tail made anew.

        They are the new words, those whose counts jumped, and those whose turn it is. Between a word's
        turns, about `SMALL_TURNOVER` of the counts changes.
        """
        now = vocabulary["marginal"].to_numpy() / unit
        small = core < len(now) and now[core:].sum() < _LARGEST_TAIL * now.sum()
        if not (self.passes and small and np.array_equal(signs, self.signs)):
            return None
        before = self.vocabulary["marginal"].to_numpy()[row_of[core:]] / self.unit
        nights = min(math.floor(SMALL_TURNOVER / max(self.turnover, 1e-9)), _MOST_NIGHTS)
        # The golden ratio spreads the turns evenly, even as their number changes from night to night.
        phases = word_hashes(strings(vocabulary["word"][core:])) / 2.0**64
        due = (phases + self.night * 0.6180339887) % 1 < 1 / nights
        return core + np.flatnonzero(
            due | (row_of[core:] < 0) | (np.abs(now[core:] - before) > _MOVED * before)
        )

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
