"""The dates of a lake's batches, by which they fade and expire, and the dates that the lake lacks.

Every date is a string such as 2026-01-31, so dates sort as text.
"""

import datetime
import re
from contextlib import suppress
from dataclasses import dataclass

from pmivec_spark.lake.store.ledger import Batch, Gap, State

# A night fills its date in for this, in the input's paths, in --where and in --batch.
DATE = "{date}"
# This is the longest backfill, and the furthest that a night looks back for gaps.
MOST_DAYS = 3660
_DAY_IN_NAME = re.compile(r"(?P<year>\d{4})-?(?P<month>\d\d)-?(?P<day>\d\d)")
_MONTH_IN_NAME = re.compile(r"(?P<year>\d{4})-(?P<month>\d\d)\b")


def date_of(name: str, batch: Batch) -> str | None:
    """The date that the batch's name starts with, or else its night's. A followed table has none."""
    if batch.source:
        return None
    match = _DAY_IN_NAME.match(name) or _MONTH_IN_NAME.match(name)
    if match:
        parts = {part: int(digits) for part, digits in match.groupdict().items()}
        with suppress(ValueError):  # Digits such as 20261399 are no date.
            return datetime.date(parts["year"], parts["month"], parts.get("day", 1)).isoformat()
    return batch.date


def fill_date(where: str | None, day: str | None) -> str | None:
    """The filter with the day in place of `{date}`. An ingest by hand has no day to fill in."""
    if where and day:
        return where.replace(DATE, day)
    return where


def days_between(first: str, last: str) -> list[str]:
    """The days from `first` to `last`, with both. A longer range than `MOST_DAYS` loses its start."""
    span = datetime.date.fromisoformat(last) - datetime.date.fromisoformat(first)
    return days_up_to(last, min(span.days + 1, MOST_DAYS))


def days_up_to(last: str, count: int) -> list[str]:
    """This many days, oldest first and ending with `last`, unless the calendar begins before that."""
    end = datetime.date.fromisoformat(last).toordinal()
    start = max(end - count + 1, 1)
    return [str(datetime.date.fromordinal(day)) for day in range(start, end + 1)]


@dataclass(frozen=True)
class Series:
    """The batches that one nightly job names after their dates, with a `pattern` such as shop-{date}."""

    pattern: str

    @classmethod
    def of(cls, name: str, date: str) -> "Series":
        """The series of a batch's name. A scheduler may have filled the date into the name itself."""
        if DATE in name:
            return cls(name)
        return cls(name.replace(date, DATE))

    def name_on(self, day: str) -> str:
        return self.pattern.replace(DATE, day)

    def batches(self, state: State) -> dict[str, Batch]:
        """The series' live batches by their dates, oldest first."""
        by_date = {
            batch.date: batch
            for name, batch in state.batches.items()
            if batch.date and name == self.name_on(batch.date) and not batch.source
        }
        return dict(sorted(by_date.items()))

    def gaps(self, state: State) -> dict[str, Gap]:
        """The series' gaps that the ledger records, by their dates."""
        return {gap.date: gap for name, gap in state.gaps.items() if name == self.name_on(gap.date)}

    def lacking_days(self, state: State, days: list[str]) -> list[str]:
        """Those of the days that no batch stands for, and that were neither expired nor erased."""
        covered = {*state.batches, *state.expired, *state.erased}
        # A job with names of its own may share the lake with other jobs, whose dates are not its own.
        if self.pattern == DATE:
            dates = (date_of(name, batch) for name, batch in state.batches.items())
            covered.update(date for date in dates if date)
        return [day for day in days if covered.isdisjoint(self._names_that_cover(day))]

    def _names_that_cover(self, day: str) -> tuple[str, ...]:
        """A batch named 2026-01 stands for every day of its month."""
        month = day.rpartition("-")[0]
        return self.name_on(day), day, month


def find_gaps(state: State) -> dict[str, Gap]:
    """Each date that is lacking between two nights, or whose own night failed, by its batch's name."""
    gaps = {}
    for series in _all_series(state):
        recorded = series.gaps(state)
        days = set(recorded)
        batch_days = list(series.batches(state))
        if batch_days:
            days.update(days_between(batch_days[0], batch_days[-1]))
        for day in series.lacking_days(state, sorted(days)):
            gaps[series.name_on(day)] = recorded.get(day, Gap(day, "missing"))
    return gaps


def _all_series(state: State) -> list[Series]:
    """The series of every batch and gap that has its night's date in its name."""
    dated_names = [(name, batch.date) for name, batch in state.batches.items()]
    dated_names += [(name, gap.date) for name, gap in state.gaps.items()]
    patterns = {Series.of(name, date).pattern for name, date in dated_names if date and date in name}
    return [Series(pattern) for pattern in sorted(patterns)]
