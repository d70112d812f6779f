"""Scores for the items of many users, in flat arrays, and the choice of each user's best.

An item is named by its row in the model, and a user by the place of its history in the batch.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.model.search import group_maxima, places_in_groups, places_reaching
from pmivec_spark.recommend.histories import Histories


class ScoredItems(NamedTuple):
    """An entry for each scored item of each user."""

    user: np.ndarray
    row: np.ndarray
    score: np.ndarray

    @classmethod
    def empty(cls) -> "ScoredItems":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))

    def take(self, chosen: np.ndarray) -> "ScoredItems":
        return ScoredItems(self.user[chosen], self.row[chosen], self.score[chosen])

    def plus(self, other: "ScoredItems") -> "ScoredItems":
        scores = np.append(self.score, other.score).astype(np.float32)
        return ScoredItems(np.append(self.user, other.user), np.append(self.row, other.row), scores)

    def best(self, top: int) -> "ScoredItems":
        """Each user's `top` items, the best first. Equal scores go in the order of the rows."""
        order = np.lexsort((self.row, -self.score, self.user))
        return self.take(order[places_in_groups(self.user[order]) < top])

    def without(self, histories: Histories) -> "ScoredItems":
        """Leave out the items of each user's history."""
        return self.take(~histories.has(self.user, self.row))


class Ranked(NamedTuple):
    """Recommendations, sorted by user and then the best first.

    `because` is the row of the history's item that did most for the recommendation, or -1 for an item that
    is only popular. `count` is how often the two occurred together, or NaN if only their vectors link them.
    A repeat is its own reason, and its count is how often the history has it.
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

    def by_user(self) -> "Ranked":
        """The same lists in the order of their users."""
        order = np.argsort(self.user, kind="stable")
        return Ranked(*(column[order] for column in self))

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
    return ScoredItems(users, row_of_column[columns], matrix[users, columns]).plus(others).best(top)


def _cutoffs(maxima: np.ndarray, top: int) -> np.ndarray:
    """Each user's `top`-th highest maximum, which is no higher than the user's `top`-th highest score.

    It is always finite, so that a score of -inf never reaches it.
    """
    user_count, group_count = maxima.shape
    lowest_finite = np.finfo(np.float32).min
    if top > group_count:
        return np.full(user_count, lowest_finite, np.float32)
    return np.maximum(np.partition(maxima, -top, axis=1)[:, -top], lowest_finite)
