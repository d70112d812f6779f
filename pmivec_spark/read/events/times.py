"""Reading the column of --order-by, which may hold numbers, timestamps, or dates written as text.

A time is kept as two integers, its whole seconds and its nanoseconds, so that no precision is lost. A plain
number, such as a position in a session, is kept in the same way: its whole part, and its billionths.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strings, trues
from pmivec_spark.errors import InputError
from pmivec_spark.read.events import time_strings
from pmivec_spark.read.events.date_order import NO_DATE, Calendar, decide_calendar

NANOS_PER_SECOND = 10**9
_SECONDS_PER_DAY = 86_400
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# A Unix time from each of these bounds on is in milliseconds, microseconds and nanoseconds. Each bound is in
# 1973 in the finer unit and in the year 5138 in the coarser one, so a number's size tells its unit.
_UNIT_BOUNDS = (10**11, 10**14, 10**17)
# A number is taken for a Unix time only if it falls from 1980 up to 2100.
_PLAUSIBLE_SECONDS = (315_532_800, 4_102_444_800)
_MISSING_VALUES = ["", "NA", "NaN", "NaT", "null", "NULL", "\\N"]
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class Times(NamedTuple):
    """The times of some rows.

    Where a row's date code is not `NO_DATE`, its `seconds` are only the time of day, until `with_dates` adds
    the date. `date_order.py` says why that must wait.
    """

    seconds: np.ndarray  # int64
    nanos: np.ndarray  # int32
    date_codes: np.ndarray  # int32

    @classmethod
    def of(
        cls, seconds: np.ndarray, nanos: np.ndarray | int = 0, date_codes: np.ndarray | int = NO_DATE
    ) -> "Times":
        """Copy the values into new arrays of the right types."""
        return cls(
            seconds.astype(np.int64),
            np.full(len(seconds), nanos, np.int32),
            np.full(len(seconds), date_codes, np.int32),
        )

    def take(self, rows: np.ndarray) -> "Times":
        return Times(self.seconds[rows], self.nanos[rows], self.date_codes[rows])

    def with_dates(self, calendar: Calendar) -> "Times":
        """The complete times, in which no date code is left."""
        if not self.date_codes.any():
            return self
        codes = sorted(calendar)
        day_of_code = np.array([calendar[code] for code in codes])
        days = day_of_code[np.searchsorted(codes, self.date_codes)]
        return Times.of(self.seconds + _SECONDS_PER_DAY * days, self.nanos)


class Instant(NamedTuple):
    """One complete time."""

    seconds: int
    nanos: int


def read_times(column: pa.Array, source: str, numbers_are_times: bool) -> tuple[Times, np.ndarray]:
    """The times of the rows that have one, and a mask of those rows.

    `source` names the column in messages. With `numbers_are_times`, a number is a Unix time in any unit or a
    date in digits, and becomes seconds. Without it, numbers only have to sort, and stay as they are.
    """
    if pa.types.is_decimal(column.type) or pa.types.is_string(column.type):
        column = strings(column)
    if pa.types.is_large_string(column.type):
        column = pc.utf8_trim_whitespace(column)
        is_missing = pc.is_in(column.fill_null(""), strings(_MISSING_VALUES))
    else:
        is_missing = column.is_null(nan_is_null=True)
    has_time = pc.invert(is_missing)

    try:
        times = _from_column(column.filter(has_time), numbers_are_times)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{source} has a value that is no time or number: {str(error)[:80]}. "
            "Write times like 2026-01-31 14:30."
        ) from error
    return times, has_time.to_numpy(zero_copy_only=False)


def unix_times(seconds: np.ndarray) -> np.ndarray | None:
    """Events' `seconds` as Unix times, with -inf where they are none, or None if none is.

    Where --order-by is only sorted by, its numbers are kept as they came: positions, times in any unit, or
    dates in digits.
    """
    earliest, latest = _PLAUSIBLE_SECONDS
    times = seconds.astype(float)
    if len(seconds) and not (earliest <= seconds.min() and seconds.max() < latest):
        read = _from_unix_times(Times.of(seconds))
        _overwrite_dates_in_digits(read, seconds)
        times = read.seconds + np.where(read.date_codes == NO_DATE, 0, _seconds_of_dates(-read.date_codes))
        times[(times < earliest) | (times >= latest)] = -np.inf
    return times if np.isfinite(times).any() else None


def _seconds_of_dates(yyyymmdd: np.ndarray) -> np.ndarray:
    """The Unix time at which each date begins, or -inf if its month or its day is none."""
    years = yyyymmdd // 10_000
    months = yyyymmdd // 100 % 100
    days = yyyymmdd % 100
    first_days = (12 * (years - 1970) + months - 1).astype("datetime64[M]").astype("datetime64[D]")
    seconds = (first_days.astype(np.int64) + days - 1) * float(_SECONDS_PER_DAY)
    is_date = (months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)
    return np.where(is_date, seconds, -np.inf)


def parse_cutoff(text: str, date_order: str | None, numbers_are_times: bool) -> Instant:
    """The last instant that --hold-out-after names. A date alone stands for its whole day."""
    start, is_whole_day = parse_instant(text, "--hold-out-after", date_order, numbers_are_times)
    return Instant(start.seconds + _SECONDS_PER_DAY - 1, NANOS_PER_SECOND) if is_whole_day else start


def parse_instant(
    text: str, flag: str, date_order: str | None, numbers_are_times: bool
) -> tuple[Instant, bool]:
    """The first instant that a flag's value names, and whether that value is a date alone."""
    times, has_time = read_times(strings([text]), flag, numbers_are_times)
    if not has_time[0]:
        raise InputError(f"{flag} must be a date such as 2026-01-31, not {text!r}.")

    date_code = int(times.date_codes[0])
    has_time_of_day = ":" in text or times.seconds[0] != 0
    complete = times.with_dates(decide_calendar({date_code}, date_order, flag))
    instant = Instant(int(complete.seconds[0]), int(complete.nanos[0]))
    return instant, date_code != NO_DATE and not has_time_of_day


def _from_column(column: pa.Array, numbers_are_times: bool) -> Times:
    if pa.types.is_date(column.type):
        return _from_timestamps(column.cast(pa.timestamp("s")))
    if pa.types.is_timestamp(column.type):
        return _from_timestamps(column)
    if pa.types.is_large_string(column.type):
        return _from_strings(column, numbers_are_times)
    return _from_numbers(column, numbers_are_times)


def _from_timestamps(column: pa.Array) -> Times:
    return _from_ticks(column.cast(pa.int64()).to_numpy(), _TICKS_PER_SECOND[column.type.unit])


def _from_ticks(ticks: np.ndarray, ticks_per_second: np.ndarray | int) -> Times:
    seconds, remainder = np.divmod(ticks, ticks_per_second)
    return Times.of(seconds, remainder * (NANOS_PER_SECOND // ticks_per_second))


def _from_strings(column: pa.Array, numbers_are_times: bool) -> Times:
    """Many rows of a log share a time, so the patterns run only on the distinct values."""
    encoded = column.dictionary_encode()
    distinct = encoded.dictionary
    if time_strings.all_match(distinct, _NUMBER):
        needs_floats = trues(pc.match_substring_regex(distinct, "[.eE+]")) > 0
        return _from_numbers(column.cast(pa.float64() if needs_floats else pa.int64()), numbers_are_times)

    timestamps = time_strings.parse_iso(distinct)
    if timestamps is not None:
        times = _from_timestamps(timestamps)
    else:
        parsed = time_strings.parse_any(distinct)
        times = Times.of(parsed.seconds, parsed.nanos, parsed.date_codes)
    return times.take(encoded.indices.to_numpy())


def _from_numbers(column: pa.Array, numbers_are_times: bool) -> Times:
    if pa.types.is_integer(column.type):
        numbers = Times.of(column.cast(pa.int64()).to_numpy())
    else:
        floats = column.cast(pa.float64()).to_numpy()
        # Arrow's cast refuses a number that is too large, where numpy's would wrap around.
        whole_parts = pa.array(np.floor(floats)).cast(pa.int64()).to_numpy()
        numbers = Times.of(whole_parts, (floats % 1 * NANOS_PER_SECOND).astype(int))
    if not numbers_are_times:
        return numbers

    times = _from_unix_times(numbers)
    _overwrite_dates_in_digits(times, numbers.seconds)
    return times


def _from_unix_times(numbers: Times) -> Times:
    ticks_per_second = 1000 ** np.searchsorted(_UNIT_BOUNDS, numbers.seconds, "right")
    times = _from_ticks(numbers.seconds, ticks_per_second)
    times.nanos[:] += (numbers.nanos // ticks_per_second).astype(np.int32)
    return times


def _overwrite_dates_in_digits(times: Times, numbers: np.ndarray) -> None:
    """Read 20260131 and 20260131143000 as dates. As Unix times they would be in 1970 and 2612."""
    for clock_digits in (0, 6):
        scale = 10**clock_digits
        is_date = (numbers >= 1900_00_00 * scale) & (numbers < 2100_00_00 * scale)
        if not is_date.any():
            continue
        yyyymmdd, hhmmss = np.divmod(numbers[is_date], scale)
        times.seconds[is_date] = hhmmss // 10_000 * 3600 + hhmmss // 100 % 100 * 60 + hhmmss % 100
        times.nanos[is_date] = 0
        times.date_codes[is_date] = -yyyymmdd  # This is the code of a date whose order is known.
