"""All that `evaluate` finds, and the same as lines for a reader."""

from typing import Any, NamedTuple

from pmivec_spark.evaluate import holdout_cases, pmi_checks, sets
from pmivec_spark.evaluate.held_out import HeldOut, held_out_of
from pmivec_spark.evaluate.scores import score_set
from pmivec_spark.evaluate.verdict import verdict
from pmivec_spark.model.stored import StoredModel


class Line(NamedTuple):
    name: str
    figure: float | None
    meaning: str


def evaluate(
    model: StoredModel, labelled: list[str], held_out: list[str], chosen: dict[str, Any]
) -> dict[str, Any]:
    """With sets alone, the tests of PMI are left out."""
    scores = [score_set(model, sets.read_set(path)) for path in sets.find_sets(labelled)]
    similar = [each["score"] for each in scores if each["kind"] == "similarity" and each["score"] is not None]
    result = {"sets": scores, "sim": sum(similar) / len(similar) if similar else None}
    if scores and not held_out:
        return result
    return result | checks(model, held_out_of(model, held_out, chosen))


def checks(model: StoredModel, held: HeldOut) -> dict[str, Any]:
    """A model of items is graded by its recommendations, where there are trials, and its PMI apart."""
    found = pmi_checks.held_out_checks(model, held.counts) if held.counts else None
    grades = {"verdict": verdict(found, model.settings)}
    if held.cases:
        scored = holdout_cases.score_cases(model, held.cases)
        of_pmi = {"pmi_verdict": grades["verdict"]} if found else {}
        grades = {"verdict": holdout_cases.verdict(scored), "recommendations": scored, **of_pmi}
    elif found is None and model.record.counts.figures.get("trials") == 0:
        advice = holdout_cases.nothing_to_hide(model.kind.is_unordered)
        grades = {"verdict": {"grade": "untested", "advice": [advice]}}
    return {
        **grades,
        **({"held_out": found} if found else {}),
        "training": pmi_checks.training_checks(model),
    }


def set_lines(result: dict[str, Any]) -> list[Line]:
    lines = []
    for each in result["sets"]:
        note = "questions, accuracy" if each["kind"] == "analogy" else "pairs, Spearman"
        if skipped := each["skipped_lines"]:
            note += f"; skipped {len(skipped):,} lines of another shape, the first being line {skipped[0]}"
        lines.append(Line(each["name"], each["score"], f"{each['covered']:,} of {each['total']:,} {note}"))
    if sum(each["kind"] == "similarity" for each in result["sets"]) > 1:
        lines.append(Line("sim", result["sim"], "the mean of the similarity sets"))
    return lines


def held_out_lines(held: dict[str, Any]) -> list[Line]:
    def line(name: str, found: dict[str, Any], key: str, meaning: str) -> Line:
        by_counts = found.get("by_counts")
        return Line(name, found[key], meaning + ("" if by_counts is None else f"; {by_counts:.2f} by counts"))

    well, unseen, alike = held["well_counted"], held["unseen"], held["look_alike"]
    ratio, over = "predicted over held-out count", f"over {well['pairs']:,} pairs counted 10 times or more"
    lines = [
        line("PMI, held out", well, "correlation", f"correlation, {over}"),
        line("top tens", held["top"], "ratio", f"{ratio}, for frequent words' ten best pairs"),
    ]
    if alike["pairs"]:
        lines.append(line("look-alikes", alike, "ratio", f"{ratio}, for {alike['pairs']:,} such pairs"))
    if unseen is None:
        return [*lines, Line("AUC, unseen", None, "the model has no tables to tell which pairs were seen")]
    meaning = f"{unseen['pairs']:,} pairs unseen in training, against absent ones; 0.5 is chance"
    return [*lines, Line("AUC, unseen", unseen["auc"], meaning)]


def training_lines(training: dict[str, Any]) -> list[Line]:
    z, pairs = training["z"], training["pmi_pairs"]
    over = "the model has no tables" if pairs is None else f"over {pairs:,} pairs counted 10 times or more"
    never = "share of frequent words whose first related word never occurred with them"
    return [
        Line("PMI, training", training["pmi_correlation"], f"correlation, {over}"),
        Line("slope, training", training["pmi_slope"], "of predicted against counted PMI; 1 is no shrinkage"),
        Line("first unseen", training["first_related_unseen"], never),
        Line("Z", z["median"], f"median; 80% of words from {z['p10']:.2f} to {z['p90']:.2f}; 1 is perfect"),
        Line("importance", training["importance_rarity_correlation"], "rank correlation with rarity"),
    ]
