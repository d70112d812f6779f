"""The nightly job: ingest, expire and refresh, all or nothing, with a summary and a scheduler's exit code."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from ..errors import BusyError, GateError, InputError, NoInputError, PmivecError, Terminated
from ..run.job import Data, Job, paths_of
from ..storage import batch_dates
from ..storage.locations import PathLike
from . import catching_up, expiry, refreshing, tables
from .access import accessed
from .feed import Feed, files_key
from .night import Intake, Night, Summary, listed
from .reading import DATE
from .refreshing import Refresh

# Beside 0 (success), 1 (failed: retry) and 2 (bad input: do not retry).
_OWN_CODES: dict[type, tuple[str, int]] = {
    GateError: ("gated", 3),
    BusyError: ("busy", 4),
    Terminated: ("failed", Terminated.exit_code),
}


def nightly(job: Job, path: PathLike, data: Data, summary: Summary, night: Night, asked: Refresh) -> None:
    """Fills `summary` step by step, so that it also tells how far a night came that failed."""
    days, feed = night.days(), Feed(data, job.chosen.get("where"))
    summary["date"] = date = days[-1]
    if night.from_date and not feed.is_dated:
        raise InputError(
            f"With --from, every date would read the same rows. Put {DATE} in the input or in --where."
        )
    if night.keep is not None:  # a mistake in a later step's flags should not wait for the first step
        expiry.check_keep(night.keep)

    with accessed(job, path, feed.data_on(date)) as lake:
        intake = Intake(lake, feed, night)
        with _all_or_nothing(intake, date, summary):
            # A date without input moves no clock, so such a night leaves the faded counts as they are.
            last_read = _backfill(intake, days, summary) if night.from_date else _one_night(intake, summary)
            is_empty = last_read is None and date in intake.gaps
            if last_read is None and not lake.state.batches:
                _commit_gaps(intake)
                summary |= {"status": "empty" if is_empty else "unchanged", "exit_code": 0}
                return

            summary["expire"] = None if night.keep is None else expiry.expire(lake, None, night.keep)
            summary["changed"] = _changed_days(intake)
            _remember_gaps(intake, has_expired=bool(summary["expire"] and summary["expire"]["expired"]))
            summary["refresh"] = refreshing.refresh(lake, replace(asked, date=last_read))

    status = summary["refresh"]["status"]
    summary |= {"status": "empty" if is_empty and status == "unchanged" else status, "exit_code": 0}


def _one_night(intake: Intake, summary: Summary) -> str | None:
    """Returns the night's date, unless it brought nothing."""
    lake, night, date = intake.lake, intake.night, summary["date"]
    is_first = not (lake.state.batches or lake.state.expired)
    has_input = intake.feed.has_files(lake, date)
    if intake.feed.is_dated and night.is_named_by_date and (has_input or night.allow_empty):
        summary |= catching_up.catch_up(intake, date, has_input)

    # A scheduler's retry must not undo an erasure, and has done nothing wrong by trying.
    name = (night.batch or DATE).replace(DATE, date)
    if name in lake.state.erased and not (night.replace or night.follow):
        lake.progress.warn(f"The batch {name!r} was erased, and stays so. --replace takes it in again.")
        summary["ingest"] = {"batch": name, "status": "erased"}
        return None

    try:
        summary["ingest"] = intake.ingest(date, night.replace)
    except NoInputError as error:
        if intake.note_failure(date, error).status != "empty":
            hint = "" if night.allow_empty else " For a day with no business, add --allow-empty."
            raise NoInputError(f"{error}{hint}") from error
        lake.progress.say(f"There is no input for {date}.")
        summary["ingest"] = {"batch": name, "status": "empty"}
        return None

    if is_first:
        catching_up.warn_of_earlier_input(intake, date)
    return date if summary["ingest"]["batch"] in lake.state.batches else None


def _backfill(intake: Intake, days: list[str], summary: Summary) -> str | None:
    """Returns the last date that had input. One that is gone, or would expire at once, is not read."""
    lake = intake.lake
    gone = {*lake.state.expired, *lake.state.erased}
    wanted = [day for day in days if day not in gone]
    too_old = intake.too_old([day for day in wanted if intake.feed.has_files(lake, day)])
    summary["days"], summary["skipped"] = [], [day for day in days if day in gone or day in too_old]

    for day in (day for day in wanted if day not in too_old):
        try:
            summary["days"].append(intake.ingest(day, intake.night.replace))
        except NoInputError as error:
            intake.note_failure(day, error)

    summary["missing"] = [day for day in wanted if day not in lake.state.batches and day not in too_old]
    unaccepted = [day for day in summary["missing"] if intake.gaps[day].status != "empty"]
    if len(unaccepted) == len(days):
        intake.gaps.clear()
        raise InputError(f"There is no input for any date from {days[0]} to {days[-1]}. Check the path.")
    if unaccepted:
        lake.progress.warn(f"There is no input for {listed(unaccepted)}.")
    if summary["skipped"]:
        lake.progress.say(f"Skipped {listed(summary['skipped'])}, as expired or older than --keep allows.")
    return summary["days"][-1]["batch"] if summary["days"] else None


def _remember_gaps(intake: Intake, has_expired: bool) -> None:
    """Once --keep is full, a date older than every batch is no longer wanted."""
    state = intake.lake.state
    oldest = min(batch_dates.nightly_dates(state), default="") if has_expired else ""
    intake.lake.change(gaps={day: gap for day, gap in intake.all_gaps(state).items() if day > oldest})


@contextmanager
def _all_or_nothing(intake: Intake, date: str, summary: Summary) -> Iterator[None]:
    lake = intake.lake
    lake.night = date
    try:
        yield
    except BaseException as error:
        summary["kept"] = False
        if not lake.stored.pending:  # else its commit may yet have gone through
            with suppress(Exception):  # vacuum would get there too, and the first failure is the one to show
                tables.discard_writes(lake.home, lake.state.writes.keys() - lake.stored.writes.keys())
                _record_failure(intake, date, error, has_ingested="ingest" in summary)
        raise


def _record_failure(intake: Intake, date: str, error: BaseException, has_ingested: bool) -> None:
    """So that `history` shows the gap, and later nights know what to try again."""
    lake, night = intake.lake, intake.night
    if isinstance(error, BusyError) or not night.is_named_by_date:
        return
    # A first night that fails makes a lake only to remember its date, and a wrong path makes none.
    if not (lake.stored.number or (intake.feed.is_dated and intake.feed.could_be_quiet(lake, date))):
        return
    if not night.from_date and date not in intake.gaps:
        intake.note_failure(date, PmivecError() if has_ingested else error)
    for name in error.batches if isinstance(error, GateError) else ():
        intake.note_gated(name)
    _commit_gaps(intake)


def _commit_gaps(intake: Intake) -> None:
    """For a night that publishes nothing."""
    lake = intake.lake
    if (gaps := intake.all_gaps(lake.stored)) != lake.stored.gaps:
        lake.commit_apart("note gaps", gaps=gaps)


def _changed_days(intake: Intake) -> list[str]:
    """The live dates that were read from this feed, and whose files are no longer the same."""
    lake, feed, changed = intake.lake, intake.feed, []
    for day in batch_dates.nightly_dates(lake.state) if feed.has_dated_paths else ():
        if (known := lake.state.batches[day].files) and day != lake.night:
            with suppress(InputError):
                paths, files = files_key(paths_of(feed.data_on(day)), feed.find(lake, day))
                changed += [day] if paths == known[0] and files != known[1] else []
    if changed:
        cure = f"Take them in with --from {min(changed)} --replace in place of --date."
        lake.progress.warn(f"The files of {listed(changed)} changed after they were read. {cure}")
    return changed


@contextmanager
def reporting(summary: Summary) -> Iterator[None]:
    """Adds the time taken and, for a failure, its status and the exit code, which the error then has too."""
    started = time.perf_counter()
    summary["status"] = "failed"
    try:
        yield
    except (Exception, Terminated) as error:
        usual = ("bad input", 2) if isinstance(error, InputError) and error.exit_code == 2 else ("failed", 1)
        status, code = _OWN_CODES.get(type(error), usual)
        summary |= {"status": status, "exit_code": code, "error": str(error)}
        if isinstance(error, PmivecError):
            error.exit_code = code
        raise
    finally:
        summary["seconds"] = round(time.perf_counter() - started, 1)
