"""The shift: a correction to a pass that can be known only once all its tasks have finished.

Every unseen pair has a target below zero, so each word steps away from the mean of all the vectors. When all
do that at once, the mean overshoots many times over, and swings from pass to pass. The shift takes the excess
back. It is the Sherman-Morrison correction for that one coupling, and is zero once the mean is at rest:

    v_i = the vector that the task found − φ_i δ
    δ   = −t₀ m / (g − t₀ φ̄)

Here m is how far the mean moved, and g is the mean square of a coordinate. A word's *exposure* φ_i, from 0 to
1, is the share of its curvature that comes from unseen pairs, and φ̄ is the mean of that.

A pass's rows are never rewritten. A *stored row* is the vector that the task found followed by φ_i, and so
has d + 1 numbers. Whoever reads it applies δ.
"""

import numpy as np

from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor


def stored_rows(vectors: np.ndarray) -> Int16Factor:
    """Vectors as stored rows that no shift moves."""
    return Int16Factor.of(np.pad(vectors, ((0, 0), (0, 1))))


def shift_matrix(shift: np.ndarray) -> np.ndarray:
    """The matrix of d + 1 rows and d columns that takes a stored row to its vector."""
    return np.vstack([np.eye(len(shift)), -shift])


def shifted(rows: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Turn stored rows in float32 into their vectors, in place. Each is left with a zero at its end."""
    rows -= rows[:, -1:] * np.append(shift, 1).astype(np.float32)
    return rows


def vectors_of(stored: Int16Factor, shift: np.ndarray) -> np.ndarray:
    return stored.rows() @ shift_matrix(shift).astype(np.float32)


def shift_after_pass(before: Moments, stored: Moments, unseen_pmi: float, signs: np.ndarray) -> np.ndarray:
    """δ, from the moments of the vectors that a pass started from, and of the stored rows that it gave."""
    repulsion = max(-unseen_pmi, 0)
    total_move = stored.weighted_sum[:-1] - before.weighted_sum
    total_exposure = stored.weighted_sum[-1]
    stiffness = np.trace(before.gram) / len(signs) + repulsion * total_exposure
    if stiffness <= 0:
        return np.zeros(len(signs))
    # Along a negative dimension the unseen pairs draw words together, and nothing swings.
    return np.where(signs > 0, repulsion * total_move / stiffness, 0)
