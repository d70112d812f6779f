"""Two small regressions, each of which maximises a likelihood less a ridge, by Newton's method.

`features` has a line for each candidate. `ridges` has the strength with which each weight is drawn to 0.
"""

from collections.abc import Callable

import numpy as np

# This gives the loss at some weights, its gradient and its Hessian.
_Loss = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]

_MOST_STEPS = 30
# Newton's method ends once a step promises to lower the loss by less than this many nats.
_TOLERANCE = 0.01


def fit_softmax(
    features: np.ndarray, offsets: np.ndarray, is_right: np.ndarray, ridges: np.ndarray
) -> np.ndarray:
    """The weights by which each case's right candidates get the highest scores.

    Case k has the candidates from `offsets[k]` up to `offsets[k + 1]`, of which at least one must be right. A
    case weighs as many as it has right, scaled so that the mean case weighs 1.
    """
    starts = offsets[:-1]
    lengths = np.diff(offsets)
    targets = (is_right * (len(starts) / is_right.sum())).astype(np.float32)
    case_weights = np.add.reduceat(targets, starts)
    candidate_weights = case_weights.repeat(lengths)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        scores = features @ weights.astype(np.float32)
        scores -= np.maximum.reduceat(scores, starts).repeat(lengths)
        log_probabilities = scores - np.log(np.add.reduceat(np.exp(scores), starts)).repeat(lengths)
        expected = np.exp(log_probabilities) * candidate_weights
        weighted = features * expected[:, None]
        sums = np.add.reduceat(weighted, starts)
        hessian = weighted.T @ features - (sums.T / case_weights) @ sums
        return -float(targets @ log_probabilities), (expected - targets) @ features, hessian

    return _minimize(loss, ridges)


def fit_logistic(
    features: np.ndarray, is_right: np.ndarray, start_scores: np.ndarray, ridges: np.ndarray
) -> np.ndarray:
    """The weights to add to the `start_scores`, so that a score is the log of the odds of being right."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        scores = start_scores + features @ weights
        probabilities = np.exp(-np.logaddexp(0, -scores))
        hessian = (features.T * (probabilities * (1 - probabilities))) @ features
        total = float(np.logaddexp(0, scores).sum() - scores @ is_right)
        return total, (probabilities - is_right) @ features, hessian

    return _minimize(loss, ridges)


def _minimize(loss: _Loss, ridges: np.ndarray) -> np.ndarray:
    weights = np.zeros(len(ridges))
    lowest, gradient, hessian = loss(weights)
    step_share = 1.0
    for _ in range(_MOST_STEPS):
        full_gradient = gradient + ridges * weights
        step = np.linalg.solve(hessian + np.diag(ridges), full_gradient)
        if step_share * (full_gradient @ step) < _TOLERANCE:
            break

        tried = weights - step_share * step
        value, tried_gradient, tried_hessian = loss(tried)
        value += ridges @ tried**2 / 2
        if value < lowest:
            weights, lowest, gradient, hessian = tried, value, tried_gradient, tried_hessian
            step_share = 1.0
        else:
            step_share /= 4
    return weights
