"""Scores on labelled similarity and analogy sets, each with its coverage."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from pmivec_spark.arrays import dots
from pmivec_spark.evaluate.sets import EvaluationSet
from pmivec_spark.model import search
from pmivec_spark.model.stored import StoredModel

ANALOGY_WORDS = 30_000  # questions and answers come from the most frequent words, as is usual


def correlation(x: np.ndarray, y: np.ndarray) -> float | None:
    """None where there is none to speak of."""
    return float(np.corrcoef(x, y)[0, 1]) if len(x) > 1 and np.ptp(x) and np.ptp(y) else None


def rank_correlation(x: np.ndarray, y: np.ndarray) -> float | None:
    return correlation(rankdata(x), rankdata(y))


def score_set(model: StoredModel, labelled: EvaluationSet) -> dict[str, Any]:
    """Spearman's correlation with the cosine, or the share of analogies that 3CosAdd gets right."""
    words = [word if model.find(word) >= 0 else word.lower() for row in labelled.rows for word in row]
    if labelled.scores is None:
        rows = np.array(list(map(model.find, words)), np.int64).reshape(-1, 4)
        rows = rows[covered := ((rows >= 0) & (rows < ANALOGY_WORDS)).all(axis=1)]
        unit = search.unit(np.asarray(model.vectors[:ANALOGY_WORDS]))
        answers, _ = search.best(
            unit[rows[:, 1]] - unit[rows[:, 0]] + unit[rows[:, 2]], unit, 1, rows[:, :3].tolist()
        )
        score = float(np.mean(answers[:, 0] == rows[:, 3])) if len(rows) else None
    else:
        _, vectors, usable = model.look_up(words)
        covered, unit = usable[::2] & usable[1::2], search.unit(vectors)
        score = rank_correlation(dots(unit[::2], unit[1::2])[covered], np.array(labelled.scores)[covered])
    return {
        "name": labelled.name,
        "kind": "analogy" if labelled.scores is None else "similarity",
        "score": score,
        "covered": int(covered.sum()),
        "total": len(labelled.rows),
        "skipped_lines": labelled.skipped,
    }
