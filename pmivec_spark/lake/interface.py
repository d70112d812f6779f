"""`Lake`, which has a method for each of a lake's commands. The command line calls the same methods.

Each method imports the code that does its work. So `history`, `changes` and the loading of a lake's model
never import pyspark, and they work where it is not installed.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from pmivec_spark import config as configuration
from pmivec_spark.lake.limits import GateLimits, Retention

if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager

    from pmivec_spark.job import Data, Job
    from pmivec_spark.lake.store.access import LakeAccess
    from pmivec_spark.storage.locations import Location, PathLike

Summary = dict[str, Any]


class Lake:
    """The lake at `path`, which the first `ingest` makes. `pmivec_spark.load(path)` gives its model.

    Settings are those of `pmivec_spark.train`. Every method is safe to run again after any failure,
    starts Spark only if it has work for it, and returns a summary that can be written as JSON.
    """

    def __init__(self, path: PathLike, *, config: PathLike | None = None, quiet: bool = False) -> None:
        self._path = path
        self._config = config
        self._quiet = quiet

    def ingest(
        self,
        data: Data,
        batch: str | None = None,
        *,
        replace: bool = False,
        follow: bool = False,
        **settings: Any,
    ) -> Summary:
        """Add a named batch. With `follow`, `data` is a Delta table, and each call takes its changes."""
        from pmivec_spark.lake.ingest import batches

        with self._open_for_writing(settings, data) as lake:
            return batches.ingest(lake, data, batch, replace=replace, follow=follow)

    def expire(self, batch: str | None = None, *, keep: int | None = None) -> Summary:
        """Forget one batch, or all but the last `keep`."""
        from pmivec_spark.lake.upkeep import expiry

        with self._open_for_writing() as lake:
            return expiry.expire(lake, batch, keep)

    def erase(self, batch: str) -> Summary:
        """Forget a batch, fit anew without it, and delete every file and version that may hold its words."""
        from pmivec_spark.lake.upkeep import erasing

        with self._open_for_writing() as lake:
            return erasing.erase(lake, batch)

    def refresh(
        self,
        *,
        cold: bool = False,
        force: bool = False,
        max_drift: float | None = None,
        max_loss_rise: float | None = None,
        half_life: Any = None,
        date: str | None = None,
        **settings: Any,
    ) -> Summary:
        """Fit the counts from the current vectors and publish the result, unless the gate stops it."""
        from pmivec_spark.lake.refresh import refreshing

        gate = GateLimits(max_drift, max_loss_rise, force)
        refresh = refreshing.Refresh.of(gate, cold, half_life, date)
        with self._open_for_writing(settings) as lake:
            return refreshing.refresh(lake, refresh)

    def nightly(
        self,
        data: Data,
        date: str | None = None,
        *,
        batch: str | None = None,
        replace: bool = False,
        follow: bool = False,
        keep: int | None = None,
        cold: bool = False,
        force: bool = False,
        max_drift: float | None = None,
        max_loss_rise: float | None = None,
        half_life: Any = None,
        from_date: str | None = None,
        to_date: str | None = None,
        allow_empty: bool = False,
        **settings: Any,
    ) -> Summary:
        """Ingest, expire and refresh, or else change nothing.

        `date`, which is yesterday by default, names the batch and stands for `{date}` in `data` and `where`.
        """
        from pmivec_spark.lake.nights.night import Night
        from pmivec_spark.lake.nights.nightly import run_night
        from pmivec_spark.lake.nights.outcome import noting_outcome
        from pmivec_spark.lake.refresh.refreshing import Refresh

        night = Night(
            date=date,
            from_date=from_date,
            to_date=to_date,
            batch=batch,
            replace=replace,
            follow=follow,
            keep=keep,
            allow_empty=allow_empty,
        )
        summary: Summary = {"status": "failed", "date": date}
        try:
            with noting_outcome(summary):
                job = self._new_job(settings)
                gate = GateLimits(max_drift, max_loss_rise, force)
                run_night(job, self._path, data, night, Refresh.of(gate, cold, half_life), summary)
        finally:
            self._report_night(summary)
        return summary

    def history(self) -> Summary:
        """List the lake's settings, batches, gaps, versions and gated nights."""
        from pmivec_spark.lake.store.history import read_history

        return read_history(self._locate_for_reading())

    def changes(self, old: int | None = None, new: int | str | None = None, *, top: int = 10) -> Summary:
        """Compare the version `new`, or the current one, with `old`, or the one before it."""
        from pmivec_spark.lake.refresh.changes import compare_versions

        return compare_versions(self._locate_for_reading(), old, new, top)

    def check(self, *, rebuild: bool = False) -> Summary:
        """Compare the totals and the Delta tables with the batches and the model. Repair what differs."""
        from pmivec_spark.lake.upkeep import repairs

        with self._open_for_writing() as lake:
            return repairs.check(lake, rebuild)

    def rollback(self, version: int) -> Summary:
        """Make an earlier version the current one. The counts stay as they are."""
        from pmivec_spark.lake.upkeep import rollbacks

        with self._open_for_writing() as lake:
            return rollbacks.roll_back(lake, version)

    def compact(self) -> Summary:
        """Merge each followed table's changes, and remove expired rows from the counts table."""
        from pmivec_spark.lake.upkeep import compacting

        with self._open_for_writing() as lake:
            return compacting.compact(lake)

    def vacuum(self, *, keep_versions: int = Retention.versions, hours: int = Retention.hours) -> Summary:
        """Delete older models, and the counts and the vectors that left the lake over `hours` ago."""
        from pmivec_spark.lake.upkeep import vacuuming

        with self._open_for_writing() as lake:
            return vacuuming.vacuum(lake, Retention(keep_versions, hours))

    def _open_for_writing(
        self, settings: dict[str, Any] | None = None, data: Data | None = None
    ) -> AbstractContextManager[LakeAccess]:
        from pmivec_spark.lake.store.access import open_for_writing

        return open_for_writing(self._new_job(settings or {}), self._path, data)

    def _locate_for_reading(self) -> Location:
        """If the program has a Spark session, the path has that session's meaning and credentials."""
        from pmivec_spark.storage.locations import locate_stored

        may_have_session = sys.modules.get("pyspark") is not None
        if may_have_session:
            from pmivec_spark.spark.hadoop import locate_on
            from pmivec_spark.spark.session import active

            spark = active()
            if spark is not None:
                return locate_on(spark, self._path)
        return locate_stored(self._path)

    def _new_job(self, settings: dict[str, Any]) -> Job:
        from pmivec_spark.job import Job
        from pmivec_spark.progress import Progress

        return Job(configuration.given(self._config, settings), Progress(self._quiet))

    def _report_night(self, summary: Summary) -> None:
        """Called when a night ends, however it ends. A Python caller gets the summary or the error."""


class CommandLineLake(Lake):
    """A `Lake` whose settings come from the command line's job. It is not part of the public interface.

    `new_job` is called only by a command that writes, and within a night, so that a mistake in a flag
    is in the night's summary. `report_night` gets that summary even if the night fails.
    """

    def __init__(
        self, path: PathLike, new_job: Callable[[], Job], report_night: Callable[[Summary], None]
    ) -> None:
        super().__init__(path)
        self._job_factory = new_job
        self._night_reporter = report_night

    def _new_job(self, settings: dict[str, Any]) -> Job:
        return self._job_factory()

    def _report_night(self, summary: Summary) -> None:
        self._night_reporter(summary)
