import pytest
from helpers import write_parquet

from pmivec_spark import InputError
from pmivec_spark.arrays import strings
from pmivec_spark.read.sql.text_dates import check_dates, compares_as_text


@pytest.mark.parametrize("where", [
    "time >= '2026-01-05'", "'2026-01-05' <= time", "(`Time`)<'05/01/2026'", "time NOT BETWEEN 'a' AND 'b'",
    "day BETWEEN start AND time", "time = '2026-01-05'", "time IN (DATE '2026-01-05')", "x = 1 OR trim(time) > other",
    "greatest(time, other) = other", "to_date(other, 'd/M/y') > time",
])  # fmt: skip
def test_a_comparison_is_found_on_either_side(where):
    assert compares_as_text(where, "time")


@pytest.mark.parametrize("where", [
    "to_timestamp(time, 'd/M/yyyy H:mm') >= '2026-01-05'", "'2026-01-05' < to_date(trim(time), 'd/M/y')",
    "time = '05/01/2026' AND price > 0", "time <> '' AND lifetime > 3", "note > 'time'", "time LIKE '%/2026%'",
    "price BETWEEN 1 AND 2 AND time IS NOT NULL",
])  # fmt: skip
def test_what_text_can_answer_passes(where):
    assert not compares_as_text(where, "time")


@pytest.mark.parametrize("value", [
    "05/01/2026", " 5.1.26 14:30", "5 Jan 2026", "Mon, 05 Jan 2026", "January 5, 2026", "2026/01/05", "2026-1-5",
    "2026-01-05 9:30", "2026-01-05 02:30 PM", "2026-01-05T14:30",
])  # fmt: skip
def test_one_date_that_text_would_misplace_is_enough(value):
    sortable, where = (
        ["2026-01-05 14:30:00", "2026-01-05", "NULL", None, "12 red 34"],
        "time > '2026-01-05 12:00'",
    )
    check_dates(strings(sortable), where, "time", "log")
    with pytest.raises(InputError, match="as text"):
        check_dates(strings([*sortable, value]), where, "time", "log")


def test_the_guard_holds_for_other_formats_than_csv(spark, cli, tmp_path):
    file = write_parquet(tmp_path / "a.parquet", text=["a b"], day=["31/01/2025"])
    assert "as text" in cli.refuses(
        "count", file, "--where", "day > '2026-01-01'", "--out", tmp_path / "counts"
    )
