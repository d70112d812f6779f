"""The nightly job: ingest, expire and refresh, all or nothing, with a summary and a scheduler's exit code."""

import datetime
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from ..errors import BusyError, GateError, InputError, NoInputError, PmivecError
from ..inputs import files
from ..run.job import Data, Job, paths_of
from ..storage.ledger import Batch
from ..storage.locations import PathLike
from . import batches, expiry, fading, refreshing, tables
from .access import LakeAccess, accessed
from .refreshing import Refresh

DATE, MOST_DAYS = "{date}", 3660
# Beside 0 (success), 1 (failed: retry) and 2 (bad input: do not retry).
_OWN_CODES: dict[type, tuple[str, int]] = {GateError: ("gated", 3), BusyError: ("busy", 4)}


@dataclass(frozen=True)
class Night:
    """What a user asks of one, beside its refresh."""

    date: str | None = None
    from_date: str | None = None
    to_date: str | None = None
    batch: str | None = None
    replace: bool = False
    follow: bool = False
    keep: int | None = None

    def days(self) -> list[str]:
        yesterday = datetime.datetime.now(datetime.timezone.utc).date() - datetime.timedelta(days=1)
        if self.from_date is None:
            if self.to_date is not None:
                raise InputError("--to ends a range of dates. Add --from, or give --date instead.")
            return [fading.checked_date(yesterday if self.date is None else self.date, "--date")]
        if self.date or self.batch or self.follow:
            raise InputError("With --from, each date is a batch. Leave out --date, --batch and --follow.")
        ends = (self.from_date, "--from"), (self.to_date or yesterday, "--to")
        first, last = (datetime.date.fromisoformat(fading.checked_date(*end)) for end in ends)
        if not 0 <= (last - first).days < MOST_DAYS:
            raise InputError(f"--to must be from 0 to {MOST_DAYS - 1:,} days after --from. Check the dates.")
        return [str(first + datetime.timedelta(days=n)) for n in range((last - first).days + 1)]


def nightly(
    job: Job, path: PathLike, data: Data, summary: dict[str, Any], night: Night, asked: Refresh
) -> None:
    """Fills `summary` step by step, so that it also tells how far a night came that failed."""
    days, where = night.days(), job.chosen.get("where", "")
    summary["date"] = date = days[-1]
    if night.from_date and not any(DATE in each for each in (*paths_of(data), where)):
        raise InputError(
            f"With --from, every date would read the same rows. Put {DATE} in the input or in --where."
        )
    if night.keep is not None:  # a mistake in a later step's flags should not wait for the first step
        expiry.check_keep(night.keep)

    def ingest(day: str) -> dict[str, Any]:
        job.chosen |= {"where": where.replace(DATE, day)} if where else {}
        name = night.batch or (None if night.follow else day)
        return batches.ingest(lake, _on(day, data), name, night.replace, night.follow, day)

    with accessed(job, path, _on(date, data)) as lake, _all_or_nothing(lake, date, summary):
        if night.from_date:
            _backfill(lake, data, days, night.keep, ingest, summary)
        else:
            summary["ingest"] = ingest(date)
        summary["expire"] = None if night.keep is None else expiry.expire(lake, None, night.keep)
        summary["changed"] = _changed_days(lake, data)
        summary["refresh"] = refreshing.refresh(lake, replace(asked, date=date))
    summary |= {"status": summary["refresh"]["status"], "exit_code": 0}


def _on(day: str, data: Data) -> Data:
    return [each.replace(DATE, day) for each in paths_of(data)] or data


@contextmanager
def _all_or_nothing(lake: LakeAccess, date: str, summary: dict[str, Any]) -> Iterator[None]:
    lake.night = date
    try:
        yield
    except Exception:
        summary["kept"] = False
        if not lake.stored.pending:  # else its commit may yet have gone through
            with suppress(Exception):  # vacuum would get there too, and the first failure is the one to show
                own = lake.state.writes.keys() - lake.stored.writes.keys()
                tables.drop_writes(lake.home, own.__contains__)
                for write in own:
                    tables.delete_write(lake.home, write)
        raise


def _found(lake: LakeAccess, day: str, data: Data) -> files.Inputs | None:
    try:
        return files.find(paths_of(_on(day, data)), batches.lake_settings(lake)[0], lake.locate, lake.home)
    except NoInputError:
        return None


def _backfill(
    lake: LakeAccess, data: Data, days: list[str], keep: int | None, ingest: Callable[[str], dict[str, Any]],
    summary: dict[str, Any],
) -> None:  # fmt: skip
    """A date that has expired, or would at once, is not read."""
    state, unread = lake.state, Batch([], 0, None, {}, None)
    wanted = [day for day in days if day not in state.expired]
    there = [day for day in wanted if not paths_of(data) or _found(lake, day, data)]
    too_old = expiry.all_but_last(state.batches | dict.fromkeys(there, unread), keep) if keep else []
    summary["days"], summary["skipped"] = [], [day for day in days if day in state.expired or day in too_old]
    for day in (day for day in there if day not in too_old):
        with suppress(NoInputError):
            summary["days"].append(ingest(day))
    summary["missing"] = [day for day in wanted if day not in lake.state.batches and day not in too_old]
    if len(summary["missing"]) == len(days):
        raise InputError(f"There is no input for any date from {days[0]} to {days[-1]}. Check the path.")
    if summary["missing"]:
        lake.progress.warn(f"There is no input for {_listed(summary['missing'])}.")
    if summary["skipped"]:
        lake.progress.say(f"Skipped {_listed(summary['skipped'])}, as expired or older than --keep allows.")


def _changed_days(lake: LakeAccess, data: Data) -> list[str]:
    """The live dates that were read from this pattern, and whose files are no longer the same."""
    changed = []
    for name, batch in lake.state.batches.items() if any(DATE in each for each in paths_of(data)) else ():
        if batch.files and name == batch.date != lake.night:
            with suppress(InputError):
                found = _found(lake, name, data)
                now = batches.files_key(paths_of(_on(name, data)), found) if found else batch.files
                changed += [name] if now[0] == batch.files[0] and now != batch.files else []
    if changed:
        cure = f"Take them in with --from {min(changed)} --replace in place of --date."
        lake.progress.warn(f"The files of {_listed(changed)} changed after they were read. {cure}")
    return changed


def _listed(days: list[str]) -> str:
    return ", ".join(days[:5]) + (f" and {len(days) - 5:,} more dates" if days[5:] else "")


@contextmanager
def reporting(summary: dict[str, Any]) -> Iterator[None]:
    """Adds the time taken and, for a failure, its status and the exit code, which the error then has too."""
    started = time.perf_counter()
    summary["status"] = "failed"
    try:
        yield
    except Exception as error:
        usual = ("bad input", 2) if isinstance(error, InputError) and error.exit_code == 2 else ("failed", 1)
        status, code = _OWN_CODES.get(type(error), usual)
        summary |= {"status": status, "exit_code": code, "error": str(error)}
        if isinstance(error, PmivecError):
            error.exit_code = code
        raise
    finally:
        summary["seconds"] = round(time.perf_counter() - started, 1)
