"""Find the item of a history that did most for each recommendation: its `because`.

With w_h for the weights of the history's items, that is the item with the largest w_h · strength(h → j). If
no item of the history has the recommended one as a partner, it is the item with the largest positive w_h ·
PMI(h, j).
"""

import numpy as np

from pmivec_spark.arrays import dots, find_keys, pack_pair, spans
from pmivec_spark.model.search import places_in_groups
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend.repeat_terms import Repeats
from pmivec_spark.recommend.scored_items import Ranked
from pmivec_spark.recommend.terms import PartnerEntries, WeightedHistories


def attribute(
    ranked: Ranked,
    model: StoredModel,
    histories: WeightedHistories,
    weights: np.ndarray,
    entries: PartnerEntries,
) -> None:
    """Fill in `ranked.because` and `ranked.count`. `weights` has each w_h."""
    _attribute_by_vectors(ranked, model, histories, weights)
    # This comes second so that it overwrites the first, wherever there is a count.
    _attribute_by_counts(ranked, histories, weights, entries)


def attribute_repeats(ranked: Ranked, repeats: Repeats) -> None:
    """Make each recommended repeat its own reason."""
    places, repeat_places = find_keys(
        pack_pair(ranked.user, ranked.row), pack_pair(repeats.user, repeats.row)
    )
    ranked.because[places] = ranked.row[places]
    ranked.count[places] = repeats.times[repeat_places]


def _attribute_by_vectors(
    ranked: Ranked, model: StoredModel, histories: WeightedHistories, weights: np.ndarray
) -> None:
    # Each recommendation is paired with every item of its user's history that has a weight.
    weighted_places = np.flatnonzero(weights)
    offsets = np.searchsorted(weighted_places, histories.offsets)
    lengths = np.diff(offsets)[ranked.user]
    recommendations = np.repeat(np.arange(len(ranked.row)), lengths)
    history_places = weighted_places[spans(offsets[ranked.user], lengths)]
    history_rows = histories.rows[history_places]
    recommended_rows = ranked.row[recommendations]

    vectors = np.asarray(model.vectors)
    pmi = dots(vectors[history_rows] * model.signs, vectors[recommended_rows])
    contributions = pmi * weights[history_places]
    # With `keep_seen` an item of the history may be recommended, but it is no reason for itself.
    contributions[history_rows == recommended_rows] = 0

    largest = _largest_positive(recommendations, contributions)
    ranked.because[recommendations[largest]] = history_rows[largest]


def _attribute_by_counts(
    ranked: Ranked, histories: WeightedHistories, weights: np.ndarray, entries: PartnerEntries
) -> None:
    ranked_keys = pack_pair(ranked.user, ranked.row)
    order = np.argsort(ranked_keys)
    matches, sorted_places = find_keys(pack_pair(entries.user, entries.partner_row), ranked_keys[order])
    recommendations = order[sorted_places]

    history_places = entries.place[matches]
    largest = _largest_positive(
        recommendations, weights[history_places] * entries.signals["strength"][matches]
    )
    ranked.because[recommendations[largest]] = histories.rows[history_places[largest]]
    ranked.count[recommendations[largest]] = entries.count[matches[largest]]


def _largest_positive(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The place of each group's largest value, for the groups in which that is above 0."""
    order = np.lexsort((-values, groups))
    is_largest = places_in_groups(groups[order]) == 0
    return order[is_largest & (values[order] > 0)]
