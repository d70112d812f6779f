"""The commands that show whether a model is good. Only a table or a --log starts a JVM."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pmivec_spark import config
from pmivec_spark.cli.arguments import (
    Options,
    add_log_reading,
    add_setting,
    add_settings,
    job_of,
    needs_spark,
    show,
)
from pmivec_spark.cli.query_commands import add_guess, query, stored_of

if TYPE_CHECKING:
    from pmivec_spark.model.stored import StoredModel


def register(commands: Any) -> None:
    summary = "test a model's PMI on held-out data, and score it on similarity and analogy sets"
    example = "wordsim353.tsv analogies.txt --held-out more.txt"
    evaluate = add_guess(query(commands, "evaluate", _evaluate, summary, example))
    evaluate.add_argument(
        "sets", nargs="*", metavar="SET", help="similarity or analogy files, or folders of them"
    )
    report = query(commands, "report", _report, "write a page about a model", "--out report.html", json=False)
    report.add_argument("--out", required=True, metavar="FILE.html")
    for parser in (evaluate, report):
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
            "--log", nargs="+", metavar="INPUT",
            help="train a model like this one on these items, less each group's last step, and judge that",
        )  # fmt: skip
        add_setting(parser, "hold_out_after")
        add_log_reading(parser)
        add_settings(parser)


@contextmanager
def _judged(options: Options) -> Iterator[tuple["StoredModel", list[str], dict[str, Any]]]:
    """The model to judge, held-out files, and the columns that the user chose in them."""
    model = stored_of(options)
    if not options.log:
        if options.hold_out_after:
            options.parser.error("--hold-out-after is for the events of --log")
        with _held_out(options, model) as (paths, chosen):
            yield model, paths, chosen
        return
    if options.held_out or not model.kind.has_items:
        options.parser.error(
            "--log takes the place of --held-out, and needs a model trained with --preset items"
        )
    job = job_of(options)
    from pmivec_spark.run.training_jobs import retrained

    with tempfile.TemporaryDirectory(prefix="pmivec-") as folder:
        yield retrained(job, model, options.log, f"file://{folder}/model"), [], {}


@contextmanager
def _held_out(options: Options, model: "StoredModel") -> Iterator[tuple[list[str], dict[str, Any]]]:
    inputs = options.held_out or []
    names = (*config.LOG_READING, "input_format", "weight_column")
    chosen = config.given(None, {name: getattr(options, name) for name in names})
    if not needs_spark(inputs, options.where):
        yield inputs, chosen
        return
    if not inputs:
        options.parser.error("--where is for the rows of --held-out")
    job = job_of(options)
    from pmivec_spark.evaluate.held_out import MAX_BYTES, READING
    from pmivec_spark.run.fetching import fetched

    reading = {name: model.settings[name] for name in (*READING, "baskets")}
    with fetched(job, config.resolve(reading | job.chosen), inputs, MAX_BYTES // 2) as (
        file,
        settings,
        share,
    ):
        if share < 1:
            job.progress.warn(f"The held-out data is large, so {share:.1%} of its rows were drawn.")
        columns = (
            {}
            if settings.kind.is_ready_pairs
            else {"column": "text", "weight_column": settings.input.weight_column}
        )
        if settings.input.is_event_log:
            columns = {
                "column": "item",
                "group_by": settings.input.group_by,
                "order_by": settings.input.order_by,
            }
            columns["date_order"] = settings.input.order_by and settings.input.date_order
        yield [file], columns | {"input_format": "parquet"}


def _evaluate(options: Options) -> None:
    from pmivec_spark.evaluate import evaluation, holdout_cases

    with _judged(options) as (model, paths, chosen):
        result = evaluation.evaluate(model, options.sets, paths, chosen)
    rows = evaluation.held_out_lines(result["held_out"]) if "held_out" in result else []
    rows += evaluation.set_lines(result)
    rows += evaluation.training_lines(result["training"]) if "training" in result else []
    width = max(len(row.name) for row in rows)
    lines = [f"{name:<{width}}  {'  n/a' if x is None else f'{x:.3f}'}  {note}" for name, x, note in rows]
    if model.kind.has_items:
        lines = [line.replace("words", "items").replace("related word", "related item") for line in lines]
    if of_pmi := result.get("pmi_verdict"):
        lines = [f"Predicted PMI: {of_pmi['grade']}", *(f"  {x}" for x in of_pmi["advice"]), *lines]
    if "recommendations" in result:
        lines = [*holdout_cases.lines(result["recommendations"]), "", *lines]
    if verdict := result.get("verdict"):
        lines = [f"On held-out data: {verdict['grade']}", *(f"  {x}" for x in verdict["advice"]), "", *lines]
    show(options, result, lines)


def _report(options: Options) -> None:
    from pmivec_spark.evaluate.report import write_report
    from pmivec_spark.lake.refresh.changes import for_report
    from pmivec_spark.storage.locations import locate_stored

    with _judged(options) as (model, paths, chosen):
        home = locate_stored(options.model)
        write_report(model, home, options.out, paths, chosen, for_report(model, home))
