"""The guard against a --where that would compare dates as text."""

import pytest

from pmivec_spark import InputError
from pmivec_spark.arrays import strings
from pmivec_spark.read.text_dates import check_dates, compares_as_text

COMPARISONS = [
    "time >= '2026-01-05'",
    "'2026-01-05' <= time",
    "(`Time`)<'05/01/2026'",
    "time NOT BETWEEN 'a' AND 'b'",
    "day BETWEEN start AND time",
    "time = '2026-01-05'",
    "time IN (DATE '2026-01-05')",
    "x = 1 OR trim(time) > other",
    "greatest(time, other) = other",
    "to_date(other, 'd/M/y') > time",
]
HARMLESS_CONDITIONS = [
    "to_timestamp(time, 'd/M/yyyy H:mm') >= '2026-01-05'",
    "'2026-01-05' < to_date(trim(time), 'd/M/y')",
    "time = '05/01/2026' AND price > 0",
    "time <> '' AND lifetime > 3",
    "note > 'time'",
    "time LIKE '%/2026%'",
    "price BETWEEN 1 AND 2 AND time IS NOT NULL",
]
SORTABLE_VALUES = ["2026-01-05 14:30:00", "2026-01-05", "NULL", None, "12 red 34"]
UNSORTABLE_DATES = [
    "05/01/2026",
    " 5.1.26 14:30",
    "5 Jan 2026",
    "Mon, 05 Jan 2026",
    "January 5, 2026",
    "2026/01/05",
    "2026-1-5",
    "2026-01-05 9:30",
    "2026-01-05 02:30 PM",
    "2026-01-05T14:30",
]


@pytest.mark.parametrize("where", COMPARISONS)
def test_a_comparison_is_found_on_either_side(where):
    assert compares_as_text(where, "time")


@pytest.mark.parametrize("where", HARMLESS_CONDITIONS)
def test_what_text_can_answer_passes(where):
    assert not compares_as_text(where, "time")


@pytest.mark.parametrize("date", UNSORTABLE_DATES)
def test_one_date_that_text_would_misplace_is_enough(date):
    where = "time > '2026-01-05 12:00'"
    check_dates(strings(SORTABLE_VALUES), where, "time", "log")
    with pytest.raises(InputError, match="as text"):
        check_dates(strings([*SORTABLE_VALUES, date]), where, "time", "log")
