"""Late dates where they meet --keep, --batch, filters, the gate, rollbacks and erasure."""

import shutil
from dataclasses import replace

import pytest
from helpers import run_pmivec, topic_rows, write_rows
from scheduler import FIT, Job, date

import pmivec_spark as pmivec
from pmivec_spark.lake import GateError, Lake
from pmivec_spark.lake.limits import Gate
from pmivec_spark.lake.nights.feed import Feed
from pmivec_spark.lake.refresh import refreshing

ONE_DAY = {"column": "text", "where": "day = '{date}'", "force": True, **FIT}


@pytest.fixture
def job(cli, tmp_path):
    return Job(cli, tmp_path)


def names(lake):
    return sorted(each["batch"] for each in lake.history()["batches"])


def write_table(path, *days):
    rows = (f"{date(day)},{' '.join(row)}\n" for day in days for row in topic_rows(150, day))
    path.write_text("day,text\n" + "".join(rows))
    return path


def test_batches_with_names_of_their_own_are_caught_up_expired_and_erased_by_those(job):
    named = ("--batch", "shop-{date}")
    job.arrive(1)
    job.night(1, "--batch", f"shop-{date(1)}")  # as a scheduler that fills in the date gives it
    job.night(2, *named)
    assert job.lake.history()["gaps"] == [{"batch": f"shop-{date(2)}", "date": date(2), "status": "missing"}]
    job.arrive(2, 3)
    assert [each["batch"] for each in job.night(3, *named).json["late"]] == [f"shop-{date(2)}"]

    job.lake.expire(f"shop-{date(3)}")
    assert job.night(3, *named).json["ingest"]["status"] == "expired"
    write_rows(job.file(4), topic_rows(5, 4))
    assert [job.night(4, *named, *force).code for force in ([], ["--force"])] == [3, 0]
    assert "has no batch" in job.cli.refuses("erase", job.path, "--batch", date(4))


def test_an_original_is_taken_before_its_copy_and_a_night_that_failed_on_a_flag_is_tried_again(job):
    job.arrive(1, 2, 4, 5)
    shutil.copy(job.file(2), job.file(3))
    job.night(1)
    assert job.night(4, "--min-count", 10**6, "--batch", date(4)).code == 2
    assert job.night(5).json["left_out"] == {date(3): "gated"}
    job.assert_counts(1, 2, 4, 5)

    job.file(5).unlink()
    assert job.night(5).json["status"] == "unchanged"


def test_a_sound_file_comes_in_after_its_night_failed_for_lack_of_java(job):
    job.arrive(1, 2, 3)
    job.night(1)
    failed = run_pmivec(
        "nightly", job.path, job.file(2).with_name("{date}.txt"), "--date", date(2), env={"PATH": ""}
    )
    assert failed.returncode == 2 and job.gaps() == {2: "bad input"}
    job.night(3)
    job.assert_counts(1, 2, 3)


def test_a_late_batch_that_spoils_the_model_blocks_no_other_date(job, monkeypatch):
    refresh = refreshing.refresh

    def refresh_with_no_room_for_the_2nd(lake, asked):
        limit = 1e-9 if date(2) in lake.state.batches else 9
        return refresh(lake, replace(asked, limits=Gate(limit, 9)))

    monkeypatch.setattr(refreshing, "refresh", refresh_with_no_room_for_the_2nd)
    job.arrive(1, 2, 3, 4, 5, 6)
    job.night(1)
    said = job.night(4, "--keep", 4)
    assert said.code == 0 and said.json["left_out"] == {date(2): "postponed", date(3): "postponed"}
    assert job.night(5).json["left_out"] == {date(2): "gated", date(3): "postponed"}
    assert job.night(6).json["left_out"] == {date(2): "gated"}
    job.assert_counts(1, 3, 4, 5, 6)


def test_erased_rows_do_not_return_through_a_copy(job):
    job.arrive(1, 2)
    shutil.copy(job.file(2), job.file(3))
    assert [job.night(day).code for day in (1, 2, 3)] == [0, 0, 3]
    job.lake.erase(date(2))
    assert "the erased batch" in job.night(3, "--force").json["error"]
    job.assert_counts(1)


def test_a_rollback_stands_through_an_erasure(job):
    job.arrive(1, 2, 3, 4)
    for day in (1, 2, 3):
        job.night(day)
    job.lake.rollback(2)
    job.lake.erase(date(1))
    assert job.night(3).json["status"] == "unchanged"
    job.assert_counts(2)
    job.night(4)
    job.assert_counts(2, 3, 4)
    job.lake.expire(date(2))
    assert job.lake.vacuum(hours=10**9)["waiting_writes"] == 1


def test_a_file_that_only_grew_is_gated(tmp_path):
    lake, log = Lake(tmp_path / "lake"), tmp_path / "log.txt"
    lake.nightly(write_rows(log, topic_rows(150, 1)), date(1), batch="{date}", **FIT)
    write_rows(log, topic_rows(150, 1) + topic_rows(150, 2))
    with pytest.raises(GateError, match="begins with the same rows"):
        lake.nightly(log, date(2), batch="{date}", **FIT)


@pytest.mark.parametrize(
    ("where", "overlaps"),
    [
        ("day <= '{date}'", True),
        ("'{date}' < day AND price > 0", True),
        ("day >= DATE '{date}'", True),
        ("day = '{date}' AND price > 0", False),
        ("time >= '{date}' AND time < date_add('{date}', 1)", False),
    ],
)
def test_a_filter_that_bounds_the_date_on_one_side_shares_rows_between_nights(where, overlaps):
    assert Feed("log.csv", where).has_overlapping_days == overlaps
    assert not Feed("{date}.csv", where).has_overlapping_days


def test_a_backfill_keeps_the_last_dates_that_have_rows_and_counts_no_row_twice(spark, tmp_path):
    lake, table = Lake(tmp_path / "lake"), write_table(tmp_path / "all.csv", 1, 2, 3, 5)
    found = lake.nightly(table, from_date=date(1), to_date=date(6), keep=3, **ONE_DAY)
    assert (found["skipped"], found["missing"]) == ([date(1)], [date(4), date(6)])
    assert names(lake) == [date(2), date(3), date(5)]

    write_table(table, 2, 3, 5, 6, 7, 8)
    lake.ingest(table, "outage", column="text", where=f"day IN ('{date(6)}', '{date(7)}')")
    assert lake.nightly(table, date(8), **ONE_DAY)["late"] == []


def test_a_filter_up_to_the_date_is_refused_on_its_second_night(spark, tmp_path):
    lake, table = Lake(tmp_path / "lake"), write_table(tmp_path / "all.csv", 1, 2)
    so_far = ONE_DAY | {"where": "day <= '{date}'"}
    lake.nightly(table, date(1), **so_far)
    with pytest.raises(pmivec.InputError, match="one side only"):
        lake.nightly(table, date(2), **so_far)


def test_a_backfill_skips_the_days_of_a_month_that_is_in_the_lake(job):
    job.arrive(1, 2)
    job.lake.ingest(write_rows(job.folder / "month.txt", topic_rows(150, 1) + topic_rows(150, 2)), "2026-01")
    found = job.lake.nightly(job.folder / "days/{date}.txt", from_date=date(1), to_date=date(2), **FIT)
    assert found["skipped"] == [date(1), date(2)]
    job.assert_counts(1, 2)
