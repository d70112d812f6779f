"""Putting the gaps that a night found into the ledger, for `history` to show and later nights to retry."""

from pmivec_spark.errors import BusyError, GateError
from pmivec_spark.lake.nights.intake import Intake
from pmivec_spark.lake.store.ledger import Gap, State


def add_gaps_to_state(intake: Intake, has_expired: bool) -> None:
    """The gaps wait with the night's other changes, and are committed with them."""
    state = intake.lake.state
    gaps = _all_gaps(intake, state)
    if has_expired:
        # --keep is full, so a date that is older than every batch will never be wanted.
        oldest_date = min(intake.series.batches(state), default="")
        gaps = {name: gap for name, gap in gaps.items() if gap.date > oldest_date}
    intake.lake.change(gaps=gaps)


def commit_gaps(intake: Intake) -> None:
    """Commit the gaps and nothing else, for a night that publishes nothing."""
    lake = intake.lake
    gaps = _all_gaps(intake, lake.stored)
    if gaps != lake.stored.gaps:
        lake.commit_only("note gaps", gaps=gaps)


def commit_failure(intake: Intake, error: BaseException, has_ingested: bool) -> None:
    """Commit the gaps of a night that failed: its own date, and any that the gate blamed."""
    if isinstance(error, BusyError) or not intake.is_named_by_date or not _may_write_ledger(intake):
        return

    tonight = intake.tonight
    if not intake.night.from_date and tonight not in intake.gaps:
        if has_ingested:
            # The date's input has been read, so a later error is no fault of that input.
            intake.gaps[tonight] = Gap(tonight, "failed")
        else:
            intake.note_failure(tonight, error)

    if isinstance(error, GateError):
        for day in intake.series.batches(intake.lake.state):
            if intake.series.name_on(day) in error.batches:
                intake.note_gated(day)
    commit_gaps(intake)


def _may_write_ledger(intake: Intake) -> bool:
    """A first night that fails makes a lake only to remember its date, and a wrong path makes none."""
    if intake.lake.stored.number > 0:
        return True
    return intake.feed.is_dated and intake.feed.could_be_quiet(intake.lake, intake.tonight)


def _all_gaps(intake: Intake, state: State) -> dict[str, Gap]:
    """The state's gaps and this night's, by batch name, less those that a live batch has filled."""
    if not intake.is_named_by_date:
        return state.gaps
    gaps = dict(state.gaps)
    for day, gap in intake.gaps.items():
        name = intake.series.name_on(day)
        if name not in state.expired:
            gaps[name] = gap
    return {name: gap for name, gap in gaps.items() if name not in state.batches}
