"""The commands that keep a lake. Each declares its flags, calls a method of `Lake`, and prints the result."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pmivec_spark.cli.arguments import (
    Options,
    Parser,
    add_candidate,
    add_json,
    add_setting,
    add_settings,
    command,
    job_of,
    json_line,
    printable,
    show,
)
from pmivec_spark.cli.history_lines import history_lines
from pmivec_spark.cli.training_commands import add_input
from pmivec_spark.config import Stage
from pmivec_spark.lake.interface import CommandLineLake, Lake, Summary
from pmivec_spark.lake.limits import GateLimits, Retention


def register(commands: Any) -> None:
    _register_ingest(commands)
    _register_expire(commands)
    _register_erase(commands)
    _register_refresh(commands)
    _register_nightly(commands)
    _register_history(commands)
    _register_changes(commands)
    _register_check(commands)
    _register_rollback(commands)
    _register_compact(commands)
    _register_vacuum(commands)


def _lake_of(options: Options) -> Lake:
    return CommandLineLake(options.lake, partial(job_of, options), partial(_print_night, options))


def _writing_command(
    commands: Any,
    name: str,
    call: Callable[[Lake, Options], Summary],
    description: str,
    example: str = "",
    stages: tuple[Stage, ...] = (),
) -> Parser:
    """Declare a command that changes a lake. It prints its summary only with --json."""

    def run(options: Options) -> None:
        summary = call(_lake_of(options), options)
        show(options, summary, [])

    parser = command(commands, name, run, description, f"lake {example}")
    parser.add_argument("lake", metavar="LAKE")
    add_json(parser)
    add_settings(parser, *stages)
    return parser


def _register_ingest(commands: Any) -> None:
    def ingest(lake: Lake, options: Options) -> Summary:
        return lake.ingest(options.inputs, options.batch, replace=options.replace, follow=options.follow)

    description = "add a named batch's counts to a lake"
    example = "day1.txt.gz --batch 2026-01-01"
    parser = _writing_command(commands, "ingest", ingest, description, example, ("input", "counts"))
    _add_batch_flags(parser)
    add_setting(parser, "preset")


def _register_expire(commands: Any) -> None:
    def expire(lake: Lake, options: Options) -> Summary:
        return lake.expire(options.batch, keep=options.keep)

    description = "forget a batch exactly, or all but the last few"
    parser = _writing_command(commands, "expire", expire, description, "--batch 2026-01-01")
    parser.add_argument("--batch", metavar="NAME", help="the batch to forget")
    _add_keep_flag(parser)


def _register_erase(commands: Any) -> None:
    def erase(lake: Lake, options: Options) -> Summary:
        return lake.erase(options.batch)

    description = "forget a batch, and delete every file and version that may hold its words"
    parser = _writing_command(commands, "erase", erase, description, "--batch 2026-01-01")
    parser.add_argument(
        "--batch", required=True, metavar="NAME", help="the batch to erase: live, expired or stopped"
    )


def _register_refresh(commands: Any) -> None:
    def refresh(lake: Lake, options: Options) -> Summary:
        return lake.refresh(date=options.date, **_refresh_arguments(options))

    description = "fit the lake's counts, and publish the vectors in their old coordinates"
    example = "--min-count 10"
    parser = _writing_command(commands, "refresh", refresh, description, example, ("vocabulary", "fit"))
    _add_refresh_flags(parser)
    parser.add_argument(
        "--date", metavar="YYYY-MM-DD", help="at which ages are taken (default: the latest so far)"
    )


def _register_nightly(commands: Any) -> None:
    def nightly(options: Options) -> None:
        _lake_of(options).nightly(
            options.inputs,
            options.date,
            from_date=options.from_date,
            to_date=options.to_date,
            allow_empty=options.allow_empty,
            batch=options.batch,
            replace=options.replace,
            follow=options.follow,
            keep=options.keep,
            **_refresh_arguments(options),
        )

    description = "ingest, expire and refresh, all or nothing; prints JSON"
    example = "lake 'logs/{date}' --date 2026-01-31 --keep 28 --half-life 14d"
    parser = command(commands, "nightly", nightly, description, example)
    parser.add_argument("lake", metavar="LAKE")
    _add_date_flags(parser)
    parser.add_argument("--summary", metavar="FILE", help="also write the JSON here")
    _add_batch_flags(parser)
    _add_keep_flag(parser)
    _add_refresh_flags(parser)
    add_settings(parser, "input", "counts", "vocabulary", "fit")


def _print_night(options: Options, summary: Summary) -> None:
    from pmivec_spark.storage.locations import locate

    print(json_line(summary))
    if options.summary:
        locate(options.summary).write_json(summary)


def _register_history(commands: Any) -> None:
    def print_history(options: Options) -> None:
        history = _lake_of(options).history()
        show(options, history, history_lines(history))

    description = "list a lake's batches, gaps, versions and gated nights"
    parser = command(commands, "history", print_history, description, "lake")
    parser.add_argument("lake", metavar="LAKE")
    add_json(parser)


def _register_changes(commands: Any) -> None:
    def print_changes(options: Options) -> None:
        changes = _lake_of(options).changes(options.old, options.new, top=options.top)
        show(options, changes, _changes_lines(changes))

    description = "compare two versions: their words, their pairs' PMI and their neighbours"
    parser = command(commands, "changes", print_changes, description, "lake --from 8 --to 9")
    parser.add_argument("lake", metavar="LAKE")
    parser.add_argument("--from", dest="old", type=int, metavar="VERSION", help="default: the one before")
    parser.add_argument("--to", dest="new", type=int, metavar="VERSION", help="default: the current one")
    add_candidate(parser, "new")
    parser.add_argument(
        "--top", type=int, default=10, metavar="N", help="how many of each kind (default: 10)"
    )
    add_json(parser)


def _changes_lines(changes: Summary) -> list[str]:
    from pmivec_spark.lake.refresh.change_sections import sections_of

    lines = [f"From version {changes['from']} to {changes['version']}"]
    for section in sections_of(changes):
        lines += ["", section.heading]
        lines += [f"  {printable(row.subject)}\t{printable(row.figures)}" for row in section.rows]
    return lines


def _register_check(commands: Any) -> None:
    def check(lake: Lake, options: Options) -> Summary:
        return lake.check(rebuild=options.rebuild)

    description = "verify the totals and the Delta tables, and repair what differs"
    parser = _writing_command(commands, "check", check, description)
    parser.add_argument("--rebuild", action="store_true", help="make the totals again even if they are equal")


def _register_rollback(commands: Any) -> None:
    def rollback(lake: Lake, options: Options) -> Summary:
        return lake.rollback(options.to)

    description = "make an earlier version the current one"
    parser = _writing_command(commands, "rollback", rollback, description, "--to 9")
    parser.add_argument("--to", type=int, required=True, metavar="VERSION")


def _register_compact(commands: Any) -> None:
    def compact(lake: Lake, options: Options) -> Summary:
        return lake.compact()

    _writing_command(commands, "compact", compact, "merge followed tables' changes, and remove expired rows")


def _register_vacuum(commands: Any) -> None:
    def vacuum(lake: Lake, options: Options) -> Summary:
        return lake.vacuum(keep_versions=options.keep_versions, hours=options.hours)

    description = "delete old versions and expired counts from the disk"
    parser = _writing_command(commands, "vacuum", vacuum, description, "--keep-versions 3")
    parser.add_argument(
        "--keep-versions",
        type=int,
        default=Retention.versions,
        metavar="N",
        help="default: %(default)s, and the current one",
    )
    parser.add_argument(
        "--hours",
        type=int,
        default=Retention.hours,
        metavar="N",
        help="expired counts and replaced vectors stay on disk this long (default: %(default)s)",
    )


def _add_date_flags(parser: Parser) -> None:
    parser.add_argument(
        "--date",
        metavar="YYYY-MM-DD",
        help="names the batch, and stands for {date} in INPUT (default: yesterday, in UTC)",
    )
    parser.add_argument(
        "--from",
        dest="from_date",
        metavar="YYYY-MM-DD",
        help="take in every date from this one that the lake lacks",
    )
    parser.add_argument(
        "--to", dest="to_date", metavar="YYYY-MM-DD", help="the last of those dates (default: yesterday)"
    )
    parser.add_argument(
        "--allow-empty",
        action="store_true",
        help="accept a day with no file or no rows, with the status empty",
    )


def _add_batch_flags(parser: Parser) -> None:
    add_input(parser)
    parser.add_argument("--batch", metavar="NAME", help="the batch's name, such as a date")
    parser.add_argument(
        "--replace",
        action="store_true",
        help="replace a batch of this name that has other content, or that was erased",
    )
    parser.add_argument(
        "--follow", action="store_true", help="INPUT is a Delta table: take what changed since the last run"
    )


def _add_keep_flag(parser: Parser) -> None:
    parser.add_argument("--keep", type=int, metavar="N", help="expire all but the last N batches")


def _add_refresh_flags(parser: Parser) -> None:
    parser.add_argument(
        "--half-life",
        metavar="TIME",
        help="a batch's weight halves in this time, such as 14d; or off (default: as last time)",
    )
    parser.add_argument(
        "--cold", action="store_true", help="fit from nothing, as a new --dim or --form needs"
    )
    parser.add_argument(
        "--max-drift",
        type=float,
        metavar="X",
        help="the gate on 1 − mean cosine "
        f"(default: {GateLimits.DEFAULT_DRIFT}, and more as more counts change)",
    )
    parser.add_argument(
        "--max-loss-rise",
        type=float,
        metavar="X",
        help=f"the gate on the loss's relative rise (default: {GateLimits.DEFAULT_LOSS_RISE}, likewise)",
    )
    parser.add_argument("--force", action="store_true", help="publish whatever the gate says")


def _refresh_arguments(options: Options) -> dict[str, Any]:
    """The values of the flags that `_add_refresh_flags` declares."""
    names = ("half_life", "cold", "max_drift", "max_loss_rise", "force")
    return {name: getattr(options, name) for name in names}
