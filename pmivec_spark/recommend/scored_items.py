"""Scores for the items of many users, in flat arrays, and the choice of each user's best.

An item is named by its row in the model, and a user by the place of its history in the batch.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import pack_pair
from pmivec_spark.model.search import group_maxima, places_in_groups, places_reaching
from pmivec_spark.recommend.histories import Histories


class CountTerms(NamedTuple):
    """The terms w_h · strength(h → j) of the score: one for each item h of a history and each partner j."""

    user: np.ndarray
    history_row: np.ndarray  # h
    partner_row: np.ndarray  # j
    value: np.ndarray
    pair_count: np.ndarray  # how often h and j occurred together


class ScoredItems(NamedTuple):
    """An entry for each scored item of each user."""

    user: np.ndarray
    row: np.ndarray
    score: np.ndarray

    def take(self, chosen: np.ndarray) -> "ScoredItems":
        return ScoredItems(self.user[chosen], self.row[chosen], self.score[chosen])

    def without(self, histories: Histories) -> "ScoredItems":
        """Leave out the items of each user's history. The entries must be sorted by user and row."""
        seen_keys = pack_pair(histories.users, histories.rows)
        _, seen_places = find_keys(seen_keys, pack_pair(self.user, self.row))
        is_new = np.ones(len(self.row), bool)
        is_new[seen_places] = False
        return self.take(is_new)


class Ranked(NamedTuple):
    """Recommendations, sorted by user and then the best first.

    `because` is the row of the history's item that did most for the recommendation, or -1 for an item that
    is only popular. `count` is how often the two occurred together, or NaN if only their vectors link them.
    """

    user: np.ndarray
    row: np.ndarray
    score: np.ndarray
    because: np.ndarray
    count: np.ndarray  # type: ignore[assignment]

    @classmethod
    def unexplained(cls, items: ScoredItems) -> "Ranked":
        size = len(items.row)
        return cls(items.user, items.row, items.score, np.full(size, -1), np.full(size, np.nan))

    @classmethod
    def concatenated(cls, parts: list["Ranked"]) -> "Ranked":
        return cls(
            np.concatenate([part.user for part in parts]),
            np.concatenate([part.row for part in parts]),
            np.concatenate([part.score for part in parts]),
            np.concatenate([part.because for part in parts]),
            np.concatenate([part.count for part in parts]),
        )

    @property
    def rank(self) -> np.ndarray:
        """Each recommendation's place in its user's list, from 0."""
        return places_in_groups(self.user)


def choose_top(matrix: np.ndarray, row_of_column: np.ndarray, others: ScoredItems, top: int) -> ScoredItems:
    """Each user's `top` items, the best first. Equal scores go in the order of the rows.

    `matrix[user, column]` is the score of the item `row_of_column[column]`, or -inf if it is ruled out.
    `others` has the scores of items that have no column.
    """
    # Sorting everything would be slow, so only the few scores that reach a user's cutoff are sorted.
    maxima = group_maxima(matrix, top)
    cutoffs = _cutoffs(maxima, top)
    users, columns = places_reaching(cutoffs, matrix, maxima)
    others = others.take(others.score >= cutoffs[others.user])
    finalists = ScoredItems(
        np.append(users, others.user),
        np.append(row_of_column[columns], others.row),
        np.append(matrix[users, columns], others.score.astype(np.float32)),
    )

    order = np.lexsort((finalists.row, -finalists.score, finalists.user))
    ranks = places_in_groups(finalists.user[order])
    return finalists.take(order[ranks < top])


def _cutoffs(maxima: np.ndarray, top: int) -> np.ndarray:
    """Each user's `top`-th highest maximum, which is no higher than the user's `top`-th highest score.

    It is always finite, so that a score of -inf never reaches it.
    """
    user_count, group_count = maxima.shape
    lowest_finite = np.finfo(np.float32).min
    if top > group_count:
        return np.full(user_count, lowest_finite, np.float32)
    return np.maximum(np.partition(maxima, -top, axis=1)[:, -top], lowest_finite)


def find_keys(keys: np.ndarray, sorted_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the keys that are in both arrays, their places in `keys` and their places in `sorted_keys`."""
    places = np.searchsorted(sorted_keys, keys)
    # A key above all the sorted ones lands past their end, where it meets -1, which is no key.
    is_match = np.append(sorted_keys, -1)[places] == keys
    matches = np.flatnonzero(is_match)
    return matches, places[matches]
