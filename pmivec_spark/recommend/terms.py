"""The terms of `rule.py` for the items that a history lacks.

For an item h of the history and an item j to score, the signals are:

    strength      c / ((r_h + 5)^p · (r_j + 5)^q), as in partners.py, or 0 if j is none of h's partners
    forward       the root of the same, with only the count of h before j as c, or for baskets all of it
    backward      the root of the same, with only the count of j before h
    pmi           ⟨v_h, v_j⟩
    partner_pmi   ⟨m_h, v_j⟩, where m_h is the mean vector of h's best partners, weighed by their strength

Every term is linear in the weights of the history's items. So ranking can add up a signal's spans first, and
then needs that signal only once.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import last_places, offsets_of, pack_pair
from pmivec_spark.config import SecondWeight
from pmivec_spark.counting import activity
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend import partners
from pmivec_spark.recommend.histories import Histories
from pmivec_spark.storage.schemas import PARTNER

# For each span, this is how many of a history's last distinct items it has, and the power of 1/k by which the
# k-th from the end weighs.
SPAN_SHAPES = {"last": (1, 0), "recent": (50, 1), "all": (50, 0), "long": (500, 0)}
PARTNERS_IN_MEAN = 20
# Without a limit, the few items that only just went on sale would lead every list.
_HIGHEST_TREND = 1.0
_SECONDS_PER_MONTH = 30 * 86_400


class WeightedHistories(NamedTuple):
    """The distinct items at the end of each history, laid out as in `Histories`.

    `users` has an entry for each item, and so has each span's array of weights. A user's weights add up to 1.
    """

    rows: np.ndarray
    offsets: np.ndarray
    users: np.ndarray
    weights: dict[str, np.ndarray]

    @classmethod
    def of(cls, histories: Histories, span_names: set[str]) -> "WeightedHistories":
        # An item that was repeated counts once, at its last place.
        all_users = histories.users
        places = np.sort(last_places(pack_pair(all_users, histories.rows)))
        users = all_users[places]
        places_from_end = np.searchsorted(users, users, "right") - np.arange(len(users))
        _, steps = np.unique(histories.steps[places], return_inverse=True)
        step_sizes = np.bincount(steps)

        weights = {}
        is_in_a_span = np.zeros(len(users), bool)
        for name in span_names:
            length, power = SPAN_SHAPES[name]
            by_place = np.where(places_from_end <= length, 1 / places_from_end**power, 0)
            # Items that came at the same time have no order, so each gets the mean of their weights.
            by_step = (np.bincount(steps, by_place) / step_sizes)[steps]
            weights[name] = (by_step / np.bincount(users, by_step)[users]).astype(np.float32)
            is_in_a_span |= by_step > 0

        users = users[is_in_a_span]
        offsets = offsets_of(np.bincount(users, minlength=histories.user_count))
        weights = {name: span_weights[is_in_a_span] for name, span_weights in weights.items()}
        return cls(histories.rows[places[is_in_a_span]], offsets, users, weights)


class PartnerEntries(NamedTuple):
    """An entry for each partner j of some items h. `place` is h's place in the `WeightedHistories`."""

    place: np.ndarray
    user: np.ndarray
    partner_row: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    signals: dict[str, np.ndarray]


class Terms:
    """It computes terms from one model, and keeps the arrays that every history needs."""

    def __init__(self, model: StoredModel) -> None:
        self.model = model
        self.vectors = np.asarray(model.vectors)

    def partner_entries(self, histories: WeightedHistories, places: np.ndarray) -> PartnerEntries:
        """The partners of the items at these places, with the three signals of the counts."""
        rows = histories.rows[places]
        lengths, entries = self._partners_of(rows, partners.PARTNERS_PER_ITEM)
        strengths = np.ascontiguousarray(entries["strength"])
        partner_rows = entries["partner"].astype(np.int64)

        forward = strengths
        backward = np.zeros_like(strengths)
        if self.model.kind.second_weight_kind is SecondWeight.FORWARD:
            # A strength has the backward count at a share, and `count` has it whole. So the two tell it
            # apart.
            item_factors, partner_factors = self._strength_factors
            both_ways = (
                entries["count"] * item_factors[rows].repeat(lengths) * partner_factors.take(partner_rows)
            )
            backward = np.clip(
                (both_ways - strengths) / (1 - partners.SEQUENCE_POWERS.backward), 0, both_ways
            )
            forward = both_ways - backward

        signals = {"strength": strengths, "forward": np.sqrt(forward), "backward": np.sqrt(backward)}
        users = histories.users[places].repeat(lengths)
        return PartnerEntries(places.repeat(lengths), users, partner_rows, entries["count"], signals)

    def history_vectors(self, histories: WeightedHistories, weights: np.ndarray) -> np.ndarray:
        """Σ_h weight_h · v_h for each user, with the model's signs. Its inner product with v_j is a term."""
        return self._sums(weights, histories.rows, histories.offsets)

    def partner_vectors(self, histories: WeightedHistories, weights: np.ndarray) -> np.ndarray:
        """The same as `history_vectors`, with each item's m_h in place of its own vector."""
        places = np.flatnonzero(weights)
        lengths, entries = self._partners_of(histories.rows[places], PARTNERS_IN_MEAN)
        item_of_entry = np.arange(len(places)).repeat(lengths)
        totals = np.bincount(item_of_entry, entries["strength"], len(places))
        shares = entries["strength"] * (weights[places] / np.maximum(totals, 1e-30))[item_of_entry]
        offsets = offsets_of(lengths)[np.searchsorted(places, histories.offsets)]
        return self._sums(shares, entries["partner"], offsets)

    def _sums(self, weights: np.ndarray, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        # It is imported here because it is slow to load, and only recommending needs it.
        from scipy import sparse

        shape = (len(offsets) - 1, len(self.vectors))
        matrix = sparse.csr_array((weights.astype(np.float32), np.ascontiguousarray(rows), offsets), shape)
        return matrix @ self.vectors * self.model.signs

    def _partners_of(self, rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        """How many of its `most` strongest partners each item has, and those end to end. Words have none."""
        lists: Partners | None = self.model.partners
        if lists is None:
            return np.zeros(len(rows), np.int64), np.empty(0, PARTNER)
        return lists.of_rows(rows, most)

    @cached_property
    def _strength_factors(self) -> tuple[np.ndarray, np.ndarray]:
        unit = self.model.record.counts.weight_unit
        return partners.strength_factors(self.model.marginals, SecondWeight.FORWARD, unit)

    def of_items(self, name: str) -> np.ndarray:
        """One of the terms that do not depend on the history, for every item."""
        if name == "popularity":
            return self._log_popularity
        if name == "popularity_squared":
            return self._log_popularity**2
        if name == "trend":
            return self._trend
        if name == "dormancy":
            return self._dormancy()
        if name == "reach":
            return np.log1p(self.model.counts * (1 - self._repeat_shares)) - np.log1p(self.model.counts)
        if name == "loyalty":
            return self._loyalty
        assert name == "length"
        return 1 / np.where(self.model.inverse_lengths > 0, self.model.inverse_lengths, np.inf)

    @cached_property
    def _log_popularity(self) -> np.ndarray:
        return np.log1p(self.model.popularity)

    @cached_property
    def _trend(self) -> np.ndarray:
        """The usual recent count is what an item would have if it sold when the whole log does."""
        recent = self.model.numbers("recent_count", missing=0)
        weighted_counts = self.model.weighted_counts
        usual = weighted_counts * (recent.sum() / max(weighted_counts.sum(), 1e-9))
        return np.minimum(np.log1p(recent) - np.log1p(usual), _HIGHEST_TREND).astype(np.float32)

    def _dormancy(self) -> np.ndarray:
        """A rare item has too few events for a trend, but a long silence still tells."""
        if not self.model.has_column("last_seen"):
            return np.zeros(len(self.model), np.float32)
        last_seen = self.model.last_seen
        is_timed = ~np.isnan(last_seen)
        now = activity.now_of(last_seen[is_timed], self.model.counts[is_timed])
        months = np.where(is_timed, now - last_seen, 0) / _SECONDS_PER_MONTH
        return np.clip(months - 1, 0, 2).astype(np.float32)

    @cached_property
    def _repeat_shares(self) -> np.ndarray:
        return self.model.numbers("repeat_share", missing=0)

    @cached_property
    def _loyalty(self) -> np.ndarray:
        """It is 0 for every item of a log without repeats. The added events steady a rare item's odds."""
        if not self.model.has_column("repeat_share"):
            return np.zeros(len(self.model), np.float32)
        repeats = self.model.counts * self._repeat_shares
        return np.log((repeats + 1) / (self.model.counts - repeats + 3)).astype(np.float32)
