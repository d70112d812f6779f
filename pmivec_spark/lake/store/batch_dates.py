"""The dates of a lake's batches, by which they fade and expire, and the dates that the lake lacks."""

import datetime
import re
from contextlib import suppress
from dataclasses import dataclass

from pmivec_spark.lake.store.ledger import Batch, Gap, State

DATE = "{date}"
MOST_DAYS = 3660  # in a backfill, or back from the last night
_NAMED_DATE = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)|(\d{4})-(\d\d)\b")


def date_of(name: str, batch: Batch) -> str | None:
    """That which its name starts with, or else its night's. A followed table has none."""
    if batch.source:
        return None
    if found := _NAMED_DATE.match(name):
        year, month, day = [*map(int, filter(None, found.groups())), 1][:3]
        with suppress(ValueError):
            return datetime.date(year, month, day).isoformat()
    return batch.date


def days_between(first: str, last: str) -> list[str]:
    """Both are included. Of a longer range, only the last `MOST_DAYS`."""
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
        """A scheduler may have filled the date into the name itself."""
        return cls(name if DATE in name else name.replace(date, DATE))

    def name_on(self, day: str) -> str:
        return self.pattern.replace(DATE, day)

    def batches(self, state: State) -> dict[str, Batch]:
        """The live ones by their dates, oldest first."""
        found = {
            batch.date: batch
            for name, batch in state.batches.items()
            if batch.date and name == self.name_on(batch.date) and not batch.source
        }
        return dict(sorted(found.items()))

    def gaps(self, state: State) -> dict[str, Gap]:
        """Those that the ledger records, by their dates."""
        return {gap.date: gap for name, gap in state.gaps.items() if name == self.name_on(gap.date)}

    def lacking(self, state: State, days: list[str]) -> list[str]:
        """Those of the days that no batch stands for, and that were neither expired nor erased."""
        known = {*state.batches, *state.expired, *state.erased}
        if self.pattern == DATE:  # a job with names of its own may share the lake with other jobs
            known.update(filter(None, (date_of(name, batch) for name, batch in state.batches.items())))
        # A batch named 2026-01 stands for its whole month.
        return [day for day in days if known.isdisjoint((self.name_on(day), day, day[:7]))]


def gaps(state: State) -> dict[str, Gap]:
    """By its batch's name, each date that is lacking between two nights, or whose own night failed."""
    dated = [(name, each.date) for name, each in state.batches.items()]
    dated += [(name, gap.date) for name, gap in state.gaps.items()]
    found = {}
    for pattern in sorted({Series.of(name, date).pattern for name, date in dated if date and date in name}):
        series = Series(pattern)
        taken, recorded = list(series.batches(state)), series.gaps(state)
        days = sorted({*recorded, *(days_between(taken[0], taken[-1]) if taken else ())})
        for day in series.lacking(state, days):
            found[series.name_on(day)] = recorded.get(day, Gap(day, "missing"))
    return found
