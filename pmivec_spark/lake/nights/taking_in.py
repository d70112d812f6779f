"""The second step of a night: taking in its own date, or each date of a backfill.

Both functions add what they did to the night's summary, and return the last date that had input, or None.
"""

from pmivec_spark.errors import InputError, NoInputError
from pmivec_spark.lake.nights import catching_up
from pmivec_spark.lake.nights.intake import Intake
from pmivec_spark.lake.nights.night import Summary, list_days


def take_in_tonight(intake: Intake, summary: Summary) -> str | None:
    """Take in any earlier dates that came late, and then the night's own."""
    lake = intake.lake
    night = intake.night
    date = intake.tonight
    is_first_night = not lake.state.has_had_batches
    has_files = intake.feed.has_files(lake, date)
    # A night that is about to fail for lack of input would only throw the late dates away.
    can_succeed = has_files or night.allow_empty
    if intake.feed.is_dated and intake.is_named_by_date and can_succeed:
        summary["late"] = catching_up.take_in_late_dates(intake, has_files)

    # A scheduler's retry must not undo an erasure, and has done nothing wrong by trying.
    name = intake.series.name_on(date)
    is_retry = intake.is_named_by_date and intake.batch_on(date) is not None
    is_erased = name in lake.state.erased or (date in lake.state.erased and not is_retry)
    if is_erased and not (night.replace or night.follow):
        lake.progress.warn(f"The batch {name!r} was erased, and stays so. --replace takes it in again.")
        summary["ingest"] = {"batch": name, "status": "erased"}
        return None
    if is_retry and not (has_files or night.replace):
        lake.progress.say(f"The batch {name!r} is in the lake, and its input has been moved away.")
        summary["ingest"] = {"batch": name, "status": "unchanged"}
        return date

    try:
        summary["ingest"] = intake.ingest(date, night.replace)
    except NoInputError as error:
        _accept_as_empty(intake, error)
        summary["ingest"] = {"batch": name, "status": "empty"}
        return None

    if is_first_night:
        catching_up.warn_of_earlier_input(intake)
    is_in_lake = summary["ingest"]["batch"] in lake.state.batches
    return date if is_in_lake else None


def _accept_as_empty(intake: Intake, error: NoInputError) -> None:
    """The night goes on without input only with --allow-empty, and only if nothing points to a fault."""
    gap = intake.note_failure(intake.tonight, error)
    if gap.status != "empty":
        hint = "" if intake.night.allow_empty else " For a day with no business, add --allow-empty."
        raise NoInputError(f"{error}{hint}") from error
    intake.lake.progress.say(f"There is no input for {intake.tonight}.")


def take_in_range(intake: Intake, days: list[str], summary: Summary) -> str | None:
    """Take in a backfill's days, but for those that were expired or erased, or that would expire at once."""
    lake = intake.lake
    lacking = set(intake.series.lacking_days(lake.state, days))
    wanted = [day for day in days if day in lacking or intake.batch_on(day)]
    tried = set()
    ingested = {}
    for day in intake.days_worth_reading(wanted, coming=[]):
        tried.add(day)
        try:
            ingested[day] = intake.ingest(day, intake.night.replace)
        except NoInputError as error:
            intake.note_failure(day, error)

    skipped = [day for day in days if day not in tried]
    without_input = [day for day, gap in intake.gaps.items() if gap.status == "missing"]
    missing = sorted(day for day in without_input if not intake.batch_on(day))
    summary.update(days=[ingested[day] for day in sorted(ingested)], skipped=skipped, missing=missing)

    if len(missing) == len(days):
        # The path is most likely wrong, so these dates are not remembered as gaps.
        intake.gaps.clear()
        raise InputError(f"There is no input for any date from {days[0]} to {days[-1]}. Check the path.")
    if missing:
        lake.progress.warn(f"There is no input for {list_days(missing)}.")
    if skipped:
        reasons = "expired, erased, in another batch, or older than --keep allows"
        lake.progress.say(f"Skipped {list_days(skipped)}, as {reasons}.")
    return max(ingested, default=None)
