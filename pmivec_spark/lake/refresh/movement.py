"""How far a new model has moved from the one before it, which the gate judges and the summary shows."""

from typing import Any, NamedTuple

import numpy as np

from pmivec_spark.arrays import dots
from pmivec_spark.lake.refresh.refresh_settings import SHAPE_SETTINGS
from pmivec_spark.model import search
from pmivec_spark.model.stored import StoredModel

# Drift is measured on this many of the most frequent words, since rare words' vectors are noisy anyway.
_DRIFT_WORDS = 10_000
_NAMED_MOVERS = 10


class Movement(NamedTuple):
    """A word's drift is 1 less the cosine between its old and its new vector.

    `drift` is the mean over the most frequent words, or None if the two models' vectors cannot be compared.
    """

    drift: float | None
    moved_most: list[dict[str, Any]]
    new_words: int
    departed_words: int

    def summary_lines(self) -> list[str]:
        if self.drift is None:
            return []
        movers = ", ".join(f"{mover['word']} {mover['drift']:.2f}" for mover in self.moved_most)
        words = f"{self.new_words:,} new words, {self.departed_words:,} departed"
        return [f"  change:  {words}; drift {self.drift:.4f}", f"  moved:   {movers}"]


def measure_movement(model: StoredModel, earlier: StoredModel | None) -> Movement:
    if earlier is None:
        return Movement(None, [], new_words=len(model), departed_words=0)
    earlier_rows = earlier.rows_of_vocabulary(model.vocabulary)
    staying_rows = np.flatnonzero(earlier_rows >= 0)
    new_words = len(model) - len(staying_rows)
    departed_words = len(earlier) - len(staying_rows)
    if any(earlier.settings[name] != model.settings[name] for name in SHAPE_SETTINGS):
        return Movement(None, [], new_words, departed_words)

    rows = staying_rows[:_DRIFT_WORDS]
    drifts = _drifts(model.vectors[rows], earlier.vectors[earlier_rows[rows]])
    words = model.vocabulary["word"]
    largest = np.argsort(-drifts)[:_NAMED_MOVERS]
    moved_most = [{"word": words[rows[place]].as_py(), "drift": float(drifts[place])} for place in largest]
    # Two models with no word in common are as far apart as unrelated vectors are.
    mean_drift = float(drifts.mean()) if len(rows) else 1.0
    return Movement(mean_drift, moved_most, new_words, departed_words)


def _drifts(new_vectors: np.ndarray, old_vectors: np.ndarray) -> np.ndarray:
    """A zero vector has no direction, so its word counts as not having moved."""
    new = search.unit_vectors(new_vectors)
    old = search.unit_vectors(old_vectors)
    has_directions = new.any(axis=1) & old.any(axis=1)
    return np.where(has_directions, np.maximum(1 - dots(new, old), 0), 0)
