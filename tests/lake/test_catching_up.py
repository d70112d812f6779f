"""Dates that come late, where they meet --keep, --batch, bad input and the gate."""

import shutil

import pytest
from helpers import run_pmivec, topic_rows, write_rows
from scheduler import Job, batch_names, date, dates

from pmivec_spark.lake.refresh import gate, refreshing


@pytest.fixture
def job(cli, tmp_path):
    return Job(cli, tmp_path)


def test_a_late_file_is_taken_in_and_a_bad_one_blocks_no_other_date(job):
    job.arrive(1)
    job.night(1)
    assert job.night(2).json["status"] == "bad input"
    assert job.gaps() == {2: "missing"}

    job.arrive(2, 7)
    job.file(3).write_bytes(b"t0w0 \xff t0w1\n")
    write_rows(job.file(4), topic_rows(2, 4))
    shutil.copy(job.file(1), job.file(5))
    summary = job.night(7, "--force").json
    assert batch_names(summary["late"]) == dates(2)
    assert summary["missing"] == dates(6)
    assert summary["left_out"] == {date(3): "bad input", date(4): "gated", date(5): "gated"}
    assert job.gaps() == {3: "bad input", 4: "gated", 5: "gated", 6: "missing"}
    assert f"{date(4)} to {date(5)}   gated" in job.cli("history", job.path).out
    job.assert_counts(1, 2, 7)
    assert len(list(job.path.glob("counts/write=*"))) == 3

    retry = job.night(7)
    assert retry.json["status"] == "unchanged"
    assert "tokens: done" not in retry.err

    # The 3rd is corrected too, but by then it is older than --keep allows.
    job.arrive(3, 4, 8)
    assert batch_names(job.night(8, "--keep", 3).json["late"]) == dates(4)
    job.assert_counts(4, 7, 8)
    assert job.gaps() == {5: "gated", 6: "missing"}


@pytest.mark.parametrize(("flags", "status"), [((), "bad input"), (("--allow-empty",), "empty")])
def test_a_file_that_is_late_for_the_very_first_night_is_taken_in(job, flags, status):
    job.arrive(2)
    assert job.night(1, *flags).json["status"] == status
    job.arrive(1)
    assert "has input too" not in job.night(2, *flags).err
    job.assert_counts(1, 2)


def test_a_first_night_says_that_an_earlier_date_has_input(job):
    job.arrive(1, 2)
    assert f"{date(1)} has input too" in job.night(2).err


def test_batches_with_names_of_their_own_are_caught_up_expired_and_erased_by_those(job):
    named = ("--batch", "shop-{date}")
    job.arrive(1)
    # A scheduler may fill in the date itself.
    job.night(1, "--batch", f"shop-{date(1)}")
    job.night(2, *named)
    assert job.lake.history()["gaps"] == [{"batch": f"shop-{date(2)}", "date": date(2), "status": "missing"}]
    job.arrive(2, 3)
    assert batch_names(job.night(3, *named).json["late"]) == [f"shop-{date(2)}"]

    job.lake.expire(f"shop-{date(3)}")
    assert job.night(3, *named).json["ingest"]["status"] == "expired"

    write_rows(job.file(4), topic_rows(5, 4))
    assert job.night(4, *named).code == 3
    assert job.night(4, *named, "--force").code == 0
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
    failed = run_pmivec("nightly", job.path, job.pattern, "--date", date(2), env={"PATH": ""})
    assert failed.returncode == 2
    assert job.gaps() == {2: "bad input"}
    job.night(3)
    job.assert_counts(1, 2, 3)


def test_a_late_batch_that_spoils_the_model_blocks_no_other_date(job, monkeypatch):
    real_refresh = refreshing.refresh

    def refresh_spoiled_by_the_2nd(lake, options):
        faults = ["The model is spoiled."] if date(2) in lake.state.batches else []
        monkeypatch.setattr(gate, "model_faults", lambda *_, **__: faults)
        return real_refresh(lake, options)

    monkeypatch.setattr(refreshing, "refresh", refresh_spoiled_by_the_2nd)
    job.arrive(1, 2, 3, 4, 5, 6)
    job.night(1)
    said = job.night(4, "--keep", 4)
    assert said.code == 0
    assert said.json["left_out"] == {date(2): "postponed", date(3): "postponed"}
    assert job.night(5).json["left_out"] == {date(2): "gated", date(3): "postponed"}
    assert job.night(6).json["left_out"] == {date(2): "gated"}
    job.assert_counts(1, 3, 4, 5, 6)
