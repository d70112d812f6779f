"""A half-sweep: improve a block's vectors u against the fixed factor v.

Word i minimises its share of the loss in `blocks.py`, plus

    λ (W_i + min(W₁, 30 W_i)) ‖u‖²      the ridge, which holds a word with little evidence back most,
    γ W_i² / (W_i + W₀) Σ_k e_k u_k²    the levelling, a ridge on the strongest dimensions,
    τ W_i ‖u − v_i‖²                    the tie between the two factors.

That is a linear system A u = b. It is solved in the eigenbasis of the fixed factor's weighted Gram
matrix, where all of A but the seen pairs is diagonal, so no row's d × d matrix is ever formed.
Stored factors are never turned into that basis whole: a row is mapped when it is needed.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import dots, strides
from pmivec_spark.fitting.blocks import PROBES, Block, Objective
from pmivec_spark.fitting.factors import Fixed, Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.sweeps import Sweep

LEVELLED_WEIGHT = 3500.0  # W₀: lighter words know too little of the weak dimensions
MOST_PRIOR = 30.0  # times a word's own weight, or a tiny corpus would give only zeros
_STRIDE_NUMBERS = 120_000  # of the rows worked on at once, so that they stay in cache
_LEAST_CURVATURES = np.float32(0.5), np.float32(1e-4)  # of a sampled row and an exact one, over the metric's
_TINY = 1e-12

Stored = Mapping[int, Int16Factor]  # factors by age: 0 is the fixed one, and 1 the one solved before it


class Step(NamedTuple):
    """All that a half-sweep needs beside the block and the stored factors. It is a few d × d matrices."""

    fixed: Fixed
    start: Mapping[int, np.ndarray]  # by age, a map for that factor's row; a row starts at the sum
    tie: float = 0.0
    stride: float = 1.0  # above 1, steps overshoot, which speeds up the alternation


class Solved(NamedTuple):
    """New rows, and the sums over them that the next step depends on."""

    words: np.ndarray
    vectors: Int16Factor
    unseen_weight: np.ndarray
    moments: Moments | None  # left to the driver where they would be larger than half the rows
    loss: float  # the weighted squared error, without the penalties
    weight: float


def half_sweep(
    block: Block, stored: Stored, step: Step, objective: Objective, sweep: Sweep, with_moments: bool = True
) -> Solved:
    """One step of preconditioned steepest descent with a line search, for every row."""
    count, dim = len(block.words), len(step.fixed.spectrum)
    vectors, loss, height = Int16Factor.empty(count, dim), 0.0, max(64, _STRIDE_NUMBERS // dim)
    for rows in strides(count, height):
        solved, losses = _descend(block, rows, stored, step, objective, sweep)
        vectors.put(rows, Int16Factor.of(solved))
        loss += float(losses.sum())
    weight = float(block.total_weight.sum(dtype=np.float64))
    moments = Moments.of(vectors, block.unseen_weight) if with_moments and count >= 8 * dim else None
    # Copies, since a view would keep the whole block in memory.
    return Solved(block.words.copy(), vectors, block.unseen_weight.copy(), moments, loss, weight)


def _descend(
    block: Block, rows: slice, stored: Stored, step: Step, objective: Objective, sweep: Sweep
) -> tuple[np.ndarray, np.ndarray]:
    fixed, words, weight = step.fixed, block.words[rows], block.total_weight[rows, None]
    unseen_weight = block.unseen_weight[rows, None] * (not objective.seen_only)
    start, *momentum = (stored[age].rows(words) @ matrix for age, matrix in step.start.items())
    for term in momentum:
        start += term

    stiffness = objective.levelling * weight * weight / (weight + LEVELLED_WEIGHT) * fixed.excess
    prior = np.minimum(MOST_PRIOR * weight, objective.prior_weight)
    stiffness += objective.ridge * (weight + prior) + step.tie * weight
    penalty_force = -start * stiffness
    if step.tie:
        penalty_force += step.tie * weight * (stored[0].rows(words) @ fixed.basis)

    unseen_pull = objective.unseen_pmi * fixed.centre
    unseen_force = unseen_pull - fixed.spectrum * start
    residual = unseen_weight * unseen_force + penalty_force
    metric = weight / np.float32(fixed.mass) * fixed.spectrum + (stiffness + _TINY)
    curvature, seen_loss = sweep(block, rows, stored[0], fixed.basis, start, residual, metric)

    direction = residual / metric
    squares = direction * direction
    curvature = curvature + unseen_weight[:, 0] * (squares @ fixed.spectrum)
    slope = dots(direction, residual)
    # Rounding, and more so sampling, can give a curvature of zero or below; the metric bounds it.
    least = np.where(np.diff(block.offsets[rows.start : rows.stop + 1]) > PROBES, *_LEAST_CURVATURES) * slope
    total_curvature = np.maximum(curvature + dots(stiffness, squares), least) + _TINY**2
    length = step.stride * slope / total_curvature

    unseen_loss = unseen_weight[:, 0] * (dots(start, unseen_force) + start @ unseen_pull)
    loss = block.loss_at_zero[rows] + seen_loss - unseen_loss
    loss += length * (length * curvature - 2 * (slope - dots(direction, penalty_force)))
    return start + length[:, None] * direction, loss
