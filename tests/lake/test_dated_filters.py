"""Nights that choose their rows from one table, with {date} in --where. Applying a filter needs Spark SQL."""

import pytest
from helpers import topic_rows
from scheduler import FIT, batch_names, date, dates, rows_of

from pmivec_spark import InputError
from pmivec_spark.lake import Lake
from pmivec_spark.lake.nights.feed import Feed

ONE_DAY = {"column": "text", "where": "day = '{date}'", "force": True, **FIT}


def write_table(path, *days):
    lines = [f"{date(day)},{' '.join(row)}\n" for day in days for row in rows_of(day)]
    path.write_text("day,text\n" + "".join(lines))
    return path


@pytest.mark.parametrize(
    ("where", "surely_overlap", "surely_disjoint"),
    [
        ("day <= '{date}'", True, False),
        ("'{date}' < day AND price > 0", True, False),
        ("day >= DATE '{date}'", True, False),
        ("day = '{date}' AND price > 0", False, True),
        ("day = DATE '{date}'", False, True),
        ("day != '{date}'", False, False),
        ("day BETWEEN '{date}' AND '{date}'", False, False),
        ("time >= '{date}' AND time < date_add('{date}', 1)", False, False),
    ],
)
def test_what_a_filter_shows_of_whether_two_nights_share_rows(where, surely_overlap, surely_disjoint):
    assert Feed("log.csv", where).has_overlapping_days == surely_overlap
    assert Feed("log.csv", where).has_disjoint_days == surely_disjoint
    assert not Feed("{date}.csv", where).has_overlapping_days
    assert Feed("{date}.csv", where).has_disjoint_days


def test_a_backfill_keeps_the_last_dates_that_have_rows_and_counts_no_row_twice(spark, tmp_path):
    lake = Lake(tmp_path / "lake")
    table = write_table(tmp_path / "all.csv", 1, 2, 3, 5)
    summary = lake.nightly(table, from_date=date(1), to_date=date(6), keep=3, **ONE_DAY)
    assert summary["skipped"] == dates(1)
    assert summary["missing"] == dates(4, 6)
    assert sorted(batch_names(lake.history()["batches"])) == dates(2, 3, 5)

    write_table(table, 2, 3, 5, 6, 7, 8)
    lake.ingest(table, "outage", column="text", where=f"day IN ('{date(6)}', '{date(7)}')")
    assert lake.nightly(table, date(8), **ONE_DAY)["late"] == []


def test_a_filter_up_to_the_date_is_refused_on_its_second_night(spark, tmp_path):
    lake = Lake(tmp_path / "lake")
    table = write_table(tmp_path / "all.csv", 1, 2)
    all_so_far = ONE_DAY | {"where": "day <= '{date}'"}
    lake.nightly(table, date(1), **all_so_far)
    with pytest.raises(InputError, match="one side only"):
        lake.nightly(table, date(2), **all_so_far)


@pytest.mark.parametrize(
    ("where", "late_dates"), [("day = '{date}'", dates(2)), ("day BETWEEN '{date}' AND '{date}'", [])]
)
def test_dates_are_caught_up_only_if_they_surely_share_no_rows(spark, cli, tmp_path, where, late_dates):
    lines = ["day,user,item\n"]
    for day in (1, 2, 3, 4):
        for user, row in enumerate(topic_rows(60, day)):
            lines += [f"{date(day)},{day}-{user},{item}\n" for item in row]
    log = tmp_path / "log.csv"
    log.write_text("".join(lines))

    lake = Lake(tmp_path / "lake")
    settings = {"column": "item", "group_by": "user", "baskets": True, "where": where, "force": True, **FIT}
    lake.nightly(log, date(1), **settings)
    assert batch_names(lake.nightly(log, date(3), **settings)["late"]) == late_dates

    # This refresh names no column and no filter, so the model has them only if the lake remembers them.
    lake.refresh(cold=True, force=True)
    said = cli("recommend-table", tmp_path / "lake", log, "--out", tmp_path / "table")
    events_per_day = 60 * 9
    assert f"{events_per_day * (2 + len(late_dates)):,} events" in said.err
    assert where.format(date=date(3)) in said.err
