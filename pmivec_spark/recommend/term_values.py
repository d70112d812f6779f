"""Each term on its own, for a few candidates of each history. Ranking needs only their sum."""

from collections.abc import Sequence

import numpy as np

from pmivec_spark.arrays import dots, strides
from pmivec_spark.recommend.histories import Histories
from pmivec_spark.recommend.rule import COUNT_SIGNALS
from pmivec_spark.recommend.terms import PartnerEntries, Terms, WeightedHistories

_USERS_AT_ONCE = 64


def values_of(
    terms: Terms, names: Sequence[str], histories: Histories, users: np.ndarray, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """The named terms of the candidates, which must be in the order of their users."""
    values = {name: np.zeros(len(rows), np.float32) for name in names}
    history_names = [name for name in names if "/" in name]
    for some_users in strides(histories.user_count, _USERS_AT_ONCE):
        span = slice(*np.searchsorted(users, [some_users.start, some_users.stop]))
        batch = histories.of_users(some_users)
        batch_values = _history_terms(terms, history_names, batch, users[span] - some_users.start, rows[span])
        for name in history_names:
            values[name][span] = batch_values[name]
    return values | {name: terms.of_items(name)[rows] for name in names if name not in history_names}


def _history_terms(
    terms: Terms, names: list[str], histories: Histories, users: np.ndarray, rows: np.ndarray
) -> dict[str, np.ndarray]:
    weighted = WeightedHistories.of(histories, {name.partition("/")[2] for name in names})
    widest_count_span = "long" if terms.model.kind.is_unordered else "all"
    entries = terms.partner_entries(weighted, np.flatnonzero(weighted.weights[widest_count_span]))
    matches, candidates = _match(entries, users, rows, len(terms.model))
    history_places = entries.place[matches]
    matched_signals = {signal: entries.signals[signal][matches] for signal in COUNT_SIGNALS}
    candidate_vectors = terms.vectors[rows]

    values = {}
    for name in names:
        signal, _, span = name.partition("/")
        weights = weighted.weights[span]
        if signal in COUNT_SIGNALS:
            values[name] = np.bincount(
                candidates, weights[history_places] * matched_signals[signal], len(rows)
            )
        elif signal == "pmi":
            values[name] = dots(candidate_vectors, terms.history_vectors(weighted, weights)[users])
        else:
            values[name] = dots(candidate_vectors, terms.partner_vectors(weighted, weights)[users])
    return values


def _match(
    entries: PartnerEntries, users: np.ndarray, rows: np.ndarray, item_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The entries whose partner is a candidate of their user, and that candidate's place for each."""
    # A small table, with a column for each distinct candidate, is much quicker to look in than sorted keys
    # are.
    distinct_rows, columns = np.unique(rows, return_inverse=True)
    column_of_row = np.zeros(item_count, np.int32)
    column_of_row[distinct_rows] = 1 + np.arange(len(distinct_rows))
    table = np.full((_USERS_AT_ONCE, len(distinct_rows) + 1), -1, np.int32)
    table[users, 1 + columns] = np.arange(len(rows))

    candidates = table.take(entries.user * table.shape[1] + column_of_row.take(entries.partner_row))
    matches = np.flatnonzero(candidates >= 0)
    return matches, candidates[matches]
