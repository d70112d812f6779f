"""How a recommendation is scored.

For a user's history, or for a basket, an item j gets the sum of three terms:

    score(j) =  Σ_h w_h · strength(h → j)  +  β · Σ_h w_h · PMI(h, j)  +  γ · log(1 + popularity(j))
                the count term                the vector term             the popularity term

    h                each distinct item of the history
    w_h              its weight. In a sequence the last item has 1, the one before ½, then ⅓, and so on. In a
                     basket all are equal. The weights are then scaled to add up to 1.
    strength(h → j)  c / ((r_h + 5)^p · (r_j + 5)^q), with the marginals r and the powers of partners.py.
                     c is the pair's count, in which long rows are damped. In a sequence, j before h counts
                     0.4 times as much as h before j.
                     Each item keeps only its strongest *partners*, and for any other j this is 0.
    PMI(h, j)        the inner product of the two items' vectors
    popularity(j)    how often j occurred (see `StoredModel.popularity`)
    β, γ             constants, which `Rule` holds

Strength grows with the evidence and PMI does not. So the counts lead where they are many, the vectors lead
where they are few, and popularity breaks ties and answers an empty history.

For example, take the sequence [tent, stove], and score gas, which has a popularity of 147:

    h        w_h    strength(h → gas)    PMI(h, gas)
    tent     ⅓      0.06                 0.9
    stove    ⅔      0.30                 2.1

    the count term         ⅓ · 0.06 + ⅔ · 0.30           = 0.220
    the vector term        0.02 · (⅓ · 0.9 + ⅔ · 2.1)    = 0.034
    the popularity term    0.006 · log(1 + 147)          = 0.030
    score(gas)                                             0.284

Not every item is scored, so that the cost does not grow with the catalogue. The candidates are the
`POPULAR_CANDIDATES` most popular allowed items, and any other allowed partner of the history's items. The
history's own items are left out unless `keep_seen` is set, and the highest scores are recommended.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import dots, last_places, offsets_of, pack_pair, spans, unpack_pair
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend.attribution import attribute
from pmivec_spark.recommend.histories import Histories, WeightedHistories
from pmivec_spark.recommend.scored_items import CountTerms, Ranked, ScoredItems, choose_top
from pmivec_spark.storage.schemas import PARTNER

POPULAR_CANDIDATES = 30_000
# A batch ends at about this many users or this many history items, which bounds its memory.
_USERS_AT_ONCE = 128
_ITEMS_AT_ONCE = 4000


class Rule(NamedTuple):
    """The constants of the score."""

    vector_weight: float  # β
    popularity_weight: float  # γ
    # An item with k others after it weighs 1 / (1 + k) to this power, before the weights are scaled.
    recency_power: float
    # Only this many of a history's last distinct items have any weight.
    history_length: int


SEQUENCE_RULE = Rule(vector_weight=0.02, popularity_weight=0.006, recency_power=1.0, history_length=50)
BASKET_RULE = Rule(vector_weight=0.0002, popularity_weight=0.00005, recency_power=0.0, history_length=500)


def rule_of(model: StoredModel) -> Rule:
    return BASKET_RULE if model.kind.is_unordered else SEQUENCE_RULE


def weigh_histories(histories: Histories, rule: Rule) -> WeightedHistories:
    """The items h of each history, and their weights w_h."""
    # An item that was repeated counts once, at its last place.
    all_users = histories.users
    places = np.sort(last_places(pack_pair(all_users, histories.rows)))
    users = all_users[places]

    last_of_user = np.searchsorted(users, users, "right") - 1
    items_after = last_of_user - np.arange(len(users))
    weights = (1.0 + items_after) ** -rule.recency_power
    weights[items_after >= rule.history_length] = 0

    # Items that came at the same time have no order, so each gets the mean of their weights.
    _, steps = np.unique(histories.steps[places], return_inverse=True)
    step_means = np.bincount(steps, weights) / np.bincount(steps)
    weights = step_means[steps]

    has_weight = weights > 0
    rows = histories.rows[places[has_weight]]
    users = users[has_weight]
    weights = weights[has_weight]

    user_totals = np.bincount(users, weights)
    scaled_weights = (weights / user_totals[users]).astype(np.float32)
    offsets = offsets_of(np.bincount(users, minlength=histories.user_count))
    return WeightedHistories(rows, offsets, users, scaled_weights)


class _PopularItems(NamedTuple):
    """The candidates that every history has. Each has a column in the matrix of a batch's scores."""

    rows: np.ndarray
    # Each candidate's vector, followed by its popularity term.
    features: np.ndarray
    # For every item of the model, its column, or -1.
    column_of_row: np.ndarray


class Recommender:
    """Ranks a model's items for histories. `allowed` is a mask over the items, or None to allow them all."""

    def __init__(
        self, model: StoredModel, allowed: np.ndarray | None = None, rule: Rule | None = None
    ) -> None:
        self._model = model
        self._allowed = allowed
        self._rule = rule_of(model) if rule is None else rule
        self._vectors = np.asarray(model.vectors)

    def rank(self, histories: Histories, top: int, keep_seen: bool = False, reasons: bool = False) -> Ranked:
        """The `top` items for each history. `because` and `count` are filled in only with `reasons`."""
        parts = []
        for users in self._batches(histories):
            part = self._rank_batch(histories.of_users(users), top, keep_seen, reasons)
            parts.append(part._replace(user=part.user + users.start))
        return Ranked.concatenated(parts)

    def _rank_batch(self, histories: Histories, top: int, keep_seen: bool, reasons: bool) -> Ranked:
        weighted = weigh_histories(histories, self._rule)
        count_terms = self._count_terms(weighted)
        user_vectors = self._user_vectors(weighted)

        popular_scores = self._score_popular_items(count_terms, user_vectors)
        other_scores = self._score_other_partners(count_terms, user_vectors)
        if not keep_seen:
            self._rule_out_seen(popular_scores, histories)
            other_scores = other_scores.without(histories)

        ranked = Ranked.unexplained(choose_top(popular_scores, self._popular.rows, other_scores, top))
        if reasons:
            attribute(ranked, self._model, weighted, count_terms)
        return ranked

    # The three terms.

    def _count_terms(self, histories: WeightedHistories) -> CountTerms:
        """w_h · strength(h → j), for each item h of a history and each of its partners j."""
        partners = self._model.partners
        if partners is None:  # a model of words is ranked by its vectors and popularity alone
            lengths = np.zeros(len(histories.rows), np.int64)
            entries = np.empty(0, PARTNER)
        else:
            starts = partners.offsets[histories.rows]
            lengths = partners.offsets[histories.rows + 1] - starts
            entries = partners.entries.take(spans(starts, lengths))

        return CountTerms(
            user=histories.users.repeat(lengths),
            history_row=histories.rows.repeat(lengths),
            partner_row=entries["partner"],
            value=histories.weights.repeat(lengths) * entries["strength"],
            pair_count=entries["count"],
        )

    def _user_vectors(self, histories: WeightedHistories) -> np.ndarray:
        """β · Σ_h w_h · v_h for each user, with the model's signs.

        PMI is an inner product, so the vector term of any item j is the inner product of this with v_j.
        """
        weighted_vectors = self._vectors[histories.rows] * histories.weights[:, None]
        has_items = np.diff(histories.offsets) > 0
        starts = histories.offsets[:-1][has_items]

        sums = np.zeros((len(has_items), self._model.dim), np.float32)
        sums[has_items] = np.add.reduceat(weighted_vectors, starts)
        return sums * (self._model.signs * self._rule.vector_weight)

    def _popularity_terms(self, rows: np.ndarray) -> np.ndarray:
        """γ · log(1 + popularity(j)) for each of the items."""
        return np.log1p(self._model.popularity[rows]) * np.float32(self._rule.popularity_weight)

    # Their sum, for the two kinds of candidate.

    def _score_popular_items(self, count_terms: CountTerms, user_vectors: np.ndarray) -> np.ndarray:
        """The scores of the popular items, with a line for each user and a column for each item."""
        # With a 1 after each user's vector, one product gives the vector term plus the popularity term.
        ones = np.ones((len(user_vectors), 1), np.float32)
        scores = np.hstack([user_vectors, ones]) @ self._popular.features.T

        # Add the count terms. `np.add.at` is much quicker with one flat index than with two.
        columns = self._popular.column_of_row[count_terms.partner_row]
        is_popular = columns >= 0
        cells = count_terms.user * scores.shape[1] + columns
        np.add.at(scores.reshape(-1), cells[is_popular], count_terms.value[is_popular])
        return scores

    def _score_other_partners(self, count_terms: CountTerms, user_vectors: np.ndarray) -> ScoredItems:
        """The scores of the allowed partners that are not among the popular items, by user and row."""
        is_other = self._popular.column_of_row[count_terms.partner_row] < 0
        if self._allowed is not None:
            is_other &= self._allowed[count_terms.partner_row]
        term_keys = pack_pair(count_terms.user[is_other], count_terms.partner_row[is_other])
        keys, place_of_term = np.unique(term_keys, return_inverse=True)
        users, rows = unpack_pair(keys)

        count_term = np.bincount(place_of_term, count_terms.value[is_other], len(keys))
        vector_term = dots(self._vectors[rows], user_vectors[users])
        popularity_term = self._popularity_terms(rows)
        return ScoredItems(users, rows, count_term + popularity_term + vector_term)

    # Candidates and batches.

    @cached_property
    def _popular(self) -> _PopularItems:
        by_popularity = self._model.rows_by_popularity
        if self._allowed is not None:
            by_popularity = by_popularity[self._allowed[by_popularity]]
        rows = np.sort(by_popularity[:POPULAR_CANDIDATES])

        features = np.hstack([self._vectors[rows], self._popularity_terms(rows)[:, None]])
        column_of_row = np.full(len(self._model), -1, np.int32)
        column_of_row[rows] = np.arange(len(rows))
        return _PopularItems(rows, features, column_of_row)

    def _rule_out_seen(self, popular_scores: np.ndarray, histories: Histories) -> None:
        columns = self._popular.column_of_row[histories.rows]
        is_popular = columns >= 0
        popular_scores[histories.users[is_popular], columns[is_popular]] = -np.inf

    def _batches(self, histories: Histories) -> Iterator[slice]:
        """Runs of consecutive users. There is always at least one, so that a result has its types."""
        if histories.user_count == 0:
            yield slice(0, 0)
            return
        # A user's line of scores is counted as so many items, so that one limit bounds both.
        items_per_line = _ITEMS_AT_ONCE // _USERS_AT_ONCE
        sizes = np.minimum(histories.lengths, self._rule.history_length) + items_per_line
        batch_of_user = offsets_of(sizes)[:-1] // _ITEMS_AT_ONCE
        starts = np.flatnonzero(np.diff(batch_of_user, prepend=-1)).tolist()
        for start, end in pairwise([*starts, histories.user_count]):
            yield slice(start, end)
