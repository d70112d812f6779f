"""What the driver holds between passes. None of it grows with the vocabulary past the core.

Spark Connect is the exception. It cannot route a tail, so there every word's row is held as the core's are.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.fitting.shifts import shift_after_pass, shift_matrix, vectors_of
from pmivec_spark.fitting.solver import BlockRows, PassPlan, PassSums, damping_for


@dataclass
class AlsState:
    """A pass is `next_plan`, then `solver.solve_block` on every block, and then `absorb`."""

    # These are the core's stored rows and their shift, from the last pass and from the one before it.
    core: Int16Factor
    previous_core: Int16Factor
    shift: np.ndarray
    previous_shift: np.ndarray
    # These are the moments of every word's vector, the tail's too.
    moments: Moments
    signs: np.ndarray
    schedule: Schedule

    @classmethod
    def start(
        cls, core: Int16Factor, stored_moments: Moments, signs: np.ndarray, schedule: Schedule
    ) -> "AlsState":
        no_shift = np.zeros(len(signs))
        moments = stored_moments.mapped(shift_matrix(no_shift))
        return cls(core, core, no_shift, no_shift, moments, signs, schedule)

    def next_plan(self, objective: Objective, word_count: int) -> PassPlan:
        partners = self.moments.mapped(np.diag(self.signs))
        eigenvalues, rotation = np.linalg.eigh(partners.gram)
        eigenvalues = np.maximum(eigenvalues, 0)
        basis = shift_matrix(self.shift) * self.signs @ rotation
        width = self.core.width
        return PassPlan(
            objective=objective,
            move=self.schedule.next_move(),
            signs=_padded(self.signs, width),
            shift=self.shift.astype(np.float32),
            previous_shift=self.previous_shift.astype(np.float32),
            basis=_padded(basis, width),
            rotation=_padded(rotation, width),
            eigenvalues=_padded(eigenvalues, width),
            weighted_sum=_padded(partners.weighted_sum @ rotation, width),
            weight_sum=partners.weight_sum,
            damping=_padded(damping_for(eigenvalues, partners.weight_sum, word_count), width),
        )

    def absorb(self, core_blocks: Iterable[BlockRows], sums: PassSums, unseen_pmi: float) -> None:
        """Take the new rows of the core, and the sums over all the rows."""
        self.previous_core = self.core
        self.core = Int16Factor.empty(*self.core.codes.shape)
        for block in core_blocks:
            self.core.put(block.words, block.stored)

        self.previous_shift = self.shift
        if self.schedule.shifts:
            self.shift = shift_after_pass(self.moments, sums.moments, unseen_pmi, self.signs)
        self.moments = sums.moments.mapped(shift_matrix(self.shift))
        # Rounding can take the sum for a perfect fit below zero.
        self.schedule.record(max(sums.loss, 0.0) / max(sums.total_weight, 1e-300))

    def core_vectors(self) -> np.ndarray:
        return vectors_of(self.core, self.shift)


def _padded(array: np.ndarray, width: int) -> np.ndarray:
    """A vector or a matrix in float32, with zeros up to the width of a stored row."""
    return np.pad(array, [(0, width - size) for size in array.shape]).astype(np.float32)
