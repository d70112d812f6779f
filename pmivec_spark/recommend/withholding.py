"""Taking the pairs of some steps out of a model's counts, as if those steps had not been seen."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import find_keys, offsets_of, pack_pair
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend import partners
from pmivec_spark.recommend.validation import Validation

# A pair that keeps less than this share of its weight is gone, and what is left of it is rounding.
_ROUNDING_SHARE = 0.01


class Withheld(NamedTuple):
    """The weights to take out, with their pairs as ascending keys of (b, a)."""

    keys: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, pairs: Pairs) -> "Withheld":
        """The pairs must be in the order of (b, a), as `pair_sums.py` leaves them."""
        return cls(pack_pair(pairs.b, pairs.a), pairs.weight)

    def taken_from(self, pairs: Pairs) -> Pairs:
        places, withheld_places = find_keys(pack_pair(pairs.b, pairs.a), self.keys)
        weights = pairs.weight.copy()
        weights[places] -= self.weights[withheld_places]
        stays = np.ones(len(weights), bool)
        stays[places] = weights[places] > _ROUNDING_SHARE * pairs.weight[places]
        return Pairs(pairs.a, pairs.b, weights).take(stays)


def model_without(model: StoredModel, validation: Validation) -> StoredModel:
    """The model less the withheld pairs, and with its items' figures less the events of every last step.

    Only the items in the histories keep their partners, so that the work does not grow with the catalogue.
    """
    steps = validation.last_steps
    histories = validation.histories

    def per_item(values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(steps.rows, values, len(model))

    counts = np.maximum(model.counts - per_item(), 0)
    marginals = model.marginals - validation.withheld_pairs.marginals(len(model))
    columns = {"count": counts, "marginal": marginals}
    if model.has_column("repeat_share"):
        is_repeat = histories.has(steps.users, steps.rows)
        repeats = model.counts * model.numbers("repeat_share", missing=0) - per_item(is_repeat)
        columns["repeat_share"] = np.clip(repeats / np.maximum(counts, 1), 0, 1)

    vocabulary = model.vocabulary
    for name, column in columns.items():
        vocabulary = vocabulary.set_column(vocabulary.schema.get_field_index(name), name, pa.array(column))
    asked_rows = np.flatnonzero(np.bincount(histories.some_users(validation.is_withheld).rows))
    lists = _partners_without(model, validation.withheld_pairs, marginals, asked_rows)
    return replace(model, vocabulary=vocabulary, partners=lists)


def _partners_without(model: StoredModel, pairs: Pairs, marginals: np.ndarray, rows: np.ndarray) -> Partners:
    """The partners of these ascending rows, with the strengths that the lower counts and marginals give."""
    assert model.partners is not None and model.kind.second_weight_kind is not None
    lengths, entries = model.partners.of_rows(rows)
    items = rows.repeat(lengths)
    others = entries["partner"]

    kind = model.kind.second_weight_kind
    unit = model.record.counts.weight_unit
    # A full list had no room for a partner that is weaker than its last.
    is_full = lengths == partners.PARTNERS_PER_ITEM
    least_strengths = np.zeros(len(rows), np.float32)
    least_strengths[is_full] = entries["strength"][offsets_of(lengths)[1:][is_full] - 1]

    from_a, from_b, shown_counts = partners.directed_counts(pairs, kind, unit)
    places, pair_places = _find_pairs(items, others, pairs, len(model))
    item_factors, partner_factors = partners.strength_factors(model.marginals, kind, unit)
    factors = item_factors[items] * partner_factors[others]
    lost_counts = np.where(items[places] < others[places], from_a[pair_places], from_b[pair_places])
    floors = np.maximum(_ROUNDING_SHARE * entries["strength"], least_strengths.repeat(lengths))
    entries["strength"][places] -= lost_counts * factors[places]
    entries["count"][places] -= shown_counts[pair_places]
    stays = entries["strength"] >= floors

    item_factors, partner_factors = partners.strength_factors(marginals, kind, unit)
    entries["strength"] *= item_factors[items] * partner_factors[others] / factors
    return Partners(offsets_of(np.bincount(items[stays], minlength=len(model))), entries[stays])


def _find_pairs(
    items: np.ndarray, others: np.ndarray, pairs: Pairs, item_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For the entries that are among the pairs, their own places and their places in `pairs`."""
    is_in_a_pair = pairs.marginals(item_count) > 0
    possible = np.flatnonzero(is_in_a_pair[items] & is_in_a_pair[others])
    a = np.minimum(items[possible], others[possible])
    b = np.maximum(items[possible], others[possible])
    places, pair_places = find_keys(pack_pair(b, a), Withheld.of(pairs).keys)
    return possible[places], pair_places
