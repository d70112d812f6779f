"""Before its own date, a night takes in the earlier ones that the lake lacks and would still keep.

Each is read and judged alone, so a bad one is left out and stops nothing else. It is not read again until its
files change.
"""

from ..errors import BusyError, NoInputError, PmivecError
from ..model.loading import open_record
from ..spark.failures import translated
from ..storage import batch_dates
from . import gate, refreshing, tables
from .access import LakeAccess
from .night import Intake, Summary, listed

# Only a query can tell whether a table has rows for a date, so without --keep it is asked for this long.
_DAYS_TO_ASK = 60


def catch_up(intake: Intake, tonight: str, has_input: bool) -> Summary:
    """Gives the dates that came `late`, those still `missing`, and those `left_out`, with their statuses."""
    late, gaps = [], {}
    # The newest go first, so that once --keep is full no older date is read only to expire.
    for day in reversed(_lacking_dates(intake, tonight)):
        if day in intake.too_old([day, tonight] if has_input else [day]):
            break
        if summary := _take_in(intake, day):
            late.append(summary)
        else:
            gaps[day] = intake.gaps[day].status

    missing = sorted(day for day, status in gaps.items() if status == "missing")
    left_out = {day: gaps[day] for day in sorted(gaps) if gaps[day] not in ("missing", "empty")}
    if missing:
        intake.lake.progress.warn(f"There is still no input for {listed(missing)}.")
    if left_out:
        dates = listed([f"{day} ({status})" for day, status in left_out.items()])
        intake.lake.progress.warn(
            f"Left out {dates}. Correct the input, or run that night again with --date."
        )
    return {"late": late[::-1], "missing": missing, "left_out": left_out}


def _lacking_dates(intake: Intake, tonight: str) -> list[str]:
    """Those whose nights failed, and where it is safe, all since the first that this feed gave."""
    state, feed = intake.lake.state, intake.feed
    days = set(state.gaps)
    given = [day for day in batch_dates.nightly_dates(state) if feed.gave(day, state.batches[day])]
    if given and feed.has_disjoint_days:
        days.update(batch_dates.days_between(given[0], tonight))
    if not feed.has_dated_paths and intake.night.keep is None:
        days.intersection_update(batch_dates.days_between("0001-01-01", tonight)[-_DAYS_TO_ASK:])
    return batch_dates.lacking(state, sorted(day for day in days if day < tonight))


def _take_in(intake: Intake, day: str) -> Summary | None:
    """None if the date stays out."""
    lake, earlier = intake.lake, intake.lake.state.gaps.get(day)
    if earlier and earlier.input_key and earlier.input_key == intake.input_key(day):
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

    batch = lake.state.batches[day]
    was_gated_before = earlier is not None and earlier.digest == batch.digest
    if not was_gated_before and _passes_gate(lake, day):
        return summary
    intake.note_gated(day)
    lake.change(batches={name: each for name, each in lake.state.batches.items() if name != day})
    tables.discard_writes(lake.home, batch.writes)
    return None


def _passes_gate(lake: LakeAccess, day: str) -> bool:
    """--force is for the night's own date, and does not reach a late one."""
    model = open_record(*lake.state.model(lake.home)) if lake.state.current else None
    judgement = gate.judge(lake, refreshing.settings_of(lake, model, cold=True), model, [day])
    if judgement.faults:
        lake.progress.warn(judgement.faults[day])
        return False
    lake.change(measures=judgement.measures)
    return True


def warn_of_earlier_input(intake: Intake, tonight: str) -> None:
    """A new lake does not look back past its first night."""
    day_before = batch_dates.days_between("0001-01-01", tonight)[-2]
    was_tried = day_before in intake.lake.state.batches or day_before in intake.gaps
    if intake.feed.has_dated_paths and not was_tried and intake.input_key(day_before):
        intake.lake.progress.warn(
            f"The lake starts on {tonight}, but {day_before} has input too. --from takes in earlier dates."
        )
