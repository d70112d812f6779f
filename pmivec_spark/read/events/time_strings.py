"""Parsing times that are written as text, such as "2026-01-31T14:30Z" or "January 31, 2026 at 2:30 p.m.".

Libraries do the parts that they do rightly. Arrow parses ISO 8601, and dateutil parses dates that name their
month. The rest is ours: one regular expression takes the time of day out of all values at once, which leaves
so few distinct dates that Python can parse them one by one.

No library can take the whole job, for these reasons:

- `pandas.to_datetime` and dateutil read 03/04/2026 as March where the input does not say, and ignore a zone
  such as EST. We must refuse both. They also refuse a web server's 31/Jan/2026:07:30:00 and 2026年1月31日.
- dateutil takes 36 s of CPU time for a million distinct times such as 01/31/2026 02:30:00 PM (projected
  from 20,000), where we take 1.7 s.
- Arrow's `strptime` must be given the format, and a log may mix several.
"""

import re
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import trues
from pmivec_spark.read.events.date_order import NO_DATE, code_of_known_date, code_of_unordered_date

# These years are safely within the range of Arrow's nanoseconds, which is 1678 to 2261.
_ISO_TIME = r"(19|20)\d\d-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
_ISO_ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
# Arrow wants a type with a zone for values that have one, and a type without for the others.
_ISO_TYPES = {
    f"^{_ISO_TIME}$": pa.timestamp("ns"),
    f"^{_ISO_TIME}{_ISO_ZONE}$": pa.timestamp("ns", "UTC"),
}

_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?"
_AM_OR_PM = r"(?:(?P<am_or_pm>[ap])\.?m\.?)?"
_ZONE = r"(?:z|utc|gmt)?\s*(?:(?P<zone_sign>[-+])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?"
# A date may stand on both sides of the time of day, as in "Sat Jan 31 14:30:00 +0000 2026".
_WITH_CLOCK = rf"(?P<before>|.*?\D){_CLOCK}\s*{_AM_OR_PM}\s*{_ZONE}(?P<after>|[\s,\]].*)"
_TIME = rf"(?i)^(?:{_WITH_CLOCK}|(?P<date_alone>[^:]*))$"

# These join a date to its time of day, as in "2026-01-31T14:30" and "January 31 at 14:30".
_JOINING_WORD = re.compile(r"(?<=\d)T$|\bat\b")
_THREE_NUMBERS = re.compile(r"(\d{1,4})[-/. 年]+(\d\d?)[-/. 月]+(\d{1,4})[.日]?")
_MONTH_NAME_OR_EIGHT_DIGITS = re.compile(r"[a-zA-Z]{3}|^(19|20)\d{6}$")


class UnreadableTimeError(ValueError):
    """Text that is no time or date. The message is that text, in quotes."""

    def __init__(self, text: str) -> None:
        super().__init__(repr(text))


class ClockAndDate(NamedTuple):
    """For each value, its time of day in UTC and the code of its date. `date_order.py` explains the codes."""

    seconds: np.ndarray
    nanos: np.ndarray
    date_codes: np.ndarray


def parse_iso(values: pa.Array) -> pa.Array | None:
    """Arrow's timestamps if every value is a time in ISO 8601, and otherwise None.

    A million distinct times are read in 0.5 s of CPU time this way, and in about 2 s by `parse_any`. The
    pattern is checked first because a cast that fails is slow too: 2 s for a million values.
    """
    for pattern, timestamp_type in _ISO_TYPES.items():
        if all_match(values, pattern):
            try:
                return values.cast(timestamp_type)
            except pa.ArrowInvalid:  # `parse_any` reads a leap second, and leads to a message for the rest.
                return None
    return None


def all_match(values: pa.Array, pattern: str) -> bool:
    """Whether every value matches. The first is tried alone, since it nearly always shows if they do not."""
    if trues(pc.invert(pc.match_substring_regex(values[:1], pattern))):
        return False
    return trues(pc.match_substring_regex(values, pattern)) == len(values)


def parse_any(values: pa.Array) -> ClockAndDate:
    """Parse values that each have a date, a time of day or both. A time without a zone is taken as UTC."""
    fields = pc.extract_regex(values, _TIME)
    if fields.null_count:
        raise UnreadableTimeError(values.filter(fields.is_null())[0].as_py())
    seconds = _local_seconds(fields, values) - _zone_seconds(fields)
    return ClockAndDate(seconds, _nanos(fields), _date_codes(fields))


def _local_seconds(fields: pa.StructArray, values: pa.Array) -> np.ndarray:
    """The seconds since midnight that the clock shows."""
    hour = _integers(fields.field("hour"))
    minute = _integers(fields.field("minute"))
    second = _integers(fields.field("second"))
    is_impossible = (hour > 24) | (minute > 59) | (second > 60)
    if is_impossible.any():
        raise UnreadableTimeError(values[int(is_impossible.argmax())].as_py())

    am_or_pm = pc.utf8_lower(fields.field("am_or_pm"))
    hour = np.where(_equals(am_or_pm, "a"), hour % 12, hour)
    hour = np.where(_equals(am_or_pm, "p"), hour % 12 + 12, hour)
    return hour * 3600 + minute * 60 + second


def _zone_seconds(fields: pa.StructArray) -> np.ndarray:
    """How far each value's zone is ahead of UTC."""
    seconds = _integers(fields.field("zone_hours")) * 3600 + _integers(fields.field("zone_minutes")) * 60
    return np.where(_equals(fields.field("zone_sign"), "-"), -seconds, seconds)


def _nanos(fields: pa.StructArray) -> np.ndarray:
    padded = pc.utf8_rpad(fields.field("fraction"), 9, "0")
    return _integers(pc.utf8_slice_codeunits(padded, 0, 9))


def _integers(digits: pa.Array) -> np.ndarray:
    """A field that a value lacks is the empty string, and counts as 0."""
    return pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()


def _equals(values: pa.Array, text: str) -> np.ndarray:
    return pc.equal(values, text).to_numpy(zero_copy_only=False)


def _date_codes(fields: pa.StructArray) -> np.ndarray:
    """Parse what is left of each value without its time of day, once for each distinct date."""
    parts = [fields.field(name) for name in ("before", "after", "date_alone")]
    no_separator = pa.scalar("", parts[0].type)
    dates = pc.binary_join_element_wise(*parts, no_separator).dictionary_encode()
    codes = np.array([_date_code(text) for text in dates.dictionary.to_pylist()], np.int32)
    return codes[dates.indices.to_numpy()]


def _date_code(text: str) -> int:
    text = _JOINING_WORD.sub("", text).strip(" ,:[]_")
    if not text:
        return NO_DATE

    numbers = _THREE_NUMBERS.fullmatch(text)
    if numbers:
        first, second, third = map(int, numbers.groups())
        starts_with_year = len(numbers[1]) == 4 and third < 100
        if starts_with_year:
            return code_of_known_date(first, second, third)
        if 0 < first < 100:
            return code_of_unordered_date(first, second, third)
    elif _MONTH_NAME_OR_EIGHT_DIGITS.search(text):
        return _code_by_dateutil(text)
    raise UnreadableTimeError(text)


def _code_by_dateutil(text: str) -> int:
    """dateutil fills a missing year, month or day from a default, so two defaults show if one is missing."""
    from dateutil import parser

    try:
        day = parser.parse(text, default=datetime(2000, 1, 1), ignoretz=True)
        day_by_other_default = parser.parse(text, default=datetime(2004, 3, 3), ignoretz=True)
    except ValueError:
        raise UnreadableTimeError(text) from None
    if day != day_by_other_default:
        raise UnreadableTimeError(text)
    return code_of_known_date(day.year, day.month, day.day)
