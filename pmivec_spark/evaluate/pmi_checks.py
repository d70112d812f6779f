"""Test the model's own claim, that the inner product of two vectors is their PMI. No labels are needed.

The claim says that a pair occurs exp(PMI) times as often as it would by chance. That factor is the pair's
*lift*, and its predicted count is its expected count times its lift.

Words are given by their rows, and pairs as two arrays of rows, a and b.
"""

from typing import Any

import numpy as np

from pmivec_spark.arrays import dots, strides, strings
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.evaluate.calibration import LEAST_TOTAL_COUNT, calibration_curve, lift_of
from pmivec_spark.evaluate.metrics import auc, correlation, rank_correlation
from pmivec_spark.model import search
from pmivec_spark.model.pair_counts import PairCounts, PairSample
from pmivec_spark.model.pmi_queries import importances
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.text.lookalikes import Links

# The counted PMI of a pair seen this often is steady enough to compare with.
WELL_COUNTED = 10
# A figure that rests on fewer pairs would be noise.
LEAST_PAIRS = 100
# The top pairs are this many best partners of this many frequent words.
_TOP_PARTNERS = 10
_FREQUENT_WORDS = 1000
# The AUC uses at most this many unseen pairs.
_MOST_AUC_PAIRS = 200_000
# A stand-in for a word is within this many places of it in frequency.
_STAND_IN_REACH = 10
# Z is computed for as many words as about this many inner products allow.
_Z_PRODUCTS = 3e8
_PAIRS_AT_ONCE = 10_000
_WORDS_AT_ONCE = 4096


def training_checks(model: StoredModel) -> dict[str, Any]:
    """How closely the model fits its training counts. The first three figures need the model's tables."""
    figures: dict[str, Any] = dict.fromkeys(["pmi_correlation", "pmi_pairs", "first_related_unseen"])
    counts = model.training_counts()
    if counts is not None:
        agreement = _agreement(model, counts, counts.sample(WELL_COUNTED))
        figures["pmi_correlation"] = agreement["correlation"]
        figures["pmi_pairs"] = agreement["pairs"]
        words, first_related = top_pairs(model, 1)
        figures["first_related_unseen"] = float(np.mean(counts.count_of(words, first_related) == 0))

    p10, median, p90 = np.percentile(normalizers(model), [10, 50, 90]).tolist()
    figures["z"] = {"p10": p10, "median": median, "p90": p90}
    importance = importances(model)
    figures["importance_rarity_correlation"] = rank_correlation(importance, -model.counts)
    return figures


def held_out_checks(model: StoredModel, held_out: PairCounts) -> dict[str, Any]:
    """How well the model predicts counts that it was not trained on, for four kinds of pair.

    A `by_counts` is the same figure with the training counts' own PMI in place of the vectors, as a baseline.
    Those, and the test of unseen pairs, need the model's tables.
    """
    training = model.training_counts()
    sample = held_out.sample()
    return {
        "pairs": sample.total,
        "calibration": calibration_curve(model, held_out),
        "well_counted": _check_well_counted_pairs(model, held_out, training),
        "top": _check_top_pairs(model, held_out, training),
        "look_alike": _check_look_alike_pairs(model, held_out, training),
        "unseen": None if training is None else _check_unseen_pairs(model, held_out, training, sample),
    }


def _check_well_counted_pairs(
    model: StoredModel, held_out: PairCounts, training: PairCounts | None
) -> dict[str, Any]:
    sample = held_out.sample(WELL_COUNTED)
    figures = _agreement(model, held_out, sample)
    if training is not None and figures["correlation"] is not None:
        a = sample.pairs.a
        b = sample.pairs.b
        # One is added to each side, so that a pair unseen in training has a PMI too.
        training_pmi = np.log((training.count_of(a, b) + 1) / (training.expected(a, b) + 1))
        figures["by_counts"] = correlation(training_pmi, held_out.pmi(sample.pairs))
    return figures


def _check_top_pairs(model: StoredModel, held_out: PairCounts, training: PairCounts | None) -> dict[str, Any]:
    """The pairs with the highest predicted PMI are the ones that an overfitted model overrates."""
    a, b = top_pairs(model, _TOP_PARTNERS)
    figures = {"pairs": len(a), "ratio": count_ratio(held_out, a, b, _predicted_lift(model, a, b))}
    if training is not None:
        a, b = training.top_pairs(frequent_words(model), _TOP_PARTNERS)
        figures["by_counts"] = count_ratio(held_out, a, b, _counted_lift(training, a, b))
    return figures


def _check_look_alike_pairs(
    model: StoredModel, held_out: PairCounts, training: PairCounts | None
) -> dict[str, Any]:
    """The forms of one word get near vectors, which may overstate how often they occur together."""
    a, b = look_alike_pairs(model)
    figures = {"pairs": len(a), "ratio": count_ratio(held_out, a, b, _predicted_lift(model, a, b))}
    if training is not None:
        figures["by_counts"] = count_ratio(held_out, a, b, _counted_lift(training, a, b))
    return figures


def _check_unseen_pairs(
    model: StoredModel, held_out: PairCounts, training: PairCounts, sample: PairSample
) -> dict[str, Any]:
    """Of the pairs that training never saw, can the vectors tell which will occur?"""
    unseen = unseen_pairs(sample.pairs, training)
    estimated_total = round(sample.total * len(unseen.a) / len(sample.pairs.a))
    figures = _agreement(model, held_out, PairSample(unseen, estimated_total))

    present, absent = matched_pairs(unseen, training, held_out)
    figures["matched"] = present.shape[1]
    figures["auc"] = None
    if figures["matched"] >= LEAST_PAIRS:
        figures["auc"] = auc(predicted_pmi(model, *present), predicted_pmi(model, *absent))
    return figures


# Choosing words and pairs.


def frequent_words(model: StoredModel, count: int = _FREQUENT_WORDS) -> np.ndarray:
    """Frequent words that have a topic. The very commonest, such as "the", are passed over."""
    first = min(100, len(model) // 20)
    return np.arange(first, min(first + count, len(model)))


def top_pairs(model: StoredModel, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Each frequent word with the `top` others that have the highest predicted PMI with it."""
    words = frequent_words(model)
    queries = model.vectors[words] * model.signs
    answers, scores = search.top_rows(queries, model.vectors, top, excluded=words[:, None])
    lines, ranks = np.nonzero(scores > -np.inf)
    return words[lines], answers[lines, ranks]


def look_alike_pairs(model: StoredModel) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of words that differ by an affix, such as river and rivers. Ids that look alike are not."""
    if model.kind.has_items:
        return np.empty(0, np.int32), np.empty(0, np.int32)
    links = Links.of(strings(model.vocabulary["word"]))
    links = links.take(links.distinct_positions())
    return links.base, links.derived


def unseen_pairs(pairs: Pairs, training: PairCounts) -> Pairs:
    """Those of the pairs that training never saw."""
    return pairs.take(training.count_of(pairs.a, pairs.b) == 0)


def matched_pairs(unseen: Pairs, training: PairCounts, held_out: PairCounts) -> tuple[np.ndarray, np.ndarray]:
    """Some of the unseen held-out pairs, and for each a stand-in that is in neither text.

    The stand-in keeps the commoner word, and swaps the rarer for one of about the same frequency, so that
    frequency alone cannot tell the two apart. Each result has two lines, a and b.
    """
    random = np.random.default_rng(0)
    chosen = random.permutation(len(unseen.a))[:_MOST_AUC_PAIRS]
    a = unseen.a[chosen]
    b = unseen.b[chosen]
    distances = random.integers(1, _STAND_IN_REACH + 1, len(b))
    directions = random.choice([-1, 1], len(b))
    stand_ins = b + distances * directions

    is_rarer_word = (stand_ins > a) & (stand_ins < len(training.marginals))
    present = np.array([a, b])[:, is_rarer_word]
    absent = np.array([a, stand_ins])[:, is_rarer_word]

    is_in_neither = held_out.count_of(*absent) + training.count_of(*absent) == 0
    return present[:, is_in_neither], absent[:, is_in_neither]


# Predicting, and comparing with counts.


def predicted_pmi(model: StoredModel, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    predicted = np.empty(len(a))
    for span in strides(len(a), _PAIRS_AT_ONCE):
        predicted[span] = dots(model.vectors[a[span]] * model.signs, model.vectors[b[span]])
    return predicted


def normalizers(model: StoredModel) -> np.ndarray:
    """Z_a = Σ_b P(b) · exp PMI(a, b), for an even sample of the words a.

    Each term is the predicted P(b | a), so Z_a is 1 for a perfect model.
    """
    sample_size = int(np.clip(_Z_PRODUCTS / len(model), 200, 2000))
    rows = np.unique(np.linspace(0, len(model) - 1, sample_size).astype(np.int64))
    queries = model.vectors[rows] * model.signs
    probabilities = model.marginals / model.marginals.sum()

    totals = np.zeros(len(rows))
    for span in strides(len(model), _WORDS_AT_ONCE):
        totals += lift_of(queries @ model.vectors[span].T) @ probabilities[span]
    return totals


def count_ratio(counts: PairCounts, a: np.ndarray, b: np.ndarray, lift: np.ndarray) -> float | None:
    """The pairs' total predicted count over their total count, or None if both are too small."""
    predicted = float(counts.expected(a, b) @ lift)
    counted = float(counts.count_of(a, b).sum())
    if max(predicted, counted) < LEAST_TOTAL_COUNT:
        return None
    return predicted / max(counted, 1)


def _predicted_lift(model: StoredModel, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return lift_of(predicted_pmi(model, a, b))


def _counted_lift(counts: PairCounts, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # A folded-in word has an expected count of 0, and the floor gives its pairs a lift of 0 and not NaN.
    return counts.count_of(a, b) / np.maximum(counts.expected(a, b), 1e-300)


def _agreement(model: StoredModel, counts: PairCounts, sample: PairSample) -> dict[str, Any]:
    """The correlation and the mean error of predicted against counted PMI."""
    predicted = predicted_pmi(model, sample.pairs.a, sample.pairs.b)
    counted = counts.pmi(sample.pairs)
    has_evidence = len(counted) >= LEAST_PAIRS
    return {
        "pairs": sample.total,
        "correlation": correlation(predicted, counted) if has_evidence else None,
        "bias": float(np.mean(predicted - counted)) if has_evidence else None,
    }
