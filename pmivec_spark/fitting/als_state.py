"""What the driver holds between passes: two factors that take turns to be solved.

The model has one vector a word, but solving every word against the very vectors that it replaces diverges.
So there are two factors, which first run free. In the plain form a tie then draws them together, and the
model is their mean.

A pass's result is stored once and never rewritten, so it is sent to an executor only once. Where the factor
must be in another basis, only a d × d matrix beside it changes. A row's start and momentum are linear maps
of the last few results, in the same way.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pmivec_spark.arrays import strides
from pmivec_spark.fitting.factors import (
    CommonBasis,
    FixedSummary,
    Moments,
    balance,
    nearest_rotation,
    signed_vectors,
)
from pmivec_spark.fitting.int16_factor import ROWS_AT_ONCE, Int16Factor
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.fitting.solver import FIXED, MOVING, PassPlan, Solved

# This is the standard deviation of the random numbers that a vector starts from.
START_SPREAD = 0.01
# With momentum, a row starts further along its last move, by this share of that move.
MOMENTUM = 0.5
# A pass that overshoots takes steps this many times as long as its line search finds.
RELAXATION = 1.3
# This is τ in `objective.py`, for the passes that are tied.
TIE = 0.1
# After this many passes the levelling's strengths are a running mean, or they would swing from pass to pass.
SMOOTHED_STRENGTHS_FROM = 4

# Momentum needs the moving factor as it was before its last move, two passes earlier.
PREVIOUS_MOVING = MOVING + 2
MAX_STORED_FACTORS = PREVIOUS_MOVING + 1


def random_vectors(unseen_weight: np.ndarray, dim: int, seed: tuple[int, int]) -> np.ndarray:
    """Small starting vectors, or zeros for a word without pairs.

    They are drawn in the order of the vocabulary, and so are the same on any partitions.
    """
    vectors = np.random.default_rng(seed).standard_normal((len(unseen_weight), dim), np.float32)
    spread = np.where(unseen_weight > 0, np.float32(START_SPREAD), np.float32(0))
    vectors *= spread[:, None]
    return vectors


@dataclass
class AlsState:
    """A pass is `next_step`, then `solver.half_sweep` on every block, and then `absorb`."""

    # These are the last passes' results by age. In the current basis, one is `stored[age] @ bases[age]`.
    stored: list[Int16Factor]
    bases: list[np.ndarray]
    fixed_moments: Moments
    moving_gram: np.ndarray
    # Every pass turns the factors into an eigenbasis, whose signs and order rounding can flip. This is all
    # those rotations in one, and undoing it at the end gives the same coordinates on any machine.
    total_rotation: np.ndarray
    # This is the strength of each axis, as the levelling last took it.
    strengths: np.ndarray
    schedule: Schedule

    @classmethod
    def start(cls, fixed: Int16Factor, moments: Moments, signs: np.ndarray, schedule: Schedule) -> "AlsState":
        """The moving factor starts as the fixed one times `signs`, so only one factor has to be sent."""
        identity = np.eye(len(signs))
        flip = np.diag(signs).astype(float)
        return cls(
            stored=[fixed, fixed],
            bases=[identity, flip],
            fixed_moments=moments,
            moving_gram=flip @ moments.gram @ flip,
            total_rotation=identity,
            strengths=np.zeros(len(signs)),
            schedule=schedule,
        )

    def next_step(self) -> PassPlan:
        """Move to the basis that the next pass works in, and say what that pass is to do."""
        eigenvalues = self._rotate_together() if self.schedule.is_tied else self._balance()
        return PassPlan(
            FixedSummary.in_basis(self.bases[FIXED], eigenvalues, self.strengths, self.fixed_moments),
            self._start_maps(),
            tie=TIE if self.schedule.is_tied else 0.0,
            relaxation=RELAXATION if self.schedule.overshoots else 1.0,
        )

    def _balance(self) -> np.ndarray:
        """Give two free factors the same diagonal Gram matrix, and return its eigenvalues."""
        basis = balance(self.moving_gram, self.fixed_moments.gram)
        self._change_basis(basis, nearest_rotation(basis.fixed_map), basis.eigenvalues)
        return basis.eigenvalues

    def _rotate_together(self) -> np.ndarray:
        """Turn two tied factors alike, into the fixed one's eigenbasis, and return its eigenvalues."""
        eigenvalues, rotation = np.linalg.eigh(self.fixed_moments.gram)
        # A factor that was levelled by the other's strengths alone would shrink as the other grew.
        # So the levelling goes by the geometric mean of the two.
        moving_strengths = np.diag(rotation.T @ self.moving_gram @ rotation)
        strengths = np.sqrt(np.abs(eigenvalues * moving_strengths))
        self._change_basis(CommonBasis(rotation, rotation, eigenvalues), rotation, strengths)
        return eigenvalues

    def _change_basis(self, basis: CommonBasis, rotation: np.ndarray, strengths: np.ndarray) -> None:
        self.total_rotation = self.total_rotation @ rotation
        if self.schedule.passes_done >= SMOOTHED_STRENGTHS_FROM:
            # These are the last strengths along the new axes: the diagonal of Rᵀ diag(strengths) R.
            previous_strengths = self.strengths @ rotation**2
            strengths = (strengths + previous_strengths) / 2
        self.strengths = strengths

        # The factors take turns, so every even age is a version of the fixed one.
        for age in range(len(self.bases)):
            change = basis.fixed_map if age % 2 == FIXED else basis.moving_map
            self.bases[age] = self.bases[age] @ change
        # The factor that is fixed in this pass is the one that moves in the next.
        self.moving_gram = np.diag(basis.eigenvalues)

    def _start_maps(self) -> dict[int, np.ndarray]:
        """A row starts at u or, with momentum m, at u + m (u − the u before it)."""
        maps = {MOVING: self.bases[MOVING]}
        if self.schedule.has_momentum and len(self.stored) > PREVIOUS_MOVING:
            maps[MOVING] = (1 + MOMENTUM) * self.bases[MOVING]
            maps[PREVIOUS_MOVING] = -MOMENTUM * self.bases[PREVIOUS_MOVING]
        return {age: matrix.astype(np.float32) for age, matrix in maps.items()}

    def absorb(self, blocks: Sequence[Solved]) -> None:
        """Take a pass's results as the new fixed factor. Every other factor becomes a pass older."""
        newest = Int16Factor.empty(*self.stored[FIXED].codes.shape)
        for block in blocks:
            newest.put(block.words, block.vectors)
        self.fixed_moments = Moments.total(map(_moments_of, blocks))
        self.schedule.record(_mean_loss(blocks))

        factor_count = MAX_STORED_FACTORS if self.schedule.allows_momentum else 2
        self.stored = [newest, *self.stored][:factor_count]
        self.bases = [np.eye(len(self.strengths)), *self.bases][:factor_count]

    def result(self, unseen_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One vector a word, and the sign of each dimension."""
        if self.schedule.plain:
            return self._mean_of_factors(), np.ones(len(self.strengths), np.float32)
        return signed_vectors(self.factor(MOVING), self.factor(FIXED), unseen_weight)

    def factor(self, age: int) -> np.ndarray:
        """The whole factor of this age, in the current basis."""
        return self.stored[age].rows() @ self.bases[age].astype(np.float32)

    def _mean_of_factors(self) -> np.ndarray:
        """The mean is in the coordinates that the fit started in."""
        fixed_map = (self.bases[FIXED] @ self.total_rotation.T / 2).astype(np.float32)
        moving_map = (self.bases[MOVING] @ self.total_rotation.T / 2).astype(np.float32)
        vectors = np.empty(self.stored[FIXED].codes.shape, np.float32)
        for rows in strides(len(vectors), ROWS_AT_ONCE):
            fixed_half = self.stored[FIXED].rows(rows) @ fixed_map
            moving_half = self.stored[MOVING].rows(rows) @ moving_map
            vectors[rows] = fixed_half + moving_half
        return vectors


def _moments_of(block: Solved) -> Moments:
    if block.moments is None:
        return Moments.of(block.vectors, block.unseen_weight)
    return block.moments


def _mean_loss(blocks: Sequence[Solved]) -> float:
    """The weighted mean squared error. Rounding can take the sum for a perfect fit below zero."""
    loss = sum(block.loss for block in blocks)
    total_weight = sum(block.total_weight for block in blocks)
    return max(loss, 0.0) / max(total_weight, 1e-300)
