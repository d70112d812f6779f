"""What the report shows of a model of items alone: some of its recommendations, and its rule."""

from typing import Any, NamedTuple

import numpy as np

from pmivec_spark.evaluate import holdout_cases
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend import explanations
from pmivec_spark.recommend.histories import Histories
from pmivec_spark.recommend.ranking import Recommender
from pmivec_spark.recommend.rule import rule_of

# The examples are the items at these places in the order of popularity.
_EXAMPLE_PLACES = (0, 3, 10, 30, 100, 300)
_ANSWERS_SHOWN = 4


class Answer(NamedTuple):
    name: str
    score: float
    reason: str


class Example(NamedTuple):
    name: str
    answers: list[Answer]


def page_values(model: StoredModel, checks: dict[str, Any]) -> dict[str, Any]:
    """The values that report.html needs for these parts. `checks` is the result of `check_model`."""
    if not model.kind.has_items:
        return {}
    figures = checks.get("recommendations")
    return {
        "examples": _examples(model),
        "rule": rule_of(model),
        "tasks": list(holdout_cases.shown_tasks(figures)) if figures else [],
        "rankers": holdout_cases.RANKERS,
    }


def _examples(model: StoredModel) -> list[Example]:
    recommender = Recommender(model)
    examples = []
    for row in model.rows_by_popularity[[place for place in _EXAMPLE_PLACES if place < len(model)]]:
        history = Histories.from_rows(np.array([row]), np.array([0, 1]))
        ranked = recommender.rank(history, _ANSWERS_SHOWN, reasons=True)
        answers = [
            Answer(_name(model, answer_row), reason.score, explanations.describe(reason, lambda _: "it"))
            for answer_row, reason in zip(ranked.row, explanations.as_reasons(model, ranked), strict=True)
        ]
        examples.append(Example(_name(model, row), answers))
    return examples


def _name(model: StoredModel, row: int) -> str:
    [label] = model.labels_at([row])
    parts = [model.words[row], label, "(new)" if model.is_new[row] else None]
    return " ".join(part for part in parts if part)
