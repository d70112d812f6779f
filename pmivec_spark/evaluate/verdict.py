"""From held-out figures to a grade, and to what a user can change. A training fit is never graded."""

from typing import Any

from pmivec_spark.evaluate.pmi_checks import LEAST_EVIDENCE

GRADES = ("poor", "fair", "good")
# What a figure must reach to be fair, and to be good.
CORRELATION, AUC, CLOSENESS = (0.55, 0.7), (0.55, 0.6), (1 / 3, 1 / 1.75)
_LEAST_MATCHED = 1000  # pairs, with which the AUC is within about 0.025
_UNTESTED = (
    "The fit to the training counts does not show whether a model is good. "
    "Train with --hold-out 0.05, or give other data with --held-out."
)
_TOO_LITTLE = "The held-out data has too few pairs counted 10 times to judge by. Hold out more."


def verdict(held: dict[str, Any] | None, settings: dict[str, Any]) -> dict[str, Any]:
    """The grade is that of the worst figure, or "untested". `advice` has a line for each that is not good."""
    if held is None:
        advice = _UNTESTED.replace("--hold-out 0.05", "--hold-out-last") if settings["items"] else _UNTESTED
        return {"grade": "untested", "advice": [advice]}
    well, unseen, found = held["well_counted"], held["unseen"], []

    def judge(value: float, bounds: tuple[float, float], advice: str) -> None:
        found.append((sum(value >= bound for bound in bounds), advice))

    if tested := well["pairs"] >= LEAST_EVIDENCE:
        judge(ours := well["correlation"] or 0, CORRELATION, _on_correlation(ours, well, settings))
    if unseen and unseen["matched"] >= _LEAST_MATCHED:
        advice = "Pairs never seen are ranked little better than by chance. Lower --dim, or give more data."
        judge(unseen["auc"], AUC, advice)
    if ratio := held["top"]["ratio"]:
        advice = "less often than predicted. Raise" if ratio > 1 else "more often than predicted. Lower"
        judge(min(ratio, 1 / ratio), CLOSENESS, f"The best-ranked pairs occur {advice} --ridge.")
    if (ratio := held["look_alike"]["ratio"]) and ratio > 1:
        cure = "Lower --spelling, though not to 0" if settings["spelling"] else "Set --spelling 0.01"
        judge(1 / ratio, CLOSENESS, f"Look-alike words meet less often than predicted. {cure}.")

    worst, advice_lines = (
        min((grade for grade, _ in found), default=2),
        [a for g, a in sorted(found) if g < 2],
    )
    if tested or advice_lines:
        return {"grade": GRADES[worst], "advice": advice_lines}
    return {"grade": "untested", "advice": [_TOO_LITTLE]}


def _on_correlation(ours: float, well: dict[str, Any], settings: dict[str, Any]) -> str:
    start, by_counts = "Predicted PMI agrees weakly with held-out PMI", well.get("by_counts")
    if by_counts is not None and by_counts > ours + 0.1:
        return f"{start}, though the training counts agree better. Raise --dim, or lower --ridge."
    cure = "Train on more data, or on data that is more like it"
    if settings["baskets"] and not settings["damp"]:
        cure += ", and with --preset items, since the largest baskets supply most of the pairs"
    return f"{start}{'' if by_counts is None else ', and the training counts do no better'}. {cure}."
