"""The commands that recommend items, and that find them by name. Only `recommend-table` starts a JVM."""

from typing import TYPE_CHECKING, Any

from pmivec_spark.cli.arguments import Options, Parser, add_log_reading, add_settings, job_of, printable, show
from pmivec_spark.cli.model_arguments import add_labels, add_model_command, load_model, print_note
from pmivec_spark.errors import InputError

if TYPE_CHECKING:
    from pmivec_spark.recommend.explanations import Reason
    from pmivec_spark.recommend.item_filter import ItemFilter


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
    for flag, meaning in (("--allow", "recommend only these"), ("--deny", "never recommend these")):
        help = f"{meaning}; @FILE stands for a file with an id a line"
        parser.add_argument(flag, nargs="+", action="extend", metavar="ITEM", help=help)
    # Under the name min_count, `job_of` would take this for the training setting.
    parser.add_argument(
        "--min-count",
        dest="min_item_count",
        type=int,
        default=1,
        metavar="N",
        help="leave out items seen fewer times",
    )
    parser.add_argument("--keep-seen", action="store_true", help="recommend the history's own items too")


def _item_filter(options: Options) -> "ItemFilter":
    from pmivec_spark.recommend.item_filter import ItemFilter

    allow = None if options.allow is None else _expand_ids(options.allow)
    deny = _expand_ids(options.deny or [])
    return ItemFilter(allow, deny, options.min_item_count)


def _expand_ids(arguments: list[str]) -> list[str]:
    """The ids that were given outright, and then those in each @FILE."""
    ids = [argument for argument in arguments if not argument.startswith("@")]
    for argument in arguments:
        if argument.startswith("@"):
            ids += _read_ids(argument.removeprefix("@"))
    return ids


def _read_ids(name: str) -> list[str]:
    from pmivec_spark.read.formats.opening import open_text
    from pmivec_spark.storage.locations import locate_stored

    file = locate_stored(name)
    if not file.entry():
        raise InputError(f"There is no file at {name}. Check the path.")
    with file.reading() as path, open_text(str(path)) as text:
        return [line.strip() for line in text if line.strip()]


def _recommend(options: Options) -> None:
    from pmivec_spark.api.model import stored_in
    from pmivec_spark.recommend import explanations

    model = load_model(options)
    allow, deny, min_count = _item_filter(options)
    reasons = model.explain(
        options.history, options.top, allow=allow, deny=deny, min_count=min_count, keep_seen=options.keep_seen
    )
    rows = [reason._asdict() for reason in reasons]
    add_labels(model, rows, "item")

    lines = []
    for reason, row in zip(reasons, rows, strict=True):
        cells = [printable(reason.item), f"{reason.score:#.4g}"]
        if "label" in row:
            cells.append(printable(row["label"] or ""))
        cells.append(_describe_reason(reason))
        lines.append("\t".join(cells))
    show(options, rows, lines)

    for note in explanations.notes(stored_in(model), history=options.history, allow=allow or [], deny=deny):
        print_note(note)


def _describe_reason(reason: "Reason") -> str:
    if reason.because is None:
        return "popular"
    because = printable(reason.because)
    if reason.count is None:
        return f"near {because}, by the vectors"
    if reason.confidence is None:
        return f"with {because}: count {reason.count:,.6g}"
    figures = f"{reason.count:,.10g} baskets, confidence {reason.confidence:.1%}, lift {reason.lift:,.1f}"
    return f"with {because}: {figures}"


def _recommend_table(options: Options) -> None:
    job = job_of(options)
    item_filter = _item_filter(options)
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
    rows = [{"item": item, "label": model.label(item)} for item in items]

    lines = []
    for row in rows:
        cells = [printable(cell) for cell in row.values() if cell]
        lines.append("\t".join(cells))
    show(options, rows, lines)
    if not rows:
        print_note("no id or label has all of those words.")
