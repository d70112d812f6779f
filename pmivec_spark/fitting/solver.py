"""The fast solver: how one pass lowers the loss of `objective.py`.

A pass is a half-sweep of ALS. It holds the factor v fixed and improves every row u_i of the other one.
Each row then has a linear system A u_i = b of its own, which `exact_solver.py` forms and solves, at a cost
of d² for every pair of words. This solver costs d for each pair that was seen, by three means.

1. It first takes every pair to be unseen. Since those weights are a_i a_j, their part of A is a_i G, with
   one Gram matrix G = Σ_j a_j v_j v_jᵀ for all the words. A block holds the corrections for the seen pairs.
2. It works in the eigenbasis of G. There a_i G and the penalties are diagonal, so A is never formed. The
   stored factors are never turned into that basis whole: a row is mapped when it is needed.
3. It does not solve the system, since v is about to change anyway. It takes one step of preconditioned
   steepest descent from where the row stood:

       residual  = b − A u_i
       direction = residual / (an estimate of A's diagonal)
       length    = ⟨direction, residual⟩ / ⟨direction, A direction⟩
       u_i      += length × direction

   That length gives the lowest objective along the direction. If the step is repeated against the same v,
   it converges to the exact solver's answer.

Most passes take three shortcuts, none of which moves that answer. `schedule.py` says which passes.

* Momentum: the row starts half of its last move further on.
* Over-relaxation: the step is 1.3 times the length above.
* Sampling: for a word with many partners, ⟨direction, A direction⟩ is estimated from some (`probes.py`).
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import dots, strides
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.factors import FixedSummary, Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernels.contract import Kernel, KernelRows
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.probes import is_sampled

# A factor is known by its age: the number of passes that have run since the one that solved it.
FactorsByAge = Mapping[int, Int16Factor]
# The newest factor is v, which the pass holds fixed.
FIXED = 0
# The one before it is u as it stands, which the pass replaces.
MOVING = 1

# Rows are improved a batch at a time, so that the batch's vectors stay in the processor's cache.
_BATCH_NUMBERS = 120_000
_MIN_BATCH_ROWS = 64
# A row's curvature is taken to be at least this share of what the preconditioner predicts.
_MIN_CURVATURE_IF_SAMPLED = np.float32(0.5)
_MIN_CURVATURE_IF_EXACT = np.float32(1e-4)
# This keeps a word without pairs from dividing zero by zero.
_TINY = 1e-12
# With fewer rows than this for each dimension, a Gram matrix would be over half the size of the rows.
_MIN_ROWS_PER_DIM_FOR_MOMENTS = 8


class PassPlan(NamedTuple):
    """All that a half-sweep needs beside the block and the stored factors. It is a few d × d matrices."""

    fixed: FixedSummary
    # A word starts at the sum, over these ages, of its row in the factor of that age times the matrix.
    start_maps: Mapping[int, np.ndarray]
    tie: float = 0.0  # τ
    # This multiplies the step's length. Above 1 the steps overshoot, which speeds up the alternation.
    relaxation: float = 1.0

    @classmethod
    def repeated(cls, fixed: FixedSummary) -> "PassPlan":
        """The step to take again and again against one fixed factor, from rows in its eigenbasis."""
        return cls(fixed, {MOVING: np.eye(len(fixed.eigenvalues), dtype=np.float32)})


class Solved(NamedTuple):
    """A block's new rows, in the fixed factor's eigenbasis, and the sums that the next pass depends on."""

    words: np.ndarray
    vectors: Int16Factor
    unseen_weight: np.ndarray
    # A small block leaves these for the driver to compute, which is cheaper than sending them.
    moments: Moments | None
    # This is the rows' weighted squared error after the step, without the penalties.
    loss: float
    total_weight: float


def half_sweep(
    block: Block,
    factors: FactorsByAge,
    step: PassPlan,
    objective: Objective,
    kernel: Kernel,
    with_moments: bool = True,
) -> Solved:
    """Take one step for every row of the block."""
    row_count = len(block.words)
    dim = len(step.fixed.eigenvalues)
    vectors = Int16Factor.empty(row_count, dim)
    loss = 0.0
    for rows in strides(row_count, max(_MIN_BATCH_ROWS, _BATCH_NUMBERS // dim)):
        new_rows, row_losses = _descend(block, rows, factors, step, objective, kernel)
        vectors.put(rows, Int16Factor.of(new_rows))
        loss += float(row_losses.sum())

    moments = None
    if with_moments and row_count >= _MIN_ROWS_PER_DIM_FOR_MOMENTS * dim:
        moments = Moments.of(vectors, block.unseen_weight)
    total_weight = float(block.total_weight.sum(dtype=np.float64))
    # These are copies, since a view would keep the whole block in memory.
    return Solved(block.words.copy(), vectors, block.unseen_weight.copy(), moments, loss, total_weight)


def _descend(
    block: Block, rows: slice, factors: FactorsByAge, step: PassPlan, objective: Objective, kernel: Kernel
) -> tuple[np.ndarray, np.ndarray]:
    """These rows after one step, and the loss of each. The arrays here have a row for each word."""
    fixed = step.fixed
    words = block.words[rows]
    total_weight = block.total_weight[rows, None]
    unseen_weight = objective.unseen_weight_in_loss(block.unseen_weight[rows])
    start = _starting_rows(words, factors, step)

    # The penalties add a diagonal to A, and the tie adds τ W_i v_i to b.
    penalty_diagonal = objective.levelling_coefficient(total_weight) * fixed.excess
    penalty_diagonal += objective.ridge_coefficient(total_weight) + step.tie * total_weight
    penalty_residual = -start * penalty_diagonal
    if step.tie:
        penalty_residual += step.tie * total_weight * (factors[FIXED].rows(words) @ fixed.basis)

    # Were every pair unseen, it would add a_i G to A, and a_i t₀ Σ_j a_j v_j to b.
    unseen_b = objective.unseen_pmi * fixed.weighted_sum
    unseen_residual = unseen_b - fixed.eigenvalues * start
    residual = unseen_weight[:, None] * unseen_residual + penalty_residual

    # A's diagonal would be exactly this if the word's weight W_i were spread over its partners as a_j is.
    preconditioner = total_weight / np.float32(fixed.weight_sum) * fixed.eigenvalues
    preconditioner += penalty_diagonal + _TINY

    # The kernel corrects for the seen pairs, and so completes the residual in place.
    seen = kernel(block, KernelRows(rows, start, residual, preconditioner), factors[FIXED], fixed.basis)

    # Along the direction, the objective is a parabola with this slope and curvature.
    direction = residual / preconditioner
    direction_squared = direction * direction
    slope = dots(direction, residual)
    loss_curvature = seen.curvature + unseen_weight * (direction_squared @ fixed.eigenvalues)
    curvature = loss_curvature + dots(penalty_diagonal, direction_squared)
    length = step.relaxation * slope / _bounded_curvature(curvature, slope, block.lengths(rows))

    # The loss alone is a parabola too, so its value after the step needs no second look at the pairs.
    unseen_gain = unseen_weight * (dots(start, unseen_residual) + start @ unseen_b)
    loss = block.loss_at_zero[rows] + seen.loss - unseen_gain
    loss_slope = slope - dots(direction, penalty_residual)
    loss += length * (length * loss_curvature - 2 * loss_slope)
    return start + length[:, None] * direction, loss


def _starting_rows(words: np.ndarray, factors: FactorsByAge, step: PassPlan) -> np.ndarray:
    """Where the words start, in the eigenbasis: at their last vectors, plus any momentum."""
    terms = (factors[age].rows(words) @ matrix for age, matrix in step.start_maps.items())
    start = next(terms)
    for term in terms:
        start += term
    return start


def _bounded_curvature(curvature: np.ndarray, slope: np.ndarray, row_lengths: np.ndarray) -> np.ndarray:
    """Rounding, and more so sampling, can give a curvature of zero or below, and so an endless step.

    The curvature that the preconditioner predicts equals the slope, so a share of that is the bound.
    """
    min_share = np.where(is_sampled(row_lengths), _MIN_CURVATURE_IF_SAMPLED, _MIN_CURVATURE_IF_EXACT)
    return np.maximum(curvature, min_share * slope) + _TINY**2
