"""Whole nights that the gate stops: what it measures of real rows, and what such a night leaves behind."""

import shutil

import numpy as np
import pytest
from helpers import topic_rows, write_rows
from scheduler import FIT, Job, assert_counts, date, rows_of

from pmivec_spark.lake import GateError, Lake

ROWS = topic_rows(300, 4)
SHUFFLED_ROWS = np.random.default_rng(0).permutation(np.ravel(ROWS)).reshape(-1, 9).tolist()
ROWS_BY_FAULT = {
    "has 27 tokens, where earlier ones had 2,700": ROWS[:3],
    "every row more than once": ROWS[:150] * 2,
    "only 0% of its tokens": [[f"x{word}" for word in row] for row in ROWS],
    "pairs that the model predicts by": SHUFFLED_ROWS,
}


@pytest.fixture(scope="module")
def two_nights(tmp_path_factory):
    """A lake that has published the 2nd and the 3rd, each fitted to convergence."""
    folder = tmp_path_factory.mktemp("two nights")
    for day in (2, 3):
        write_rows(folder / f"{date(day)}.txt", topic_rows(300, day))
        Lake(folder / "lake").nightly(folder / "{date}.txt", date(day), dim=6, min_count=1)
    return folder / "lake"


@pytest.fixture
def path(two_nights, tmp_path):
    return shutil.copytree(two_nights, tmp_path / "lake")


@pytest.fixture
def fourth_night(cli, path, tmp_path):
    def run(rows, *flags):
        write_rows(tmp_path / f"{date(4)}.txt", rows)
        return cli.run("nightly", path, tmp_path / "{date}.txt", "--date", date(4), "--keep", 2, *flags)

    return run


def test_a_gated_night_keeps_nothing_but_its_reason_and_its_candidate(cli, path, fourth_night):
    before = Lake(path).history()
    for fault, rows in ROWS_BY_FAULT.items():
        said = fourth_night(rows, "--passes", 2)
        assert (said.code, said.json["status"], said.json["kept"]) == (3, "gated", False)
        assert fault in said.json["error"]

    after = Lake(path).history()
    assert after["batches"] == before["batches"]
    assert after["versions"] == before["versions"]
    assert_counts(path, topic_rows(300, 2) + topic_rows(300, 3))
    assert len(list(path.glob("counts/write=*"))) == 2
    assert len(list(path.glob("totals/*"))) == 1

    assert [night["date"] for night in after["gated"]] == [date(4)] * 4
    assert "every row more" in cli("history", path).out
    assert len(list(path.glob("models/*"))) == 3
    assert cli("info", path, "--candidate", "--json").json["version"] == "candidate"
    assert cli("changes", path, "--candidate", "--json").json["from"] == 2


def test_a_model_that_drifts_is_stopped(fourth_night):
    assert "drifted by" in fourth_night(ROWS, "--max-drift", 0, "--passes", 2).json["error"]


def test_force_publishes_an_odd_batch_but_never_a_model_that_is_not_finite(fourth_night, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pmivec_spark.fitting.schedule.OPENING_STEP", np.nan)
        assert "not finite" in fourth_night(ROWS, "--force").json["error"]
    assert fourth_night(ROWS[:3], "--force", "--passes", 2).json["refresh"]["version"] == 3


def test_the_gate_stops_a_refresh_by_hand_too(path, tmp_path):
    Lake(path).ingest(write_rows(tmp_path / "more.txt", SHUFFLED_ROWS), date(5))
    with pytest.raises(GateError, match=f"{date(5)}.* not published"):
        Lake(path).refresh(passes=2)


@pytest.mark.parametrize("corrected_rows", [0, 1])
def test_a_file_that_is_sent_again_is_gated_and_stays_out(cli, tmp_path, corrected_rows):
    job = Job(cli, tmp_path)
    job.arrive(1)
    job.night(1)
    write_rows(job.file(2), rows_of(1)[corrected_rows:][::-1])
    said = job.night(2)
    assert said.code == 3
    assert f"the same content as the batch '{date(1)}'" in said.json["error"]

    job.arrive(3)
    job.file(2).touch()
    assert job.night(3).json["left_out"] == {date(2): "gated"}
    job.assert_counts(1, 3)


def test_a_file_that_is_cut_off_within_a_line_is_gated(cli, tmp_path):
    job = Job(cli, tmp_path)
    job.arrive(1, 2, 3, 4)
    job.night(1)
    job.night(3)
    whole = job.file(4).read_bytes()
    job.file(4).write_bytes(whole[: len(whole) * 9 // 10].strip())
    said = job.night(4)
    assert said.code == 3
    assert "seems cut off" in said.json["error"]

    job.file(4).write_bytes(whole)
    assert job.night(4).code == 0
    job.assert_counts(1, 2, 3, 4)


def test_a_file_that_only_grew_is_gated(tmp_path):
    lake = Lake(tmp_path / "lake")
    log = write_rows(tmp_path / "log.txt", rows_of(1))
    lake.nightly(log, date(1), batch="{date}", **FIT)
    write_rows(log, rows_of(1, 2))
    with pytest.raises(GateError, match="begins with the same rows"):
        lake.nightly(log, date(2), batch="{date}", **FIT)
