"""The terms of `rule.py` for repeats, which are the items that a history has.

An event's age is the number of events after it, since a history need not come with times.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import pack_pair, unpack_pair
from pmivec_spark.recommend.histories import Histories
from pmivec_spark.recommend.terms import Terms

# For the term "lately", an event counts half after this many others.
_HALVING_EVENTS = 10
# For "this_season", it does so after this share of the history.
_HALVING_SHARE = 0.25


class Repeats(NamedTuple):
    """Each distinct item of each history, by user and row, with how often it is there, and with its terms."""

    user: np.ndarray
    row: np.ndarray
    times: np.ndarray
    terms: dict[str, np.ndarray]

    @classmethod
    def of(cls, histories: Histories, terms: Terms) -> "Repeats":
        event_users = histories.users
        keys, repeat_of_event = np.unique(pack_pair(event_users, histories.rows), return_inverse=True)
        users, rows = unpack_pair(keys)
        ages = _ages(histories)
        least_ages = np.full(len(keys), np.inf)
        np.minimum.at(least_ages, repeat_of_event, ages)

        def halved_count(halving_events: np.ndarray | int) -> np.ndarray:
            return np.bincount(repeat_of_event, np.exp2(-ages / halving_events), len(keys))

        times = np.bincount(repeat_of_event, minlength=len(keys))
        values = {
            "times": np.log(times),
            "times_squared": np.log(times) ** 2,
            "lately": np.log1p(halved_count(_HALVING_EVENTS)),
            "this_season": np.log1p(halved_count(_HALVING_SHARE * histories.lengths[event_users])),
            "absence": np.log1p(least_ages),
        }
        values |= {name: terms.of_items(name)[rows] for name in ("loyalty", "popularity", "trend")}
        return cls(users, rows, times, values)


def _ages(histories: Histories) -> np.ndarray:
    """Events that came at the same time each have the mean of their ages."""
    by_place = histories.offsets[1:].repeat(histories.lengths) - 1 - np.arange(len(histories.rows))
    _, steps = np.unique(histories.steps, return_inverse=True)
    return (np.bincount(steps, by_place) / np.bincount(steps))[steps]
