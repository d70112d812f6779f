"""A half-sweep: improve a block's vectors u against the fixed factor v.

Word i minimises its share of the loss in `blocks.py`, plus

    λ W_i ‖u‖²                 the ridge,
    γ W_i² / (W_i + W₀) Σ_k e_k u_k²    the levelling, a ridge on the strongest dimensions,
    τ W_i ‖u − v_i‖²           the tie between the two factors,
    κ W_i^0.65 ‖u − p_i‖²      a turn towards what its spelling suggests (see `spelling.py`).

That is a linear system A u = b. The fixed factor comes in the eigenbasis of its weighted Gram
matrix, so all of A but the seen pairs is diagonal, and no row's d × d matrix is ever formed.
"""

from typing import NamedTuple

import numpy as np

from .arrays import Rounded
from .blocks import Block, Objective
from .sweeps import Sweep

SPELLING_STIFFNESS, SPELLING_POWER = 0.5, 0.65  # κ, and the power of W_i
LEVELLED_WEIGHT = 200.0  # W₀: smoothing already shortens lighter words
_STRIDE_NUMBERS = 60_000  # of the rows worked on at once, so that they stay in cache
_TINY = 1e-12


class Fixed(NamedTuple):
    """The factor v, with Σ a_j v_j v_jᵀ (its diagonal; the rest is zero), Σ a_j v_j, Σ a_j and e."""

    vectors: Rounded
    spectrum: np.ndarray
    centre: np.ndarray
    mass: float
    excess: np.ndarray


class Step(NamedTuple):
    """What a half-sweep needs beside the block. `start` and `hints` have a row for each word id."""

    fixed: Fixed
    start: np.ndarray
    tie: float = 0.0
    hints: np.ndarray | None = None
    spelling: float = 0.0
    stride: float = 1.0  # above 1, steps overshoot, which speeds up the alternation


class Solved(NamedTuple):
    words: np.ndarray
    vectors: np.ndarray
    loss: np.ndarray  # each word's weighted squared error, without the penalties
    weight: np.ndarray


def half_sweep(block: Block, step: Step, objective: Objective, sweep: Sweep) -> Solved:
    """One step of preconditioned steepest descent with an exact line search, for every row."""
    dim = step.start.shape[1]
    vectors, loss = np.empty((len(block.words), dim), np.float32), np.empty(len(block.words))
    height = max(1, _STRIDE_NUMBERS // dim)
    for top in range(0, len(block.words), height):
        rows = slice(top, min(top + height, len(block.words)))
        vectors[rows], loss[rows] = _descend(block, rows, step, objective, sweep)
    return Solved(block.words, vectors, loss, block.total_weight)


def _descend(
    block: Block, rows: slice, step: Step, objective: Objective, sweep: Sweep
) -> tuple[np.ndarray, ...]:
    fixed, words = step.fixed, block.words[rows]
    start, presence, weight = step.start[words], block.presence[rows, None], block.total_weight[rows, None]

    stiffness = objective.levelling * weight * weight / (weight + LEVELLED_WEIGHT) * fixed.excess
    stiffness += objective.ridge * weight
    penalty_force = -start * stiffness
    if step.tie:
        stiffness += step.tie * weight
        penalty_force += step.tie * weight * (fixed.vectors.rows(words) - start)
    if step.hints is not None:
        # Only the part of the hint across the vector pulls: the counts alone set its length.
        hint, turn = step.hints[words], step.spelling * SPELLING_STIFFNESS * weight**SPELLING_POWER
        squared_length = np.vecdot(start, start) + _TINY
        stiffness += turn * np.sqrt(np.minimum(np.vecdot(hint, hint) / squared_length, 1))[:, None]
        hint -= start * (np.vecdot(hint, start) / squared_length)[:, None]
        penalty_force += turn * hint

    unseen_pull = objective.unseen_pmi * fixed.centre
    unseen_force = unseen_pull - fixed.spectrum * start
    residual = presence * unseen_force + penalty_force
    metric = weight / np.float32(fixed.mass) * fixed.spectrum + (stiffness + _TINY)
    curvature, seen_loss = sweep(block, rows, fixed.vectors, start, residual, metric)

    direction = residual / metric
    squares = direction * direction
    curvature = curvature + presence[:, 0] * np.vecdot(squares, fixed.spectrum)
    slope = np.vecdot(direction, residual)
    # Rounding can leave a flat direction with a curvature of zero or below; the metric bounds it.
    total_curvature = np.maximum(curvature + np.vecdot(stiffness, squares), 1e-4 * slope) + _TINY**2
    length = step.stride * slope / total_curvature

    loss = (
        block.loss_at_zero[rows] + seen_loss - presence[:, 0] * np.vecdot(start, unseen_force + unseen_pull)
    )
    loss += length * (length * curvature - 2 * (slope - np.vecdot(direction, penalty_force)))
    return start + length[:, None] * direction, loss
