"""Before its own date, a night takes in the earlier ones that the lake lacks and would still keep.

Each is read and judged alone, so a bad one is left out and stops nothing else.
"""

from pmivec_spark.errors import BusyError, NoInputError, PmivecError
from pmivec_spark.lake.nights.night import Intake, Summary, listed
from pmivec_spark.lake.refresh import gate, refreshing
from pmivec_spark.lake.store import batch_dates, delta_tables
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.ledger import Gap
from pmivec_spark.model.model_files import open_record
from pmivec_spark.spark.failures import translated

# Only a query can tell whether a table has rows for a date, so without --keep it is asked for this long.
_DAYS_TO_ASK = 60


def catch_up(intake: Intake, has_input: bool) -> list[Summary]:
    """Returns what each date that came late brought. The other dates go into the intake's gaps."""
    late = {}
    earlier_gaps = intake.series.gaps(intake.lake.state)
    has_tried_a_postponed_date = False
    for day in intake.days_to_keep(_lacking_dates(intake), [intake.tonight] if has_input else []):
        earlier = earlier_gaps.get(day)
        if earlier and earlier.status == "postponed":
            if has_tried_a_postponed_date:
                intake.gaps[day] = earlier
                continue
            has_tried_a_postponed_date = True
        if summary := _take_in(intake, day, earlier):
            late[day] = summary
    return [late[day] for day in sorted(late)]


def report_gaps(intake: Intake) -> Summary:
    """Gives the earlier dates that are still `missing`, and those `left_out` with their statuses."""
    statuses = {day: gap.status for day, gap in sorted(intake.gaps.items()) if day != intake.tonight}
    missing = [day for day, status in statuses.items() if status == "missing"]
    left_out = {day: status for day, status in statuses.items() if status not in ("missing", "empty")}
    if missing:
        intake.lake.progress.warn(f"There is still no input for {listed(missing)}.")
    if left_out:
        dates = listed([f"{day} ({status})" for day, status in left_out.items()])
        intake.lake.progress.warn(
            f"Left out {dates}. Correct the input, or run that night again with --date."
        )
    return {"missing": missing, "left_out": left_out}


def _lacking_dates(intake: Intake) -> list[str]:
    """Those whose nights failed, and where it is safe, all since the first that this feed gave."""
    state, feed, series = intake.lake.state, intake.feed, intake.series
    days = set(series.gaps(state))
    given = [day for day, batch in series.batches(state).items() if feed.gave(day, batch)]
    if given and feed.has_disjoint_days:
        days.update(batch_dates.days_between(given[0], intake.tonight))
    if not feed.has_dated_paths and intake.night.keep is None:
        days.intersection_update(batch_dates.days_up_to(intake.tonight, _DAYS_TO_ASK))

    first = _first_date_after_manual_batches(intake)
    return series.lacking(state, sorted(day for day in days if first <= day < intake.tonight))


def _first_date_after_manual_batches(intake: Intake) -> str:
    """A batch that a person took from the feed's own table may hold any date before the next night's."""
    first = ""
    for name, batch in intake.lake.state.batches.items():  # in the order of their ingest
        if batch_dates.date_of(name, batch) is None and intake.feed.has_paths_of(batch):
            first = intake.tonight
        elif batch.date and first == intake.tonight:
            first = batch.date
    return first


def _take_in(intake: Intake, day: str, earlier: Gap | None) -> Summary | None:
    """None if the date stays out."""
    lake = intake.lake
    if earlier and _need_not_be_read(intake, earlier):
        intake.gaps[day] = earlier
        return None

    try:
        with translated():
            summary = intake.ingest(day, replace=False)
    except BusyError:
        raise
    except NoInputError as error:
        if earlier and earlier.status == "empty":  # it was accepted as such on its own night
            intake.gaps[day] = earlier
        else:
            intake.note_failure(day, error)
        return None
    except (PmivecError, OSError) as error:
        lake.progress.warn(f"The input of {day} was not taken in. {error}")
        intake.note_failure(day, error)
        return None

    name = summary["batch"]
    was_gated_before = earlier is not None and earlier.digest == lake.state.batches[name].digest
    if not was_gated_before and _passes_gate(lake, name):
        return summary
    intake.note_gated(day)
    _drop(lake, name)
    return None


def _need_not_be_read(intake: Intake, gap: Gap) -> bool:
    """Bad input is read again by each new night, since the fault may have been a flag's or the machine's."""
    if gap.status == "bad input" and intake.batch_on(intake.tonight) is None:
        return False
    return gap.input_key is not None and gap.input_key == intake.input_key(gap.date)


def _passes_gate(lake: LakeAccess, name: str) -> bool:
    """--force is for the night's own date, and does not reach a late one."""
    model = open_record(*lake.state.model(lake.home)) if lake.state.current else None
    judgement = gate.judge(lake, refreshing.settings_of(lake, model, cold=True), model, [name])
    if judgement.faults:
        lake.progress.warn(judgement.faults[name])
        return False
    lake.change(measures=judgement.measures)
    return True


def _drop(lake: LakeAccess, name: str) -> None:
    """Forget a batch that this night brought."""
    writes = lake.state.batches[name].writes
    lake.change(
        batches={each: batch for each, batch in lake.state.batches.items() if each != name},
        measures=[each for each in lake.state.measures if each["batch"] != name],
    )
    delta_tables.discard_writes(lake.home, writes)


def postpone(intake: Intake, names: list[str]) -> dict[str, Gap]:
    """Take late batches out again, for later nights to try one at a time.

    Returns the gaps that they would leave if they proved to be at fault.
    """
    if_at_fault = {}
    for name in names:
        batch = intake.lake.state.batches[name]
        assert batch.date
        if_at_fault[batch.date] = Gap(batch.date, "gated", batch.input_key, batch.digest)
        intake.gaps[batch.date] = Gap(batch.date, "postponed")
        _drop(intake.lake, name)
    return if_at_fault


def warn_of_earlier_input(intake: Intake) -> None:
    """A new lake does not look back past its first night."""
    day_before, _ = batch_dates.days_up_to(intake.tonight, 2)
    was_tried = intake.batch_on(day_before) or day_before in intake.gaps
    if intake.feed.has_dated_paths and not was_tried and intake.input_key(day_before):
        intake.lake.progress.warn(
            f"The lake starts on {intake.tonight}, but {day_before} has input too. "
            "--from takes in earlier dates."
        )
