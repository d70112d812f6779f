"""A scheduler's retry or next night must not undo what a person did, nor count any row twice."""

import shutil

import pytest
from helpers import write_rows
from scheduler import FIT, Job, assert_counts, date, dates, rows_of

from pmivec_spark import InputError
from pmivec_spark.lake import Lake


@pytest.fixture
def job(cli, tmp_path):
    """Its first night has been published."""
    job = Job(cli, tmp_path)
    job.arrive(1)
    assert job.night(1).code == 0
    return job


def test_the_same_paths_are_not_counted_on_a_second_night(tmp_path):
    lake = Lake(tmp_path / "lake")
    logs = tmp_path / "logs"
    write_rows(logs / "a.txt", rows_of(1))
    lake.nightly(logs, date(1), **FIT)
    assert lake.nightly(logs, date(1), **FIT)["status"] == "unchanged"

    write_rows(logs / "b.txt", rows_of(2))
    with pytest.raises(InputError, match=r"count twice\. Put \{date\}"):
        lake.nightly(logs, date(2), **FIT)
    with pytest.raises(InputError, match=r"has counted .*a\.txt already"):
        lake.nightly(logs, date(2), batch="{date}", **FIT)
    with pytest.raises(InputError, match=r"has counted .*a\.txt already"):
        lake.nightly(logs / "*.txt", date(2), **FIT)

    (logs / "a.txt").unlink()
    lake.nightly(logs, date(2), batch="{date}", force=True, **FIT)
    assert_counts(tmp_path / "lake", rows_of(1, 2))


def test_an_erased_date_stays_erased(job):
    job.arrive(2, 3)
    job.night(2)
    job.lake.erase(date(2))
    retry = job.night(2)
    assert (retry.code, retry.json["ingest"]["status"]) == (0, "erased")
    job.assert_counts(1)
    assert "--replace" in job.cli.refuses("ingest", job.path, job.file(2), "--batch", date(2))

    job.lake.nightly(job.pattern, from_date=date(1), to_date=date(3), replace=True, force=True)
    job.assert_counts(1, 3)
    assert job.gaps() == {}

    assert job.night(2, "--replace").json["status"] == "published"
    job.assert_counts(1, 2, 3)


def test_erased_rows_do_not_return_through_a_copy(job):
    job.arrive(2)
    shutil.copy(job.file(2), job.file(3))
    assert job.night(2).code == 0
    assert job.night(3).code == 3
    job.lake.erase(date(2))
    assert "the erased batch" in job.night(3, "--force").json["error"]
    job.assert_counts(1)


def test_a_rollback_stands_until_something_is_new(job):
    job.arrive(2, 4)
    job.night(2, "--half-life", "7d")
    said = job.cli("rollback", job.path, "--to", 1, "--json")
    assert said.json["newer_batches"] == dates(2)
    assert date(2) in said.err
    assert "pmivec expire" in said.err

    assert job.night(2, "--half-life", "7d").json["refresh"] == {"status": "unchanged", "version": 1}
    assert job.night(3, "--allow-empty").json["refresh"]["version"] == 1
    assert job.lake.refresh(date=date(3))["version"] == 1

    job.lake.expire(date(2))
    job.file(2).touch()
    assert job.night(2, "--half-life", "off").json["ingest"]["status"] == "expired"
    assert job.night(4).json["late"] == []
    job.assert_counts(1, 4)


def test_a_rollback_stands_through_an_erasure(job):
    job.arrive(2, 3, 4)
    job.night(2)
    job.night(3)
    job.lake.rollback(2)
    job.lake.erase(date(1))
    assert job.night(3).json["status"] == "unchanged"
    job.assert_counts(2)

    job.night(4)
    job.assert_counts(2, 3, 4)
    job.lake.expire(date(2))
    assert job.lake.vacuum(hours=10**9)["waiting_writes"] == 1
