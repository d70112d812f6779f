"""The exact solver: the objective of `objective.py`, written with dense matrices and solved directly.

It needs a cell for every pair of words, so no run uses it. It is here to be read, and to say what the fast
solver in `solver.py` must arrive at. The tests hold the two equal.

`counts` is the symmetric matrix of the c_ij, and `v` has a row for each word. In the signed form, a word's
partners are `v` times the signs.
"""

import numpy as np

from pmivec_spark.fitting.objective import Objective

_REWEIGHTINGS = 20


def weights_and_targets(counts: np.ndarray, objective: Objective) -> tuple[np.ndarray, np.ndarray]:
    """The matrices of the w_ij and the t_ij."""
    sqrt_expected = _sqrt_expected(counts)
    expected = np.outer(sqrt_expected, sqrt_expected)
    a = objective.unseen_weight(sqrt_expected).astype(float)

    w = np.outer(objective.unseen_weight_in_loss(a), a)
    t = np.full(counts.shape, objective.unseen_pmi, float)
    seen = counts > 0
    w[seen] = objective.seen_weight(counts[seen])
    t[seen] = objective.seen_target(counts[seen], expected[seen])
    return w, t


def excess(counts: np.ndarray, predicted: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """x₊: how far each seen pair is predicted above its target. It is 0 for the other pairs."""
    return np.where(counts > 0, np.maximum(predicted - targets, 0), 0)


def loss(counts: np.ndarray, v: np.ndarray, partners: np.ndarray, objective: Objective) -> float:
    """The loss over every pair, without the ridge."""
    w, t = weights_and_targets(counts, objective)
    predicted = v @ partners.T
    penalty = 2 / 3 * objective.excess_penalty * excess(counts, predicted, t) ** 3
    return float(np.sum(w * ((predicted - t) ** 2 + penalty)))


def best_vectors(counts: np.ndarray, partners: np.ndarray, objective: Objective) -> np.ndarray:
    """Each word's best vector against these partners. A fit is at rest when that is the vector that it has.

    With the partners and the weights fixed, each word's objective is a quadratic in its own vector alone. Its
    minimum is the solution of the normal equations A v_i = b. An excess then raises its pair's weight, and
    the equations are solved again. This is iteratively reweighted least squares.
    """
    w, t = weights_and_targets(counts, objective)
    ridge = objective.ridge_coefficient(w.sum(axis=1))
    identity = np.eye(partners.shape[1])

    v = np.zeros(partners.shape)
    for _ in range(_REWEIGHTINGS):
        reweighted = w * (1 + objective.excess_penalty * excess(counts, v @ partners.T, t))
        for i in np.flatnonzero(counts.any(axis=1)):
            A = (partners.T * reweighted[i]) @ partners + ridge[i] * identity
            b = (reweighted[i] * t[i]) @ partners
            v[i] = np.linalg.solve(A, b)
    return v


def _sqrt_expected(counts: np.ndarray) -> np.ndarray:
    """Each word's r_i / √N. The product of two is the pair's expected count."""
    return counts.sum(axis=1) / np.sqrt(counts.sum())
