"""A lake under a scheduler: files that are late, missing, bad or sent twice, retries, and rollbacks."""

import shutil

import pytest
import reference
from helpers import stored_weights, topic_rows, write_rows
from scheduler import FIT, FLAGS, Job, date

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake


@pytest.fixture
def job(cli, tmp_path):
    (job := Job(cli, tmp_path)).arrive(1)
    assert job.night(1).code == 0
    return job


def test_a_late_file_is_taken_in_and_a_bad_one_blocks_no_other_date(job):
    assert job.night(2).json["status"] == "bad input" and job.gaps() == {2: "missing"}
    job.arrive(2, 7)
    job.file(3).write_bytes(b"t0w0 \xff t0w1\n")
    write_rows(job.file(4), topic_rows(2, 4))
    shutil.copy(job.file(1), job.file(5))

    said = job.night(7, "--force")
    assert [each["batch"] for each in said.json["late"]] == [date(2)] and said.json["missing"] == [date(6)]
    assert said.json["left_out"] == {date(3): "bad input", date(4): "gated", date(5): "gated"}
    assert job.gaps() == {3: "bad input", 4: "gated", 5: "gated", 6: "missing"}
    assert f"{date(4)} to {date(5)}   gated" in job.cli("history", job.path).out
    job.assert_counts(1, 2, 7)
    assert len(list(job.path.glob("counts/write=*"))) == 3

    again = job.night(7)
    assert again.json["status"] == "unchanged" and "tokens: done" not in again.err
    job.arrive(3, 4, 8)  # the 3rd is now older than --keep allows
    assert [each["batch"] for each in job.night(8, "--keep", 3).json["late"]] == [date(4)]
    job.assert_counts(4, 7, 8)
    assert job.gaps() == {5: "gated", 6: "missing"}


@pytest.mark.parametrize("corrected_rows", [0, 1])
def test_a_file_that_is_sent_again_is_gated_and_stays_out(job, corrected_rows):
    write_rows(job.file(2), topic_rows(150, 1)[corrected_rows:][::-1])
    said = job.night(2)
    assert said.code == 3 and f"the same content as the batch '{date(1)}'" in said.json["error"]
    job.arrive(3)
    job.file(2).touch()
    assert job.night(3).json["left_out"] == {date(2): "gated"}
    job.assert_counts(1, 3)


def test_the_same_paths_are_not_counted_on_a_second_night(tmp_path):
    lake, logs = Lake(tmp_path / "lake"), tmp_path / "logs"
    write_rows(logs / "a.txt", topic_rows(150, 1))
    lake.nightly(logs, date(1), **FIT)
    assert lake.nightly(logs, date(1), **FIT)["status"] == "unchanged"
    write_rows(logs / "b.txt", topic_rows(150, 2))
    with pytest.raises(pmivec.InputError, match=r"count twice\. Put \{date\}"):
        lake.nightly(logs, date(2), **FIT)
    for paths, batch in ((logs, "{date}"), (logs / "*.txt", None)):
        with pytest.raises(pmivec.InputError, match=r"has counted .*a\.txt already"):
            lake.nightly(paths, date(2), batch=batch, **FIT)

    (logs / "a.txt").unlink()
    lake.nightly(logs, date(2), batch="{date}", force=True, **FIT)
    rows = topic_rows(150, 1) + topic_rows(150, 2)
    assert stored_weights(pmivec.load(tmp_path / "lake")) == reference.pair_weights(rows, 6)


def test_a_quiet_day_has_a_status_of_its_own(cli, tmp_path):
    days, lake = tmp_path / "days", tmp_path / "lake"

    def night(number, *flags):
        said = cli.run(
            "nightly", lake, days / "{date}.csv", "--date", date(number), "--half-life", "1d", *FLAGS, *flags
        )
        return said.code, said.json["status"]

    assert night(1, "--allow-empty") == (2, "bad input")  # a folder that is not there is a wrong path
    assert not lake.exists()
    days.mkdir()
    assert night(1, "--allow-empty") == (0, "empty")
    write_rows(days / f"{date(2)}.csv", [["text"], *topic_rows(150)])
    assert night(2, "--allow-empty") == (0, "published")
    (days / f"{date(4)}.csv").write_text("text\n")
    (days / f"{date(5)}.csv").touch()
    assert night(4) == (2, "bad input")
    assert [night(number, "--allow-empty") for number in (3, 4, 5)] == [(0, "empty")] * 3
    history = Lake(lake).history()
    assert [gap["status"] for gap in history["gaps"]] == ["empty"] * 4 and history["current"] == 1

    write_rows(days / f"{date(3)}.csv", [["text"], *topic_rows(150, 3)])
    assert night(6, "--allow-empty") == (0, "published")
    assert [each["batch"] for each in Lake(lake).history()["batches"]] == [date(2), date(3)]


def test_an_erased_date_stays_erased(job):
    job.arrive(2, 3)
    job.night(2)
    job.lake.erase(date(2))
    said = job.night(2)
    assert (said.code, said.json["ingest"]["status"]) == (0, "erased")
    job.assert_counts(1)
    assert "--replace" in job.cli.refuses("ingest", job.path, job.file(2), "--batch", date(2))
    job.lake.nightly(
        job.folder / "days/{date}.txt", from_date=date(1), to_date=date(3), replace=True, force=True
    )
    job.assert_counts(1, 3)
    assert job.gaps() == {} and job.night(2, "--replace").json["status"] == "published"
    job.assert_counts(1, 2, 3)


def test_a_rollback_stands_until_something_is_new(job):
    job.arrive(2, 4)
    job.night(2, "--half-life", "7d")
    said = job.cli("rollback", job.path, "--to", 1, "--json")
    assert said.json["newer_batches"] == [date(2)] and date(2) in said.err and "pmivec expire" in said.err
    assert job.night(2, "--half-life", "7d").json["refresh"] == {"status": "unchanged", "version": 1}
    assert job.night(3, "--allow-empty").json["refresh"]["version"] == 1
    assert job.lake.refresh(date=date(3))["version"] == 1

    job.lake.expire(date(2))
    job.file(2).touch()
    assert job.night(2, "--half-life", "off").json["ingest"]["status"] == "expired"
    assert job.night(4).json["late"] == []
    job.assert_counts(1, 4)


@pytest.mark.parametrize("flags", [(), ("--allow-empty",)])
def test_a_file_that_is_late_for_the_very_first_night_is_taken_in(cli, tmp_path, flags):
    (job := Job(cli, tmp_path)).arrive(2)
    assert job.night(1, *flags).json["status"] == ("empty" if flags else "bad input")
    job.arrive(1)
    assert "has input too" not in job.night(2, *flags).err
    job.assert_counts(1, 2)


def test_a_file_that_is_cut_off_within_a_line_is_gated(job):
    job.arrive(2, 3, 4)
    job.night(3)
    whole = job.file(4).read_bytes()
    job.file(4).write_bytes(whole[: len(whole) * 9 // 10].strip())
    said = job.night(4)
    assert said.code == 3 and "seems cut off" in said.json["error"]

    job.file(4).write_bytes(whole)
    assert job.night(4).code == 0
    job.assert_counts(1, 2, 3, 4)


def test_a_first_night_says_that_an_earlier_date_has_input(cli, tmp_path):
    (job := Job(cli, tmp_path)).arrive(1, 2)
    assert f"{date(1)} has input too" in job.night(2).err


@pytest.mark.parametrize("where", ["day = '{date}'", "day BETWEEN '{date}' AND '{date}'"])
def test_dates_in_a_filter_are_caught_up_only_if_they_surely_share_no_rows(spark, cli, tmp_path, where):
    lake = Lake(tmp_path / "lake")
    events = (f"{date(day)},{day}-{user},{item}\n" for day in (1, 2, 3, 4) for user, row in enumerate(topic_rows(60, day)) for item in row)  # fmt: skip
    (log := tmp_path / "log.csv").write_text("day,user,item\n" + "".join(events))
    settings = {"column": "item", "group_by": "user", "baskets": True, "where": where, "force": True, **FIT}
    lake.nightly(log, date(1), **settings)
    late = lake.nightly(log, date(3), **settings)["late"]
    assert [each["batch"] for each in late] == ([date(2)] if "=" in where else [])

    lake.refresh(cold=True, force=True)  # which names no column and no filter
    said = cli("recommend-table", tmp_path / "lake", log, "--out", tmp_path / "table")
    assert f"{540 * (2 + len(late)):,} events" in said.err and where.format(date=date(3)) in said.err


def test_faded_baskets_keep_their_lift(tmp_path):
    lake = Lake(tmp_path / "lake")
    for day in (1, 2, 3):
        rows = [["a", "b"]] * 15 + [[f"x{day}{n % 7}", f"y{n % 5}"] for n in range(85)]
        write_rows(tmp_path / f"{date(day)}.txt", rows)
        lake.nightly(
            tmp_path / "{date}.txt",
            date(day),
            half_life="1d",
            force=True,
            baskets=True,
            preset="items",
            **FIT,
        )
    [reason] = pmivec.load(tmp_path / "lake").explain(["a"], 1)
    assert reason[2:] == ("a", 26.25, pytest.approx(1), pytest.approx(100 / 15))


def test_an_id_cannot_forge_a_line_of_the_night_s_log(cli, tmp_path):
    for day in (1, 2):
        lines = (f'{{"items": ["a\\nwarning: forged\\u001b", "b{n % (day + 2)}", "c"]}}\n' for n in range(50))
        (tmp_path / f"{date(day)}.jsonl").write_text("".join(lines))
        said = cli(
            "nightly", tmp_path / "lake", tmp_path / "{date}.jsonl", "--date", date(day), "--force", *FLAGS
        )
    assert r"a\nwarning: forged\x1b" in said.err and "\nwarning: forged" not in said.err
