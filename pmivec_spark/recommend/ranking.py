"""Items for a history. With w the weights of its items h, which add up to 1,

    score(j) = Σ w_h strength(h → j) + β Σ w_h ⟨v_h, v_j⟩ + γ log(1 + popularity(j))

Strength grows with the evidence and PMI does not, so counts lead where they are many.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import dots, last_places, offsets_of, pack_pair, spans
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage.schemas import PARTNER
from pmivec_spark.text.token_rows import TokenRows

CANDIDATES = 30_000  # the most popular items are scored for every history, beside its items' partners
_USERS_AT_ONCE, _ITEMS_AT_ONCE = 128, 4000


class Rule(NamedTuple):
    vectors: float  # β
    popularity: float  # γ
    fading: float  # the item that is k from the end weighs 1 / (1 + k) to this power
    history_length: int  # of a history's last items


SEQUENCES, BASKETS = Rule(0.02, 0.006, 1.0, 50), Rule(0.0002, 0.00005, 0.0, 500)


def rule_of(model: StoredModel) -> Rule:
    return BASKETS if model.kind.is_unordered else SEQUENCES


class Histories(NamedTuple):
    """User u has the known items `rows[offsets[u]:offsets[u + 1]]`, the oldest first.

    `steps` rises through a history, and is the same for its items that came at the same time.
    """

    rows: np.ndarray
    offsets: np.ndarray
    steps: np.ndarray

    @classmethod
    def known(cls, rows: np.ndarray, offsets: np.ndarray, tied: np.ndarray | None = None) -> "Histories":
        """Without the unknown items, whose row is -1. `tied` is as in `TokenRows`."""
        steps = np.arange(len(rows)) if tied is None else np.cumsum(~tied)
        is_known = rows >= 0
        return cls(rows[is_known].astype(np.int64), offsets_of(is_known)[offsets], steps[is_known])

    @classmethod
    def of(cls, model: StoredModel, items: TokenRows) -> "Histories":
        rows = model.rows_for(items.words.to_pylist())[items.codes]
        return cls.known(rows, items.offsets, items.tied)

    @property
    def users(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def of_users(self, users: slice) -> "Histories":
        offsets = self.offsets[users.start : users.stop + 1]
        items = slice(offsets[0], offsets[-1])
        return Histories(self.rows[items], offsets - offsets[0], self.steps[items])


class Ranked(NamedTuple):
    """By user, and then the best first. `because` is -1 for an item that is only popular.

    `count` is that of the pair, or NaN where the vectors alone link the two.
    """

    user: np.ndarray
    row: np.ndarray
    score: np.ndarray
    because: np.ndarray
    count: np.ndarray  # type: ignore[assignment]

    @property
    def rank(self) -> np.ndarray:
        return _places(self.user)


def _places(sorted_keys: np.ndarray) -> np.ndarray:
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)


def _among(keys: np.ndarray, sorted_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the keys are there, and where those are."""
    places = np.searchsorted(sorted_keys, keys)
    found = np.flatnonzero(np.append(sorted_keys, -1)[places] == keys)
    return found, places[found]


@dataclass
class Recommender:
    model: StoredModel
    allowed: np.ndarray | None = None  # a mask over the items
    rule: Rule | None = None

    def __post_init__(self) -> None:
        self._rule = self.rule or rule_of(self.model)
        order = self.model.by_popularity
        self._popular = order if self.allowed is None else order[self.allowed[order]]
        self._vectors = np.asarray(self.model.vectors)

    @cached_property
    def _candidates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their rows; their vectors, ending in the popularity term; and each item's place, or -1."""
        rows, places = np.sort(self._popular[:CANDIDATES]), np.full(len(self._vectors), -1, np.int32)
        places[rows] = np.arange(len(rows))
        return rows, np.hstack([self._vectors[rows], self._prior(rows)[:, None]]), places

    def _prior(self, rows: np.ndarray) -> np.ndarray:
        return np.log1p(self.model.popularity[rows]) * np.float32(self._rule.popularity)

    def rank(self, histories: Histories, top: int, keep_seen: bool = False, reasons: bool = False) -> Ranked:
        work = offsets_of(
            np.minimum(np.diff(histories.offsets), self._rule.history_length)
            + _ITEMS_AT_ONCE // _USERS_AT_ONCE
        )
        firsts = np.flatnonzero(np.diff(work[:-1] // _ITEMS_AT_ONCE, prepend=-1)).tolist() or [0]
        parts = []
        for first, end in zip(firsts, [*firsts[1:], len(work) - 1], strict=True):
            part = self._rank(histories.of_users(slice(first, end)), top, keep_seen, reasons)
            parts.append(part._replace(user=part.user + first))
        return Ranked(*map(np.concatenate, zip(*parts, strict=True)))

    def _rank(self, histories: Histories, top: int, keep_seen: bool, reasons: bool) -> Ranked:
        rule, users, (candidates, matrix, column_of) = (
            self._rule,
            len(histories.offsets) - 1,
            self._candidates,
        )
        history_length, weights = self._heeded(histories)
        queries, filled = np.zeros((users, matrix.shape[1]), np.float32), np.diff(history_length.offsets) > 0
        queries[filled, :-1] = np.add.reduceat(
            self._vectors[history_length.rows] * weights[:, None], history_length.offsets[:-1][filled]
        )
        queries *= np.append(self.model.signs * rule.vectors, 0).astype(np.float32)
        queries[:, -1] = 1
        scores = queries @ matrix.T

        source, partners = self._partners(history_length.rows)
        user, row, weighted_targets = (
            history_length.users[source],
            partners["partner"],
            weights[source] * partners["strength"],
        )
        keys = pack_pair(user, row)
        columns = column_of[row]
        inside = columns >= 0
        np.add.at(scores.reshape(-1), (user * len(candidates) + columns)[inside], weighted_targets[inside])
        pairs, places = np.unique(keys[~inside], return_inverse=True)
        user, row, counted = (
            pairs >> 32,
            pairs & 0xFFFFFFFF,
            np.bincount(places, weighted_targets[~inside], len(pairs)),
        )
        outside = np.ones(len(row), bool) if self.allowed is None else self.allowed[row]
        if not keep_seen:
            outside[_among(pack_pair(histories.users, histories.rows), pairs)[1]] = False
            seen = (columns := column_of[histories.rows]) >= 0
            scores[histories.users[seen], columns[seen]] = -np.inf
        user, row = user[outside], row[outside]
        score = counted[outside] + self._prior(row) + dots(self._vectors[row], queries[user, :-1])

        # Only what reaches a user's `top`-th candidate is sorted, and ties with it, which go by id.
        floor = (
            np.full(users, -np.inf) if top > len(candidates) else np.partition(scores, -top, axis=1)[:, -top]
        )
        floor = np.maximum(floor, np.finfo(np.float32).min).astype(np.float32)
        good, (best_user, column) = (
            score >= floor[user],
            np.divmod(np.flatnonzero(scores >= floor[:, None]), scores.shape[1]),
        )
        score = np.append(scores[best_user, column], score[good].astype(np.float32))
        user, row = np.append(best_user, user[good]), np.append(candidates[column], row[good])
        order = np.lexsort((row, -score, user))
        order = order[_places(user[order]) < top]
        ranked = Ranked(
            user[order], row[order], score[order], np.full(len(order), -1), np.full(len(order), np.nan)
        )
        if reasons:
            self._explain(ranked, history_length, weights, keys, weighted_targets, source, partners["count"])
        return ranked

    def _heeded(self, histories: Histories) -> tuple[Histories, np.ndarray]:
        """The items that count, each once and at its last place, and their weights."""
        keys = pack_pair(histories.users, histories.rows)
        last = np.sort(last_places(keys))
        user = keys[last] >> 32
        age = np.searchsorted(user, user, "right") - 1 - np.arange(len(user))
        weights = np.where(age < self._rule.history_length, (1.0 + age) ** -self._rule.fading, 0)

        # The items of a step have no order, so they share the weights of their places evenly.
        step = np.unique(histories.steps[last], return_inverse=True)[1]
        weights = (np.bincount(step, weights) / np.bincount(step))[step]

        counted = weights > 0
        last, user, weights = last[counted], user[counted], weights[counted]
        offsets = offsets_of(np.bincount(user, minlength=len(histories.offsets) - 1))
        shares = weights / np.bincount(user, weights)[user]
        return Histories(histories.rows[last], offsets, histories.steps[last]), shares.astype(np.float32)

    def _partners(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The items' partners end to end, each with its item's place in `rows`."""
        if (partners := self.model.partners) is None:
            return rows[:0], np.empty(0, PARTNER)
        lengths = partners.offsets[rows + 1] - (firsts := partners.offsets[rows])
        return np.repeat(np.arange(len(rows)), lengths), partners.entries.take(spans(firsts, lengths))

    def _explain(
        self, ranked: Ranked, history_length: Histories, weights: np.ndarray,
        keys: np.ndarray, weighted_targets: np.ndarray, source: np.ndarray, counts: np.ndarray,
    ) -> None:  # fmt: skip
        """The history's item that adds most by its counts, or if none does, by its vector."""
        lengths = np.diff(history_length.offsets)[ranked.user]
        result, items = (
            np.repeat(np.arange(len(lengths)), lengths),
            spans(history_length.offsets[ranked.user], lengths),
        )
        pmi = dots(
            self._vectors[history_length.rows[items]] * self.model.signs, self._vectors[ranked.row[result]]
        )
        best = _highest(
            result, np.where(history_length.rows[items] == ranked.row[result], 0, pmi * weights[items])
        )
        ranked.because[result[best]] = history_length.rows[items[best]]

        wanted = pack_pair(ranked.user, ranked.row)
        order = np.argsort(wanted)
        entries, places = _among(keys, wanted[order])
        best = _highest(result := order[places], weighted_targets[entries])
        ranked.because[result[best]] = history_length.rows[source[entries[best]]]
        ranked.count[result[best]] = counts[entries[best]]


def _highest(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The place of each group's highest value, where that is above 0."""
    order = np.lexsort((-values, groups))
    return order[(_places(groups[order]) == 0) & (values[order] > 0)]
