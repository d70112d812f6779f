"""Tests of the model's own claim, that an inner product is a PMI. They need no labels."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from pmivec_spark.arrays import dots, strides, strings
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.evaluate.scores import correlation, rank_correlation
from pmivec_spark.model import search
from pmivec_spark.model.pair_counts import WELL_COUNTED, PairCounts
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.text.lookalikes import Links

FREQUENT_WORDS = 1000
TOP = 10
LEAST_EVIDENCE = 30  # pairs, or counts, below which a figure would be noise
_SAMPLED_PAIRS = 200_000
_MATCHING_RANKS = 10  # a stand-in for a word is within this many places of it in frequency


def predicted_pmi(model: StoredModel, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    predicted = np.empty(len(a))
    for span in strides(len(a), 10_000):
        predicted[span] = dots(model.vectors[a[span]] * model.signs, model.vectors[b[span]])
    return predicted


def normalizers(model: StoredModel) -> np.ndarray:
    """Z_a = Σ_b P(b) exp PMI(a, b), which should be 1, for an even sample of the words."""
    wanted = int(np.clip(3e8 / len(model), 200, 2000))
    rows = np.unique(np.linspace(0, len(model) - 1, wanted).astype(np.int64))
    queries, share = model.vectors[rows] * model.signs, model.marginals / model.marginals.sum()
    totals = np.zeros(len(rows))
    for span in strides(len(model), 4096):
        totals += np.exp(np.minimum(queries @ model.vectors[span].T, 80)) @ share[span]
    return totals


def frequent_words(model: StoredModel, count: int = FREQUENT_WORDS) -> np.ndarray:
    first = min(100, len(model) // 20)  # the very commonest words have no topic
    return np.arange(first, min(first + count, len(model)))


def top_pairs(model: StoredModel, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Each frequent word with each of its first `related` answers."""
    words = frequent_words(model)
    found, scores = search.best(model.vectors[words] * model.signs, model.vectors, top, words[:, None])
    query, rank = np.nonzero(scores > -np.inf)
    return words[query], found[query, rank]


def look_alike_pairs(model: StoredModel) -> tuple[np.ndarray, np.ndarray]:
    links = Links.of(strings(model.vocabulary["word"]))
    return links.take(links.distinct())[:2]


def well_counted_pairs(model: StoredModel, counts: PairCounts) -> tuple[np.ndarray, np.ndarray, int]:
    """Predicted and counted PMI of a sample of those pairs, and how many there are."""
    pairs, total = counts.sample(WELL_COUNTED)
    return predicted_pmi(model, pairs.a, pairs.b), counts.pmi(pairs), total


def training_checks(model: StoredModel) -> dict[str, Any]:
    """What rests on the training counts is None if the model has no tables."""
    counts, z = model.training_counts(), normalizers(model)
    fit = _agreement(*well_counted_pairs(model, counts)) if counts else {}
    return {
        **{f"pmi_{name}": fit.get(name) for name in ("correlation", "slope", "pairs")},
        "first_related_unseen": counts and float(np.mean(counts.at(*top_pairs(model, 1)) == 0)),
        "z": dict(zip(("p10", "median", "p90"), np.percentile(z, [10, 50, 90]).tolist(), strict=True)),
        "importance_rarity_correlation": rank_correlation(dots(model.vectors, model.vectors), -model.counts),
    }


def held_out_checks(model: StoredModel, held: PairCounts) -> dict[str, Any]:
    """Each `by_counts` is the same figure with the training counts' own PMI in place of the vectors."""
    training, (well, number), (some, total) = (
        model.training_counts(),
        held.sample(WELL_COUNTED),
        held.sample(),
    )
    top, alike = top_pairs(model, TOP), look_alike_pairs(model)
    result: dict[str, Any] = {
        "pairs": total,
        "well_counted": _agreement(predicted_pmi(model, well.a, well.b), held.pmi(well), number),
        "top": {"pairs": len(top[0]), "ratio": count_ratio(held, *top, _lift(model, *top))},
        "look_alike": {"pairs": len(alike[0]), "ratio": count_ratio(held, *alike, _lift(model, *alike))},
        "unseen": None,
    }
    if training is None:
        return result

    for name, pairs in (("top", training.best(frequent_words(model), TOP)), ("look_alike", alike)):
        lift = training.at(*pairs) / np.maximum(training.expected(*pairs), 1e-300)
        result[name]["by_counts"] = count_ratio(held, *pairs, lift)
    # One is added to each side, so that a pair unseen in training has a PMI too.
    counted = np.log((training.at(well.a, well.b) + 1) / (training.expected(well.a, well.b) + 1))
    result["well_counted"]["by_counts"] = correlation(counted, held.pmi(well))
    unseen = unseen_pairs(some, training)
    present, absent = matched_pairs(unseen, training, held)
    result["unseen"] = _agreement(
        predicted_pmi(model, unseen.a, unseen.b), held.pmi(unseen), round(total * len(unseen.a) / len(some.a))
    ) | {"auc": auc(predicted_pmi(model, *present), predicted_pmi(model, *absent)), "matched": len(present.T)}
    return result


def _lift(model: StoredModel, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(predicted_pmi(model, a, b), 80))


def count_ratio(held: PairCounts, a: np.ndarray, b: np.ndarray, lift: np.ndarray) -> float | None:
    """Σ E · lift over Σ count, where the lift is exp PMI. None if both are too small to compare."""
    predicted, counted = float(held.expected(a, b) @ lift), float(held.at(a, b).sum())
    return predicted / max(counted, 1) if max(predicted, counted) >= LEAST_EVIDENCE else None


def _agreement(predicted: np.ndarray, counted: np.ndarray, pairs: int) -> dict[str, Any]:
    """The slope is that of predicted against counted PMI."""
    together = correlation(predicted, counted)
    return {
        "pairs": pairs,
        "correlation": together,
        "slope": together and together * float(predicted.std() / counted.std()),
        "bias": float(np.mean(predicted - counted)) if len(counted) else None,
    }


def unseen_pairs(pairs: Pairs, training: PairCounts) -> Pairs:
    unseen = training.at(pairs.a, pairs.b) == 0
    return Pairs(*(column[unseen] for column in pairs))


def matched_pairs(unseen: Pairs, training: PairCounts, held: PairCounts) -> tuple[np.ndarray, np.ndarray]:
    """Held-out pairs unseen in training; and for each a pair in neither text, as rows a and b.

    The stand-in keeps the commoner word, and swaps the rarer for one of the same frequency.
    """
    random = np.random.default_rng(0)
    chosen = random.permutation(len(unseen.a))[:_SAMPLED_PAIRS]
    a, b = unseen.a[chosen], unseen.b[chosen]
    other = b + random.integers(1, _MATCHING_RANKS + 1, len(b)) * random.choice([-1, 1], len(b))
    fit = (other > a) & (other < len(training.marginals))
    a, b, other = a[fit], b[fit], other[fit]
    absent = held.at(a, other) + training.at(a, other) == 0
    return np.array([a[absent], b[absent]]), np.array([a[absent], other[absent]])


def auc(present: np.ndarray, absent: np.ndarray) -> float | None:
    """The chance that a random present pair scores above a random absent one."""
    if not len(present):
        return None
    ranks = rankdata(np.append(present, absent))[: len(present)]
    return float((ranks.mean() - (len(present) + 1) / 2) / len(absent))
