"""What a user asks of a night, and the taking in of one date."""

import datetime
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError, NoInputError
from ..storage.batch_dates import MOST_DAYS, days_between
from ..storage.ledger import Batch, Gap, State
from . import batches, expiry, fading
from .access import LakeAccess
from .feed import Feed
from .reading import DATE
from .recounting import check_new_rows

Summary = dict[str, Any]


@dataclass(frozen=True)
class Night:
    """What a user asks of one, beside its refresh."""

    date: str | None = None
    from_date: str | None = None
    to_date: str | None = None
    batch: str | None = None
    replace: bool = False
    follow: bool = False
    keep: int | None = None
    allow_empty: bool = False

    @property
    def is_named_by_date(self) -> bool:
        return not self.follow and self.batch in (None, DATE)

    def days(self) -> list[str]:
        yesterday = datetime.datetime.now(datetime.timezone.utc).date() - datetime.timedelta(days=1)
        if self.from_date is None:
            if self.to_date is not None:
                raise InputError("--to ends a range of dates. Add --from, or give --date instead.")
            return [fading.checked_date(yesterday if self.date is None else self.date, "--date")]
        if self.date or self.batch or self.follow:
            raise InputError("With --from, each date is a batch. Leave out --date, --batch and --follow.")

        first = fading.checked_date(self.from_date, "--from")
        days = days_between(first, fading.checked_date(self.to_date or yesterday, "--to"))
        if days[:1] != [first]:
            raise InputError(f"--to must be from 0 to {MOST_DAYS - 1:,} days after --from. Check the dates.")
        return days


@dataclass
class Intake:
    """Takes dates into a lake during one night. `gaps` has those that it found it could not take."""

    lake: LakeAccess
    feed: Feed
    night: Night
    gaps: dict[str, Gap] = field(default_factory=dict)

    def ingest(self, day: str, replace: bool) -> Summary:
        lake, night = self.lake, self.night
        if night.follow:
            name = night.batch
        else:
            name = (night.batch or DATE).replace(DATE, day)
            leaving = self.too_old([name])
            others = {n: batch for n, batch in lake.state.batches.items() if n != name and n not in leaving}
            check_new_rows(self.feed, day, self.feed.find(lake, day), others, bool(night.batch))
        return batches.ingest(lake, self.feed.data_on(day), name, replace, night.follow, day)

    def too_old(self, names: list[str]) -> list[str]:
        """The batches that --keep would expire if these were added."""
        if self.night.keep is None:
            return []
        unread = Batch([], 0, None, {}, None, date=self.lake.night)
        new = {name: unread for name in names if name not in self.lake.state.batches}
        return expiry.all_but_last(self.lake.state.batches | new, self.night.keep)

    def input_key(self, day: str) -> str | None:
        """It changes when the day's files or the way to read them do. None if only reading can tell."""
        try:
            return batches.input_key(self.feed.find(self.lake, day), batches.settings_on(self.lake, day))
        except (InputError, OSError):
            return None

    def is_accepted_as_empty(self, day: str) -> bool:
        return self.night.allow_empty and self.feed.could_be_quiet(self.lake, day)

    def note_failure(self, day: str, error: BaseException) -> Gap:
        """Only a fault of the input itself is remembered with its key, since all else may pass next time."""
        if isinstance(error, NoInputError):
            gap = Gap("empty" if self.is_accepted_as_empty(day) else "missing", self.input_key(day))
        elif isinstance(error, InputError) and error.exit_code == 2:
            gap = Gap("bad input", self.input_key(day))
        else:
            gap = Gap("failed")
        self.gaps[day] = gap
        return gap

    def all_gaps(self, state: State) -> dict[str, Gap]:
        """The lake's own and this night's, of the dates that it has neither taken in nor expired."""
        if not self.night.is_named_by_date:
            return state.gaps
        found = {day: gap for day, gap in self.gaps.items() if day not in state.expired}
        return {day: gap for day, gap in (state.gaps | found).items() if day not in state.batches}

    def note_gated(self, name: str) -> None:
        batch = self.lake.state.batches[name]
        self.gaps[name] = Gap("gated", batch.input_key, batch.digest)


def listed(days: list[str]) -> str:
    return ", ".join(days[:5]) + (f" and {len(days) - 5:,} more dates" if days[5:] else "")
