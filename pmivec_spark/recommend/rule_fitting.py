"""Fitting the weights of `rule.py` to the steps of `validation.py`. It runs on the driver.

This chooses the cases and their candidates. `weight_fitting.py` then fits the order of the items, and after
that their level.

The trend is given its weight between the two, and is not fitted. The steps lie all through the log, and not
after its end, so they cannot show how well the recent past foretells what comes next.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import offsets_of, pack_pair, unpack_pair
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend.histories import Histories
from pmivec_spark.recommend.ranking import Recommender
from pmivec_spark.recommend.repeat_terms import Repeats
from pmivec_spark.recommend.rule import (
    BASKET_TERMS,
    SEQUENCE_TERMS,
    Rule,
    RuleStart,
    Weights,
    default_rule,
)
from pmivec_spark.recommend.scored_items import Ranked, ScoredItems
from pmivec_spark.recommend.term_values import values_of
from pmivec_spark.recommend.terms import Terms
from pmivec_spark.recommend.validation import LEAST_GROUPS, Validation
from pmivec_spark.recommend.weight_fitting import evened, fit_order, order_of, with_level
from pmivec_spark.recommend.withholding import model_without

# A history's candidates are its best items by the starting rule, and then also those by a first fit.
_FIRST_CANDIDATES = 60
_MORE_CANDIDATES = 30
# The first fit is a rough one, to this share of the cases.
_FIRST_SHARE = 0.4
# The candidates are all among this many of the most popular items, which bounds the time.
_POPULAR_ITEMS = 15_000
# A ridge counts for as much as this many cases do.
_RIDGE = 20.0
# A lake's earlier rule was fitted to this same log, and the default weights of repeats suit most logs well.
_FITTED_START_RIDGE = 200.0
_REPEAT_RIDGE = 400.0
_REPEAT_TREND = 0.5
# Two rare items of one basket have a strength that no trend outweighs, however long ago they sold.
_BASKET_DORMANCY = -1.5
# The level is fitted to this many of the best items, for this many histories.
_LEVEL_TOP = 20
_LEVEL_GROUPS = 800
# The repeats are fitted to histories of this many events in all.
_MOST_REPEAT_EVENTS = 600_000
# In a log that has no repeats, they need only show that.
_MOST_EVENTS_WITHOUT_REPEATS = 60_000


class _Constants(NamedTuple):
    term_names: tuple[str, ...]
    # At 1, the scores of every case are made to spread equally far. See `evened`.
    evening_power: float
    # The weights of the trend did well at foretelling the next month or basket, for a wholesaler and a
    # grocer.
    trend: float


def _constants_for(model: StoredModel) -> _Constants:
    if model.kind.is_unordered:
        return _Constants(BASKET_TERMS, evening_power=1.0, trend=0.5)
    return _Constants(SEQUENCE_TERMS, evening_power=0.5, trend=1.0)


class _Cases(NamedTuple):
    """Histories, and the steps that followed them."""

    histories: Histories
    steps: Histories

    def some(self, is_chosen: np.ndarray) -> "_Cases":
        return _Cases(self.histories.some_users(is_chosen), self.steps.some_users(is_chosen))


def fit_rule(model: StoredModel, validation: Validation, start: RuleStart) -> Rule | None:
    """The rule for a model whose vectors were fitted without the validation's withheld pairs.

    Without any group, as for ready counts of pairs, nothing can make a score a probability, and there is
    none.
    """
    has_history = validation.histories.lengths > 0
    if not has_history.any():
        return start.rule
    cases = _Cases(validation.histories, validation.last_steps)
    withheld = cases.some(validation.is_withheld & has_history)
    trial_model = model_without(model, validation)

    rule = start.rule if start.rule and start.rule.groups else default_rule(model.kind)
    if withheld.histories.user_count:
        weights = _fit_new_items(trial_model, withheld, rule)
        rule = replace(rule, weights=weights, groups=withheld.histories.user_count)
    elif not rule.groups:
        # The model has seen these steps, so this level is somewhat too high.
        rule = replace(rule, weights=_levelled(model, cases.some(has_history), rule.weights, rule.weights))

    # The terms of repeats use no pairs, so every group of the sample can serve.
    most_events = _MOST_REPEAT_EVENTS if model.has_column("repeat_share") else _MOST_EVENTS_WITHOUT_REPEATS
    is_for_repeats = has_history & (validation.histories.offsets[:-1] < most_events)
    has_repeats_to_fit = start.fits_repeats and not model.kind.is_unordered
    if has_repeats_to_fit and rule.repeat_weights and is_for_repeats.sum() >= LEAST_GROUPS:
        weights = _fit_repeats(trial_model, cases.some(is_for_repeats), rule.repeat_weights)
        rule = replace(rule, repeat_weights=weights)
    return rule


def _best_by(weights: Weights, model: StoredModel, histories: Histories, top: int) -> Ranked:
    """Each history's best items among the popular ones, by the weights of the first stage."""
    is_candidate = np.zeros(len(model), bool)
    is_candidate[model.rows_by_popularity[:_POPULAR_ITEMS]] = True
    return Recommender(model, is_candidate & ~model.is_new, Rule(order_of(weights))).rank(histories, top)


def _levelled(model: StoredModel, cases: _Cases, weights: Weights, start: Weights) -> Weights:
    """The weights for the items that a history lacks, after the second stage."""
    first_cases = cases.some(np.arange(cases.histories.user_count) < _LEVEL_GROUPS)
    best = _best_by(weights, model, first_cases.histories, _LEVEL_TOP)
    return with_level(weights, best, *first_cases) or start


def _fit_new_items(model: StoredModel, cases: _Cases, start_rule: Rule) -> Weights:
    start = start_rule.weights
    candidates = _best_by(start, model, cases.histories, _FIRST_CANDIDATES)
    keys = pack_pair(candidates.user, candidates.row)
    first_keys = keys[candidates.user < cases.histories.user_count * _FIRST_SHARE]
    order = _fit_to_candidates(model, cases, first_keys, start_rule, start)

    # A first fit may favour poor items that were no candidates. With those among them, the second learns
    # better.
    more = _best_by(order, model, cases.histories, _MORE_CANDIDATES)
    keys = np.sort(np.append(keys, pack_pair(more.user, more.row)))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    order = _fit_to_candidates(model, cases, keys, start_rule, order)
    weights = _levelled(model, cases, order | {"trend": _constants_for(model).trend}, start)
    if model.kind.is_unordered and model.has_column("last_seen"):
        return weights | {"dormancy": _BASKET_DORMANCY}
    return weights


def _fit_to_candidates(
    model: StoredModel, cases: _Cases, keys: np.ndarray, start: Rule, latest: Weights
) -> Weights:
    """`keys` has each candidate's user and row, in the order of the users. `latest` is the last fit."""
    all_users, all_rows = unpack_pair(keys)
    is_right = cases.steps.has(all_users, all_rows)
    # Only a case with a right candidate says anything of the order.
    has_right = np.bincount(all_users[is_right], minlength=cases.histories.user_count) > 0
    is_kept = has_right[all_users]
    users = offsets_of(has_right)[all_users[is_kept]]
    names = _constants_for(model).term_names
    values = values_of(Terms(model), names, cases.histories.some_users(has_right), users, all_rows[is_kept])
    evened_values = evened(values, users, latest, _constants_for(model).evening_power)
    ridge = _FITTED_START_RIDGE if start.groups else _RIDGE
    return fit_order(evened_values, users, is_right[is_kept], start.weights, ridge)


def _fit_repeats(model: StoredModel, cases: _Cases, start: Weights) -> Weights:
    repeats = Repeats.of(cases.histories, Terms(model))
    is_right = cases.steps.has(repeats.user, repeats.row)
    is_kept = np.bincount(repeats.user, is_right)[repeats.user] > 0
    values = {name: term[is_kept] for name, term in repeats.terms.items() if name != "trend"}
    order = fit_order(values, repeats.user[is_kept], is_right[is_kept], start, _REPEAT_RIDGE)

    scores = np.zeros(len(repeats.row))
    for name, weight in order.items():
        scores += weight * repeats.terms[name]
    best = ScoredItems(repeats.user, repeats.row, scores).best(_LEVEL_TOP)
    return with_level(order | {"trend": _REPEAT_TREND}, Ranked.unexplained(best), *cases) or start
