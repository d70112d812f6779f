"""What a user asks of a night, and the taking in of one date."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pmivec_spark.errors import InputError, NoInputError, is_bad_input
from pmivec_spark.lake.counts import fading
from pmivec_spark.lake.ingest import batches
from pmivec_spark.lake.ingest.recounting import check_new_rows
from pmivec_spark.lake.nights.feed import Feed
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import DATE, MOST_DAYS, Series, days_between
from pmivec_spark.lake.store.ledger import Batch, Gap, State
from pmivec_spark.lake.upkeep import expiry

Summary = dict[str, Any]


@dataclass(frozen=True)
class Night:
    """The options of `nightly` that choose and keep batches. Those of the fit are in `Refresh`."""

    date: str | None = None
    from_date: str | None = None
    to_date: str | None = None
    batch: str | None = None
    replace: bool = False
    follow: bool = False
    keep: int | None = None
    allow_empty: bool = False

    def days(self) -> list[str]:
        yesterday = datetime.datetime.now(datetime.timezone.utc).date() - datetime.timedelta(days=1)
        if self.from_date is None:
            if self.to_date is not None:
                raise InputError("--to ends a range of dates. Add --from, or give --date instead.")
            return [fading.checked_date(yesterday if self.date is None else self.date, "--date")]
        if self.date or self.follow or DATE not in (self.batch or DATE):
            raise InputError(
                f"With --from, each date is a batch. Leave out --date, --follow and a --batch without {DATE}."
            )

        first = fading.checked_date(self.from_date, "--from")
        days = days_between(first, fading.checked_date(self.to_date or yesterday, "--to"))
        if days[:1] != [first]:
            raise InputError(f"--to must be from 0 to {MOST_DAYS - 1:,} days after --from. Check the dates.")
        return days


@dataclass
class Intake:
    """Takes dates into a lake during one night. `gaps` has the dates that it found it could not take."""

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
        return not self.night.follow and DATE in self.series.pattern

    def ingest(self, day: str, replace: bool) -> Summary:
        lake, night = self.lake, self.night
        if night.follow:
            name = night.batch
        else:
            name = self.series.name_on(day)
            leaving = self._too_old([day])
            others = {n: batch for n, batch in lake.state.batches.items() if n != name and n not in leaving}
            check_new_rows(self.feed, day, self.feed.find(lake, day), others, bool(night.batch))
        return batches.ingest(lake, self.feed.data_on(day), name, replace, night.follow, day)

    def days_to_keep(self, days: list[str], coming: list[str]) -> Iterator[str]:
        """Those of the days that --keep has room for, beside the dates that are `coming` after them.

        The caller takes each in before it asks for the next. They come oldest first, so that an original
        is read before its copy. A day that brings no batch leaves room, which goes to an older one.
        """
        with_files = [day for day in days if self.night.keep and self._seems_to_have_files(day)]
        too_old = self._too_old(with_files + coming)
        older = [day for day in days if self.series.name_on(day) in too_old]
        for day in [*(day for day in days if day not in older), *reversed(older)]:
            if self.series.name_on(day) not in self._too_old([day, *coming]):
                yield day

    def _seems_to_have_files(self, day: str) -> bool:
        try:
            return self.feed.has_files(self.lake, day)
        except (InputError, OSError):
            return False  # reading the day will name the fault

    def _too_old(self, days: list[str]) -> set[str]:
        """The names of the batches that --keep would expire if these days were added."""
        if self.night.keep is None:
            return set()
        unread = {self.series.name_on(day): Batch([], 0, None, {}, None, date=day) for day in days}
        new = {name: batch for name, batch in unread.items() if name not in self.lake.state.batches}
        return set(expiry.all_but_last(self.lake.state.batches | new, self.night.keep))

    def batch_on(self, day: str) -> Batch | None:
        return self.lake.state.batches.get(self.series.name_on(day))

    def input_key(self, day: str) -> str | None:
        """It changes when the day's files or the way to read them do. None if only reading can tell."""
        try:
            found = self.feed.find(self.lake, day)
            settings, _ = batches.settings_on(self.lake, day)
            return batches.input_key(found, settings)
        except (InputError, OSError):
            return None

    def note_failure(self, day: str, error: BaseException) -> Gap:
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
        if batch := self.batch_on(day):
            self.gaps[day] = Gap(day, "gated", batch.input_key, batch.digest)

    def all_gaps(self, state: State) -> dict[str, Gap]:
        """The lake's own and this night's, by the names of batches that it has not taken in or expired."""
        if not self.is_named_by_date:
            return state.gaps
        found = {self.series.name_on(day): gap for day, gap in self.gaps.items()}
        found = {name: gap for name, gap in found.items() if name not in state.expired}
        return {name: gap for name, gap in (state.gaps | found).items() if name not in state.batches}


def listed(days: list[str]) -> str:
    return ", ".join(days[:5]) + (f" and {len(days) - 5:,} more dates" if days[5:] else "")
