"""Fading, by which a batch weighs half as much for each half-life of its age.

The running totals keep every count as `Amounts`: an exact whole number, and beside it a faded float. The
whole number says which words and pairs exist, so that expiring a batch leaves nothing of it. The float is
what the fit sees. A lake that does not fade has no floats.

Take a half-life of 7 days, and a pair that was seen 8 times on 1 March and 4 times on 8 March:

    date       what happens                   whole         faded
    1 March    the first batch comes          8             8
    8 March    a week passes                  8             8 × 0.5 = 4
               the second batch comes         8 + 4 = 12    4 + 4 × 1 = 8
    15 March   a week passes                  12            8 × 0.5 = 4
               the first batch expires        12 − 8 = 4    4 − 8 × 0.25 = 2

Time takes the same share from every dated batch. So one `decay` ages all the totals, and only the batches
that come or go must be read. `plan_update` works that out.

The later stages count in integers. So on their way out the faded weights are multiplied by a large
`fine_scale` and rounded, and the model's weight unit is that many times finer.
"""

import datetime
import math
import re
import statistics
from typing import NamedTuple

import numpy as np

from pmivec_spark.config import WEIGHT_RESOLUTION
from pmivec_spark.errors import InputError
from pmivec_spark.lake.store.batch_dates import date_of
from pmivec_spark.lake.store.ledger import Batch, State

_DAYS_PER_UNIT = {"": 1, "h": 1 / 24, "d": 1, "w": 7}
# A batch stops fading after this many half-lives, so that no weight ever becomes 0.
_MOST_HALVINGS = 200
# A rounded weight has at most this many bits below the batches' own unit.
_MOST_FINE_BITS = 30
# The sum of all the rounded weights fits in this many bits, which leaves room for the sum of the marginals.
_BITS_OF_THE_TOTAL = 60
# A faded count within this of a whole number is taken for that number, since the rest is rounding error.
ROUNDING_ERROR = 1e-6


def checked_date(date: object, flag: str) -> str:
    """A date that a user gave with this flag, in the form 2026-01-31."""
    try:
        return datetime.date.fromisoformat(str(date)).isoformat()
    except ValueError as error:
        raise InputError(f"{flag} must be a date such as 2026-01-31, not {date!r}.") from error


def half_life_in_days(half_life: object) -> float:
    """The value of --half-life, as text or as a timedelta. The result is 0 for "off"."""
    if isinstance(half_life, datetime.timedelta):
        text = f"{half_life.total_seconds() / 3600:f}h"
    else:
        text = str(half_life).lower()
    if text == "off":
        return 0.0
    match = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*([hdw]?)\s*", text)
    if match is None:
        raise InputError(f"--half-life must be a time such as 36h, 14d or 8w, or off, not {half_life!r}.")
    number, unit = match.groups()
    return float(number) * _DAYS_PER_UNIT[unit]


def run_date(state: State, asked_date: str | None) -> str | None:
    """The date at which ages are taken. It is never before a batch's, so late data turns no clock back."""
    dates = [date_of(name, batch) for name, batch in state.batches.items()]
    dates.append(asked_date or state.date)
    return max((date for date in dates if date), default=None)


def batch_weight(state: State, name: str, batch: Batch) -> float:
    """The share of a batch's counts that is left at the state's date. A batch with no date keeps all."""
    date = date_of(name, batch)
    if not (state.half_life and state.date and date):
        return 1.0
    age = datetime.date.fromisoformat(state.date) - datetime.date.fromisoformat(date)
    halvings = min(age.days / state.half_life, _MOST_HALVINGS)
    return 0.5**halvings


def write_weights(state: State) -> dict[str, float]:
    """For each live write, the weight of its batch."""
    weights: dict[str, float] = {}
    for name, batch in state.batches.items():
        weights |= dict.fromkeys(batch.writes, batch_weight(state, name, batch))
    return weights


def faded_baskets(state: State) -> float:
    """The number of baskets in the live batches, each counted at the weight of its batch."""
    thousandths = 0.0
    for name, batch in state.batches.items():
        if batch.writes:
            thousandths += batch.figures.get("basket_thousandths", 0) * batch_weight(state, name, batch)
    return thousandths / WEIGHT_RESOLUTION


class Multipliers(NamedTuple):
    """How many times a write's counts are added to the whole totals, and to the faded ones."""

    whole: int
    faded: float


class Update(NamedTuple):
    """A change of the totals: multiply the faded ones by `decay`, and then add each write by its factors."""

    decay: float
    writes: dict[str, Multipliers]


def plan_update(before: dict[str, float], after: dict[str, float]) -> Update:
    """The update from totals with these `write_weights` to totals with those. It names few writes."""
    ratios = [after[write] / before[write] for write in after if write in before]
    # The median is the decay of the dated writes, if they are the most. The others are corrected one by one.
    decay = statistics.median_low(ratios) if ratios else 1.0

    writes = {}
    for write in before | after:
        aged = before.get(write, 0) * decay
        wanted = after.get(write, 0)
        if write not in before:
            writes[write] = Multipliers(1, wanted)
        elif write not in after:
            writes[write] = Multipliers(-1, -aged)
        elif not math.isclose(wanted, aged, rel_tol=1e-12):
            writes[write] = Multipliers(0, wanted - aged)
    return Update(decay, writes)


class Amounts(NamedTuple):
    """The counts of some words or pairs, whole and faded. `faded` is None in a lake that does not fade."""

    whole: np.ndarray
    faded: np.ndarray | None

    @classmethod
    def zeros(cls, size: int, fades: bool) -> "Amounts":
        return cls(np.zeros(size, np.int64), np.zeros(size) if fades else None)

    @classmethod
    def of(cls, counts: np.ndarray, factors: Multipliers, fades: bool) -> "Amounts":
        """What a write with these counts adds to the totals."""
        return cls(counts * factors.whole, counts * factors.faded if fades else None)

    @classmethod
    def from_columns(cls, columns: list[np.ndarray]) -> "Amounts":
        return cls(columns[0], columns[1] if len(columns) > 1 else None)

    @property
    def columns(self) -> list[np.ndarray]:
        """The one or two arrays, for the steps that treat them alike."""
        return [self.whole] if self.faded is None else [self.whole, self.faded]

    @property
    def effective(self) -> np.ndarray:
        """The counts that a fit sees."""
        return self.whole if self.faded is None else self.faded

    def take(self, chosen: np.ndarray) -> "Amounts":
        return Amounts.from_columns([column[chosen] for column in self.columns])

    def aged(self, decay: float) -> "Amounts":
        if self.faded is None:
            return self
        return Amounts(self.whole, self.faded * decay)

    def residue(self) -> float:
        """The largest faded count whose whole count is 0. It should be nothing but rounding error."""
        if self.faded is None:
            return 0.0
        return float(np.abs(self.faded[self.whole == 0]).max(initial=0))

    def without_residue(self) -> "Amounts":
        if self.faded is None:
            return self
        return Amounts(self.whole, np.where(self.whole == 0, 0.0, self.faded))


def fine_scale(total_weight: int) -> int:
    """The largest power of 2 by which faded weights can be multiplied, and still add up in 64 bits."""
    free_bits = _BITS_OF_THE_TOTAL - total_weight.bit_length()
    return 1 << max(min(free_bits, _MOST_FINE_BITS), 0)


def rounded_weights(faded: np.ndarray, scale: int) -> np.ndarray:
    """Faded weights as integers in the finer unit. A pair that a live batch has never rounds to nothing."""
    return np.maximum(np.rint(faded * scale).astype(np.int64), 1)


def rounded_occurrences(occurrences: Amounts, resolution: int) -> np.ndarray:
    """Words' counts as integers. A faded one is rounded up, so an item seen once stays until it expires."""
    if occurrences.faded is None:
        return occurrences.whole
    times_seen = np.ceil(occurrences.faded / resolution - ROUNDING_ERROR).astype(np.int64)
    return np.minimum(np.maximum(times_seen, 1) * resolution, occurrences.whole)
