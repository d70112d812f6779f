"""Fitting one set of the rule's weights to some candidates, in two stages:

1. The order. A softmax over each history's candidates should favour those that came next. A ridge draws the
   weights towards a multiple of the starting rule's, so a small log changes them little.
2. The level. A logistic regression on the best candidates scales and shifts the score, so that it is the log
   of the odds of coming next. This changes no order within the set.
"""

import numpy as np

from pmivec_spark.recommend.histories import Histories
from pmivec_spark.recommend.likelihoods import fit_logistic, fit_softmax
from pmivec_spark.recommend.rule import LEVEL_TERMS, Weights
from pmivec_spark.recommend.scored_items import Ranked

# The starting rule's scale and level are rough, so they are all but free.
_WEAK_RIDGE = 0.5
_LEVEL_RIDGE = 2.0
_LEAST_SCALE = 0.05
_LEAST_RELATIVE_SPREAD = 0.1


def order_of(weights: Weights) -> Weights:
    """The weights that the first stage fits."""
    return {
        name: weight for name, weight in weights.items() if name not in (*LEVEL_TERMS, "trend", "dormancy")
    }


def fit_order(
    values: dict[str, np.ndarray], users: np.ndarray, is_right: np.ndarray, start: Weights, ridge: float
) -> Weights:
    """The first stage. Every user in `users` has a right candidate."""
    if not len(users):
        return order_of(start)
    offsets = np.flatnonzero(np.diff(users, prepend=-1, append=-1))
    lengths = np.diff(offsets)
    start_weights = np.array([start.get(name, 0) for name in values], np.float32)
    features = np.column_stack(list(values.values())).astype(np.float32)
    # Only differences within a case matter, and each term's ridge is in the unit of those.
    case_means = np.add.reduceat(features, offsets[:-1]) / lengths[:, None].astype(np.float32)
    features -= case_means.repeat(lengths, axis=0)
    spreads = features.std(axis=0)
    varies = spreads > 1e-5
    start_scores = features @ start_weights
    start_spread = start_scores.std() or 1

    # The first weight multiplies the starting rule's whole score, and the others change single terms.
    scaled = np.column_stack([start_scores / start_spread, features[:, varies] / spreads[varies]])
    ridges = np.append(_WEAK_RIDGE, np.full(varies.sum(), ridge))
    fitted = fit_softmax(scaled, offsets, is_right, ridges)
    weights = start_weights * max(fitted[0] / start_spread, 0)
    weights[varies] += fitted[1:] / spreads[varies]
    return {name: float(weight) for name, weight in zip(values, weights, strict=True) if weight}


def evened(
    values: dict[str, np.ndarray], users: np.ndarray, weights: Weights, power: float
) -> dict[str, np.ndarray]:
    """Scale each case's terms, so that its scores by these weights spread more like those of any other.

    That changes no order. Without it, the fit would bend the order to suit the cases whose scores spread
    most.
    """
    if not len(users):
        return values
    scores = np.sum([weights.get(name, 0) * term for name, term in values.items()], axis=0)
    sizes = np.bincount(users)
    deviations = scores - (np.bincount(users, scores) / sizes)[users]
    spreads = np.sqrt(np.bincount(users, deviations**2) / sizes)
    relative_spreads = np.maximum(spreads / (np.median(spreads) or 1), _LEAST_RELATIVE_SPREAD)
    factors = (relative_spreads**-power).astype(np.float32)[users]
    return {name: term * factors for name, term in values.items()}


def with_level(weights: Weights, best: Ranked, histories: Histories, steps: Histories) -> Weights | None:
    """The second stage. `best` has the scores of the first. If it is empty, there is no result."""
    if not len(best.user):
        return None
    scores = best.score.astype(float)
    history_terms = np.log1p(histories.lengths[best.user])
    # Weights that were not fitted may be on any scale, so the fit starts from one that is not too sure.
    start_scale = 1 / max(scores.std(), 1)
    centered_scores = start_scale * (scores - scores.mean())
    features = np.column_stack([centered_scores, history_terms - history_terms.mean(), np.ones(len(scores))])

    is_right = steps.has(best.user, best.row)
    usual_level = np.log((is_right.sum() + 0.5) / (len(is_right) - is_right.sum() + 0.5))
    ridges = np.array([_LEVEL_RIDGE, _LEVEL_RIDGE, _WEAK_RIDGE])
    extra_scale, history_weight, shift = fit_logistic(
        features, is_right, centered_scores + usual_level, ridges
    )

    scale = start_scale * max(1 + extra_scale, _LEAST_SCALE)
    constant = usual_level + shift - scale * scores.mean() - history_weight * history_terms.mean()
    scaled = {name: scale * weight for name, weight in weights.items()}
    scaled |= {"history": history_weight, "constant": constant}
    return {name: float(f"{weight:.5g}") for name, weight in scaled.items()}
