"""The fit between passes: two factors that take turns.

Solving every word against the very vectors that it replaces diverges, so there are two factors.
They first run free. In the plain form a tie then draws them together, and the model is their mean.

A pass's result is stored once and never rewritten. A row's start and momentum are linear
maps of the last few results, so between passes only d × d matrices change.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pmivec_spark.arrays import strides
from pmivec_spark.fitting import factors
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.fitting.solver import Solved, Step

START_SPREAD = 0.01
MOMENTUM = 0.5
STRIDE = 1.3
TIE = 0.1
STEADIED_FROM = 4
KEPT = 4  # momentum needs the moving factor as it was two passes before


def random_vectors(unseen_weight: np.ndarray, dim: int, seed: tuple[int, int]) -> np.ndarray:
    """Drawn in the order of the vocabulary, so the same on any partitions."""
    vectors = np.random.default_rng(seed).standard_normal((len(unseen_weight), dim), np.float32)
    vectors *= np.where(unseen_weight > 0, np.float32(START_SPREAD), np.float32(0))[:, None]
    return vectors


@dataclass
class AlsState:
    """`stored[age] @ bases[age]` is a factor: at age 0 the fixed one, and at 1 the one that moves next.

    Every pass turns the factors into an eigenbasis, whose signs and order rounding can flip.
    `frame` is all those rotations in one, and undoing it gives the same coordinates anywhere.
    """

    stored: list[Int16Factor]
    bases: list[np.ndarray]
    moments: Moments  # of the fixed factor
    moving_gram: np.ndarray
    frame: np.ndarray
    strength: np.ndarray  # of each dimension, as the levelling last took it
    schedule: Schedule

    @classmethod
    def start(cls, fixed: Int16Factor, moments: Moments, signs: np.ndarray, schedule: Schedule) -> "AlsState":
        """The moving factor starts as the fixed one times `signs`, so only one is sent."""
        same, flip = np.eye(len(signs)), np.diag(signs).astype(float)
        gram = flip @ moments.gram @ flip
        return cls([fixed, fixed], [same, flip], moments, gram, same, np.zeros(len(signs)), schedule)

    def next_step(self) -> Step:
        schedule = self.schedule
        if schedule.tied:
            spectrum, for_fixed = np.linalg.eigh(self.moments.gram)
            for_moving = for_fixed
            # Levelled by its partner's strength alone, a factor would shrink as that partner grew.
            strength = np.sqrt(np.abs(spectrum * np.diag(for_fixed.T @ self.moving_gram @ for_fixed)))
        else:
            for_moving, for_fixed, spectrum = factors.balance(self.moving_gram, self.moments.gram)
            strength = spectrum
        turn = for_fixed if schedule.tied else factors.nearest_rotation(for_fixed)
        self.frame = self.frame @ turn
        if schedule.done >= STEADIED_FROM:  # the levelling would overshoot, and swing from pass to pass
            strength = (strength + self.strength @ turn**2) / 2
        self.strength, self.moving_gram = strength, np.diag(spectrum)  # for when the roles have swapped
        self.bases = [basis @ (for_moving if age % 2 else for_fixed) for age, basis in enumerate(self.bases)]
        start = {1: self.bases[1]}
        if schedule.has_momentum and len(self.stored) == KEPT:
            start = {1: (1 + MOMENTUM) * self.bases[1], 3: -MOMENTUM * self.bases[3]}
        return Step(
            factors.fixed_factor(self.bases[0], spectrum, strength, self.moments),
            {age: matrix.astype(np.float32) for age, matrix in start.items()},
            TIE if schedule.tied else 0.0,
            STRIDE if schedule.overshoots else 1.0,
        )

    def _rows(self, age: int) -> np.ndarray:
        return self.stored[age].rows() @ self.bases[age].astype(np.float32)

    def absorb(self, parts: Sequence[Solved]) -> None:
        """Take a pass's results, and swap the factors' roles."""
        solved = Int16Factor.empty(*self.stored[0].codes.shape)
        for part in parts:
            solved.put(part.words, part.vectors)
        self.moments = Moments.total(
            part.moments or Moments.of(part.vectors, part.unseen_weight) for part in parts
        )
        loss, weight = sum(part.loss for part in parts), sum(part.weight for part in parts)
        self.schedule.record(max(loss, 0.0) / max(weight, 1e-300))
        kept = KEPT if self.schedule.needs_history else 2
        self.stored = [solved, *self.stored][:kept]
        self.bases = [np.eye(len(self.frame)), *self.bases][:kept]

    def result(self, unseen_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One vector a word, and the sign of each dimension."""
        if not self.schedule.plain:
            return factors.signed_vectors(self._rows(1), self._rows(0), unseen_weight)
        maps = [(basis @ self.frame.T / 2).astype(np.float32) for basis in self.bases[:2]]
        vectors = np.empty(self.stored[0].codes.shape, np.float32)
        for rows in strides(len(vectors), 1024):
            vectors[rows] = self.stored[0].rows(rows) @ maps[0] + self.stored[1].rows(rows) @ maps[1]
        return vectors, np.ones(len(self.frame), np.float32)
