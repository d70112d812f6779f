"""The commands that keep a lake."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..config import Gate, Retention
from .arguments import Options, Parser, add_json, add_setting, add_settings, command, job_of, show
from .training import add_input

if TYPE_CHECKING:
    from ..lake.access import LakeAccess

Summary = dict[str, Any]


def register(commands: Any) -> None:
    def writer(
        name: str, work: Callable[["LakeAccess", Options], Summary], summary: str, example: str, *stages: str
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

    parser = writer(
        "refresh",
        _refresh,
        "fit the lake's counts, and publish the vectors in their old coordinates",
        "--min-count 10",
        "vocabulary",
        "fit",
    )
    _add_gate(parser)

    parser = command(
        commands,
        "nightly",
        _nightly,
        "ingest, expire and refresh for a date; prints JSON",
        "lake 'logs/{date}' --date 2026-01-31 --keep 30",
    )
    parser.add_argument("lake", metavar="LAKE")
    parser.add_argument(
        "--date",
        metavar="YYYY-MM-DD",
        help="names the batch, and stands for {date} in INPUT (default: yesterday, in UTC)",
    )
    parser.add_argument("--summary", metavar="FILE", help="also write the JSON here")
    for add in (_add_ingest, _add_keep, _add_gate):
        add(parser)
    add_settings(parser, "input", "counts", "vocabulary", "fit")

    parser = command(commands, "history", _history, "list a lake's batches and model versions", "lake")
    parser.add_argument("lake", metavar="LAKE")
    add_json(parser)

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
        help="Delta keeps dropped files this long (default: %(default)s)",
    )


def _add_ingest(parser: Parser) -> None:
    add_input(parser)
    parser.add_argument("--batch", metavar="NAME", help="the batch's name, such as a date")
    parser.add_argument(
        "--replace", action="store_true", help="replace a batch of this name that has other content"
    )
    parser.add_argument(
        "--follow", action="store_true", help="INPUT is a Delta table: take what changed since the last run"
    )


def _add_keep(parser: Parser) -> None:
    parser.add_argument("--keep", type=int, metavar="N", help="expire all but the last N batches")


def _add_gate(parser: Parser) -> None:
    parser.add_argument(
        "--cold", action="store_true", help="fit from nothing, as a new --dim or --form needs"
    )
    parser.add_argument(
        "--max-drift",
        type=float,
        default=Gate.max_drift,
        metavar="X",
        help="the gate on 1 − mean cosine (default: %(default)s)",
    )
    parser.add_argument(
        "--max-loss-rise",
        type=float,
        default=Gate.max_loss_rise,
        metavar="X",
        help="the gate on the loss's relative rise (default: %(default)s)",
    )
    parser.add_argument("--force", action="store_true", help="publish whatever the drift and the loss")


def _with_lake(options: Options, work: Callable[["LakeAccess", Options], Summary]) -> Summary:
    job = job_of(options)
    from ..lake.access import accessed

    with accessed(job, options.lake, getattr(options, "inputs", None)) as lake:
        return work(lake, options)


def _ingest(lake: "LakeAccess", options: Options) -> Summary:
    from ..lake.batches import ingest

    return ingest(lake, options.inputs, options.batch, options.replace, options.follow)


def _expire(lake: "LakeAccess", options: Options) -> Summary:
    from ..lake.expiry import expire

    return expire(lake, options.batch, options.keep)


def _gate(options: Options) -> Gate:
    return Gate(options.max_drift, options.max_loss_rise, options.force)


def _refresh(lake: "LakeAccess", options: Options) -> Summary:
    from ..lake.refreshing import refresh

    return refresh(lake, _gate(options), options.cold)


def _rollback(lake: "LakeAccess", options: Options) -> Summary:
    from ..lake.upkeep import rollback

    return rollback(lake, options.to)


def _compact(lake: "LakeAccess", options: Options) -> Summary:
    from ..lake.upkeep import compact

    return compact(lake)


def _vacuum(lake: "LakeAccess", options: Options) -> Summary:
    from ..lake.upkeep import vacuum

    return vacuum(lake, Retention(options.keep_versions, options.hours))


def _nightly(options: Options) -> None:
    from ..lake.nightly import nightly, reporting
    from ..storage.locations import locate

    summary: Summary = {"status": "failed", "date": options.date}
    flags = {name: getattr(options, name) for name in ("date", "batch", "replace", "follow", "keep", "cold")}
    try:
        with reporting(summary):
            nightly(job_of(options), options.lake, options.inputs, summary, gate=_gate(options), **flags)
    finally:
        print(json.dumps(summary, ensure_ascii=False))
        if options.summary:
            locate(options.summary).write_json(summary)


def _history(options: Options) -> None:
    from ..storage.history import history
    from ..storage.locations import locate_stored

    held = history(locate_stored(options.lake))
    lines = [f"{'batch':<24}{'rows':>14}{'tokens':>16}"]
    for each in held["batches"]:
        follows = (
            "  follows {table}, at version {version}".format(**each["follows"]) if each["follows"] else ""
        )
        lines.append(f"{each['batch']:<24}{each['rows']:>14,}{each['tokens']:>16,}{follows}")
    lines += ["", f"{'version':<9}{'published':<27}{'batches':>7}{'words':>12}{'loss':>9}{'drift':>9}"]
    for each in held["versions"]:
        drift = "" if each["drift"] is None else f"{each['drift']:.4f}"
        note = "  current" if each["version"] == held["current"] else "  vacuumed" if each["vacuumed"] else ""
        lines.append(
            "{version:<9}{published:<27}{batches:>7,}{words:>12,}{loss:>9.4f}".format(**each)
            + f"{drift:>9}{note}"
        )
    show(options, held, lines)
