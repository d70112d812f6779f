"""The nightly job: ingest, expire and refresh, all or nothing.

A night's steps are these:

1. Lock the lake, and read its ledger. From here on, changes to the lake's state wait in memory.
2. Take in the dates (taking_in.py): first any earlier ones that came late, and then the night's own. With
   --from, take in each date of the range instead. Each date's counts go into the counts table.
3. Expire all but the last --keep batches. This only changes the state in memory.
4. Refresh (lake/refresh/refreshing.py): the gate judges the new batches, the totals are brought up to date,
   a model is fitted, and the gate judges that. The totals and the model go into new folders.
5. Publish (lake/store/publishing.py), in three commits:
   a. A ledger entry names the new version as pending, together with every change that waits.
   b. One Delta commit replaces the rows of the vectors table. THIS IS THE COMMIT POINT.
   c. A ledger entry records that (b) was made, which spares readers a look at the Delta log.

So a night commits its batches, its expiries, its gaps, its totals and its model at one instant, 5b. Readers
take the pending entry for the truth exactly if they find that Delta commit. Whatever steps 2 and 4 wrote
means nothing until then, because no entry in force names it. A night that is killed before 5b leaves the
lake as it was, but for files that `vacuum` deletes. One that is killed after 5b is complete.

A night commits other ledger entries only in these cases, and none of them changes the live counts:

- A new lake gets a first entry with its settings and no batch, before any counts are written.
- If the current model is up to date, step 5 is left out. One entry then commits whatever waits, such as a
  new gap. If nothing waits, nothing is committed.
- If the gate stops the night, an entry records the reason and names the model as the candidate.
- If a stored batch proves to be damaged, an entry says so.
- If the night fails in any way, its new counts are deleted, and an entry records its dates as gaps, so
  that later nights try them again.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from pmivec_spark.errors import GateError, InputError
from pmivec_spark.job import Data, Job
from pmivec_spark.lake.nights import catching_up, gap_notes, taking_in
from pmivec_spark.lake.nights.feed import Feed
from pmivec_spark.lake.nights.intake import Intake
from pmivec_spark.lake.nights.night import Night, Summary, list_days
from pmivec_spark.lake.refresh import refreshing
from pmivec_spark.lake.refresh.refreshing import Refresh
from pmivec_spark.lake.store import delta_tables
from pmivec_spark.lake.store.access import open_for_writing
from pmivec_spark.lake.store.batch_dates import DATE
from pmivec_spark.lake.upkeep import expiry
from pmivec_spark.storage.locations import PathLike


def run_night(job: Job, path: PathLike, data: Data, night: Night, refresh: Refresh, summary: Summary) -> None:
    """`summary` is filled step by step, so that it also tells how far a night came that failed."""
    days = night.days()
    tonight = days[-1]
    summary["date"] = tonight
    feed = Feed(data, job.chosen.get("where"))
    _check_flags(night, feed)

    with open_for_writing(job, path, feed.data_on(tonight)) as lake:
        intake = Intake(lake, feed, night, tonight)
        with _all_or_nothing(intake, summary):
            if night.from_date:
                last_date_read = taking_in.take_in_range(intake, days, summary)
            else:
                last_date_read = taking_in.take_in_tonight(intake, summary)
            # Ages are taken at the last date that had input, so a night without any fades nothing.
            refresh = replace(refresh, date=last_date_read)
            _publish_with_or_without_late_dates(intake, refresh, summary)

    if "late" in summary:
        summary |= catching_up.report_gaps(intake)
    summary["status"] = _status(intake, last_date_read, summary)
    summary["exit_code"] = 0


def _check_flags(night: Night, feed: Feed) -> None:
    """A mistake in a later step's flags should not have to wait for the first steps."""
    if night.from_date and not feed.is_dated:
        raise InputError(
            f"With --from, every date would read the same rows. Put {DATE} in the input or in --where."
        )
    if night.keep is not None:
        expiry.check_keep(night.keep)


@contextmanager
def _all_or_nothing(intake: Intake, summary: Summary) -> Iterator[None]:
    """Within this block commits wait for the night's model. After a failure, only the gaps are committed."""
    lake = intake.lake
    lake.night_date = intake.tonight
    try:
        yield
    except BaseException as error:
        summary["kept"] = False
        # With a pending entry, the Delta commit may have gone through, so nothing may be deleted.
        if not lake.stored.pending:
            # The first failure is the one to show, and a vacuum deletes whatever this cannot.
            with suppress(Exception):
                delta_tables.discard_writes(lake.home, lake.state.writes.keys() - lake.stored.writes.keys())
                gap_notes.commit_failure(intake, error, has_ingested="ingest" in summary)
        raise


def _publish_with_or_without_late_dates(intake: Intake, refresh: Refresh, summary: Summary) -> None:
    """A late batch may pass its own checks and yet spoil the model. The night then tries without it."""
    lake = intake.lake
    before = lake.state
    late_names = [ingested["batch"] for ingested in summary.get("late", ())]
    try:
        _expire_refresh_and_publish(intake, refresh, summary)
    except GateError as error:
        if set(late_names).isdisjoint(error.batches):
            raise
        lake.progress.warn(
            f"The gate stopped the model, so the night is tried without {list_days(late_names)}."
        )
        # This undoes the first try's expiry, which made room for the late batches.
        lake.change(batches=before.batches, expired=before.expired, gaps=before.gaps, date=before.date)
        summary["late"] = []
        with catching_up.postponing(intake, late_names):
            _expire_refresh_and_publish(intake, refresh, summary)


def _expire_refresh_and_publish(intake: Intake, refresh: Refresh, summary: Summary) -> None:
    """These are steps 3 to 5."""
    lake = intake.lake
    is_lake_empty = refresh.date is None and not lake.state.batches
    if is_lake_empty:
        gap_notes.commit_gaps(intake)
        return

    summary["expire"] = None
    if intake.night.keep is not None:
        summary["expire"] = expiry.expire(lake, None, intake.night.keep)
    has_expired = bool(summary["expire"] and summary["expire"]["expired"])
    summary["changed"] = catching_up.report_changed_days(intake)
    gap_notes.add_gaps_to_state(intake, has_expired)

    # If the gate lets it, the refresh ends by publishing its model with all the changes that wait.
    summary["refresh"] = refreshing.refresh(lake, refresh)


def _status(intake: Intake, last_date_read: str | None, summary: Summary) -> str:
    """The status of a night that did not fail is published, unchanged or empty."""
    status = summary["refresh"]["status"] if "refresh" in summary else "unchanged"
    gap = intake.gaps.get(intake.tonight)
    if status == "unchanged" and last_date_read is None and gap and gap.status == "empty":
        return "empty"
    return status
