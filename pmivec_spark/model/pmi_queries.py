"""Queries about given words: the PMI and the cosine of pairs, and how much a word says.

The model's claim is PMI(a, b) = Σ_k signs[k] · v_a[k] · v_b[k]. In the plain form every sign is 1.
"""

from collections.abc import Sequence

import numpy as np

from pmivec_spark.arrays import dots
from pmivec_spark.model.answers import Pair
from pmivec_spark.model.query_words import Word, require_vector, require_words
from pmivec_spark.model.search import unit_vectors
from pmivec_spark.model.stored import StoredModel


def predict_pmi(model: StoredModel, a: Word, b: Word) -> float:
    signed_a = require_vector(model, a) * model.signs
    return float(signed_a @ require_vector(model, b))


def predict_pmi_matrix(model: StoredModel, rows: Sequence[Word], columns: Sequence[Word]) -> np.ndarray:
    signed_rows = require_words(model, rows).vectors * model.signs
    return signed_rows @ require_words(model, columns).vectors.T


def look_up_pair(model: StoredModel, a: Word, b: Word) -> Pair:
    """The predicted PMI of two words, beside their entry in the PMI table."""
    low_row, high_row = sorted(require_words(model, [a, b]).rows.tolist())
    predicted = predict_pmi(model, a, b)

    # The table has no entries for a guessed word, or for one that was folded in after the counting.
    both_were_counted = low_row >= 0 and high_row < model.trained_word_count
    table = model.pmi_table()
    if table is None or not both_were_counted:
        return Pair(predicted, counted=None, count=None)

    from pyarrow.dataset import field

    is_this_pair = (field("b") == high_row) & (field("a") == low_row)
    entries = table.to_table(["pmi", model.count_column], is_this_pair).to_pylist()
    if not entries:
        return Pair(predicted, counted=None, count=0.0)
    entry = entries[0]
    count = entry[model.count_column] / model.record.counts.weight_unit
    return Pair(predicted, counted=entry["pmi"], count=count)


def similarity(model: StoredModel, a: Word, b: Word) -> float:
    """The cosine of two words' vectors."""
    unit_a, unit_b = unit_vectors(require_words(model, [a, b]).vectors)
    return float(unit_a @ unit_b)


def importance(model: StoredModel, word: Word, plain: bool) -> float:
    found = require_words(model, [word])
    if plain:
        return float(dots(found.vectors, found.vectors)[0])
    [weight] = model.rarity_weights([model.spelling_of(str(word))], found.evidence)
    return float(weight * np.linalg.norm(found.vectors))


def importances(model: StoredModel) -> np.ndarray:
    """Every word's importance, which is the length of what it adds to a text's weighted sum."""
    lengths = np.sqrt(dots(model.vectors, model.vectors))
    return model.rarity_weights(model.words, model.evidence) * lengths
