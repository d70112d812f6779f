"""Parsing times that are written as text, such as "2026-01-31T14:30Z" or "January 31, 2026 at 2:30 p.m.".

Libraries do the parts that they do rightly. Arrow parses ISO 8601, dateutil parses dates that name their
month, and `zoneinfo` knows the zones. The rest is ours: one regular expression takes the time of day out of
all values at once, which leaves so few distinct dates that Python can parse them one by one.

No library can take the whole job, for these reasons:

- `pandas.to_datetime` and dateutil read 03/04/2026 as March where the input does not say, and ignore a zone
  such as CST. We must refuse both. They also refuse a web server's 31/Jan/2026:07:30:00 and 2026年1月31日.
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

from pmivec_spark.arrays import route, trues
from pmivec_spark.read.events import time_zones
from pmivec_spark.read.events.date_order import (
    NO_DATE,
    code_of_known_date,
    code_of_unordered_date,
    day_if_known,
)

# These years are safely within the range of Arrow's nanoseconds, which is 1678 to 2261.
_ISO_TIME = r"(19|20)\d\d-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
_ISO_ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
# Arrow wants a type with a zone for values that have one, and a type without for the others.
_ISO_TYPES = {
    f"^{_ISO_TIME}$": pa.timestamp("ns"),
    f"^{_ISO_TIME}{_ISO_ZONE}$": pa.timestamp("ns", "UTC"),
}

_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?"
_AM_OR_PM = r"(?:(?P<am_or_pm>[ap])\.? ?m\.?)?"
_ZONE = r"(?P<utc>z|utc|gmt)?\s*(?:(?P<zone_sign>[-+])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?"
# A date may stand on both sides of the time of day, as in "Sat Jan 31 14:30:00 +0000 2026".
_WITH_CLOCK = rf"(?P<before>|.*?\D){_CLOCK}\s*{_AM_OR_PM}\s*{_ZONE}(?P<after>|[\s,\]\[(].*)"
_TIME = rf"(?i)^(?:{_WITH_CLOCK}|(?P<date_alone>[^:]*))$"
# Each of these patterns is replaced first, so that `_TIME` has fewer spellings to know.
_RESPELLINGS = {
    r"[\p{Zs}\x{200e}\x{200f}]": " ",  # Recent Java and browsers put a narrow space before AM.
    r"^(\d{4}-?\d\d-?\d\d)[T_ -](\d\d)(\d\d)(\d\d)?(\D|$)": r"\1 \2:\3:\4\5",  # 20260131T143000Z
    r"(\d:\d\d):(\D|$)": r"\1\2",  # The line above leaves a colon where there are no seconds.
    r"^([^:]*\d[ T]\d\d?)\.(\d\d)\.(\d\d)\b": r"\1:\2:\3",  # 31-JAN-26 02.30.00 PM
}
_NEEDS_RESPELLING = r"[^ -~]|^\d{4}-?\d\d-?\d\d[T_ -]\d{4}|\d[ T]\d\d?\.\d\d\.\d\d"
# A zone's name follows the time of day, and only a year may follow the name.
_ZONE_NAME = re.compile(
    r"\s*[\[(]?(?P<name>[A-Z][A-Za-z]+/[\w/+-]+|[A-Z]{2,5}|(?<=\()[^()]+(?=\)))[\])]?(?P<year>\s+\d{4})?"
)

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
        if _all_match(values, pattern):
            try:
                return values.cast(timestamp_type)
            except pa.ArrowInvalid:  # `parse_any` reads a leap second, and leads to a message for the rest.
                return None
    return None


def _all_match(values: pa.Array, pattern: str) -> bool:
    """Whether every value matches. The first is tried alone, since it nearly always shows if they do not."""
    if trues(pc.invert(pc.match_substring_regex(values[:1], pattern))):
        return False
    return trues(pc.match_substring_regex(values, pattern)) == len(values)


def parse_any(values: pa.Array, time_zone: str | None = None) -> ClockAndDate:
    """Parse values that each have a date, a time of day or both. A time without a zone is taken as UTC."""
    fields = pc.extract_regex(_respelled(values), _TIME)
    if fields.null_count:
        raise UnreadableTimeError(values.filter(fields.is_null())[0].as_py())
    seconds = _local_seconds(fields, values) - _zone_seconds(fields)
    has_offset = ~(_equals(fields.field("utc"), "") & _equals(fields.field("zone_sign"), ""))

    # What is left without the time of day is parsed once for each distinct date and zone.
    parts = [fields.field(name) for name in ("before", "date_alone", "after")]
    rests = pc.binary_join_element_wise(*parts, pa.scalar("\n", parts[0].type)).dictionary_encode()
    date_codes = np.empty(len(values), np.int32)
    for number, rows in route(rests.indices.to_numpy(), len(rests.dictionary)):
        example = values[int(rows[0])].as_py()
        date_text, zone_name = _date_and_zone(rests.dictionary[number].as_py())
        try:
            date_code = _date_code(date_text)
        except UnreadableTimeError:
            raise UnreadableTimeError(example) from None
        date_codes[rows] = date_code
        # An offset says all that the zone's name beside it could.
        named_rows = rows[~has_offset[rows]]
        if zone_name and len(named_rows):
            seconds[named_rows] -= _named_offsets(
                zone_name, date_code, seconds[named_rows], example, time_zone
            )
    return ClockAndDate(seconds, _nanos(fields), date_codes)


def _respelled(values: pa.Array) -> pa.Array:
    if trues(pc.match_substring_regex(values, _NEEDS_RESPELLING)):
        for pattern, replacement in _RESPELLINGS.items():
            values = pc.replace_substring_regex(values, pattern, replacement)
    return values


def _date_and_zone(rest: str) -> tuple[str, str | None]:
    """`rest` has the text before the time of day and then, on its last line, the text after it."""
    before, _, after = rest.rpartition("\n")
    date_text = before.replace("\n", "")
    zone = _ZONE_NAME.fullmatch(after)
    if zone is None:
        return date_text + after, None
    return date_text + (zone["year"] or ""), zone["name"]


def _named_offsets(
    zone_name: str, date_code: int, local_seconds: np.ndarray, example: str, time_zone: str | None
) -> np.ndarray | int:
    """How far a named zone is ahead of UTC at these times of one day."""
    if "/" not in zone_name:
        return time_zones.offset_of_abbreviation(zone_name, example, time_zone)
    day = day_if_known(date_code)
    if day is None:
        raise time_zones.ZoneError(
            f"has the zone {zone_name}, whose offset needs a date that is beyond doubt: {example!r}. "
            "Write dates like 2026-01-31."
        )
    return time_zones.offsets_in_region(zone_name, day * 86_400 + local_seconds, example)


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
