"""A night's look back at earlier dates: it takes in those that came late, and reports on the others.

Each late date is read and judged alone, so a bad one is left out and stops nothing else.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pmivec_spark.errors import BusyError, InputError, NoInputError, PmivecError
from pmivec_spark.lake.nights.intake import Intake
from pmivec_spark.lake.nights.night import Summary, list_days
from pmivec_spark.lake.refresh import gate
from pmivec_spark.lake.refresh.refresh_settings import refresh_settings_of
from pmivec_spark.lake.store import batch_dates, delta_tables
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.ledger import Gap
from pmivec_spark.spark.failures import explaining_failures

# Only a query can tell whether a table has rows for a date, so without --keep it is asked for this long.
_DAYS_TO_QUERY = 60


def take_in_late_dates(intake: Intake, has_input_tonight: bool) -> list[Summary]:
    """Returns the summary of each date that came in. The other lacking dates go into the intake's gaps."""
    recorded_gaps = intake.series.gaps(intake.lake.state)
    coming = [intake.tonight] if has_input_tonight else []
    ingested = {}
    has_tried_postponed_date = False
    for day in intake.days_worth_reading(_lacking_dates(intake), coming):
        gap = recorded_gaps.get(day)
        # Postponed dates spoiled a model together, so one is tried each night to find the one to blame.
        if gap and gap.status == "postponed":
            if has_tried_postponed_date:
                intake.gaps[day] = gap
                continue
            has_tried_postponed_date = True
        summary = _try_late_date(intake, day, gap)
        if summary:
            ingested[day] = summary
    return [ingested[day] for day in sorted(ingested)]


def _lacking_dates(intake: Intake) -> list[str]:
    """The dates whose nights failed and, where it is safe, all others since this feed's first batch."""
    state = intake.lake.state
    feed = intake.feed
    days = set(intake.series.gaps(state))
    days_from_feed = [day for day, batch in intake.series.batches(state).items() if feed.gave(day, batch)]
    if days_from_feed and feed.has_disjoint_days:
        days.update(batch_dates.days_between(days_from_feed[0], intake.tonight))
    if not feed.has_dated_paths and intake.night.keep is None:
        days.intersection_update(batch_dates.days_up_to(intake.tonight, _DAYS_TO_QUERY))

    first = _first_date_after_manual_batches(intake)
    earlier_days = sorted(day for day in days if first <= day < intake.tonight)
    return intake.series.lacking_days(state, earlier_days)


def _first_date_after_manual_batches(intake: Intake) -> str:
    """A batch that a person took from the feed's own table may hold any date before the next night's.

    Returns that night's date, or the empty string, which sorts before all dates, if there is no such batch.
    """
    first = ""
    # The batches are in the order of their ingest.
    for name, batch in intake.lake.state.batches.items():
        is_manual = batch_dates.date_of(name, batch) is None and intake.feed.has_paths_of(batch)
        if is_manual:
            first = intake.tonight
        elif batch.date and first == intake.tonight:
            first = batch.date
    return first


def _try_late_date(intake: Intake, day: str, gap: Gap | None) -> Summary | None:
    """Ingest and judge the day, whose `gap` the ledger may have. Returns None if the day stays out."""
    if gap and _would_fail_again(intake, gap):
        intake.gaps[day] = gap
        return None
    summary = _ingest_or_note_gap(intake, day, gap)
    if summary is None:
        return None

    lake = intake.lake
    name = summary["batch"]
    was_gated_before = gap is not None and gap.digest == lake.state.batches[name].digest
    if was_gated_before or not _passes_gate(lake, name):
        intake.note_gated(day)
        _drop_batch(lake, name)
        return None
    return summary


def _would_fail_again(intake: Intake, gap: Gap) -> bool:
    """Whether the input is just as it was when it was turned down, and so need not be read."""
    # Each new night reads bad input again, since the fault may have been a flag's or the machine's.
    is_new_night = intake.batch_on(intake.tonight) is None
    if gap.status == "bad input" and is_new_night:
        return False
    return gap.input_key is not None and gap.input_key == intake.input_key(gap.date)


def _ingest_or_note_gap(intake: Intake, day: str, gap: Gap | None) -> Summary | None:
    try:
        with explaining_failures():
            return intake.ingest(day, replace=False)
    except BusyError:
        raise
    except NoInputError as error:
        if gap and gap.status == "empty":
            # Its own night accepted it as empty, and that stands.
            intake.gaps[day] = gap
        else:
            intake.note_failure(day, error)
    except (PmivecError, OSError) as error:
        intake.lake.progress.warn(f"The input of {day} was not taken in. {error}")
        intake.note_failure(day, error)
    return None


def _passes_gate(lake: LakeAccess, name: str) -> bool:
    """--force is for the night's own date, and does not reach a late one."""
    model = lake.open_current_model()
    settings = refresh_settings_of(lake, model, cold=True)
    judgement = gate.judge(lake, settings, model, only=[name])
    if judgement.faults:
        lake.progress.warn(judgement.faults[name])
        return False
    lake.change(measures=judgement.measures)
    return True


def _drop_batch(lake: LakeAccess, name: str) -> None:
    """Forget a batch that this night brought, and delete its counts."""
    writes = lake.state.batches[name].writes
    lake.change(
        batches=lake.state.batches_without(name),
        measures=[measures for measures in lake.state.measures if measures["batch"] != name],
    )
    delta_tables.discard_writes(lake.home, writes)


@contextmanager
def postponing(intake: Intake, names: list[str]) -> Iterator[None]:
    """Take late batches out again, for a block that tries to publish without them.

    Later nights try them one at a time. But a lone late batch is to blame if the block succeeds, so it is
    then stored as gated.
    """
    postponed = {}
    for name in names:
        batch = intake.lake.state.batches[name]
        assert batch.date
        postponed[batch.date] = Gap(batch.date, "postponed")
        if len(names) == 1:
            intake.note_gated(batch.date)
        else:
            intake.gaps[batch.date] = postponed[batch.date]
        _drop_batch(intake.lake, name)
    try:
        yield
    except BaseException:
        intake.gaps.update(postponed)
        raise


def report_gaps(intake: Intake) -> Summary:
    """Warn of and return the earlier dates that are still `missing`, and those `left_out`, with statuses."""
    statuses = {day: gap.status for day, gap in sorted(intake.gaps.items()) if day != intake.tonight}
    missing = [day for day, status in statuses.items() if status == "missing"]
    left_out = {day: status for day, status in statuses.items() if status not in ("missing", "empty")}
    progress = intake.lake.progress
    if missing:
        progress.warn(f"There is still no input for {list_days(missing)}.")
    if left_out:
        dates = list_days([f"{day} ({status})" for day, status in left_out.items()])
        progress.warn(f"Left out {dates}. Correct the input, or run that night again with --date.")
    return {"missing": missing, "left_out": left_out}


def report_changed_days(intake: Intake) -> list[str]:
    """Warn of and return the live dates whose files have changed since this feed gave them."""
    lake = intake.lake
    if not intake.feed.has_dated_paths:
        return []

    changed = []
    for day, batch in intake.series.batches(lake.state).items():
        # Files that have since been moved away have not changed.
        with suppress(InputError):
            if day != intake.tonight and intake.feed.has_changed_since(lake, day, batch):
                changed.append(day)
    if changed:
        cure = f"Take them in with --from {min(changed)} --replace in place of --date."
        lake.progress.warn(f"The files of {list_days(changed)} changed after they were read. {cure}")
    return changed


def warn_of_earlier_input(intake: Intake) -> None:
    """A new lake does not look back past its first night, so that night says if there is more to take."""
    day_before, _ = batch_dates.days_up_to(intake.tonight, 2)
    was_tried = intake.batch_on(day_before) is not None or day_before in intake.gaps
    if intake.feed.has_dated_paths and not was_tried and intake.input_key(day_before):
        intake.lake.progress.warn(
            f"The lake starts on {intake.tonight}, but {day_before} has input too. "
            "--from takes in earlier dates."
        )
