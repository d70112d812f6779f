"""Find the item of a history that did most for each recommendation: its `because`.

That is the item with the largest term w_h · strength(h → j). If no item of the history has the recommended
one as a partner, it is the item with the largest positive w_h · PMI(h, j).
"""

import numpy as np

from pmivec_spark.arrays import dots, pack_pair, spans
from pmivec_spark.model.search import places_in_groups
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend.histories import WeightedHistories
from pmivec_spark.recommend.scored_items import CountTerms, Ranked, find_keys


def attribute(ranked: Ranked, model: StoredModel, histories: WeightedHistories, terms: CountTerms) -> None:
    """Fill in `ranked.because` and `ranked.count`."""
    _attribute_by_vectors(ranked, model, histories)
    # This comes second so that it overwrites the first, wherever there is a count.
    _attribute_by_counts(ranked, terms)


def _attribute_by_vectors(ranked: Ranked, model: StoredModel, histories: WeightedHistories) -> None:
    # Each recommendation is paired with every item of its user's history.
    lengths = np.diff(histories.offsets)[ranked.user]
    recommendations = np.repeat(np.arange(len(ranked.row)), lengths)
    history_places = spans(histories.offsets[ranked.user], lengths)
    history_rows = histories.rows[history_places]
    recommended_rows = ranked.row[recommendations]

    vectors = np.asarray(model.vectors)
    pmi = dots(vectors[history_rows] * model.signs, vectors[recommended_rows])
    contributions = pmi * histories.weights[history_places]
    # With `keep_seen` an item of the history may be recommended, but it is no reason for itself.
    contributions[history_rows == recommended_rows] = 0

    largest = _largest_positive(recommendations, contributions)
    ranked.because[recommendations[largest]] = history_rows[largest]


def _attribute_by_counts(ranked: Ranked, terms: CountTerms) -> None:
    ranked_keys = pack_pair(ranked.user, ranked.row)
    order = np.argsort(ranked_keys)
    term_places, sorted_places = find_keys(pack_pair(terms.user, terms.partner_row), ranked_keys[order])
    recommendations = order[sorted_places]

    largest = _largest_positive(recommendations, terms.value[term_places])
    ranked.because[recommendations[largest]] = terms.history_row[term_places[largest]]
    ranked.count[recommendations[largest]] = terms.pair_count[term_places[largest]]


def _largest_positive(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The place of each group's largest value, for the groups in which that is above 0."""
    order = np.lexsort((-values, groups))
    is_largest = places_in_groups(groups[order]) == 0
    return order[is_largest & (values[order] > 0)]
