"""The commands that recommend items, and that find them by name."""

import sys
from typing import TYPE_CHECKING, Any

from pmivec_spark.cli.arguments import Options, Parser, add_log_reading, add_settings, job_of, printable, show
from pmivec_spark.cli.query_commands import labelled, model_of, query
from pmivec_spark.errors import InputError

if TYPE_CHECKING:
    from pmivec_spark.recommend.explanations import Reason


def register(commands: Any) -> None:
    summary = "what comes after a history, or goes with a basket, and why"
    parser = query(commands, "recommend", _recommend, summary, "22423 22699 --top 10")
    parser.add_argument(
        "history", nargs="*", metavar="ITEM", help="oldest first; none gives the popular items"
    )
    _add_choice(parser)

    summary = "write recommendations for every user, or with no input for every item"
    example = "events/ --group-by user --order-by time --out next"
    parser = query(commands, "recommend-table", _table, summary, example, json=False)
    parser.add_argument(
        "inputs", nargs="*", metavar="INPUT", help="an event log, or rows with a history each"
    )
    parser.add_argument(
        "--out", required=True, metavar="TABLE", help="a folder for Parquet files, or table:NAME"
    )
    _add_choice(parser)
    add_log_reading(parser)
    add_settings(parser)

    parser = query(
        commands, "search", _search, "the items whose id or label has some words", "regency teacup"
    )
    parser.add_argument("words", nargs="+", metavar="WORD")
    parser.add_argument("--top", type=int, default=10, metavar="N", help="how many (default: 10)")


def _add_choice(parser: Parser) -> None:
    parser.add_argument("--top", type=int, default=10, metavar="N", help="how many items (default: 10)")
    for name, what in (("allow", "recommend only these"), ("deny", "never recommend these")):
        help = f"{what}; @FILE stands for a file with an id a line"
        parser.add_argument(f"--{name}", nargs="+", action="extend", metavar="ITEM", help=help)
    parser.add_argument(
        "--min-count", dest="least", type=int, default=1, metavar="N", help="leave out items seen fewer times"
    )
    parser.add_argument("--keep-seen", action="store_true", help="recommend the history's own items too")


def _ids(given: list[str]) -> list[str]:
    from pmivec_spark.read.formats.opening import opened
    from pmivec_spark.storage.locations import locate_stored

    ids = [each for each in given if not each.startswith("@")]
    for name in (each[1:] for each in given if each.startswith("@")):
        if not (file := locate_stored(name)).entry():
            raise InputError(f"There is no file at {name}. Check the path.")
        with file.reading() as path, opened(str(path)) as text:
            ids += filter(None, (line.strip() for line in text))
    return ids


def _filters(options: Options) -> tuple[list[str] | None, list[str], int]:
    return options.allow and _ids(options.allow), _ids(options.deny or []), options.least


def _recommend(options: Options) -> None:
    from pmivec_spark.api.model import stored_in
    from pmivec_spark.recommend import explanations

    model, (allow, deny, least) = model_of(options), _filters(options)
    found = model.explain(
        options.history, options.top, allow=allow, deny=deny, min_count=least, keep_seen=options.keep_seen
    )
    rows = labelled(model, [each._asdict() for each in found], "item")
    lines = [
        "\t".join(
            [
                printable(each.item),
                f"{each.score:#.4g}",
                *([printable(row["label"] or "")] if "label" in row else []),
                _why(each),
            ]
        )
        for each, row in zip(found, rows, strict=True)
    ]
    show(options, rows, lines)
    for note in explanations.notes(stored_in(model), history=options.history, allow=allow or [], deny=deny):
        print("note:", note, file=sys.stderr)


def _why(reason: "Reason") -> str:
    if reason.because is None:
        return "popular"
    if reason.count is None:
        return f"near {printable(reason.because)}, by the vectors"
    if reason.confidence is None:
        return f"with {printable(reason.because)}: count {reason.count:,.6g}"
    figures = f"{reason.count:,.10g} baskets, confidence {reason.confidence:.1%}, lift {reason.lift:,.1f}"
    return f"with {printable(reason.because)}: {figures}"


def _table(options: Options) -> None:
    job, filters = job_of(options), _filters(options)
    from pmivec_spark.run.table_jobs import recommend_table

    recommend_table(
        job,
        options.model,
        options.version,
        options.inputs,
        options.out,
        options.top,
        options.keep_seen,
        filters,
    )


def _search(options: Options) -> None:
    model = model_of(options)
    rows = [
        {"item": item, "label": model.label(item)}
        for item in model.search(" ".join(options.words), options.top)
    ]
    show(options, rows, ["\t".join(printable(each) for each in row.values() if each) for row in rows])
    if not rows:
        print("note: no id or label has all of those words.", file=sys.stderr)
