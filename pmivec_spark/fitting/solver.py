"""The fast solver: how one pass lowers the loss of `objective.py`.

In a pass, each word improves its own vector u_i against all the vectors v_j as the last pass left them. That
is a linear system A u_i = b, which `exact_solver.py` forms and solves, at a cost of d² for every pair of
words. This solver costs d for each pair that was seen, by three means.

1. It first takes every pair to be unseen. Since those weights are a_i a_j, their part of A is a_i G, with
   one Gram matrix G = Σ_j a_j v_j v_jᵀ for all the words. A block holds the corrections for the seen pairs.
2. It works in the eigenbasis of G. There a_i G and the ridge are diagonal, so A is never formed. The stored
   rows are never turned into that basis whole: a row is mapped when it is needed.
3. It does not solve the system, since the v_j are about to change anyway. It finds one step of preconditioned
   steepest descent from where the word stands:

       residual  = b − A u_i
       direction = residual / (an estimate of A's diagonal)
       length    = ⟨direction, residual⟩ / ⟨direction, A direction⟩
       step      = length × direction

   That length gives the lowest objective along the direction. For a word with many partners, the curvature
   ⟨direction, A direction⟩ is estimated from some of them (`probes.py`).

An excess raises a pair's weight by where the word stands. The residual has that, and so is the loss's exact
gradient. The curvature leaves it out, which changes only the length of a step.

`schedule.py` says how much of the step a word takes, and how much momentum it adds. Neither moves the point
at which the passes come to rest, where every vector is the exact solver's answer.

Every array of vectors here has the d + 1 columns of a stored row (`shifts.py`), with zeros in the last.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import dots, strides
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernels.contract import Kernel, KernelRows
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.probes import is_sampled
from pmivec_spark.fitting.schedule import Move
from pmivec_spark.fitting.shifts import shifted

# Rows are improved a batch at a time, so that the batch's vectors stay in the processor's cache.
_BATCH_NUMBERS = 40_000
_MIN_BATCH_ROWS = 64
# A row's curvature is taken to be at least this share of what the preconditioner predicts.
_MIN_CURVATURE_IF_SAMPLED = np.float32(0.5)
_MIN_CURVATURE_IF_EXACT = np.float32(1e-4)
# No step is longer than this. It holds back a word whose partners hardly constrain it.
_MAX_STEP = 4.0
# With fewer than this many words for each dimension, some axes have nothing to fit, and are damped in full.
_FEW_WORDS_A_DIMENSION = 5
# A damped axis is taken to be at least this strong, as the mean square of the vectors along it.
_DAMPED_STRENGTH = 0.06
# This keeps a word without pairs from dividing zero by zero.
_TINY = 1e-12


class PassPlan(NamedTuple):
    """All that a pass needs beside the blocks and the stored rows. It is the same for every task."""

    objective: Objective
    move: Move
    signs: np.ndarray
    # These are the shifts of the newest stored rows, and of those one pass older.
    shift: np.ndarray
    previous_shift: np.ndarray
    # The partners' vectors count with their signs. A stored row times `basis` is such a partner in the
    # eigenbasis, and a word's own vector times `rotation` is that vector in the eigenbasis.
    basis: np.ndarray
    rotation: np.ndarray
    # These three are the partners' moments, in the eigenbasis.
    eigenvalues: np.ndarray  # G's diagonal
    weighted_sum: np.ndarray  # Σ a_j v_j
    weight_sum: float  # Σ a_j
    # This is added to the eigenvalues in finding a step. See `damping_for`.
    damping: np.ndarray


class BlockRows(NamedTuple):
    """A stored row for each of a block's words, in the block's order."""

    words: np.ndarray
    stored: Int16Factor


class PassSums(NamedTuple):
    """The sums over some rows that the next pass and the schedule depend on."""

    # These are the moments of the new stored rows.
    moments: Moments
    # This is the weighted error of the moving rows before their move, without the ridge.
    loss: float
    total_weight: float

    @classmethod
    def total(cls, parts: "list[PassSums]", width: int) -> "PassSums":
        moments = Moments.total((part.moments for part in parts), width)
        return cls(moments, sum(part.loss for part in parts), sum(part.total_weight for part in parts))


def damping_for(eigenvalues: np.ndarray, weight_sum: float, word_count: int) -> np.ndarray:
    """What shortens the steps along weak axes, as in the Levenberg-Marquardt method.

    Along an axis on which all the vectors are near zero, each word would take a long step to mend its errors.
    Since its partners do the same, they would all overshoot by far.
    """
    share = min(1, _FEW_WORDS_A_DIMENSION * len(eigenvalues) / word_count)
    return np.maximum(share * _DAMPED_STRENGTH * weight_sum - eigenvalues, 0)


def solve_block(
    block: Block, table: Int16Factor, previous: Int16Factor | None, plan: PassPlan, kernel: Kernel
) -> tuple[Int16Factor, PassSums]:
    """Move every word of the block that is not held still, and return the new stored rows in its order.

    The block's words and columns are rows of `table`. `previous` has the block's own rows as they were one
    pass earlier, and is needed only for momentum.
    """
    stored = Int16Factor.empty(len(block.words), table.width)
    moments = Moments.zero(table.width)
    loss = 0.0
    for rows in _batches(block, table.width):
        vectors = shifted(table.rows(block.words[rows]), plan.shift)
        if rows.start < block.held_count:
            # Rounding these again in every pass would let them creep.
            stored.put(rows, table.take(block.words[rows]))
        else:
            step, row_losses = find_step(block, rows, vectors, table, plan, kernel)
            if previous is not None:
                step += plan.move.momentum * (vectors - shifted(previous.rows(rows), plan.previous_shift))
            vectors += step
            vectors[:, -1] = _exposure(block, rows, plan)
            stored.put(rows, Int16Factor.of(vectors))
            loss += float(row_losses.sum())
        moments = moments.plus(Moments.of(vectors, block.unseen_weight[rows]))

    total_weight = float(block.total_weight[block.held_count :].sum(dtype=np.float64))
    return stored, PassSums(moments, loss, total_weight)


def _batches(block: Block, width: int) -> list[slice]:
    """The block's rows in batches, none of which has both held and moving rows."""
    size = max(_MIN_BATCH_ROWS, _BATCH_NUMBERS // width)
    held = block.held_count
    moving = (slice(held + span.start, held + span.stop) for span in strides(len(block.words) - held, size))
    return [*strides(held, size), *moving]


def find_step(
    block: Block, rows: slice, vectors: np.ndarray, table: Int16Factor, plan: PassPlan, kernel: Kernel
) -> tuple[np.ndarray, np.ndarray]:
    """The share of the step that these rows take from `vectors`, and each row's loss before it."""
    objective = plan.objective
    total_weight = block.total_weight[rows]
    unseen_weight = objective.unseen_weight_in_loss(block.unseen_weight[rows])
    ridge = objective.ridge_coefficient(total_weight)
    start = vectors @ plan.rotation

    # Were every pair unseen, A would be a_i G plus the ridge, and b would be a_i t₀ Σ_j a_j v_j.
    unseen_b = objective.unseen_pmi * plan.weighted_sum
    unseen_residual = unseen_b - plan.eigenvalues * start
    residual = unseen_weight[:, None] * unseen_residual
    residual -= ridge[:, None] * start

    # A's diagonal would be exactly this if the word's weight W_i were spread over its partners as a_j is.
    spread = total_weight / np.float32(plan.weight_sum)
    preconditioner = spread[:, None] * (plan.eigenvalues + plan.damping)
    preconditioner += (ridge + _TINY)[:, None]

    # The kernel corrects for the seen pairs, and so completes the residual in place.
    stored_start = _against_stored_rows(vectors, plan)
    kernel_rows = KernelRows(
        rows, stored_start, residual, preconditioner, objective.unseen_pmi, objective.excess_penalty
    )
    seen = kernel(block, kernel_rows, table, plan.basis)

    # Along the direction, the objective is a parabola with this slope and curvature.
    direction = residual / preconditioner
    slope = dots(direction, residual)
    squared_direction = dots(direction, direction)
    curvature = seen.curvature + ridge * squared_direction
    direction *= direction
    curvature += unseen_weight * (direction @ plan.eigenvalues)
    curvature += spread * (direction @ plan.damping)
    length = slope / _bounded_curvature(curvature, slope, block.lengths(rows))
    length = plan.move.relaxation * np.minimum(length, _MAX_STEP / np.sqrt(squared_direction + _TINY))

    # The kernel gave the direction as `_against_stored_rows` would, so undoing the signs spares a rotation.
    step = seen.stored_direction
    step *= length[:, None]
    step *= plan.signs
    # Were every pair unseen, a vector of zeros would have this loss for each unit of a_i.
    loss_at_zero = plan.weight_sum * objective.unseen_pmi**2
    unseen_gain = dots(start, unseen_residual) + start @ unseen_b
    return step, unseen_weight * (loss_at_zero - unseen_gain) + seen.loss


def _against_stored_rows(vectors: np.ndarray, plan: PassPlan) -> np.ndarray:
    """Rows whose plain inner product with a stored row is the PMI that the two words' vectors predict."""
    rows = vectors * plan.signs
    rows[:, -1] = -(rows[:, :-1] @ plan.shift)
    return rows


def _exposure(block: Block, rows: slice, plan: PassPlan) -> np.ndarray:
    """φ_i of `shifts.py`: the unseen pairs' share of each row's curvature, along an average axis."""
    total_weight = block.total_weight[rows]
    mean_eigenvalue = plan.eigenvalues[:-1].mean()
    curvature = total_weight * (mean_eigenvalue / plan.weight_sum)
    curvature += plan.objective.ridge_coefficient(total_weight) + _TINY
    unseen_weight = plan.objective.unseen_weight_in_loss(block.unseen_weight[rows])
    return unseen_weight * mean_eigenvalue / curvature


def _bounded_curvature(curvature: np.ndarray, slope: np.ndarray, row_lengths: np.ndarray) -> np.ndarray:
    """Rounding, and more so sampling, can give a curvature of zero or below, and so an endless step.

    The curvature that the preconditioner predicts equals the slope, so a share of that is the bound.
    """
    min_share = np.where(is_sampled(row_lengths), _MIN_CURVATURE_IF_SAMPLED, _MIN_CURVATURE_IF_EXACT)
    return np.maximum(curvature, min_share * slope) + _TINY**2
