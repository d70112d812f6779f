"""Reading a column of --order-by, which may hold numbers, timestamps, or dates written as text.

A time is kept as two integers, its whole seconds and its nanoseconds, so that no precision is lost. A plain
number, such as a position in a session, is kept in the same way: its whole part, and its billionths. What a
number or a date such as 03/04/2026 means is left open here, for `timeline.py` to decide from the whole log.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strings, trues
from pmivec_spark.errors import InputError
from pmivec_spark.read import exponents
from pmivec_spark.read.events import time_strings
from pmivec_spark.read.events.date_order import NO_DATE, Calendar
from pmivec_spark.read.events.time_zones import ZoneError
from pmivec_spark.read.nulls import NULL_SPELLINGS

NANOS_PER_SECOND = 10**9
SECONDS_PER_DAY = 86_400
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# This stands in place of a date code, and marks a plain number. No date has it.
NUMBER = 1

# After four digits, a comma cannot part thousands, and so is a decimal point.
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+|\d{4,},\d+|\d,\d+[eE][-+]?\d+)([eE][-+]?\d+)?$"
_NO_TIME = "|".join(
    [
        r"^000[01][-/.]\d\d?[-/.]\d|^\d\d?[-/.]\d\d?[-/.]000[01]",  # MySQL's year 0, and .NET's year 1
        r"^00?[-/.]00?[-/.]00",  # 00/00/00
        r"^(0?0[-/.]0?1|0?1[-/.]0?0)[-/.]1900|^1900-01-00",  # a spreadsheet's day 0
        r"^[-+]?(infinity|inf)$",  # PostgreSQL
    ]
)


class Times(NamedTuple):
    """The times of some rows.

    Where a row has a date's code, its `seconds` are only the time of day, until `with_dates` adds the date.
    `date_order.py` says why that must wait.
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

    @classmethod
    def zeros(cls, count: int) -> "Times":
        return cls.of(np.zeros(count, np.int64))

    @classmethod
    def of_ticks(cls, ticks: np.ndarray, ticks_per_second: np.ndarray | int) -> "Times":
        seconds, remainder = np.divmod(ticks, ticks_per_second)
        return cls.of(seconds, remainder * (NANOS_PER_SECOND // ticks_per_second))

    def take(self, rows: np.ndarray) -> "Times":
        return Times(self.seconds[rows], self.nanos[rows], self.date_codes[rows])

    def put(self, rows: np.ndarray, times: "Times") -> None:
        """Overwrite the times of these rows."""
        self.seconds[rows] = times.seconds
        self.nanos[rows] = times.nanos
        self.date_codes[rows] = times.date_codes

    def with_dates(self, calendar: Calendar) -> "Times":
        """The complete times, in which no date code is left. Numbers stay as they are."""
        if not self.date_codes.any():
            return self
        calendar = calendar | {NUMBER: 0}
        codes = sorted(calendar)
        day_of_code = np.array([calendar[code] for code in codes])
        days = day_of_code[np.searchsorted(codes, self.date_codes)]
        return Times.of(self.seconds + SECONDS_PER_DAY * days, self.nanos)


class Instant(NamedTuple):
    """One complete time."""

    seconds: int
    nanos: int


def read_times(column: pa.Array, source: str, time_zone: str | None = None) -> tuple[Times, np.ndarray]:
    """Each row's time, which is 0 where it has none, and a mask of the rows that have one.

    `source` names the column in messages, as in "the column 'time' of a.csv". `time_zone` is --time-zone.
    """
    try:
        if pa.types.is_decimal(column.type) or column.type in (pa.string(), pa.large_string()):
            times, has_time = _from_strings(strings(column), source, time_zone)
        else:
            has_time = _mask(pc.invert(column.is_null(nan_is_null=True)))
            times = Times.zeros(len(column))
            times.put(has_time, _from_typed_values(column.filter(pa.array(has_time))))
    except InputError:
        raise
    except ZoneError as error:
        raise InputError(f"A time in {source} {error}") from error
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"A value in {source} is no time or number: {str(error)[:80]}. Write times like 2026-01-31 14:30."
        ) from error
    exponents.refuse_padded_with_zeros(times.seconds[times.date_codes == NUMBER], source, "times")
    return times, has_time


def _from_typed_values(column: pa.Array) -> Times:
    if pa.types.is_date(column.type):
        return _from_timestamps(column.cast(pa.timestamp("s")))
    if pa.types.is_timestamp(column.type):
        return _from_timestamps(column)
    return _from_numbers(column)


def _from_timestamps(column: pa.Array) -> Times:
    return Times.of_ticks(column.cast(pa.int64()).to_numpy(), TICKS_PER_SECOND[column.type.unit])


def _from_numbers(column: pa.Array) -> Times:
    if pa.types.is_integer(column.type):
        return Times.of(column.cast(pa.int64()).to_numpy(), 0, NUMBER)
    floats = column.cast(pa.float64()).to_numpy()
    # Arrow's cast refuses a number that is too large, where numpy's would wrap around.
    whole_parts = pa.array(np.floor(floats)).cast(pa.int64()).to_numpy()
    return Times.of(whole_parts, (floats % 1 * NANOS_PER_SECOND).astype(int), NUMBER)


def _from_strings(column: pa.Array, source: str, time_zone: str | None) -> tuple[Times, np.ndarray]:
    """Many rows of a log share a time, so the patterns run only on the distinct values."""
    encoded = column.dictionary_encode(null_encoding="encode")
    values = pc.utf8_trim_whitespace(encoded.dictionary.fill_null(""))
    is_number = _mask(pc.match_substring_regex(values, _NUMBER))
    is_missing = _mask(pc.is_in(values, strings(["", *NULL_SPELLINGS])))
    is_missing = is_missing | _mask(pc.match_substring_regex(values, _NO_TIME))
    is_text = ~(is_number | is_missing)

    times = Times.zeros(len(values))
    if is_number.any():
        times.put(is_number, _from_numerals(values.filter(pa.array(is_number)), source))
    if is_text.any():
        times.put(is_text, _from_text(values.filter(pa.array(is_text)), time_zone))
    codes = encoded.indices.to_numpy()
    return times.take(codes), ~is_missing[codes]


def _from_numerals(numerals: pa.Array, source: str) -> Times:
    if not trues(pc.match_substring_regex(numerals, "[.,eE+]")):
        return _from_numbers(numerals.cast(pa.int64()))
    exponents.refuse_flattened(numerals, source, "times")
    return _from_numbers(pc.replace_substring(numerals, ",", ".").cast(pa.float64()))


def _from_text(values: pa.Array, time_zone: str | None) -> Times:
    timestamps = time_strings.parse_iso(values)
    if timestamps is not None:
        return _from_timestamps(timestamps)
    return Times.of(*time_strings.parse_any(values, time_zone))


def _mask(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)
