"""The exact solver: the objective of `objective.py`, written with dense matrices and solved directly.

It needs a cell for every pair of words, so no run uses it. It is here to be read, and to say what the fast
solver in `solver.py` must arrive at. The tests hold the two equal.

`counts` is the symmetric matrix of the c_ij, and the factors `u` and `v` have a row for each word.
"""

import numpy as np

from pmivec_spark.fitting.objective import Objective, excess_strength


def weights_and_targets(counts: np.ndarray, objective: Objective) -> tuple[np.ndarray, np.ndarray]:
    """The matrices of the w_ij and the t_ij."""
    sqrt_expected = _sqrt_expected(counts)
    expected = np.outer(sqrt_expected, sqrt_expected)
    a = objective.unseen_weight(sqrt_expected).astype(float)

    w = np.outer(objective.unseen_weight_in_loss(a), a)
    t = np.full(counts.shape, objective.unseen_pmi, float)
    seen = counts > 0
    w[seen] = objective.seen_weight(counts[seen], expected[seen])
    t[seen] = objective.seen_target(counts[seen], expected[seen])
    return w, t


def loss(counts: np.ndarray, u: np.ndarray, v: np.ndarray, objective: Objective) -> float:
    """The weighted squared error over every pair, without the penalties."""
    w, t = weights_and_targets(counts, objective)
    return float(np.sum(w * (u @ v.T - t) ** 2))


def half_sweep(counts: np.ndarray, v: np.ndarray, objective: Objective, tie: float = 0.0) -> np.ndarray:
    """The best u for this v, with the tie's strength τ = `tie`.

    With v fixed, each word's objective is a quadratic in its own vector alone. Its minimum is the solution
    of the normal equations A u_i = b. ALS repeats this, with u and v changing places each time.
    """
    w, t = weights_and_targets(counts, objective)
    identity = np.eye(v.shape[1])
    excess = _excess_matrix(counts, v, objective)

    u = np.zeros(v.shape)
    for i in np.flatnonzero(counts.any(axis=1)):
        total_weight = w[i].sum()
        A = (v.T * w[i]) @ v
        A += objective.ridge_coefficient(total_weight) * identity
        A += objective.levelling_coefficient(total_weight) * excess
        A += tie * total_weight * identity
        b = (w[i] * t[i]) @ v + tie * total_weight * v[i]
        u[i] = np.linalg.solve(A, b)
    return u


def _sqrt_expected(counts: np.ndarray) -> np.ndarray:
    """Each word's r_i / √N. The product of two is the pair's expected count."""
    return counts.sum(axis=1) / np.sqrt(counts.sum())


def _excess_matrix(counts: np.ndarray, v: np.ndarray, objective: Objective) -> np.ndarray:
    """The matrix M for which uᵀ M u is the levelling's Σ_k e_k u_k², along the principal axes of v."""
    a = objective.unseen_weight(_sqrt_expected(counts))
    strengths, axes = np.linalg.eigh((v.T * a) @ v / a.sum())
    return axes @ np.diag(excess_strength(strengths)) @ axes.T
