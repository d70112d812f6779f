"""The commands that recommend items, and that find them by name. Only `recommend-table` starts a JVM."""

from typing import Any

from pmivec_spark.cli.arguments import Options, Parser, add_log_reading, add_settings, job_of, printable, show
from pmivec_spark.cli.item_filter_flags import add_filter_flags, filter_of
from pmivec_spark.cli.model_arguments import add_labels, add_model_command, load_model, print_note


def register(commands: Any) -> None:
    summary = "what comes after a history, or goes with a basket, and why"
    parser = add_model_command(commands, "recommend", _recommend, summary, "22423 22699 --top 10")
    parser.add_argument(
        "history", nargs="*", metavar="ITEM", help="oldest first; none gives the popular items"
    )
    _add_recommending_flags(parser)

    summary = "write recommendations for every user, or with no input for every item"
    example = "events/ --group-by user --order-by time --out next"
    parser = add_model_command(commands, "recommend-table", _recommend_table, summary, example, json=False)
    parser.add_argument(
        "inputs", nargs="*", metavar="INPUT", help="an event log, or rows with a history each"
    )
    parser.add_argument(
        "--out", required=True, metavar="TABLE", help="a folder for Parquet files, or table:NAME"
    )
    _add_recommending_flags(parser)
    add_log_reading(parser)
    add_settings(parser)

    summary = "the items whose id or label has some words"
    parser = add_model_command(commands, "search", _search, summary, "regency teacup")
    parser.add_argument("words", nargs="+", metavar="WORD")
    parser.add_argument("--top", type=int, default=10, metavar="N", help="how many (default: 10)")


def _add_recommending_flags(parser: Parser) -> None:
    parser.add_argument("--top", type=int, default=10, metavar="N", help="how many items (default: 10)")
    add_filter_flags(parser)
    parser.add_argument("--keep-seen", action="store_true", help="recommend the history's own items too")


def _recommend(options: Options) -> None:
    from pmivec_spark.api.model import stored_in
    from pmivec_spark.recommend import explanations

    model = load_model(options)
    item_filter = filter_of(options)
    reasons = model.explain(
        options.history, options.top, **item_filter._asdict(), keep_seen=options.keep_seen
    )
    rows = [reason._asdict() for reason in reasons]
    add_labels(model, rows, "item")

    lines = []
    for reason, row in zip(reasons, rows, strict=True):
        cells = [printable(reason.item), f"{reason.score:#.4g}"]
        if "label" in row:
            cells.append(printable(row["label"] or ""))
        cells.append(("new; " if row.get("new") else "") + explanations.describe(reason, printable))
        lines.append("\t".join(cells))
    show(options, rows, lines)

    id_lists = {"history": options.history, "allow": item_filter.allow or [], "deny": item_filter.deny}
    for note in explanations.notes(stored_in(model), **id_lists):
        print_note(note)


def _recommend_table(options: Options) -> None:
    job = job_of(options)
    item_filter = filter_of(options)
    from pmivec_spark.run.table_jobs import recommend_table

    recommend_table(
        job,
        options.model,
        options.version,
        options.inputs,
        options.out,
        options.top,
        options.keep_seen,
        item_filter,
    )


def _search(options: Options) -> None:
    model = load_model(options)
    items = model.search(" ".join(options.words), options.top)
    rows: list[dict[str, Any]] = [{"item": item, "label": model.label(item)} for item in items]
    add_labels(model, rows, "item")

    lines = []
    for row in rows:
        cells = [printable(cell) for cell in (row["item"], row["label"], row.get("new") and "new") if cell]
        lines.append("\t".join(cells))
    show(options, rows, lines)
    if not rows:
        print_note("no id or label has all of those words.")
