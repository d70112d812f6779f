"""A lake: exact counts in Delta, added and expired by the batch, and a history of models.

Settings are those of `pmivec_spark.train`. Every method is safe to run again after any failure,
starts Spark only if it has work for it, and returns a summary that can be written as JSON.
"""

from collections.abc import Callable
from typing import Any

from pmivec_spark import config as configuration
from pmivec_spark.job import Data, Job
from pmivec_spark.lake.ingest import batches
from pmivec_spark.lake.limits import Gate, Retention
from pmivec_spark.lake.nights.night import Night
from pmivec_spark.lake.nights.nightly import nightly, reporting
from pmivec_spark.lake.refresh import refreshing
from pmivec_spark.lake.refresh.changes import changes
from pmivec_spark.lake.refresh.refreshing import Refresh
from pmivec_spark.lake.store.access import LakeAccess, accessed
from pmivec_spark.lake.store.history import history
from pmivec_spark.lake.upkeep import erasing, expiry, repairs, vacuuming
from pmivec_spark.progress import Progress
from pmivec_spark.spark.hadoop import locate_on
from pmivec_spark.spark.session import active
from pmivec_spark.storage.locations import Location, PathLike, locate_stored

Summary = dict[str, Any]


class Lake:
    """The lake at `path`, which the first `ingest` makes. `pmivec_spark.load(path)` gives its model."""

    def __init__(self, path: PathLike, *, config: PathLike | None = None, quiet: bool = False) -> None:
        self._path, self._config, self._quiet = path, config, quiet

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
        return self._do(lambda lake: batches.ingest(lake, data, batch, replace, follow), settings, data)

    def expire(self, batch: str | None = None, *, keep: int | None = None) -> Summary:
        """Forget one batch, or all but the last `keep`."""
        return self._do(lambda lake: expiry.expire(lake, batch, keep))

    def erase(self, batch: str) -> Summary:
        """Forget a batch, fit anew without it, and delete every file and version that may hold its words."""
        return self._do(lambda lake: erasing.erase(lake, batch))

    def refresh(
        self, *, cold: bool = False, force: bool = False, max_drift: float | None = None,
        max_loss_rise: float | None = None, half_life: Any = None, date: str | None = None,
        **settings: Any,
    ) -> Summary:  # fmt: skip
        """Fit the counts from the current vectors and publish the result, unless the gate stops it."""
        asked = Refresh.of(Gate(max_drift, max_loss_rise, force), cold, half_life, date)
        return self._do(lambda lake: refreshing.refresh(lake, asked), settings)

    def nightly(
        self, data: Data, date: str | None = None, *, batch: str | None = None, replace: bool = False,
        follow: bool = False, keep: int | None = None, cold: bool = False, force: bool = False,
        max_drift: float | None = None, max_loss_rise: float | None = None, half_life: Any = None,
        from_date: str | None = None, to_date: str | None = None, allow_empty: bool = False, **settings: Any,
    ) -> Summary:  # fmt: skip
        """Ingest, expire and refresh, or do none. `date`, or yesterday, is the batch, and `{date}`."""
        with reporting(summary := Summary()):
            night = Night(date, from_date, to_date, batch, replace, follow, keep, allow_empty)
            asked = Refresh.of(Gate(max_drift, max_loss_rise, force), cold, half_life)
            nightly(self._job(settings), self._path, data, summary, night, asked)
        return summary

    def history(self) -> Summary:
        """The lake's settings, batches, gaps, versions and gated nights."""
        return history(self._home())

    def changes(self, old: int | None = None, new: int | str | None = None, *, top: int = 10) -> Summary:
        """How the version `new`, or the current one, differs from `old`, or the one before."""
        return changes(self._home(), old, new, top)

    def check(self, *, rebuild: bool = False) -> Summary:
        """Compare the totals and the Delta tables with the batches and the model. Repair what differs."""
        return self._do(lambda lake: repairs.check(lake, rebuild))

    def rollback(self, version: int) -> Summary:
        """Make an earlier version the current one. The counts stay as they are."""
        return self._do(lambda lake: repairs.rollback(lake, version))

    def compact(self) -> Summary:
        """Merge each followed table's changes, and remove expired rows from the counts table."""
        return self._do(repairs.compact)

    def vacuum(self, *, keep_versions: int = Retention.versions, hours: int = Retention.hours) -> Summary:
        """Delete older models, and the counts and the vectors that left the lake over `hours` ago."""
        return self._do(lambda lake: vacuuming.vacuum(lake, Retention(keep_versions, hours)))

    def _do(
        self, work: Callable[[LakeAccess], Summary], settings: Summary | None = None, data: Data | None = None
    ) -> Summary:
        with accessed(self._job(settings or {}), self._path, data) as lake:
            return work(lake)

    def _home(self) -> Location:
        return locate_on(spark, self._path) if (spark := active()) else locate_stored(self._path)

    def _job(self, settings: Summary) -> Job:
        return Job(configuration.given(self._config, settings), Progress(self._quiet))
