"""Run the tests of `pmivec evaluate`, and describe their figures for a reader.

The result has these keys, each only where it applies:

    sets, sim         the score on each labelled set, and the mean of the similarity sets (scores.py)
    verdict           a grade on held-out data, and what to change (verdict.py)
    recommendations   how often `recommend` finds hidden items (holdout_cases.py)
    pmi_verdict       the grade of the predicted PMI, where `verdict` is that of the recommendations
    held_out          predicted PMI against held-out counts (pmi_checks.py and calibration.py)
    training          predicted PMI against the training counts (pmi_checks.py)
"""

from typing import Any, NamedTuple

from pmivec_spark.evaluate import holdout_cases, pmi_checks, sets
from pmivec_spark.evaluate.calibration import band_name
from pmivec_spark.evaluate.held_out import HeldOut, load_held_out
from pmivec_spark.evaluate.scores import score_set
from pmivec_spark.evaluate.verdict import grade_pmi, grade_recommendations, untested
from pmivec_spark.model.stored import StoredModel

_WELL_COUNTED = f"pairs counted {pmi_checks.WELL_COUNTED} times or more"


def evaluate(
    model: StoredModel, set_paths: list[str], held_out_paths: list[str], chosen: dict[str, Any]
) -> dict[str, Any]:
    """Score the labelled sets, and test the model on held-out data. `chosen` says how to read that data.

    A user who names only sets gets only their scores. One who names nothing gets the tests on whatever
    training held out.
    """
    set_scores = [score_set(model, sets.read_set(path)) for path in sets.find_sets(set_paths)]
    result = {"sets": set_scores, "sim": _mean_similarity(set_scores)}
    if set_scores and not held_out_paths:
        return result
    return result | check_model(model, load_held_out(model, held_out_paths, chosen))


def _mean_similarity(set_scores: list[dict[str, Any]]) -> float | None:
    scores = [entry["score"] for entry in set_scores if entry["kind"] == "similarity"]
    scores = [score for score in scores if score is not None]
    return sum(scores) / len(scores) if scores else None


def check_model(model: StoredModel, held_out: HeldOut) -> dict[str, Any]:
    """The tests that need no labels. Where there are holdout cases, the recommendations give the grade."""
    pmi_figures = pmi_checks.held_out_checks(model, held_out.counts) if held_out.counts else None
    training_had_nothing_to_hide = model.record.counts.figures.get("trials") == 0

    result: dict[str, Any] = {}
    if held_out.cases:
        case_figures = holdout_cases.score_cases(model, held_out.cases)
        result["verdict"] = grade_recommendations(case_figures)
        result["recommendations"] = case_figures
        if pmi_figures:
            result["pmi_verdict"] = grade_pmi(pmi_figures, model)
    elif pmi_figures is None and training_had_nothing_to_hide:
        result["verdict"] = untested(holdout_cases.explain_no_cases(model.kind.is_unordered))
    else:
        result["verdict"] = grade_pmi(pmi_figures, model)

    if pmi_figures:
        result["held_out"] = pmi_figures
    result["training"] = pmi_checks.training_checks(model)
    return result


class Line(NamedTuple):
    """One figure, as the command line and the report show it. It is None if it could not be computed."""

    name: str
    figure: float | None
    meaning: str


def set_lines(result: dict[str, Any]) -> list[Line]:
    """A line for each labelled set in the result of `evaluate`."""
    lines = [Line(entry["name"], entry["score"], _describe_set(entry)) for entry in result["sets"]]
    similarity_sets = [entry for entry in result["sets"] if entry["kind"] == "similarity"]
    if len(similarity_sets) > 1:
        lines.append(Line("sim", result["sim"], "the mean of the similarity sets"))
    return lines


def _describe_set(entry: dict[str, Any]) -> str:
    measure = "questions, accuracy" if entry["kind"] == "analogy" else "pairs, Spearman"
    meaning = f"{entry['covered']:,} of {entry['total']:,} {measure}"
    skipped = entry["skipped_lines"]
    if skipped:
        meaning += f"; skipped {len(skipped):,} lines of another shape, the first being line {skipped[0]}"
    return meaning


def held_out_lines(figures: dict[str, Any]) -> list[Line]:
    """The lines for the result's `held_out`."""
    well_counted = figures["well_counted"]
    meaning = f"correlation, over {well_counted['pairs']:,} {_WELL_COUNTED}"
    lines = [Line("PMI, held out", well_counted["correlation"], meaning + _by_counts(well_counted))]

    top = figures["top"]
    meaning = "predicted over held-out count, for frequent words' ten best pairs"
    lines.append(Line("top tens", top["ratio"], meaning + _by_counts(top)))

    look_alike = figures["look_alike"]
    if look_alike["pairs"]:
        meaning = f"predicted over held-out count, for {look_alike['pairs']:,} such pairs"
        lines.append(Line("look-alikes", look_alike["ratio"], meaning + _by_counts(look_alike)))

    unseen = figures["unseen"]
    if unseen is None:
        lines.append(Line("AUC, unseen", None, "the model has no tables to tell which pairs were seen"))
    else:
        meaning = f"{unseen['pairs']:,} pairs unseen in training, against absent ones; 0.5 is chance"
        lines.append(Line("AUC, unseen", unseen["auc"], meaning))
    return lines


def calibration_lines(figures: dict[str, Any]) -> list[Line]:
    """A line for each band of the held-out calibration curve that has enough pairs to judge."""
    return [
        Line(f"PMI {band_name(band)}", band["ratio"], f"counted over predicted; pairs: {band['pairs']:,}")
        for band in figures["calibration"]
        if band["ratio"] is not None
    ]


def _by_counts(figures: dict[str, Any]) -> str:
    """The end of a line that gives the same figure for the training counts' own PMI, if there is one."""
    by_counts = figures.get("by_counts")
    return "" if by_counts is None else f"; {by_counts:.2f} by counts"


def training_lines(figures: dict[str, Any]) -> list[Line]:
    """The lines for the result's `training`."""
    pair_count = figures["pmi_pairs"]
    basis = "the model has no tables" if pair_count is None else f"over {pair_count:,} {_WELL_COUNTED}"
    z = figures["z"]
    return [
        Line("PMI, training", figures["pmi_correlation"], f"correlation, {basis}"),
        Line(
            "first unseen",
            figures["first_related_unseen"],
            "share of frequent words whose best word by PMI never occurred with them",
        ),
        Line("Z", z["median"], f"median; 80% of words from {z['p10']:.2f} to {z['p90']:.2f}; 1 is perfect"),
        Line("importance", figures["importance_rarity_correlation"], "rank correlation with rarity"),
    ]
