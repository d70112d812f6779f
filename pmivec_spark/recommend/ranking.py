"""Finding each history's best items by the rule of `rule.py`.

Not every item is scored, so that the cost does not grow with the catalogue. The candidates are the
`POPULAR_CANDIDATES` most popular allowed items, any other allowed partner of the history's items and, with
`keep_seen`, the history's own. Where fewer known items are allowed, so are all the new ones. An item's score
does not depend on which others are allowed.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import dots, offsets_of, pack_pair, unpack_pair
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend.attribution import attribute, attribute_repeats
from pmivec_spark.recommend.histories import Histories
from pmivec_spark.recommend.repeat_terms import Repeats
from pmivec_spark.recommend.rule import COUNT_SIGNALS, ITEM_TERMS, Rule, Weights, rule_of
from pmivec_spark.recommend.scored_items import Ranked, ScoredItems, choose_top
from pmivec_spark.recommend.terms import SPAN_SHAPES, PartnerEntries, Terms, WeightedHistories

POPULAR_CANDIDATES = 30_000
# A batch ends at about this many users or this many history items, which bounds its memory.
_USERS_AT_ONCE = 128
_ITEMS_AT_ONCE = 4000
# The fit shrinks PMI, so beside it only this share of an item's lead over the median item counts.
_POPULARITY_BESIDE_PMI = 0.3
# This much is added to each item's events, so that all odds are finite.
_LEAST_EVENTS = 0.01


class _PopularItems(NamedTuple):
    """The candidates that every history has. Each has a column in the matrix of a batch's scores."""

    rows: np.ndarray
    features: np.ndarray
    # For every item of the model, its column, or -1.
    column_of_row: np.ndarray
    # These are the columns of the items that are known only from their attributes.
    new_columns: np.ndarray


class Recommender:
    """Ranks a model's items for histories. `allowed` is a mask over the items, or None to allow them all."""

    def __init__(
        self, model: StoredModel, allowed: np.ndarray | None = None, rule: Rule | None = None
    ) -> None:
        self._model = model
        self._allowed = allowed
        self._rule = rule_of(model) if rule is None else rule
        self._terms = Terms(model)
        # Reasons weigh a history's items by this span, and no count reaches further back than it does.
        self._main_span = "long" if model.kind.is_unordered else "recent"
        self._spans = {name.partition("/")[2] for name in self._rule.weights if "/" in name}
        self._spans |= {self._main_span, "long"} if model.has_column("new") else {self._main_span}

    def rank(self, histories: Histories, top: int, keep_seen: bool = False, reasons: bool = False) -> Ranked:
        """The `top` items for each history. `because` and `count` are filled in only with `reasons`."""
        parts = []
        for users in self._batches(histories):
            part = self._rank_batch(histories.of_users(users), top, keep_seen, reasons)
            parts.append(part._replace(user=part.user + users.start))
        ranked = Ranked.concatenated(parts)
        if self._rule.gives_probabilities:
            return ranked._replace(score=np.exp(-np.logaddexp(0, -ranked.score)))
        return ranked

    def rank_repeats(self, histories: Histories, top: int) -> Ranked:
        """The `top` of each history's own items. Without weights for repeats, the most frequent lead."""
        repeats = Repeats.of(histories, self._terms)
        scored = self._score_repeats(repeats, histories, self._rule.repeat_weights or {"times": 1.0})
        return Ranked.unexplained(scored.best(top))

    def _rank_batch(self, histories: Histories, top: int, keep_seen: bool, reasons: bool) -> Ranked:
        weighted = WeightedHistories.of(histories, self._spans)
        main_weights = weighted.weights[self._main_span]
        entries = self._terms.partner_entries(weighted, np.flatnonzero(main_weights))
        count_terms = self._count_terms(weighted, entries)
        user_features = self._user_features(weighted, entries, histories.lengths)

        popular_scores = self._score_popular_items(entries, count_terms, user_features)
        if len(self._popular.new_columns) and self._rule.gives_probabilities:
            popular_scores[:, self._popular.new_columns] = self._score_new_items(weighted)
        other_scores = self._score_other_partners(entries, count_terms, user_features)
        repeat_weights = self._rule.repeat_weights
        if repeat_weights or not keep_seen:
            self._rule_out_seen(popular_scores, histories)
            other_scores = other_scores.without(histories)
        repeats = None
        if repeat_weights and keep_seen:
            repeats = Repeats.of(histories, self._terms)
            other_scores = other_scores.plus(self._score_repeats(repeats, histories, repeat_weights))

        ranked = Ranked.unexplained(choose_top(popular_scores, self._popular.rows, other_scores, top))
        if reasons:
            attribute(ranked, self._model, weighted, main_weights, entries)
            if repeats:
                attribute_repeats(ranked, repeats)
        return ranked

    # The terms, times their weights.

    def _weights_for(self, signal: str, histories: WeightedHistories) -> np.ndarray:
        """What each item of the histories multiplies a signal by, over all the spans."""
        total = np.zeros(len(histories.rows), np.float32)
        for span, weights in histories.weights.items():
            total += np.float32(self._rule.weights.get(f"{signal}/{span}", 0)) * weights
        return total

    def _count_terms(self, histories: WeightedHistories, entries: PartnerEntries) -> np.ndarray:
        """What each entry adds to the score of its partner."""
        total = np.zeros(len(entries.place), np.float32)
        for signal in COUNT_SIGNALS:
            total += self._weights_for(signal, histories).take(entries.place) * entries.signals[signal]
        return total

    def _user_features(
        self, histories: WeightedHistories, entries: PartnerEntries, event_counts: np.ndarray
    ) -> np.ndarray:
        """For each user, what multiplies an item's `_features` to give all its terms but the counts'."""
        vectors = self._terms.history_vectors(histories, self._weights_for("pmi", histories))
        vectors += self._terms.partner_vectors(histories, self._weights_for("partner_pmi", histories))
        zeros = np.zeros(len(event_counts))
        levels = _levels(self._rule.weights, event_counts)
        features = np.column_stack([vectors, zeros + 1, zeros, levels]).astype(np.float32)

        # The rule was fitted to histories that have counts, and does not hold for the others.
        lacks_counts = np.bincount(entries.user, minlength=len(event_counts)) == 0
        if self._rule.gives_probabilities and lacks_counts.any():
            features[lacks_counts] = self._features_without_counts(histories, event_counts)[lacks_counts]
        return features

    def _features_without_counts(self, histories: WeightedHistories, event_counts: np.ndarray) -> np.ndarray:
        """For a history that is empty or all new, an item's own odds are multiplied by its lift, exp(PMI)."""
        vectors = self._terms.history_vectors(histories, histories.weights[self._main_span])
        shares = np.where(event_counts > 0, _POPULARITY_BESIDE_PMI, 1)
        return np.column_stack(
            [vectors, np.zeros(len(shares)), shares, (1 - shares) * self._median_item_score]
        )

    def _features(self, rows: np.ndarray) -> np.ndarray:
        """For each item: its vector, the sum of its own terms, its score without a history, and 1."""
        return np.hstack([self._terms.vectors[rows], self._item_scores[rows]])

    @cached_property
    def _item_scores(self) -> np.ndarray:
        """The last three of the `_features`, for every item."""
        weights = self._rule.weights
        own_terms = np.zeros(len(self._model), np.float32)
        for name in ITEM_TERMS:
            if weights.get(name):
                own_terms += weights[name] * self._terms.of_items(name)
        return np.column_stack([own_terms, self._scores_without_history, np.ones_like(own_terms)])

    @cached_property
    def _scores_without_history(self) -> np.ndarray:
        """With nothing to go by, an item is as likely as its share of the events, corrected for its trend."""
        events = self._model.popularity * np.exp(self._terms.of_items("trend")) + _LEAST_EVENTS
        return np.log(events / (events.sum() - events + _LEAST_EVENTS)).astype(np.float32)

    # Their sum, for each kind of candidate.

    def _score_popular_items(
        self, entries: PartnerEntries, count_terms: np.ndarray, user_features: np.ndarray
    ) -> np.ndarray:
        """The scores of the popular items, with a line for each user and a column for each item."""
        scores = user_features @ self._popular.features.T

        # Add the count terms. `np.add.at` is much quicker with one flat index than with two.
        columns = self._popular.column_of_row[entries.partner_row]
        is_popular = columns >= 0
        cells = entries.user * scores.shape[1] + columns
        np.add.at(scores.reshape(-1), cells[is_popular], count_terms[is_popular])
        return scores

    def _score_new_items(self, histories: WeightedHistories) -> np.ndarray:
        """A new item is taken to be as likely as the median item, times its lift, which is exp(PMI)."""
        user_vectors = self._terms.history_vectors(histories, histories.weights["long"])
        new_vectors = self._popular.features[self._popular.new_columns, : self._model.dim]
        return user_vectors @ new_vectors.T + self._median_item_score

    @cached_property
    def _median_item_score(self) -> float:
        return float(np.median(self._scores_without_history[~self._model.is_new]))

    def _score_other_partners(
        self, entries: PartnerEntries, count_terms: np.ndarray, user_features: np.ndarray
    ) -> ScoredItems:
        """The scores of the allowed partners that are not among the popular items, by user and row."""
        is_other = self._popular.column_of_row[entries.partner_row] < 0
        if self._allowed is not None:
            is_other &= self._allowed[entries.partner_row]
        entry_keys = pack_pair(entries.user[is_other], entries.partner_row[is_other])
        keys, place_of_entry = np.unique(entry_keys, return_inverse=True)
        users, rows = unpack_pair(keys)

        scores = np.bincount(place_of_entry, count_terms[is_other], len(keys))
        return ScoredItems(users, rows, scores + dots(self._features(rows), user_features[users]))

    def _score_repeats(self, repeats: Repeats, histories: Histories, weights: Weights) -> ScoredItems:
        scores = _levels(weights, histories.lengths)[repeats.user]
        for name, values in repeats.terms.items():
            scores += weights.get(name, 0) * values
        scored = ScoredItems(repeats.user, repeats.row, scores)
        return scored if self._allowed is None else scored.take(self._allowed[repeats.row])

    # Candidates and batches.

    @cached_property
    def _popular(self) -> _PopularItems:
        by_popularity = self._model.rows_by_popularity
        if self._allowed is not None:
            by_popularity = by_popularity[self._allowed[by_popularity]]
        is_new = self._model.is_new[by_popularity]
        rows = by_popularity[~is_new][:POPULAR_CANDIDATES]
        if len(rows) < POPULAR_CANDIDATES:
            rows = np.append(rows, by_popularity[is_new])
        rows = np.sort(rows)

        column_of_row = np.full(len(self._model), -1, np.int32)
        column_of_row[rows] = np.arange(len(rows))
        return _PopularItems(
            rows, self._features(rows), column_of_row, np.flatnonzero(self._model.is_new[rows])
        )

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
        items_per_line = (
            _ITEMS_AT_ONCE // _USERS_AT_ONCE * max(len(self._popular.rows) // POPULAR_CANDIDATES, 1)
        )
        longest, _ = SPAN_SHAPES[self._main_span]
        sizes = np.minimum(histories.lengths, longest) + items_per_line
        batch_of_user = offsets_of(sizes)[:-1] // _ITEMS_AT_ONCE
        starts = np.flatnonzero(np.diff(batch_of_user, prepend=-1)).tolist()
        for start, end in pairwise([*starts, histories.user_count]):
            yield slice(start, end)


def _levels(weights: Weights, event_counts: np.ndarray) -> np.ndarray:
    """For each history, the sum of the terms that are the same for all its items."""
    return weights.get("constant", 0) + weights.get("history", 0) * np.log1p(event_counts)
