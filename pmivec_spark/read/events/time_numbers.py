"""What a number in the column of --order-by may be, as far as its size tells, and the time that it then is.

46082.42            a spreadsheet's day number, or else a count of seconds
20260301            a date in digits, perhaps with its hours, minutes and seconds after it
1772359200          a Unix time, here in seconds; each finer unit adds three digits
0, -1               a placeholder for no time, or else a position
"""

from enum import IntEnum

import numpy as np

from pmivec_spark.errors import InputError
from pmivec_spark.read.events.times import NANOS_PER_SECOND, SECONDS_PER_DAY, TICKS_PER_SECOND, Times

# A number is taken for a Unix time only if it falls from 1980 up to 2100.
PLAUSIBLE_SECONDS = (315_532_800, 4_102_444_800)
# A Unix time from each of these bounds on is in milliseconds, microseconds and nanoseconds. Each bound is in
# 1973 in the finer unit and in the year 5138 in the coarser one, so a number's size tells its unit.
_UNIT_BOUNDS = (10**11, 10**14, 10**17)
# A spreadsheet counts days from 1899-12-30, and gives 1970-01-01 this number.
_SPREADSHEET_EPOCH = 25_569
# A date in digits is followed by this many digits of its time of day.
_CLOCK_DIGITS = (0, 4, 6)
# These are the years 1, 1900 and 9999, as programs write them for no time.
_PLACEHOLDER_SECONDS = (-62_135_596_800, -2_208_988_800, 253_402_214_400, 253_402_300_799)
_PLACEHOLDERS = (
    *(0, -1, -(2**63), 2**63 - 1, 2**31 - 1, 2**32 - 1, 9999_12_31, 9999_12_31_23_59_59),
    *_PLACEHOLDER_SECONDS,
    *(seconds * 1000 for seconds in _PLACEHOLDER_SECONDS),
)


class Kind(IntEnum):
    """What a value of the column looks like."""

    PLACEHOLDER = 0
    SMALL_NUMBER = 1  # too small for a Unix time
    LARGE_NUMBER = 2  # too large for a Unix time in one unit, and too small for the next
    DAY_NUMBER = 3
    DATE_DIGITS = 4
    MINUTE_DIGITS = 5
    SECOND_DIGITS = 6
    SECONDS = 7
    MILLISECONDS = 8
    MICROSECONDS = 9
    NANOSECONDS = 10
    # These two are timestamps, or dates in text.
    RECENT_DATE = 11
    EARLY_DATE = 12


UNIX_KINDS = (Kind.SECONDS, Kind.MILLISECONDS, Kind.MICROSECONDS, Kind.NANOSECONDS)
DIGIT_KINDS = (Kind.DATE_DIGITS, Kind.MINUTE_DIGITS, Kind.SECOND_DIGITS)


def _digit_range(clock_digits: int) -> tuple[int, int]:
    return 1900_00_00 * 10**clock_digits, 2100_00_00 * 10**clock_digits


def _kinds_by_size() -> tuple[np.ndarray, np.ndarray]:
    """The bounds of the ranges, in order, and the kind of the numbers before, between and after them."""
    earliest, latest = PLAUSIBLE_SECONDS
    # The day numbers are the years 2000 to 2100, whether they are counted from 1970 or as a spreadsheet does.
    ranges = [(10_957, 73_051, Kind.DAY_NUMBER)]
    for kind, clock_digits in zip(DIGIT_KINDS, _CLOCK_DIGITS, strict=True):
        ranges.append((*_digit_range(clock_digits), kind))
    for kind, ticks in zip(UNIX_KINDS, TICKS_PER_SECOND.values(), strict=True):
        ranges.append((earliest * ticks, latest * ticks, kind))

    bounds = []
    kinds = [Kind.SMALL_NUMBER]
    for start, stop, kind in sorted(ranges):
        bounds += [start, stop]
        kinds += [kind, Kind.SMALL_NUMBER if stop < earliest else Kind.LARGE_NUMBER]
    return np.array(bounds), np.array(kinds, np.int8)


_BOUNDS, _KINDS = _kinds_by_size()


def kinds_of_numbers(numbers: Times) -> np.ndarray:
    kinds = _KINDS[np.searchsorted(_BOUNDS, numbers.seconds, "right")]
    kinds[np.isin(numbers.seconds, _PLACEHOLDERS) & (numbers.nanos == 0)] = Kind.PLACEHOLDER
    return kinds


def in_unit(numbers: Times, unit: str) -> Times:
    """The times of numbers whose --time-unit is known."""
    if unit != "days":
        return _from_ticks(numbers, TICKS_PER_SECOND[unit])
    # A fraction of a day is seldom exact, so it is rounded to the millisecond, as a spreadsheet does.
    millis_of_day = np.rint(numbers.nanos / NANOS_PER_SECOND * SECONDS_PER_DAY * 1000).astype(np.int64)
    times = Times.of_ticks(millis_of_day, 1000)
    times.seconds[:] += (numbers.seconds - _SPREADSHEET_EPOCH) * SECONDS_PER_DAY
    return times


def as_unix_times(numbers: Times) -> Times:
    """The times of numbers that are each in the unit that their size shows."""
    return _from_ticks(numbers, 1000 ** np.searchsorted(_UNIT_BOUNDS, numbers.seconds, "right"))


def as_unix_times_or_dates(numbers: Times, source: str) -> Times:
    """Read 20260131 and 20260131143000 as dates. As Unix times they would be in 1970 and 2612."""
    times = as_unix_times(numbers)
    is_date, seconds = _dates_in_digits(numbers.seconds)
    if not np.isfinite(seconds).all():
        misfit = numbers.seconds[is_date][np.isinf(seconds)][0]
        raise InputError(f"The number {misfit} in {source} is no date. Correct it, or add --time-unit.")
    times.put(is_date, Times.of(seconds))
    return times


def plausible_times(seconds: np.ndarray) -> np.ndarray | None:
    """Events' `seconds` as Unix times, with -inf where they are none, or None if none is.

    Where --order-by is only sorted by, its numbers are kept as they came: positions, times in any unit, or
    dates in digits.
    """
    earliest, latest = PLAUSIBLE_SECONDS
    times = seconds.astype(float)
    if len(seconds) and not (earliest <= seconds.min() and seconds.max() < latest):
        times = as_unix_times(Times.of(seconds)).seconds.astype(float)
        is_date, seconds_of_dates = _dates_in_digits(seconds)
        times[is_date] = seconds_of_dates
        times[(times < earliest) | (times >= latest)] = -np.inf
    return times if np.isfinite(times).any() else None


def _from_ticks(numbers: Times, ticks_per_second: np.ndarray | int) -> Times:
    times = Times.of_ticks(numbers.seconds, ticks_per_second)
    times.nanos[:] += (numbers.nanos // ticks_per_second).astype(np.int32)
    return times


def _dates_in_digits(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the numbers that have the size of such a date, and their Unix times, or -inf for no date."""
    padded = np.zeros_like(numbers)
    for clock_digits in _CLOCK_DIGITS:
        start, stop = _digit_range(clock_digits)
        is_in_range = (numbers >= start) & (numbers < stop)
        padded[is_in_range] = numbers[is_in_range] * 10 ** (6 - clock_digits)
    is_date = padded > 0
    yyyymmdd, hhmmss = np.divmod(padded[is_date], 10**6)
    time_of_day = hhmmss // 10_000 * 3600 + hhmmss // 100 % 100 * 60 + hhmmss % 100
    return is_date, _seconds_of_dates(yyyymmdd) + time_of_day


def _seconds_of_dates(yyyymmdd: np.ndarray) -> np.ndarray:
    """The Unix time at which each date begins, or -inf if its month or its day is none."""
    years = yyyymmdd // 10_000
    months = yyyymmdd // 100 % 100
    first_days = (12 * (years - 1970) + months - 1).astype("datetime64[M]")
    days = first_days.astype("datetime64[D]") + (yyyymmdd % 100 - 1)
    is_date = (months >= 1) & (months <= 12) & (days.astype("datetime64[M]") == first_days)
    return np.where(is_date, days.astype(np.int64) * float(SECONDS_PER_DAY), -np.inf)
