"""Deciding whether the day or the month comes first in dates such as 03/04/2026.

One row cannot tell, and neither can one task, since the 13/04/2026 that settles it may be in another file.
So a task turns each date into a *date code*, one int32 that holds the date's three numbers. The driver
collects the distinct codes and finds the one order that fits them all. The result is a *calendar*, which
maps each code to its day.

    03/04/2026    ->   3_04_2026    positive: the numbers as they were written, in an order not yet known
    3 April 2026  ->  -2026_04_03   negative: the year, the month and the day, which are known
    no date       ->   0
"""

from datetime import date

from pmivec_spark.errors import InputError

# The days since 1970-01-01 of each date code.
Calendar = dict[int, int]

NO_DATE = 0
_ORDERS = ("dmy", "mdy", "ymd")
_EPOCH = date(1970, 1, 1)
# As in POSIX, the two-digit years from 69 up are in the 1900s, and the others in the 2000s.
_FIRST_YEAR_OF_1900S = 69


def code_of_known_date(year: int, month: int, day: int) -> int:
    return -(year * 10_000 + month * 100 + day)


def code_of_unordered_date(first: int, second: int, third: int) -> int:
    """The code of a date whose order is not known. Only the third number may have over two digits."""
    return first * 10**6 + second * 10_000 + third


def decide_calendar(codes: set[int], order: str | None, source: str, guess: bool = False) -> Calendar:
    """Read all the dates in the one order that fits them, or refuse them.

    `order` is --date-order, and `source` names the column in messages. Where several orders fit and give
    different days, `guess` takes the first. That is for a sample, which may lack the date that decides.
    """
    dates = sorted(codes - {NO_DATE})
    days_by_order = {
        candidate: [_day_number(code, candidate) for code in dates]
        for candidate in ([order] if order else _ORDERS)
    }
    fitting = {candidate: days for candidate, days in days_by_order.items() if None not in days}

    if not fitting:
        nearest = min(days_by_order, key=lambda candidate: days_by_order[candidate].count(None))
        misfit = dates[days_by_order[nearest].index(None)]
        cure = "Correct it, or --date-order." if order else "Spell every date the same way."
        raise InputError(f"{source} has {_as_text(misfit)}, which is no date in the order {nearest}. {cure}")
    if not guess:
        _refuse_ambiguous(dates, fitting, source)

    days = next(iter(fitting.values()))
    calendar = {code: day for code, day in zip(dates, days, strict=True) if day is not None}
    calendar[NO_DATE] = 0
    return calendar


def day_if_known(code: int) -> int | None:
    """The days since 1970-01-01 of a date that has only one meaning, whatever the log's other dates are."""
    days = {_day_number(code, order) for order in _ORDERS} - {None}
    return days.pop() if len(days) == 1 else None


def _refuse_ambiguous(dates: list[int], days_by_order: dict[str, list[int | None]], source: str) -> None:
    """Several orders may fit, as long as they agree on every date, as they do on 03/03/2026."""
    for position, code in enumerate(dates):
        meanings = {days[position] for days in days_by_order.values()}
        if len(meanings) > 1:
            raise InputError(
                f"{source} has dates such as {_as_text(code)}, whose day and month no row tells apart. "
                f"Add --date-order {' or '.join(days_by_order)}."
            )


def _day_number(code: int, order: str) -> int | None:
    """The days since 1970-01-01 of a date read in this order, or None if there is no such date."""
    is_known = code < 0
    numbers = dict(zip("ymd" if is_known else order, _numbers_in(code), strict=True))
    year = numbers["y"] if is_known else _full_year(numbers["y"])
    try:
        day = date(year, numbers["m"], numbers["d"])
    except ValueError:
        return None
    return (day - _EPOCH).days


def _full_year(year: int) -> int:
    if year >= 100:
        return year
    return year + (1900 if year >= _FIRST_YEAR_OF_1900S else 2000)


def _numbers_in(code: int) -> tuple[int, int, int]:
    if code < 0:
        digits = -code
        return digits // 10_000, digits // 100 % 100, digits % 100
    return code // 10**6, code // 10_000 % 100, code % 10_000


def _as_text(code: int) -> str:
    first, second, third = _numbers_in(code)
    separator = "-" if code < 0 else "/"
    return f"{first:02}{separator}{second:02}{separator}{third:02}"
