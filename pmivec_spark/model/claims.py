"""Tests of the model's own claim, that an inner product is a PMI. They need no labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import rankdata

from ..kernels.pairs import Pairs, counted_pmi
from .evaluation import correlation, rank_correlation
from .queries import Model

WELL_COUNTED = 10
_SAMPLED_PAIRS = 200_000
_MATCHING_RANKS = 10  # a stand-in for a word is within this many places of it in frequency


def predicted_pmi(model: Model, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    spans = (slice(top, top + 10_000) for top in range(0, max(len(a), 1), 10_000))
    return np.concatenate(
        [np.vecdot(model.vectors[a[span]] * model.signs, model.vectors[b[span]]) for span in spans]
    )


def normalizers(model: Model) -> np.ndarray:
    """Z_a = Σ_b P(b) exp PMI(a, b), which should be 1, for an even sample of the words."""
    wanted = int(np.clip(3e8 / len(model), 200, 2000))
    rows = np.unique(np.linspace(0, len(model) - 1, wanted).astype(np.int64))
    queries, share, totals = (
        model.vectors[rows] * model.signs,
        model._marginals / model._marginals.sum(),
        np.zeros(len(rows)),
    )
    for top in range(0, len(model), 4096):
        totals += (
            np.exp(np.minimum(queries @ model.vectors[top : top + 4096].T, 80)) @ share[top : top + 4096]
        )
    return totals


def well_counted_pairs(model: Model) -> tuple[np.ndarray, np.ndarray] | None:
    """Predicted and counted PMI of the training pairs counted 10 times or more. None without tables."""
    from pyarrow.dataset import field

    if (table := model._pmi_table()) is None:
        return None
    least = WELL_COUNTED * model._record.counts.weight_unit
    found = table.to_table(["a", "b", "pmi"], field("weight") >= least)
    a, b, counted = (column.to_numpy() for column in found.columns)
    return predicted_pmi(model, a, b), counted


def training_claims(model: Model) -> dict[str, Any]:
    pairs, z = well_counted_pairs(model), normalizers(model)
    return {
        "pmi_correlation": pairs and correlation(*pairs),
        "pmi_pairs": pairs and len(pairs[0]),
        "z": dict(zip(("p10", "median", "p90"), np.percentile(z, [10, 50, 90]).tolist(), strict=True)),
        "importance_rarity_correlation": rank_correlation(
            np.vecdot(model.vectors, model.vectors), -model.counts
        ),
    }


def held_out_claims(model: Model, pairs: Pairs, unit: int) -> dict[str, Any]:
    """`pairs` are counted from other text, with the model's rows as ids."""
    counted = counted_pmi(pairs, pairs.marginals(len(model)))
    result = {
        "pairs": len(counted),
        "well_counted": _agreement(model, pairs, counted, pairs.weight >= WELL_COUNTED * unit),
    }
    if model._tables() is None:
        return result | {"unseen": None}
    unseen = ~_in_training(model, pairs.a, pairs.b)
    present, absent = matched_pairs(model, pairs, unseen)
    chance = auc(predicted_pmi(model, *present), predicted_pmi(model, *absent))
    return result | {"unseen": _agreement(model, pairs, counted, unseen) | {"auc": chance}}


def _agreement(model: Model, pairs: Pairs, counted: np.ndarray, chosen: np.ndarray) -> dict[str, Any]:
    predicted, counted = predicted_pmi(model, pairs.a[chosen], pairs.b[chosen]), counted[chosen]
    bias = float(np.mean(predicted - counted)) if len(counted) else None
    return {"pairs": len(counted), "correlation": correlation(predicted, counted), "bias": bias}


def matched_pairs(model: Model, pairs: Pairs, unseen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Held-out pairs unseen in training; and for each a pair in neither text, as rows a and b.

    The stand-in keeps the commoner word, and swaps the rarer for one of the same frequency.
    """
    random = np.random.default_rng(0)
    chosen = random.permutation(np.flatnonzero(unseen))[:_SAMPLED_PAIRS]
    a, b = pairs.a[chosen], pairs.b[chosen]
    other = b + random.integers(1, _MATCHING_RANKS + 1, len(b)) * random.choice([-1, 1], len(b))
    fit = (other > a) & (other < len(model))
    a, b, other = a[fit], b[fit], other[fit]
    absent = ~_among(_keys(a, other), iter([_keys(pairs.a, pairs.b)])) & ~_in_training(model, a, other)
    return np.array([a[absent], b[absent]]), np.array([a[absent], other[absent]])


def auc(present: np.ndarray, absent: np.ndarray) -> float | None:
    """The chance that a random present pair scores above a random absent one."""
    if not len(present):
        return None
    ranks = rankdata(np.append(present, absent))[: len(present)]
    return float((ranks.mean() - (len(present) + 1) / 2) / len(absent))


def _keys(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return b.astype(np.int64) << 32 | a


def _in_training(model: Model, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    batches = model._pmi_table().to_batches(columns=["a", "b"])
    return _among(_keys(a, b), (_keys(batch["a"].to_numpy(), batch["b"].to_numpy()) for batch in batches))


def _among(keys: np.ndarray, others: Iterator[np.ndarray]) -> np.ndarray:
    distinct, places = np.unique(keys, return_inverse=True)
    found = np.zeros(len(distinct), bool)
    for part in others if len(keys) else ():
        nearest = np.minimum(np.searchsorted(distinct, part), len(distinct) - 1)
        found[nearest[distinct[nearest] == part]] = True
    return found[places]
