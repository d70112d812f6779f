"""`Intake`, which ingests single dates during a night, and keeps track of those that it could not take."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pmivec_spark.errors import InputError, NoInputError, is_bad_input
from pmivec_spark.lake.ingest import batches, origins
from pmivec_spark.lake.ingest.reading import settings_on
from pmivec_spark.lake.nights.feed import Feed
from pmivec_spark.lake.nights.night import Night, Summary
from pmivec_spark.lake.nights.recounting import refuse_recounted_rows
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import DATE, Series
from pmivec_spark.lake.store.ledger import Batch, Gap
from pmivec_spark.lake.upkeep import expiry


@dataclass
class Intake:
    """`tonight` is the night's date, or a backfill's last. `gaps` has what this night found, by date."""

    lake: LakeAccess
    feed: Feed
    night: Night
    tonight: str
    gaps: dict[str, Gap] = field(default_factory=dict)

    @property
    def series(self) -> Series:
        return Series.of(self.night.batch or DATE, self.tonight)

    @property
    def is_named_by_date(self) -> bool:
        """Whether each date is a batch of its own. Only then can a date be late, or be a gap."""
        return not self.night.follow and DATE in self.series.pattern

    def batch_on(self, day: str) -> Batch | None:
        return self.lake.state.batches.get(self.series.name_on(day))

    def ingest(self, day: str, replace: bool) -> Summary:
        data = self.feed.data_on(day)
        if self.night.follow:
            return batches.ingest(self.lake, data, self.night.batch, replace, follow=True, date=day)

        name = self.series.name_on(day)
        staying = self.lake.state.batches_without(name, *self._would_expire([day]))
        inputs = self.feed.find(self.lake, day)
        refuse_recounted_rows(self.feed, day, inputs, staying, has_batch_flag=bool(self.night.batch))
        return batches.ingest(self.lake, data, name, replace, follow=False, date=day)

    def days_worth_reading(self, days: list[str], coming: list[str]) -> Iterator[str]:
        """Those of the days that --keep has room for, beside the dates that are `coming` after them.

        The caller takes each in before it asks for the next. They come oldest first, so that an original
        is read before its copy. A day that brings no batch leaves room, which goes to an older one.
        """
        days_with_files = [day for day in days if self._seems_to_have_files(day)] if self.night.keep else []
        crowded_out = self._would_expire(days_with_files + coming)
        first_choices = [day for day in days if self.series.name_on(day) not in crowded_out]
        reserves = [day for day in reversed(days) if self.series.name_on(day) in crowded_out]
        for day in first_choices + reserves:
            if self.series.name_on(day) not in self._would_expire([day, *coming]):
                yield day

    def input_key(self, day: str) -> str | None:
        """A key that changes when the day's files or the way to read them do. None if there is none."""
        try:
            inputs = self.feed.find(self.lake, day)
            settings, _ = settings_on(self.lake, day)
            return origins.input_key(inputs, settings.input)
        except (InputError, OSError):
            return None

    def note_failure(self, day: str, error: BaseException) -> Gap:
        """Note the day as a gap, with the status that the error of its ingest implies."""
        if isinstance(error, NoInputError):
            is_accepted = self.night.allow_empty and self.feed.could_be_quiet(self.lake, day)
            gap = Gap(day, "empty" if is_accepted else "missing", self.input_key(day))
        elif is_bad_input(error):
            gap = Gap(day, "bad input", self.input_key(day))
        else:
            gap = Gap(day, "failed")
        self.gaps[day] = gap
        return gap

    def note_gated(self, day: str) -> None:
        batch = self.batch_on(day)
        if batch:
            self.gaps[day] = Gap(day, "gated", batch.input_key, batch.digest)

    def _seems_to_have_files(self, day: str) -> bool:
        try:
            return self.feed.has_files(self.lake, day)
        except (InputError, OSError):
            # Reading the day will name the fault.
            return False

    def _would_expire(self, days: list[str]) -> set[str]:
        """The names of the batches that --keep would expire if these days were added."""
        if self.night.keep is None:
            return set()
        all_batches = dict(self.lake.state.batches)
        for day in days:
            stand_in = Batch(writes=[], digest=0, input_key=None, figures={}, weight_column=None, date=day)
            all_batches.setdefault(self.series.name_on(day), stand_in)
        return set(expiry.all_but_last(all_batches, self.night.keep))
