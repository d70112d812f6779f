"""Deciding what the values in a column of --order-by mean, from all of them together.

One row cannot tell. 0 is a position among 1, 2 and 3, and a missing time among Unix times. 1772359260 only
has to sort, unless 1772359200000 is in another file. So each task counts the kinds of value that it has, in a
`TimeSurvey`. From their sum the driver decides a `Timeline`, by which the tasks then complete their times.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strings
from pmivec_spark.config import InputSettings, Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read.events import time_numbers
from pmivec_spark.read.events.date_order import NO_DATE, Calendar, decide_calendar
from pmivec_spark.read.events.time_numbers import DIGIT_KINDS, PLAUSIBLE_SECONDS, UNIX_KINDS, Kind
from pmivec_spark.read.events.times import (
    NANOS_PER_SECOND,
    NUMBER,
    SECONDS_PER_DAY,
    Instant,
    Times,
    read_times,
)

_TIME_KINDS = (*UNIX_KINDS, *DIGIT_KINDS, Kind.RECENT_DATE)
_PLAIN_NUMBERS = (Kind.SMALL_NUMBER, Kind.LARGE_NUMBER, Kind.DAY_NUMBER)
# A column holds recent times if it has at most this many other values for each of them.
_MOST_STRAYS = 0.01
_MOST_SMALL_NUMBERS = 0.1
# Databases and spreadsheets count from these dates, and write them for no time. A zone may take a day off.
_EPOCHS = ("1601-01-01", "1753-01-01", "1899-12-31", "1900-01-01", "1901-01-01", "1904-01-01", "1970-01-01")
_EPOCH_DAYS = np.array(_EPOCHS, "datetime64[D]").astype(np.int64)
_PLACEHOLDER_DAYS = np.concatenate([_EPOCH_DAYS - 1, _EPOCH_DAYS])
_FIRST_DAY_OF_YEAR_2 = np.datetime64("0002-01-01").astype(np.int64)
_LAST_DAY_OF_2099 = PLAUSIBLE_SECONDS[1] // SECONDS_PER_DAY - 1


@dataclass
class TimeSurvey:
    """How many values of each kind a column has. Dates in text are counted by their codes instead."""

    kinds: Counter[int] = field(default_factory=Counter)
    date_codes: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, times: Times) -> "TimeSurvey":
        is_number = times.date_codes == NUMBER
        is_complete = times.date_codes == NO_DATE
        kinds = _counts(time_numbers.kinds_of_numbers(times.take(is_number)))
        kinds += _counts(_kinds_of_days(times.seconds[is_complete] // SECONDS_PER_DAY))
        return cls(kinds, _counts(times.date_codes[~(is_number | is_complete)]))

    def add(self, other: "TimeSurvey") -> None:
        self.kinds.update(other.kinds)
        self.date_codes.update(other.date_codes)


class Timeline(NamedTuple):
    """How one column's values become times."""

    # This names the column in messages.
    source: str
    calendar: Calendar
    # Without this, numbers only have to sort, and stay as they are.
    numbers_are_times: bool
    unit: str | None
    # Whether the values are times of the last decades, so that 0 or 1900-01-01 among them is no time.
    is_recent: bool
    placeholder_count: int = 0
    has_mixed_units: bool = False

    def complete(self, times: Times) -> tuple[Times, np.ndarray]:
        """The times as they are sorted, with 0 for a placeholder, and a mask of the rows that have a time."""
        is_number = times.date_codes == NUMBER
        has_time = np.ones(len(is_number), bool)
        if self.placeholder_count:
            has_time = self._kinds(times, is_number) != Kind.PLACEHOLDER

        complete = Times.of(*times.with_dates(self.calendar))
        is_converted = is_number & has_time
        if self.numbers_are_times and is_converted.any():
            complete.put(is_converted, self._convert(times.take(is_converted)))
        complete.seconds[~has_time] = 0
        return complete, has_time

    def _kinds(self, times: Times, is_number: np.ndarray) -> np.ndarray:
        """As in the survey, a date in text is judged without its time of day and its zone."""
        has_date_code = times.date_codes != NO_DATE
        dates = times._replace(seconds=np.where(has_date_code, 0, times.seconds)).with_dates(self.calendar)
        kinds = _kinds_of_days(dates.seconds // SECONDS_PER_DAY)
        kinds[is_number] = time_numbers.kinds_of_numbers(times.take(is_number))
        return kinds

    def _convert(self, numbers: Times) -> Times:
        if self.unit:
            times = time_numbers.in_unit(numbers, self.unit)
            if self.has_mixed_units:
                # No one unit fits them all, so it is kept for the numbers whose size shows none.
                shows_unit = np.isin(time_numbers.kinds_of_numbers(numbers), _TIME_KINDS)
                times.put(
                    shows_unit, time_numbers.as_unix_times_or_dates(numbers.take(shows_unit), self.source)
                )
            return times
        if self.is_recent:
            return time_numbers.as_unix_times_or_dates(numbers, self.source)
        return time_numbers.as_unix_times(numbers)


def decide_timeline(survey: TimeSurvey, settings: Settings, place: int = 0, guess: bool = False) -> Timeline:
    """The timeline of the column at this place in --order-by. See `decide_calendar` for `guess`.

    Pauses and cut-offs are measured on the first column. The others only have to sort.
    """
    reading = settings.input
    name = reading.order_columns[place]
    calendar = decide_calendar(set(survey.date_codes), reading.date_order, f"The column {name!r}", guess)
    kinds = survey.kinds.copy()
    days = np.array([calendar[code] for code in survey.date_codes], np.int64)
    for kind, count in zip(_kinds_of_days(days).tolist(), survey.date_codes.values(), strict=True):
        kinds[kind] += count

    is_first = place == 0
    unit = reading.time_unit if is_first else None
    needs_clock = is_first and settings.needs_clock
    is_recent = _is_recent(kinds, unit)
    has_mixed_units = _has_mixed_units(kinds, is_recent, unit)
    if not unit:
        _refuse_doubtful_numbers(kinds, name, needs_clock)
    if is_first and has_mixed_units and not needs_clock and (reading.gap or settings.split.hold_out_after):
        raise InputError(
            f"The column {name!r} has times in several units, such as seconds and milliseconds, so a bare "
            "number could be in either. Give --gap a unit, as in 30m, and --hold-out-after a date."
        )

    placeholder_count = kinds[Kind.PLACEHOLDER] if is_recent else 0
    numbers_are_times = needs_clock or has_mixed_units
    source = f"the column {name!r}"
    return Timeline(source, calendar, numbers_are_times, unit, is_recent, placeholder_count, has_mixed_units)


def _time_kinds(unit: str | None) -> tuple[Kind, ...]:
    return (*_TIME_KINDS, Kind.DAY_NUMBER) if unit == "days" else _TIME_KINDS


def _is_recent(kinds: Counter[int], unit: str | None) -> bool:
    time_count = _total(kinds, _time_kinds(unit))
    stray_count = kinds.total() - time_count - kinds[Kind.PLACEHOLDER]
    return time_count > 0 and stray_count <= _MOST_STRAYS * time_count


def _has_mixed_units(kinds: Counter[int], is_recent: bool, unit: str | None) -> bool:
    """Sequence numbers may span the sizes of two units too, but they then fill the range between those."""
    if is_recent:
        return sum(kinds[kind] > 0 for kind in _time_kinds(unit)) > 1
    comparable_kinds = (*UNIX_KINDS, Kind.RECENT_DATE)
    is_empty_between = kinds[Kind.LARGE_NUMBER] <= _MOST_STRAYS * _total(kinds, comparable_kinds)
    return is_empty_between and sum(kinds[kind] > 0 for kind in comparable_kinds) > 1


def _refuse_doubtful_numbers(kinds: Counter[int], name: str, needs_clock: bool) -> None:
    cure = "If they are a spreadsheet's day numbers, add --time-unit days. If seconds, add --time-unit s."
    if _total(kinds, (Kind.RECENT_DATE, Kind.EARLY_DATE)) and _total(kinds, _PLAIN_NUMBERS):
        raise InputError(f"The column {name!r} has both dates and numbers that are no Unix times. {cure}")
    day_count = kinds[Kind.DAY_NUMBER]
    is_beside_unix_times = _total(kinds, UNIX_KINDS) > 0
    # Positions or seconds that reach five digits have many smaller numbers beside them.
    stands_apart = day_count and kinds[Kind.SMALL_NUMBER] <= _MOST_SMALL_NUMBERS * day_count
    if stands_apart and (needs_clock or is_beside_unix_times):
        raise InputError(f"The column {name!r} has numbers of five digits, which are no Unix times. {cure}")


def _total(kinds: Counter[int], chosen: tuple[Kind, ...]) -> int:
    return sum(kinds[kind] for kind in chosen)


def _kinds_of_days(days: np.ndarray) -> np.ndarray:
    """`days` are counted from 1970-01-01."""
    is_recent = days >= PLAUSIBLE_SECONDS[0] // SECONDS_PER_DAY
    kinds = np.where(is_recent, np.int8(Kind.RECENT_DATE), np.int8(Kind.EARLY_DATE))
    is_far_off = (days < _FIRST_DAY_OF_YEAR_2) | (days >= _LAST_DAY_OF_2099)
    kinds[is_far_off | np.isin(days, _PLACEHOLDER_DAYS)] = Kind.PLACEHOLDER
    return kinds


def _counts(values: np.ndarray) -> Counter[int]:
    counted = pc.value_counts(pa.array(values))
    return Counter(dict(zip(*(column.to_pylist() for column in counted.flatten()), strict=True)))


def parse_cutoff(text: str, reading: InputSettings, numbers_are_times: bool) -> Instant:
    """The last instant that --hold-out-after names. A date alone stands for its whole day."""
    start, is_whole_day = parse_instant(text, "--hold-out-after", reading, numbers_are_times)
    return Instant(start.seconds + SECONDS_PER_DAY - 1, NANOS_PER_SECOND) if is_whole_day else start


def parse_instant(
    text: str, flag: str, reading: InputSettings, numbers_are_times: bool
) -> tuple[Instant, bool]:
    """The first instant that a flag's value names, and whether that value is a date alone."""
    times, has_time = read_times(strings([text]), flag, reading.time_zone)
    if not has_time[0]:
        raise InputError(f"{flag} must be a date such as 2026-01-31, not {text!r}.")

    survey = TimeSurvey.of(times)
    is_date_in_digits = numbers_are_times and Kind.DATE_DIGITS in survey.kinds
    is_date_in_text = bool(survey.date_codes) and ":" not in text and times.seconds[0] == 0
    calendar = decide_calendar(set(survey.date_codes), reading.date_order, flag)
    unit = None if is_date_in_digits else reading.time_unit
    complete, _ = Timeline(flag, calendar, numbers_are_times, unit, is_recent=True).complete(times)
    return Instant(int(complete.seconds[0]), int(complete.nanos[0])), is_date_in_digits or is_date_in_text
