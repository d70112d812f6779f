"""The dates of a lake's batches, by which they fade and expire, and the dates that the lake lacks."""

import datetime
import re
from contextlib import suppress

from .ledger import Batch, State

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
    end = datetime.date.fromisoformat(last)
    count = min((end - datetime.date.fromisoformat(first)).days + 1, MOST_DAYS)
    return [str(end - datetime.timedelta(days=back)) for back in reversed(range(count))]


def nightly_dates(state: State) -> list[str]:
    """The live batches that a night took in under its date, oldest first."""
    return sorted(name for name, batch in state.batches.items() if name == batch.date and not batch.source)


def lacking(state: State, days: list[str]) -> list[str]:
    """Those of the days that no batch stands for, and that were neither expired nor erased."""
    accounted_for = {*state.batches, *state.expired, *state.erased}
    accounted_for.update(filter(None, (date_of(name, batch) for name, batch in state.batches.items())))
    # A batch named 2026-01 stands for its whole month.
    return [day for day in days if day not in accounted_for and day[:7] not in accounted_for]


def gaps(state: State) -> dict[str, str]:
    """Each date that is lacking between two nights, or whose own night failed, with its status."""
    dates = nightly_dates(state)
    days = sorted({*state.gaps, *(days_between(dates[0], dates[-1]) if dates else ())})
    return {day: state.gaps[day].status if day in state.gaps else "missing" for day in lacking(state, days)}
