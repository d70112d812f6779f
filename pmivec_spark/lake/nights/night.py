"""What a user asks of a night, and the dates that follow from it."""

import datetime
from dataclasses import dataclass
from typing import Any

from pmivec_spark.errors import InputError
from pmivec_spark.lake.counts.fading import checked_date
from pmivec_spark.lake.store.batch_dates import DATE, MOST_DAYS, days_between

Summary = dict[str, Any]
_MOST_DAYS_IN_MESSAGE = 5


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
        """The night's one date, or every date of a backfill, oldest first."""
        if self.from_date is not None:
            return self._backfill_days()
        if self.to_date is not None:
            raise InputError("--to ends a range of dates. Add --from, or give --date instead.")
        date = _yesterday() if self.date is None else self.date
        return [checked_date(date, "--date")]

    def _backfill_days(self) -> list[str]:
        has_one_batch_name = self.batch and DATE not in self.batch
        if self.date or self.follow or has_one_batch_name:
            raise InputError(
                f"With --from, each date is a batch. Leave out --date, --follow and a --batch without {DATE}."
            )
        first = checked_date(self.from_date, "--from")
        last = checked_date(self.to_date or _yesterday(), "--to")
        days = days_between(first, last)
        if not days or days[0] != first:
            raise InputError(f"--to must be from 0 to {MOST_DAYS - 1:,} days after --from. Check the dates.")
        return days


def _yesterday() -> datetime.date:
    return datetime.datetime.now(datetime.timezone.utc).date() - datetime.timedelta(days=1)


def list_days(days: list[str]) -> str:
    """The first few days for a message, and the number of the others."""
    text = ", ".join(days[:_MOST_DAYS_IN_MESSAGE])
    if len(days) > _MOST_DAYS_IN_MESSAGE:
        text += f" and {len(days) - _MOST_DAYS_IN_MESSAGE:,} more dates"
    return text
