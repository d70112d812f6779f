"""Turn held-out figures into a grade, with an explanation of whatever is not good and what to change.

The fit to the training counts is never graded, because a model can fit those closely and predict nothing.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple, TypedDict

from pmivec_spark.evaluate.holdout_cases import RANKERS, shown_tasks
from pmivec_spark.evaluate.pmi_checks import LEAST_PAIRS
from pmivec_spark.model.stored import StoredModel


class Verdict(TypedDict):
    """`grade` is good, fair, poor or untested, and `advice` has the explanations."""

    grade: str
    advice: list[str]


class _Grade(IntEnum):
    POOR = 0
    FAIR = 1
    GOOD = 2


class _Thresholds(NamedTuple):
    """What a figure must reach to be fair, and to be good."""

    fair: float
    good: float

    def grade(self, figure: float) -> _Grade:
        if figure >= self.good:
            return _Grade.GOOD
        return _Grade.FAIR if figure >= self.fair else _Grade.POOR


class _Finding(NamedTuple):
    """One figure's grade, and the explanation that the user gets unless it is good."""

    grade: _Grade
    explanation: str


_CORRELATION = _Thresholds(fair=0.55, good=0.7)
_AUC = _Thresholds(fair=0.55, good=0.6)
# This is for the smaller of a predicted and a held-out count, over the larger.
_CLOSENESS = _Thresholds(fair=1 / 3, good=1 / 1.75)
# With this many pairs, the AUC is within about 0.025.
_LEAST_AUC_PAIRS = 1000
# If the training counts' own correlation is this much higher, the vectors are what falls short.
_CLEAR_LEAD_OF_COUNTS = 0.1

# Good recommendations have this many times the hits of the best-sellers.
_GOOD_LEAD_OVER_POPULARITY = 1.5


def untested(explanation: str) -> Verdict:
    return Verdict(grade="untested", advice=[explanation])


def grade_recommendations(figures: dict[str, Any]) -> Verdict:
    """Grade the result of `score_cases`. Where repeats are tested, the task of all items leads."""
    tasks = dict(shown_tasks(figures))
    if not tasks:
        most_cases = figures.get("all", figures)["trials"]
        return untested(f"{most_cases} histories are too few to judge by. Hold out more.")
    if "All items" not in tasks:
        return _worst_of([_grade_new_items_alone(figures)]) or Verdict(grade="good", advice=[])

    findings = [_grade_against_baseline(tasks["All items"], "With --keep-seen")]
    remarks = []
    if "New items" in tasks:
        new_items = _grade_against_baseline(tasks["New items"], "Among new items")
        # New items are then the smaller and harder part of the task, so they count one grade less harshly.
        findings.append(new_items._replace(grade=_Grade(min(new_items.grade + 1, _Grade.GOOD))))
        remarks = [new_items.explanation] if new_items.explanation else []
    return _worst_of(findings) or Verdict(grade="good", advice=remarks)


def _worst_of(findings: Iterable[_Finding | None]) -> Verdict | None:
    """The verdict of the findings that are not good, or None if there are none."""
    faults = sorted(finding for finding in findings if finding and finding.grade < _Grade.GOOD)
    if not faults:
        return None
    return Verdict(grade=faults[0].grade.name.lower(), advice=[fault.explanation for fault in faults])


def _grade_new_items_alone(task: dict[str, Any]) -> _Finding:
    hit_rate = task["recommend"]["hr"]
    baseline_hit_rate = task[task["best_baseline"]]["hr"]
    if hit_rate <= baseline_hit_rate + 2 * task["lead_standard_error"]:
        explanation = (
            "Recommendations find no more hidden items than best-sellers do. "
            "Check --group-by and --order-by, or give a longer log."
        )
        return _Finding(_Grade.POOR, explanation)
    if hit_rate < _GOOD_LEAD_OVER_POPULARITY * baseline_hit_rate:
        return _Finding(
            _Grade.FAIR, "Recommendations are a little better than best-sellers. A longer log helps."
        )
    return _Finding(_Grade.GOOD, "")


def _grade_against_baseline(task: dict[str, Any], where: str) -> _Finding:
    """A lead or a lag counts only if it is over twice its standard error."""
    baseline = task["best_baseline"]
    lead = task["recommend"]["hr"] - task[baseline]["hr"]
    chance = 2 * task["lead_standard_error"]
    name = repr(RANKERS[baseline])
    if lead < -chance:
        return _Finding(_Grade.POOR, f"{where}, recommendations are behind {name}. Use that list there.")
    if lead <= chance:
        return _Finding(_Grade.FAIR, f"{where}, recommendations are only level with {name}.")
    return _Finding(_Grade.GOOD, "")


def grade_pmi(figures: dict[str, Any] | None, model: StoredModel) -> Verdict:
    """Grade the result of `held_out_checks`, if there is one. The grade is that of the worst figure."""
    if figures is None:
        flag = "--hold-out-last" if model.kind.has_items else "--hold-out 0.05"
        return untested(
            "The fit to the training counts does not show whether a model is good. "
            f"Train with {flag}, or give other data with --held-out."
        )

    # Each of these is None if it has too little evidence.
    correlation = _grade_correlation(figures["well_counted"], model)
    findings = [
        correlation,
        _grade_unseen_pairs(figures["unseen"]),
        _grade_top_pairs(figures["top"]["ratio"]),
        _grade_look_alikes(figures["look_alike"]["ratio"], model),
    ]
    if verdict := _worst_of(findings):
        return verdict
    # Any figure can show a fault, but only the correlation can show that a model is good.
    if correlation is None:
        return untested("The held-out data has too few pairs counted 10 times to judge by. Hold out more.")
    return Verdict(grade="good", advice=[])


def _grade_correlation(well_counted: dict[str, Any], model: StoredModel) -> _Finding | None:
    if well_counted["pairs"] < LEAST_PAIRS:
        return None
    correlation = well_counted["correlation"] or 0
    explanation = _explain_weak_correlation(correlation, well_counted.get("by_counts"), model)
    return _Finding(_CORRELATION.grade(correlation), explanation)


def _explain_weak_correlation(correlation: float, by_counts: float | None, model: StoredModel) -> str:
    fault = "Predicted PMI agrees weakly with held-out PMI"
    if by_counts is not None:
        if by_counts > correlation + _CLEAR_LEAD_OF_COUNTS:
            return f"{fault}, though the training counts agree better. Raise --dim, or lower --ridge."
        fault += ", and the training counts do no better"

    cure = "Train on more data, or on data that is more like it"
    if model.kind.is_unordered and not model.settings["damp"]:
        cure += ", and with --preset items, since the largest baskets supply most of the pairs"
    return f"{fault}. {cure}."


def _grade_unseen_pairs(unseen: dict[str, Any] | None) -> _Finding | None:
    if unseen is None or unseen["matched"] < _LEAST_AUC_PAIRS:
        return None
    explanation = "Pairs never seen are ranked little better than by chance. Lower --dim, or give more data."
    return _Finding(_AUC.grade(unseen["auc"]), explanation)


def _grade_top_pairs(predicted_over_counted: float | None) -> _Finding | None:
    if not predicted_over_counted:
        return None
    if predicted_over_counted > 1:
        explanation = "The best-ranked pairs occur less often than predicted. Raise --ridge."
        return _Finding(_CLOSENESS.grade(1 / predicted_over_counted), explanation)
    explanation = "The best-ranked pairs occur more often than predicted. Lower --ridge."
    return _Finding(_CLOSENESS.grade(predicted_over_counted), explanation)


def _grade_look_alikes(predicted_over_counted: float | None, model: StoredModel) -> _Finding | None:
    """Only too high a prediction is a fault: it means that spelling pulled the words too close together."""
    if predicted_over_counted is None or predicted_over_counted <= 1:
        return None
    cure = "Lower --spelling, though not to 0" if model.settings["spelling"] else "Set --spelling 0.01"
    explanation = f"Look-alike words meet less often than predicted. {cure}."
    return _Finding(_CLOSENESS.grade(1 / predicted_over_counted), explanation)
