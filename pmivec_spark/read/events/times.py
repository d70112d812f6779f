"""An event's time or number, from a column of numbers, of timestamps, or of dates as people spell them.

Whether 03/04/2026 is in March only the whole input can tell. So such a date keeps its three numbers,
until a `calendar` of all of them is `applied`.
"""

import re
from datetime import date, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strings, trues
from pmivec_spark.errors import InputError

BILLION, DAY = 10**9, 86_400
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_CLOCK = (
    r"(?i)^(?:(?P<before>|.*?\D)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,:](?P<part>\d+))?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:z|utc|gmt)?\s*(?:(?P<sign>[-+])(?P<east>\d\d?):?(?P<more>\d\d)?)?"
    r"(?P<after>|[\s,\]].*)|(?P<day>[^:]*))$"
)
_THREE_NUMBERS = re.compile(r"(\d{1,4})[-/. 年]+(\d\d?)[-/. 月]+(\d{1,4})[.日]?")
_EPOCH = date(1970, 1, 1).toordinal()


class Times(NamedTuple):
    """Seconds or a number, and billionths. `spelled` is 0, or the numbers of a date yet to be added."""

    whole: np.ndarray
    part: np.ndarray
    spelled: np.ndarray

    @classmethod
    def of(cls, whole: np.ndarray, part: np.ndarray | int = 0, spelled: np.ndarray | int = 0) -> "Times":
        return cls(whole.astype(np.int64), *(np.full(len(whole), each, np.int32) for each in (part, spelled)))


def read(column: pa.Array, what: str, clock: bool) -> tuple[Times, np.ndarray]:
    """The times of the rows that have one, and which those are. With `clock`, numbers become seconds."""
    if pa.types.is_decimal(column.type) or pa.types.is_string(column.type):
        column = strings(column)
    if pa.types.is_large_string(column.type):
        column = pc.utf8_trim_whitespace(column)
        given = pc.invert(
            pc.is_in(column.fill_null(""), strings(["", "NA", "NaN", "NaT", "null", "NULL", "\\N"]))
        )
    else:
        given = pc.invert(column.is_null(nan_is_null=True))
    try:
        return _read(column.filter(given), clock), given.to_numpy(zero_copy_only=False)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{what} has a value that is no time or number: {str(error)[:80]}. "
            "Write times like 2026-01-31 14:30."
        ) from error


def _read(column: pa.Array, clock: bool) -> Times:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(column.type):
        return _divided(
            column.cast(pa.int64()).to_numpy(), 1000 ** ("s", "ms", "us", "ns").index(column.type.unit)
        )
    if not pa.types.is_large_string(column.type):
        return _from_numbers(column, clock)
    encoded = column.dictionary_encode()
    values = encoded.dictionary
    if trues(pc.invert(pc.match_substring_regex(values, _NUMBER))):
        return Times(*(each[encoded.indices.to_numpy()] for each in _from_text(values)))
    whole = not trues(pc.match_substring_regex(values, "[.eE+]"))
    return _from_numbers(column.cast(pa.int64() if whole else pa.float64()), clock)


def _divided(ticks: np.ndarray, each_second: np.ndarray | int) -> Times:
    return Times.of(ticks // each_second, ticks % each_second * (BILLION // each_second))


def _from_numbers(column: pa.Array, clock: bool) -> Times:
    if pa.types.is_integer(column.type):
        times = Times.of(column.cast(pa.int64()).to_numpy())
    else:
        numbers = column.cast(pa.float64()).to_numpy()
        times = Times.of(
            pa.array(np.floor(numbers)).cast(pa.int64()).to_numpy(), (numbers % 1 * BILLION).astype(int)
        )
    if not clock:
        return times
    # Since 1973, each unit has its own range of numbers. Dates in digits fall where no log's times do.
    whole = times.whole
    each_second = 1000 ** np.searchsorted([10**11, 10**14, 10**17], whole, "right")
    seconds = _divided(whole, each_second)
    seconds.part[:] += (times.part // each_second).astype(np.int32)
    for scale in (1, 10**6):
        if (dated := (whole >= 1900_00_00 * scale) & (whole < 2100_00_00 * scale)).any():
            day, time = np.divmod(whole[dated], scale)
            seconds.whole[dated] = time // 10_000 * 3600 + time // 100 % 100 * 60 + time % 100
            seconds.part[dated], seconds.spelled[dated] = 0, -day
    return seconds


def _from_text(values: pa.Array) -> Times:
    found = pc.extract_regex(values, _CLOCK)

    def number(text: pa.Array) -> np.ndarray:
        return pc.utf8_lpad(text, 1, "0").cast(pa.int64()).to_numpy()

    def equals(name: str, text: str) -> np.ndarray:
        return pc.equal(pc.utf8_lower(found.field(name)), text).to_numpy(zero_copy_only=False)

    if found.null_count:
        raise ValueError(repr(values.filter(found.is_null())[0].as_py()))
    hour, minute, second, east, more = (
        number(found.field(n)) for n in ("hour", "minute", "second", "east", "more")
    )
    if (wrong := (hour > 24) | (minute > 59) | (second > 60)).any():
        raise ValueError(repr(values[int(wrong.argmax())].as_py()))
    hour = np.where(equals("half", ""), hour, hour % 12 + 12 * equals("half", "p"))
    seconds = (hour * 60 + minute - np.where(equals("sign", "-"), -1, 1) * (east * 60 + more)) * 60 + second
    part = number(pc.utf8_slice_codeunits(pc.utf8_rpad(found.field("part"), 9, "0"), 0, 9))
    pieces = [found.field(name) for name in ("before", "after", "day")]
    days = pc.binary_join_element_wise(*pieces, pa.scalar("", pieces[0].type)).dictionary_encode()
    spelled = np.array([_spelled(day) for day in days.dictionary.to_pylist()], np.int32)
    return Times.of(seconds, part, spelled[days.indices.to_numpy()])


def _spelled(text: str) -> int:
    """A date's three numbers as the digits of one, which is negative if the year is known to lead."""
    from dateutil import parser

    text = re.sub(r"(?<=\d)T$|\bat\b", "", text).strip(" ,:[]_")
    if not text:
        return 0
    if found := _THREE_NUMBERS.fullmatch(text):
        first, second, third = map(int, found.groups())
        if len(found[1]) == 4 and third < 100:
            return -(first * 10_000 + second * 100 + third)
        if 0 < first < 100:
            return first * 10**6 + second * 10_000 + third
    elif re.search(r"[a-zA-Z]{3}|^(19|20)\d{6}$", text):
        defaults = datetime(2000, 1, 1), datetime(2004, 3, 3)  # to tell whether a part is missing
        try:
            one, other = (parser.parse(text, default=default, ignoretz=True) for default in defaults)
        except ValueError:
            raise ValueError(repr(text)) from None
        if one == other:
            return -(one.year * 10_000 + one.month * 100 + one.day)
    raise ValueError(repr(text))


def _numbers(spelled: int) -> tuple[int, int, int]:
    if spelled < 0:
        return -spelled // 10_000, -spelled // 100 % 100, -spelled % 100
    return spelled // 10**6, spelled // 10_000 % 100, spelled % 10_000


def _day(spelled: int, order: str) -> int | None:
    parts = dict(zip("ymd" if spelled < 0 else order, _numbers(spelled), strict=True))
    year = parts["y"] + (0 if parts["y"] > 99 else 2000 if parts["y"] < 69 else 1900)
    try:
        return date(year, parts["m"], parts["d"]).toordinal() - _EPOCH
    except ValueError:
        return None


def calendar(spelled: set[int], order: str | None, what: str, guess: bool = False) -> dict[int, int]:
    """The day of each date, in the one order that fits them all. With `guess`, in any that does."""
    dates = sorted(spelled - {0})
    readings = {
        each: [_day(one, each) for one in dates] for each in ([order] if order else ["dmy", "mdy", "ymd"])
    }
    fitting = {each: days for each, days in readings.items() if None not in days}

    def shown(place: int) -> str:
        return "{:02}/{:02}/{:02}".format(*_numbers(dates[place]))

    if not fitting:
        nearest, days = min(readings.items(), key=lambda reading: reading[1].count(None))
        cure = "Correct it, or --date-order." if order else "Spell every date the same way."
        raise InputError(
            f"{what} has {shown(days.index(None))}, which is no date in the order {nearest}. {cure}"
        )
    for place, meanings in enumerate(zip(*fitting.values(), strict=True)):
        if len(set(meanings)) > 1 and not guess:
            raise InputError(
                f"{what} has dates such as {shown(place)}, whose day and month no row tells apart. "
                f"Add --date-order {' or '.join(fitting)}."
            )
    return {0: 0} | {one: day or 0 for one, day in zip(dates, next(iter(fitting.values())), strict=True)}


def applied(times: Times, days: dict[int, int]) -> Times:
    if not times.spelled.any():
        return times
    dates = np.array(sorted(days))
    added = np.array([days[each] for each in dates.tolist()])[np.searchsorted(dates, times.spelled)]
    return Times.of(times.whole + DAY * added, times.part)


def moment(text: str, order: str | None, clock: bool) -> tuple[int, int]:
    """The last instant that --hold-out-after names. A date alone stands for its whole day."""
    times = read(strings([text]), "--hold-out-after", clock)[0]
    if not len(times.whole):
        raise InputError(f"--hold-out-after must be a date such as 2026-01-31, not {text!r}.")
    alone = bool(times.spelled[0]) and ":" not in text and not times.whole[0]
    whole, part, _ = applied(times, calendar(set(times.spelled.tolist()), order, "--hold-out-after"))
    return (int(whole[0]) + DAY - 1, BILLION) if alone else (int(whole[0]), int(part[0]))
