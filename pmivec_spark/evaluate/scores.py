"""Score a model on a labelled set: word similarities, or analogies."""

from typing import Any, NamedTuple

import numpy as np

from pmivec_spark.arrays import dots
from pmivec_spark.evaluate.metrics import rank_correlation
from pmivec_spark.evaluate.sets import EvaluationSet
from pmivec_spark.model import search
from pmivec_spark.model.stored import StoredModel

# As in word2vec's own test, questions and answers come from this many of the most frequent words.
ANALOGY_WORDS = 30_000


class _Outcome(NamedTuple):
    """A score, and the number of the set's rows that the model had the words for."""

    score: float | None
    covered: int


def score_set(model: StoredModel, labelled: EvaluationSet) -> dict[str, Any]:
    """The set's entry in the result of `evaluate`."""
    # Sets capitalise names. A model that keeps case may still have been trained on lower-case text.
    words = [word if model.find(word) >= 0 else word.lower() for row in labelled.rows for word in row]
    if labelled.scores is None:
        outcome = _score_analogies(model, words)
    else:
        outcome = _score_similarities(model, words, labelled.scores)
    return {
        "name": labelled.name,
        "kind": "analogy" if labelled.scores is None else "similarity",
        "score": outcome.score,
        "covered": outcome.covered,
        "total": len(labelled.rows),
        "skipped_lines": labelled.skipped,
    }


def _score_analogies(model: StoredModel, words: list[str]) -> _Outcome:
    """The share of the questions a, b, c, d for which d is the nearest word to b − a + c (3CosAdd)."""
    questions = model.find_rows(words).reshape(-1, 4)
    is_covered = ((questions >= 0) & (questions < ANALOGY_WORDS)).all(axis=1)
    questions = questions[is_covered]
    if len(questions) == 0:
        return _Outcome(None, 0)

    a, b, c, d = questions.T
    unit = search.unit_vectors(np.asarray(model.vectors[:ANALOGY_WORDS]))
    answers, _ = search.top_rows(unit[b] - unit[a] + unit[c], unit, top=1, excluded=questions[:, :3].tolist())
    return _Outcome(float(np.mean(answers[:, 0] == d)), len(questions))


def _score_similarities(model: StoredModel, words: list[str], labels: list[float]) -> _Outcome:
    """Spearman's correlation of the labels with the cosines. `words` has the two of each pair in turn."""
    found = model.look_up(words)
    is_covered = found.usable[0::2] & found.usable[1::2]
    unit = search.unit_vectors(found.vectors)
    cosines = dots(unit[0::2], unit[1::2])
    score = rank_correlation(cosines[is_covered], np.array(labels)[is_covered])
    return _Outcome(score, int(is_covered.sum()))
