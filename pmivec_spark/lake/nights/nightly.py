"""The nightly job: ingest, expire and refresh, all or nothing, with a summary and a scheduler's exit code."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from pmivec_spark.errors import (
    BusyError,
    GateError,
    InputError,
    NoInputError,
    PmivecError,
    Terminated,
    is_bad_input,
)
from pmivec_spark.job import Data, Job, paths_of
from pmivec_spark.lake.nights import catching_up
from pmivec_spark.lake.nights.feed import Feed, files_key
from pmivec_spark.lake.nights.night import Intake, Night, Summary, listed
from pmivec_spark.lake.refresh import refreshing
from pmivec_spark.lake.refresh.refreshing import Refresh
from pmivec_spark.lake.store import delta_tables
from pmivec_spark.lake.store.access import accessed
from pmivec_spark.lake.store.batch_dates import DATE
from pmivec_spark.lake.upkeep import expiry
from pmivec_spark.storage.locations import PathLike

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
        intake = Intake(lake, feed, night, date)
        with _all_or_nothing(intake, summary):
            # A date without input moves no clock, so such a night leaves the faded counts as they are.
            last_read = _backfill(intake, days, summary) if night.from_date else _one_night(intake, summary)
            _publish_apart_from_bad_late_dates(intake, replace(asked, date=last_read), summary)

    if "late" in summary:
        summary |= catching_up.report_gaps(intake)
    status = summary["refresh"]["status"] if "refresh" in summary else "unchanged"
    is_empty = last_read is None and date in intake.gaps and intake.gaps[date].status == "empty"
    summary |= {"status": "empty" if is_empty and status == "unchanged" else status, "exit_code": 0}


def _one_night(intake: Intake, summary: Summary) -> str | None:
    """Returns the night's date, unless it brought nothing."""
    lake, night, date = intake.lake, intake.night, intake.tonight
    is_first = not (lake.state.batches or lake.state.expired)
    has_input = intake.feed.has_files(lake, date)
    if intake.feed.is_dated and intake.is_named_by_date and (has_input or night.allow_empty):
        summary["late"] = catching_up.catch_up(intake, has_input)

    # A scheduler's retry must not undo an erasure, and has done nothing wrong by trying.
    name = intake.series.name_on(date)
    is_a_retry = intake.batch_on(date) is not None and intake.is_named_by_date
    is_erased = name in lake.state.erased or (date in lake.state.erased and not is_a_retry)
    if is_erased and not (night.replace or night.follow):
        lake.progress.warn(f"The batch {name!r} was erased, and stays so. --replace takes it in again.")
        summary["ingest"] = {"batch": name, "status": "erased"}
        return None
    if is_a_retry and not (has_input or night.replace):
        lake.progress.say(f"The batch {name!r} is in the lake, and its input has been moved away.")
        summary["ingest"] = {"batch": name, "status": "unchanged"}
        return date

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
        catching_up.warn_of_earlier_input(intake)
    return date if summary["ingest"]["batch"] in lake.state.batches else None


def _backfill(intake: Intake, days: list[str], summary: Summary) -> str | None:
    """Returns the last date that had input. One that is gone, or would expire at once, is not read."""
    lake = intake.lake
    lacking = set(intake.series.lacking(lake.state, days))
    wanted = [day for day in days if day in lacking or intake.batch_on(day)]
    read, tried = {}, set()
    for day in intake.days_to_keep(wanted, []):
        tried.add(day)
        try:
            read[day] = intake.ingest(day, intake.night.replace)
        except NoInputError as error:
            intake.note_failure(day, error)

    summary["days"] = [read[day] for day in sorted(read)]
    summary["skipped"] = [day for day in days if day not in tried]
    absent = [day for day, gap in intake.gaps.items() if gap.status == "missing"]
    summary["missing"] = sorted(day for day in absent if not intake.batch_on(day))
    if len(summary["missing"]) == len(days):
        intake.gaps.clear()
        raise InputError(f"There is no input for any date from {days[0]} to {days[-1]}. Check the path.")
    if summary["missing"]:
        lake.progress.warn(f"There is no input for {listed(summary['missing'])}.")
    if summary["skipped"]:
        reasons = "expired, erased, in another batch, or older than --keep allows"
        lake.progress.say(f"Skipped {listed(summary['skipped'])}, as {reasons}.")
    return max(read, default=None)


def _publish_apart_from_bad_late_dates(intake: Intake, asked: Refresh, summary: Summary) -> None:
    """A late batch may pass its own checks and yet spoil the model. The night then tries without it."""
    lake, before = intake.lake, intake.lake.state
    late = [each["batch"] for each in summary.get("late", ())]
    try:
        _publish(intake, asked, summary)
    except GateError as error:
        if set(late).isdisjoint(error.batches):
            raise
        lake.progress.warn(f"The gate stopped the model, so the night is tried without {listed(late)}.")
        lake.change(batches=before.batches, expired=before.expired, gaps=before.gaps, date=before.date)
        gated = catching_up.postpone(intake, late)
        summary["late"] = []
        # A lone late date is to blame if the rest passes. Its gap is stored only if that is published.
        postponed = dict(intake.gaps)
        intake.gaps.update(gated if len(late) == 1 else {})
        try:
            _publish(intake, asked, summary)
        except BaseException:
            intake.gaps = postponed
            raise


def _publish(intake: Intake, asked: Refresh, summary: Summary) -> None:
    """Expire and refresh, and commit all that the night changed."""
    lake, keep = intake.lake, intake.night.keep
    if asked.date is None and not lake.state.batches:
        _commit_gaps(intake)
        return
    summary["expire"] = None if keep is None else expiry.expire(lake, None, keep)
    summary["changed"] = _changed_days(intake)
    _remember_gaps(intake, has_expired=bool(summary["expire"] and summary["expire"]["expired"]))
    summary["refresh"] = refreshing.refresh(lake, asked)


def _remember_gaps(intake: Intake, has_expired: bool) -> None:
    """Once --keep is full, a date older than every batch is no longer wanted."""
    state = intake.lake.state
    oldest = min(intake.series.batches(state), default="") if has_expired else ""
    intake.lake.change(gaps={name: gap for name, gap in intake.all_gaps(state).items() if gap.date > oldest})


@contextmanager
def _all_or_nothing(intake: Intake, summary: Summary) -> Iterator[None]:
    lake = intake.lake
    lake.night = intake.tonight
    try:
        yield
    except BaseException as error:
        summary["kept"] = False
        if not lake.stored.pending:  # else its commit may yet have gone through
            with suppress(Exception):  # vacuum would get there too, and the first failure is the one to show
                delta_tables.discard_writes(lake.home, lake.state.writes.keys() - lake.stored.writes.keys())
                _record_failure(intake, error, has_ingested="ingest" in summary)
        raise


def _record_failure(intake: Intake, error: BaseException, has_ingested: bool) -> None:
    """So that `history` shows the gap, and later nights know what to try again."""
    lake, date = intake.lake, intake.tonight
    if isinstance(error, BusyError) or not intake.is_named_by_date:
        return
    # A first night that fails makes a lake only to remember its date, and a wrong path makes none.
    if not (lake.stored.number or (intake.feed.is_dated and intake.feed.could_be_quiet(lake, date))):
        return
    if not intake.night.from_date and date not in intake.gaps:
        # Once the date's input has been read, a later error is no fault of that input.
        intake.note_failure(date, PmivecError() if has_ingested else error)
    blamed = error.batches if isinstance(error, GateError) else []
    for day in intake.series.batches(lake.state):
        if intake.series.name_on(day) in blamed:
            intake.note_gated(day)
    _commit_gaps(intake)


def _commit_gaps(intake: Intake) -> None:
    """For a night that publishes nothing."""
    lake = intake.lake
    if (gaps := intake.all_gaps(lake.stored)) != lake.stored.gaps:
        lake.commit_apart("note gaps", gaps=gaps)


def _changed_days(intake: Intake) -> list[str]:
    """The live dates that were read from this feed, and whose files are no longer the same."""
    lake, feed = intake.lake, intake.feed
    if not feed.has_dated_paths:
        return []

    changed = []
    for day, batch in intake.series.batches(lake.state).items():
        if batch.files and day != intake.tonight:
            with suppress(InputError):
                paths, files = files_key(paths_of(feed.data_on(day)), feed.find(lake, day))
                if paths == batch.files[0] and files != batch.files[1]:
                    changed.append(day)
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
        usual = ("bad input", 2) if is_bad_input(error) else ("failed", 1)
        status, code = _OWN_CODES.get(type(error), usual)
        summary |= {"status": status, "exit_code": code, "error": str(error)}
        if isinstance(error, PmivecError):
            error.exit_code = code
        raise
    finally:
        summary["seconds"] = round(time.perf_counter() - started, 1)
