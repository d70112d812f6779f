"""`recommend` as a user calls it: lists of item ids in, and ranked ids out."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from pmivec_spark.model.answers import Scored
from pmivec_spark.model.search import checked_top
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend import explanations
from pmivec_spark.recommend.explanations import Reason
from pmivec_spark.recommend.histories import Histories
from pmivec_spark.recommend.item_filter import ItemFilter, check_is_list, item_ids
from pmivec_spark.recommend.ranking import Recommender


class ItemQueries:
    """Answers one model's requests. The unfiltered recommender is kept, since it takes time to prepare."""

    def __init__(self, model: StoredModel) -> None:
        self._model = model
        self._unfiltered = Recommender(model)

    def recommend(
        self, id_lists: Iterable[Iterable[object]], top: int, item_filter: ItemFilter, keep_seen: bool
    ) -> list[list[Scored]]:
        """A list of items, the best first, for each history."""
        recommender = self._recommender_for(item_filter)
        histories = self._histories(id_lists)
        ranked = recommender.rank(histories, checked_top(top), keep_seen)

        words = self._model.words
        items = [words[row] for row in ranked.row.tolist()]
        answers = list(map(Scored, items, ranked.score.tolist()))
        user_offsets = np.searchsorted(ranked.user, np.arange(histories.user_count + 1))
        return [answers[start:end] for start, end in pairwise(user_offsets.tolist())]

    def explain(
        self, history: Iterable[object], top: int, item_filter: ItemFilter, keep_seen: bool
    ) -> list[Reason]:
        """The items for one history, each with its reason."""
        recommender = self._recommender_for(item_filter)
        ranked = recommender.rank(self._histories([history]), checked_top(top), keep_seen, reasons=True)
        return explanations.as_reasons(self._model, ranked)

    def _recommender_for(self, item_filter: ItemFilter) -> Recommender:
        allowed = item_filter.mask(self._model)
        return self._unfiltered if allowed is None else Recommender(self._model, allowed)

    def _histories(self, id_lists: Iterable[Iterable[object]]) -> Histories:
        check_is_list(id_lists)
        return Histories.of_lists(self._model, map(item_ids, id_lists))
