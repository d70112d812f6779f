"""Scores follow the formula in recommend/ranking.py and docs/model.md."""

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
def test_recommendations_follow_the_stated_rule(request, monkeypatch, name, popular_candidates):
    monkeypatch.setattr(ranking, "POPULAR_CANDIDATES", popular_candidates)
    model = pmivec.load(request.getfixturevalue(name))
    score = plain_scorer(model, CONSTANTS[name])

    histories = [history[:length] for length in (1, 3) for history in HISTORIES[:80]]
    for history, answer in zip(histories, model.recommend_batch(histories, top=3), strict=True):
        scores = [score(history, item) for item in model.words if item not in history]
        best_scores = pytest.approx(sorted(scores, reverse=True)[:3], rel=1e-3)
        assert [recommended.score for recommended in answer] == best_scores
        assert [score(history, recommended.word) for recommended in answer] == best_scores


def test_the_worked_example_of_the_module_s_docstring():
    stored = stored_in(made_model(["gas", "tent", "stove"], [[1.0], [0.9], [2.1]]))
    vocabulary = stored.vocabulary.select(["id", "word"])
    vocabulary = vocabulary.append_column("count", pa.array([147] * 3))
    vocabulary = vocabulary.append_column("marginal", pa.array([10_000] * 3))
    # Gas, in row 0, has no partners, and is the one partner of the other two.
    partners = Partners(np.array([0, 0, 1, 2]), np.array([(0, 0.06, 5), (0, 0.30, 40)], PARTNER))
    model = Model(replace(stored, vocabulary=vocabulary, partners=partners))

    [gas] = model.explain(["tent", "stove"])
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
