"""The commands that show whether a model is good. Only a table, --where or --log starts a JVM."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from pmivec_spark import config
from pmivec_spark.cli.arguments import (
    Options,
    Parser,
    add_log_reading,
    add_setting,
    add_settings,
    job_of,
    needs_spark,
    show,
)
from pmivec_spark.cli.model_arguments import add_guess, add_model_command, load_stored_model

if TYPE_CHECKING:
    from pmivec_spark.model.stored import StoredModel


def register(commands: Any) -> None:
    summary = "test a model's PMI on held-out data, and score it on similarity and analogy sets"
    example = "wordsim353.tsv analogies.txt --held-out more.txt"
    parser = add_model_command(commands, "evaluate", _evaluate, summary, example)
    add_guess(parser)
    parser.add_argument(
        "sets", nargs="*", metavar="SET", help="similarity or analogy files, or folders of them"
    )
    _add_test_data(parser)

    parser = add_model_command(
        commands, "report", _report, "write a page about a model", "--out report.html", json=False
    )
    parser.add_argument("--out", required=True, metavar="FILE.html")
    _add_test_data(parser)


def _add_test_data(parser: Parser) -> None:
    parser.add_argument(
        "--held-out",
        nargs="+",
        metavar="INPUT",
        help="data that the model was not trained on (default: the rows that --hold-out set aside)",
    )
    parser.add_argument(
        "--weight-column", metavar="NAME", help="of the held-out weights (default: the model's)"
    )
    parser.add_argument(
        "--log",
        nargs="+",
        metavar="INPUT",
        help="train a model like this one on these items, less each group's last step, and judge that",
    )
    add_setting(parser, "hold_out_after")
    parser.add_argument(
        "--customer",
        metavar="NAME",
        help="with --hold-out-after, predict what each value of this column has after the date",
    )
    add_setting(parser, "attributes")
    add_log_reading(parser)
    add_settings(parser)


class _Subject(NamedTuple):
    """The model to evaluate, any held-out files, and the settings that were chosen for reading those."""

    model: "StoredModel"
    paths: list[str]
    chosen: dict[str, Any]


@contextmanager
def _subject_of(options: Options) -> Iterator[_Subject]:
    model = load_stored_model(options)
    _check_flags(options, model)
    names = (*config.LOG_READING, "input_format", "weight_column")
    chosen = config.given(None, {name: getattr(options, name) for name in names})
    paths = options.held_out or []
    if not options.log and not needs_spark(paths, options.where):
        yield _Subject(model, paths, chosen)
        return

    job = job_of(options)
    from pmivec_spark.run import evaluation_jobs

    if options.log:
        with evaluation_jobs.train_on_log(job, model, options.log, options.customer) as trained:
            yield _Subject(trained, [], {})
    else:
        with evaluation_jobs.fetch_held_out(job, model, paths) as (path, layout):
            yield _Subject(model, [path], layout)


def _check_flags(options: Options, model: "StoredModel") -> None:
    if options.customer and not (options.log and options.hold_out_after):
        options.parser.error("--customer needs --log and --hold-out-after")
    if options.log:
        if options.held_out or not model.kind.has_items:
            options.parser.error(
                "--log takes the place of --held-out, and needs a model trained with --preset items"
            )
    elif options.hold_out_after:
        options.parser.error("--hold-out-after is for the events of --log")
    elif options.attributes:
        options.parser.error("--attributes is for the model that --log trains")
    elif options.where and not options.held_out:
        options.parser.error("--where is for the rows of --held-out")


def _evaluate(options: Options) -> None:
    from pmivec_spark.evaluate import evaluation, holdout_cases

    with _subject_of(options) as (model, paths, chosen):
        result = evaluation.evaluate(model, options.sets, paths, chosen)

    lines = []
    if verdict := result.get("verdict"):
        lines += [*_verdict_lines("On held-out data", verdict), ""]
    if "recommendations" in result:
        lines += holdout_cases.table_lines(result["recommendations"])
    if pmi_verdict := result.get("pmi_verdict"):
        lines += _verdict_lines("Predicted PMI", pmi_verdict)
    lines += _figure_lines(result, model.kind.has_items)
    show(options, result, lines)


def _verdict_lines(title: str, verdict: dict[str, Any]) -> list[str]:
    return [f"{title}: {verdict['grade']}", *(f"  {advice}" for advice in verdict["advice"])]


def _figure_lines(result: dict[str, Any], has_items: bool) -> list[str]:
    """The figures in aligned columns: name, value and note."""
    from pmivec_spark.evaluate import evaluation

    figures = []
    if "held_out" in result:
        figures += evaluation.held_out_lines(result["held_out"])
        figures += evaluation.calibration_lines(result["held_out"])
    figures += evaluation.set_lines(result)
    if "training" in result:
        figures += evaluation.training_lines(result["training"])

    width = max(len(figure.name) for figure in figures)
    lines = []
    for name, value, note in figures:
        shown = "  n/a" if value is None else f"{value:.3f}"
        line = f"{name:<{width}}  {shown}  {note}"
        if has_items:
            line = line.replace("words", "items").replace("best word", "best item")
        lines.append(line)
    return lines


def _report(options: Options) -> None:
    from pmivec_spark.evaluate.report import write_report
    from pmivec_spark.lake.refresh.changes import lake_past_for_report
    from pmivec_spark.storage.locations import locate_stored

    with _subject_of(options) as (model, paths, chosen):
        home = locate_stored(options.model)
        write_report(model, home, options.out, paths, chosen, lake_past_for_report(model, home))
