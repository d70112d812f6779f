"""Scores follow the formula in recommend/rule.py and docs/model.md."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from helpers import made_model
from ladders import HISTORIES, stored_item_weights

import pmivec_spark as pmivec
from pmivec_spark.api.model import Model, stored_in
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.recommend import ranking
from pmivec_spark.recommend.histories import Histories
from pmivec_spark.recommend.rule import LEVEL_TERMS, SEQUENCE_TERMS, Rule
from pmivec_spark.recommend.term_values import values_of
from pmivec_spark.recommend.terms import Terms
from pmivec_spark.storage.schemas import PARTNER


class Constants(NamedTuple):
    """A row of the table in docs/model.md."""

    p: float
    q: float
    beta: float
    gamma: float
    backward_share: float
    recency_power: float


CONSTANTS = {
    "clicks": Constants(p=0.4, q=0.25, beta=0.02, gamma=0.006, backward_share=0.4, recency_power=1),
    "shop": Constants(p=0.6, q=0.55, beta=0.0002, gamma=0.00005, backward_share=1, recency_power=0),
}


def with_rule(folder, rule):
    stored = stored_in(pmivec.load(folder))
    return Model(replace(stored, record=replace(stored.record, rule=rule and rule.to_json())))


def plain_scorer(model, constants):
    """The stated formula, a term at a time."""
    unit = model.info()["tables"]["weight_unit"]
    pair_weights = stored_item_weights(model)
    marginals = dict.fromkeys(model.words, 0)
    for (item, _), (weight, _) in pair_weights.items():
        marginals[item] += weight / unit

    def strength(h, j):
        # For baskets the second weight is not the forward one, but a share of 1 cancels it.
        weight, forward = pair_weights.get((h, j), (0, 0))
        count = (forward + constants.backward_share * (weight - forward)) / unit
        return count / (marginals[h] + 5) ** constants.p / (marginals[j] + 5) ** constants.q

    def score(history, j):
        weights = np.arange(len(history), 0, -1.0) ** -constants.recency_power
        popularity = min(model.counts[model.words.index(j)], marginals[j])
        total = constants.gamma * np.log1p(popularity)
        for h, w in zip(history, weights / weights.sum(), strict=True):
            total += w * (strength(h, j) + constants.beta * model.pmi(h, j))
        return total

    return score


@pytest.mark.parametrize("popular_candidates", [30_000, 5])
@pytest.mark.parametrize("name", ["clicks", "shop"])
def test_a_model_without_a_rule_has_the_plain_weights(request, monkeypatch, name, popular_candidates):
    monkeypatch.setattr(ranking, "POPULAR_CANDIDATES", popular_candidates)
    model = with_rule(request.getfixturevalue(name), None)
    score = plain_scorer(model, CONSTANTS[name])

    histories = [history[:length] for length in (1, 3) for history in HISTORIES[:80]]
    for history, answer in zip(histories, model.recommend_batch(histories, top=3), strict=True):
        scores = [score(history, item) for item in model.words if item not in history]
        best_scores = pytest.approx(sorted(scores, reverse=True)[:3], rel=1e-3)
        assert [recommended.score for recommended in answer] == best_scores
        assert [score(history, recommended.word) for recommended in answer] == best_scores


def plain_terms(model, history, j):
    """Every term of an item that the history lacks, by the definitions in docs/model.md."""
    stored = stored_in(model)
    unit = model.info()["tables"]["weight_unit"]
    marginals = dict(zip(model.words, stored.marginals / unit, strict=True))
    pair_weights = stored_item_weights(model)

    def signals(h):
        def counts(partner):
            weight, forward = pair_weights.get((h, partner), (0, 0))
            factor = (marginals[h] + 5) ** -0.4 * (marginals[partner] + 5) ** -0.25 / unit
            return forward * factor, (weight - forward) * factor

        strengths = {partner: counts(partner)[0] + 0.4 * counts(partner)[1] for partner in model.words}
        mean_pmi = sum(
            strengths[partner] * model.pmi(partner, j) for partner in strengths if strengths[partner]
        )
        return {
            "strength": strengths[j],
            "forward": counts(j)[0] ** 0.5,
            "backward": counts(j)[1] ** 0.5,
            "pmi": model.pmi(h, j),
            "partner_pmi": mean_pmi / sum(strengths.values()),
        }

    places = np.arange(len(history), 0, -1.0)
    spans = {"last": places == 1, "recent": 1 / places, "all": places**0, "long": places**0}
    of_items = [signals(h) for h in history]
    terms = {
        f"{signal}/{span}": np.average([each[signal] for each in of_items], weights=weights)
        for signal in of_items[0]
        for span, weights in spans.items()
    }
    popularity = np.log1p(model.counts[model.words.index(j)])
    return terms | {
        "popularity": popularity,
        "popularity_squared": popularity**2,
        "length": np.linalg.norm(model[j]),
        "reach": 0,
        "history": np.log1p(len(history)),
        "constant": 1,
    }


@pytest.mark.parametrize("popular_candidates", [30_000, 5])
def test_a_probability_follows_from_the_stated_terms(clicks, monkeypatch, popular_candidates):
    monkeypatch.setattr(ranking, "POPULAR_CANDIDATES", popular_candidates)
    random = np.random.default_rng(0)
    weights = {name: random.uniform(-0.3, 0.3) for name in (*SEQUENCE_TERMS, *LEVEL_TERMS)}
    model = with_rule(clicks, Rule(weights))

    history = ["SKU-B02", "SKU-A03", "SKU-A04"]
    answers = model.recommend(history, 48)
    assert len(answers) > 10
    rows = stored_in(model).find_rows(item for item, _ in answers)
    histories = Histories.of_lists(stored_in(model), [history])
    fitted_terms = values_of(Terms(stored_in(model)), SEQUENCE_TERMS, histories, np.zeros_like(rows), rows)
    for place, (item, probability) in enumerate(answers[:12]):
        terms = plain_terms(model, history, item)
        score = sum(weight * terms[name] for name, weight in weights.items())
        assert probability == pytest.approx(1 / (1 + np.exp(-score)), rel=0.01)
        for name, values in fitted_terms.items():
            assert values[place] == pytest.approx(terms[name], abs=0.02), name


def test_a_repeat_s_probability_follows_from_the_stated_terms(clicks):
    weights = {
        "times": 1.0,
        "lately": 0.5,
        "this_season": 0.25,
        "absence": -0.3,
        "history": 0.1,
        "constant": -2.0,
    }
    model = with_rule(clicks, Rule({"constant": -20.0}, weights))
    history = ["SKU-A04", "SKU-B01", "SKU-A04", "SKU-C02"]
    [reason] = model.explain(history, 1, keep_seen=True)

    # The two events of SKU-A04 have the ages 3 and 1.
    score = np.log(2) + 0.5 * np.log(1 + 2**-0.3 + 2**-0.1) + 0.25 * np.log(1 + 2**-3 + 2**-1)
    score += -0.3 * np.log(2) + 0.1 * np.log(5) - 2
    assert reason == ("SKU-A04", pytest.approx(1 / (1 + np.exp(-score))), "SKU-A04", 2, None, None)
    assert model.recommend(history, 1, keep_seen=True, deny=["SKU-A04"])[0].word == "SKU-C02"


def test_a_filter_changes_no_probability(clicks):
    model = pmivec.load(clicks)
    unfiltered = dict(model.recommend(["SKU-A04"], 48))
    for item, probability in model.recommend(["SKU-A04"], allow=["SKU-A07", "SKU-B00"]):
        assert probability == pytest.approx(unfiltered[item], rel=1e-4)


def test_the_plain_weights_on_an_example_worked_by_hand():
    stored = stored_in(made_model(["gas", "tent", "stove"], [[1.0], [0.9], [2.1]]))
    vocabulary = stored.vocabulary.select(["id", "word"])
    vocabulary = vocabulary.append_column("count", pa.array([147] * 3))
    vocabulary = vocabulary.append_column("marginal", pa.array([10_000] * 3))
    # Gas, in row 0, has no partners, and is the one partner of the other two.
    partners = Partners(np.array([0, 0, 1, 2]), np.array([(0, 0.06, 5), (0, 0.30, 40)], PARTNER))
    model = Model(replace(stored, vocabulary=vocabulary, partners=partners))

    [gas] = model.explain(["tent", "stove"])
    # The counts give ⅓ · 0.06 + ⅔ · 0.30, the vectors 0.02 · (⅓ · 0.9 + ⅔ · 2.1), and popularity 0.006 · log 148.
    assert gas.score == pytest.approx(0.284, abs=5e-4)
    assert (gas.item, gas.because, gas.count) == ("gas", "stove", 40)


@pytest.mark.parametrize("same_time", [True, False])
def test_the_order_of_two_items_matters_unless_they_came_at_the_same_time(clicks, same_time):
    stored = stored_in(pmivec.load(clicks))
    rows = stored.find_rows(["SKU-C00", "SKU-A04", "SKU-B07", "SKU-C00", "SKU-B07", "SKU-A04"])
    tied = np.array([False, False, same_time] * 2)
    histories = Histories.from_rows(rows, np.array([0, 3, 6]), tied)

    scores, swapped_scores = ranking.Recommender(stored).rank(histories, 5).score.reshape(2, 5)
    assert np.allclose(scores, swapped_scores) == same_time
