"""The commands that keep a lake."""

import datetime
from collections.abc import Callable
from dataclasses import fields
from itertools import groupby
from typing import TYPE_CHECKING, Any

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
from pmivec_spark.cli.training_commands import add_input
from pmivec_spark.config import Stage
from pmivec_spark.lake.limits import Gate, Retention

if TYPE_CHECKING:
    from pmivec_spark.lake.refresh.refreshing import Refresh
    from pmivec_spark.lake.store.access import LakeAccess

Summary = dict[str, Any]


def register(commands: Any) -> None:
    def writer(
        name: str,
        work: Callable[["LakeAccess", Options], Summary],
        summary: str,
        example: str,
        *stages: Stage,
    ) -> Parser:
        parser = command(
            commands,
            name,
            lambda options: show(options, _with_lake(options, work), []),
            summary,
            f"lake {example}",
        )
        parser.add_argument("lake", metavar="LAKE")
        add_json(parser)
        add_settings(parser, *stages)
        return parser

    parser = writer(
        "ingest",
        _ingest,
        "add a named batch's counts to a lake",
        "day1.txt.gz --batch 2026-01-01",
        "input",
        "counts",
    )
    _add_ingest(parser)
    add_setting(parser, "preset")

    parser = writer(
        "expire", _expire, "forget a batch exactly, or all but the last few", "--batch 2026-01-01"
    )
    parser.add_argument("--batch", metavar="NAME", help="the batch to forget")
    _add_keep(parser)

    summary = "forget a batch, and delete every file and version that may hold its words"
    parser = writer("erase", _erase, summary, "--batch 2026-01-01")
    parser.add_argument(
        "--batch", required=True, metavar="NAME", help="the batch to erase: live, expired or stopped"
    )

    parser = writer(
        "refresh",
        _refresh,
        "fit the lake's counts, and publish the vectors in their old coordinates",
        "--min-count 10",
        "vocabulary",
        "fit",
    )
    _add_gate(parser)
    parser.add_argument(
        "--date", metavar="YYYY-MM-DD", help="at which ages are taken (default: the latest so far)"
    )

    parser = command(
        commands,
        "nightly",
        _nightly,
        "ingest, expire and refresh, all or nothing; prints JSON",
        "lake 'logs/{date}' --date 2026-01-31 --keep 28 --half-life 14d",
    )
    parser.add_argument("lake", metavar="LAKE")
    parser.add_argument(
        "--date",
        metavar="YYYY-MM-DD",
        help="names the batch, and stands for {date} in INPUT (default: yesterday, in UTC)",
    )
    for flag, help in (
        ("from", "take in every date from this one that the lake lacks"),
        ("to", "the last of those dates (default: yesterday)"),
    ):
        parser.add_argument(f"--{flag}", dest=f"{flag}_date", metavar="YYYY-MM-DD", help=help)
    parser.add_argument(
        "--allow-empty",
        action="store_true",
        help="accept a day with no file or no rows, with the status empty",
    )
    parser.add_argument("--summary", metavar="FILE", help="also write the JSON here")
    for add in (_add_ingest, _add_keep, _add_gate):
        add(parser)
    add_settings(parser, "input", "counts", "vocabulary", "fit")

    parser = command(
        commands, "history", _history, "list a lake's batches, gaps, versions and gated nights", "lake"
    )
    parser.add_argument("lake", metavar="LAKE")
    add_json(parser)

    summary = "compare two versions: their words, their pairs' PMI and their neighbours"
    parser = command(commands, "changes", _changes, summary, "lake --from 8 --to 9")
    parser.add_argument("lake", metavar="LAKE")
    parser.add_argument("--from", dest="old", type=int, metavar="VERSION", help="default: the one before")
    parser.add_argument("--to", dest="new", type=int, metavar="VERSION", help="default: the current one")
    add_candidate(parser, "new")
    parser.add_argument(
        "--top", type=int, default=10, metavar="N", help="how many of each kind (default: 10)"
    )
    add_json(parser)

    parser = writer("check", _check, "verify the totals and the Delta tables, and repair what differs", "")
    parser.add_argument("--rebuild", action="store_true", help="make the totals again even if they are equal")

    parser = writer("rollback", _rollback, "make an earlier version the current one", "--to 9")
    parser.add_argument("--to", type=int, required=True, metavar="VERSION")

    writer("compact", _compact, "merge followed tables' changes, and remove expired rows", "")

    parser = writer(
        "vacuum", _vacuum, "delete old versions and expired counts from the disk", "--keep-versions 3"
    )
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


def _add_ingest(parser: Parser) -> None:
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


def _add_keep(parser: Parser) -> None:
    parser.add_argument("--keep", type=int, metavar="N", help="expire all but the last N batches")


def _add_gate(parser: Parser) -> None:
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
        help=f"the gate on 1 − mean cosine (default: {Gate.DEFAULT_DRIFT}, and more as more counts change)",
    )
    parser.add_argument(
        "--max-loss-rise",
        type=float,
        metavar="X",
        help=f"the gate on the loss's relative rise (default: {Gate.DEFAULT_LOSS_RISE}, likewise)",
    )
    parser.add_argument("--force", action="store_true", help="publish whatever the gate says")


def _with_lake(options: Options, work: Callable[["LakeAccess", Options], Summary]) -> Summary:
    job = job_of(options)
    from pmivec_spark.lake.store.access import accessed

    with accessed(job, options.lake, getattr(options, "inputs", None)) as lake:
        return work(lake, options)


def _ingest(lake: "LakeAccess", options: Options) -> Summary:
    from pmivec_spark.lake.ingest.batches import ingest

    return ingest(lake, options.inputs, options.batch, options.replace, options.follow)


def _expire(lake: "LakeAccess", options: Options) -> Summary:
    from pmivec_spark.lake.upkeep.expiry import expire

    return expire(lake, options.batch, options.keep)


def _erase(lake: "LakeAccess", options: Options) -> Summary:
    from pmivec_spark.lake.upkeep.erasing import erase

    return erase(lake, options.batch)


def _asked(options: Options) -> "Refresh":
    from pmivec_spark.lake.refresh.refreshing import Refresh

    gate = Gate(options.max_drift, options.max_loss_rise, options.force)
    return Refresh.of(gate, options.cold, options.half_life, options.date)


def _refresh(lake: "LakeAccess", options: Options) -> Summary:
    from pmivec_spark.lake.refresh.refreshing import refresh

    return refresh(lake, _asked(options))


def _check(lake: "LakeAccess", options: Options) -> Summary:
    from pmivec_spark.lake.upkeep.repairs import check

    return check(lake, options.rebuild)


def _rollback(lake: "LakeAccess", options: Options) -> Summary:
    from pmivec_spark.lake.upkeep.repairs import rollback

    return rollback(lake, options.to)


def _compact(lake: "LakeAccess", options: Options) -> Summary:
    from pmivec_spark.lake.upkeep.repairs import compact

    return compact(lake)


def _vacuum(lake: "LakeAccess", options: Options) -> Summary:
    from pmivec_spark.lake.upkeep.vacuuming import vacuum

    return vacuum(lake, Retention(options.keep_versions, options.hours))


def _nightly(options: Options) -> None:
    from pmivec_spark.lake.nights.night import Night
    from pmivec_spark.lake.nights.nightly import nightly, reporting
    from pmivec_spark.storage.locations import locate

    summary: Summary = {"status": "failed", "date": options.date}
    night = Night(**{field.name: getattr(options, field.name) for field in fields(Night)})
    try:
        with reporting(summary):
            nightly(job_of(options), options.lake, options.inputs, summary, night, _asked(options))
    finally:
        print(json_line(summary))
        if options.summary:
            locate(options.summary).write_json(summary)


def _history(options: Options) -> None:
    from pmivec_spark.lake.store.history import history
    from pmivec_spark.storage.locations import locate_stored

    held = history(locate_stored(options.lake))
    lines = [f"{'batch':<24}{'rows':>14}{'tokens':>16}"]
    for each in held["batches"]:
        follows = (
            "  follows {table}, at version {version}".format(**each["follows"]) if each["follows"] else ""
        )
        lines.append(f"{each['batch']:<24}{each['rows']:>14,}{each['tokens']:>16,}{follows}")
    lines += _gap_lines(held["gaps"])
    if held["erased"]:
        lines += ["", f"Erased: {', '.join(held['erased'])}"]
    lines += ["", f"{'version':<9}{'published':<27}{'batches':>7}{'words':>12}{'loss':>9}{'drift':>9}"]
    for each in held["versions"]:
        drift = "" if each["drift"] is None else f"{each['drift']:.4f}"
        note = "  current" if each["version"] == held["current"] else "  vacuumed" if each["vacuumed"] else ""
        lines.append(
            "{version:<9}{published:<27}{batches:>7,}{words:>12,}{loss:>9.4f}".format(**each)
            + f"{drift:>9}{note}"
        )
    if held["half_life_days"]:
        lines += ["", f"Batches fade, with a half-life of {held['half_life_days']:g} days."]
    lines += ["", f"{'gated':<27}{'night':<12}why"] if held["gated"] else []
    lines += [f"{each['time']:<27}{each['date'] or '':<12}{each['reason']}" for each in held["gated"]]
    lines += ["The last of those left a model: see it with --candidate."] if held["candidate"] else []
    show(options, held, lines)


def _gap_lines(gaps: list[dict[str, str]]) -> list[str]:
    """Days in a row that have one status share a line."""

    def run_of(numbered: tuple[int, dict[str, str]]) -> tuple[int, str]:
        # The date less its place in the list stays the same for as long as the days follow each other.
        place, gap = numbered
        return datetime.date.fromisoformat(gap["date"]).toordinal() - place, gap["status"]

    lines = ["", f"{'gap':<27}why"] if gaps else []
    for (_, status), run in groupby(enumerate(gaps), run_of):
        names = [gap["batch"] for _, gap in run]
        span = names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}"
        lines.append(f"{span:<26} {status}")
    return lines


def _changes(options: Options) -> None:
    from pmivec_spark.lake.refresh.changes import changes, sections
    from pmivec_spark.storage.locations import locate_stored

    found = changes(locate_stored(options.lake), options.old, options.new, options.top)
    lines = [f"From version {found['from']} to {found['version']}"]
    for heading, rows in sections(found):
        lines += ["", heading, *(f"  {printable(name)}\t{printable(figures)}" for name, figures in rows)]
    show(options, found, lines)
