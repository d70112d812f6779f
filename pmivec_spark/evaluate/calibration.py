"""The calibration curve: do the pairs with some predicted PMI occur as often as that PMI says?

Every pair of the frequent words is put in a *band* by its predicted PMI, whether it occurred or not. A band's
counted total is then divided by its predicted one, so that 1 is perfect. No pair is chosen by its count,
which would favour those whose count is high by luck.
"""

from typing import TypedDict

import numpy as np

from pmivec_spark.arrays import dots, strides
from pmivec_spark.model.pair_counts import PairCounts
from pmivec_spark.model.stored import StoredModel

_FREQUENT_WORDS = 4000
_CUTS = (-1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0, 4.0)
_BAND_COUNT = len(_CUTS) + 1
# A ratio of two totals would be noise if both were below this count.
LEAST_TOTAL_COUNT = 30
# PMI is capped here before `exp`, which would overflow a float32 at 88.
_HIGHEST_PMI = 80
_WORDS_AT_ONCE = 200
_PAIRS_AT_ONCE = 10_000


class Band(TypedDict):
    """The pairs whose predicted PMI is from `low` up to `high`. An outer band lacks one of those."""

    low: float | None
    high: float | None
    pairs: int
    counted: float
    predicted: float
    # This is `counted` over `predicted`, or None if both are too small to compare.
    ratio: float | None


def lift_of(pmi: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(pmi, _HIGHEST_PMI))


def band_name(band: Band) -> str:
    if band["low"] is None:
        return f"under {band['high']:g}"
    if band["high"] is None:
        return f"over {band['low']:g}"
    return f"{band['low']:g} to {band['high']:g}"


def calibration_curve(model: StoredModel, counts: PairCounts) -> list[Band]:
    vectors = np.asarray(model.vectors[:_FREQUENT_WORDS])
    signed = vectors * model.signs
    pair_counts, predicted_totals = _predicted_totals(signed, vectors, counts)
    counted_totals = _counted_totals(signed, vectors, counts)

    edges = [None, *_CUTS, None]
    bands = []
    for number in range(_BAND_COUNT):
        counted = float(counted_totals[number])
        predicted = float(predicted_totals[number])
        is_enough = predicted > 0 and max(counted, predicted) >= LEAST_TOTAL_COUNT
        band = Band(
            low=edges[number],
            high=edges[number + 1],
            pairs=int(pair_counts[number]),
            counted=counted,
            predicted=predicted,
            ratio=counted / predicted if is_enough else None,
        )
        bands.append(band)
    return bands


def _predicted_totals(
    signed: np.ndarray, vectors: np.ndarray, counts: PairCounts
) -> tuple[np.ndarray, np.ndarray]:
    """Each band's number of pairs, and their total predicted count."""
    words = np.arange(len(vectors))
    pair_counts = np.zeros(_BAND_COUNT, np.int64)
    totals = np.zeros(_BAND_COUNT)
    for span in strides(len(vectors), _WORDS_AT_ONCE):
        # Each pair is taken once, in the line of its more frequent word.
        is_pair = words[span, None] < words
        pmi = (signed[span] @ vectors.T)[is_pair]
        expected = counts.expected(words[span, None], words)[is_pair]
        bands = np.digitize(pmi, _CUTS)
        pair_counts += np.bincount(bands, minlength=_BAND_COUNT)
        totals += np.bincount(bands, expected * lift_of(pmi), _BAND_COUNT)
    return pair_counts, totals


def _counted_totals(signed: np.ndarray, vectors: np.ndarray, counts: PairCounts) -> np.ndarray:
    totals = np.zeros(_BAND_COUNT)
    for batch in counts.batches():
        pairs = batch.take(np.maximum(batch.a, batch.b) < len(vectors))
        for span in strides(len(pairs.a), _PAIRS_AT_ONCE):
            pmi = dots(signed[pairs.a[span]], vectors[pairs.b[span]])
            totals += np.bincount(np.digitize(pmi, _CUTS), pairs.weight[span], _BAND_COUNT)
    return totals / counts.unit
