"""The nightly job on its usual days: expiry, fading, backfills, quiet days, and what a night costs."""

import json
from collections import Counter

import numpy as np
import pytest
import reference
from helpers import run_pmivec, stored_weights, topic_rows, write_rows
from scheduler import DEFAULT_WINDOW, FIT, FLAGS, Job, assert_counts, batch_names, date, dates, rows_of

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in
from pmivec_spark.lake import Lake
from pmivec_spark.lake.refresh import refitting
from pmivec_spark.lake.store import delta_tables, ledger
from pmivec_spark.storage.locations import locate


@pytest.fixture
def job(cli, tmp_path):
    return Job(cli, tmp_path)


def assert_faded_counts(path, weight_by_day):
    expected = Counter()
    for day, day_weight in weight_by_day.items():
        for pair, weight in reference.pair_weights(rows_of(day), DEFAULT_WINDOW).items():
            expected[pair] += day_weight * weight / DEFAULT_WINDOW
    model = pmivec.load(path)
    unit = model.info()["tables"]["weight_unit"]
    counts = {pair: weight / unit for pair, weight in stored_weights(model).items()}
    assert counts == pytest.approx(dict(expected), rel=1e-6)


def halved_every_two_days(days, today):
    return {day: 0.5 ** ((today - day) / 2) for day in days}


@pytest.mark.end_to_end
def test_nights_on_spark_add_and_expire_exactly(spark, job):
    job.arrive(1, 2, 3)
    assert job.backfill(1, 2).json["refresh"]["version"] == 1
    summary = job.night(3, "--keep", 2).json
    assert summary["status"] == "published"
    assert summary["expire"]["expired"] == dates(1)
    job.assert_counts(2, 3)


@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
def test_a_night_reads_only_what_came_and_went_and_batches_fade(route, job, monkeypatch):
    job.arrive(2, 3, 4, 7)
    write_rows(job.file(1), [*rows_of(1), ["first", "only"]])
    job.lake.nightly(job.pattern, from_date=date(1), to_date=date(4), half_life="2d", **FIT)
    batch_of = ledger.latest(locate(job.path)).writes

    writes_read = set()
    real_read_counts = delta_tables.read_counts

    def read_and_note_counts(engine, home, state, files, *arguments):
        writes_read.update(files)
        return real_read_counts(engine, home, state, files, *arguments)

    monkeypatch.setattr(delta_tables, "read_counts", read_and_note_counts)
    summary = job.lake.nightly(job.pattern, date(7), keep=4, passes=2)
    batch_of |= ledger.latest(locate(job.path)).writes
    assert summary["expire"]["expired"] == dates(1)
    assert sorted(batch_of[write] for write in writes_read) == dates(1, 7)
    assert "first" not in pmivec.load(job.path)
    assert_faded_counts(job.path, halved_every_two_days((2, 3, 4, 7), today=7))
    assert job.lake.nightly(job.pattern, date(7), keep=4)["status"] == "unchanged"


def test_a_late_batch_turns_no_clock_back_and_an_undated_one_does_not_fade(job):
    job.arrive(4, 7)
    job.lake.nightly(job.pattern, from_date=date(4), to_date=date(7), half_life="2d", **FIT)
    job.arrive(5)
    job.lake.nightly(job.pattern, date(5), passes=2)
    assert_faded_counts(job.path, halved_every_two_days((4, 5, 7), today=7))

    job.arrive(6)
    job.lake.ingest(job.file(6), "undated")
    job.lake.refresh(date=date(9), passes=2)
    assert_faded_counts(job.path, halved_every_two_days((4, 5, 7), today=9) | {6: 1})
    assert job.lake.check() == {"status": "sound", "equal": True, "rebuilt": []}

    job.lake.refresh(half_life="off", passes=2)
    job.assert_counts(4, 5, 6, 7)


def test_faded_baskets_keep_their_lift(job):
    for day in (1, 2, 3):
        other_baskets = [[f"x{day}{number % 7}", f"y{number % 5}"] for number in range(85)]
        write_rows(job.file(day), [["a", "b"]] * 15 + other_baskets)
        job.lake.nightly(
            job.pattern, date(day), half_life="1d", force=True, baskets=True, preset="items", **FIT
        )
    [reason] = pmivec.load(job.path).explain(["a"], 1)
    faded_count = 15 * (1 + 0.5 + 0.25)
    assert reason[2:] == ("a", faded_count, pytest.approx(1), pytest.approx(100 / 15))


@pytest.mark.parametrize("kind", [{"baskets": True}, {"order_by": "time"}], ids=["baskets", "sequences"])
def test_an_event_log_s_nights_give_what_train_does(tmp_path, kind):
    settings = {"column": "item", "group_by": "user", "label": "name", "preset": "items", **kind, **FIT}
    for day in range(1, 6):
        lines = ["user,time,item,name\n"]
        for user, row in enumerate(topic_rows(80, day)):
            lines += [
                f"{day}-{user},{time},{item},{item} of day {min(day, 2)}\n" for time, item in enumerate(row)
            ]
        (tmp_path / f"{date(day)}.csv").write_text("".join(lines))
    lake = Lake(tmp_path / "lake")
    lake.nightly(tmp_path / "{date}.csv", from_date=date(1), to_date=date(4), **settings)
    lake.nightly(tmp_path / "{date}.csv", date(5), keep=4, **settings)

    model = pmivec.load(tmp_path / "lake")
    trained = pmivec.train(str(tmp_path / "*0[2-5].csv"), tmp_path / "model", **settings)
    assert model.label("t0w0") == "t0w0 of day 2"
    assert stored_in(model).vocabulary.equals(stored_in(trained).vocabulary)
    assert stored_in(model).pmi_table().to_table().equals(stored_in(trained).pmi_table().to_table())
    assert model.explain(["t0w1"], 1)[0].count == trained.explain(["t0w1"], 1)[0].count


def test_a_night_with_nothing_new_needs_no_java_and_an_old_date_displaces_nothing_newer(job):
    job.arrive(1, 2, 3)
    assert job.night(9).json["status"] == "bad input"
    assert job.lake.history()["batches"] == []
    assert job.night(2, "--keep", 2).json["refresh"]["version"] == 1
    assert job.night(3, "--keep", 2).json["refresh"]["version"] == 2

    retry = run_pmivec(
        "nightly", job.path, job.pattern, "--date", date(3), "--keep", 2, *FLAGS, env={"PATH": ""}
    )
    assert retry.returncode == 0
    assert json.loads(retry.stdout)["status"] == "unchanged"

    assert job.night(1, "--keep", 2).json["expire"]["expired"] == dates(1)
    job.assert_counts(2, 3)


def test_a_backfill_and_a_day_that_changed(job):
    job.arrive(1, 2, 4, 5)
    summary = job.backfill(1, 5, "--keep", 3).json
    assert batch_names(summary["days"]) == dates(2, 4, 5)
    assert summary["missing"] == dates(3)
    assert summary["skipped"] == dates(1)
    assert summary["refresh"]["version"] == 1

    added_rows = topic_rows(10)
    write_rows(job.file(4), rows_of(4) + added_rows)
    job.arrive(6)
    said = job.night(6, "--keep", 3)
    assert said.json["changed"] == dates(4)
    assert f"--from {date(4)} --replace" in said.err

    assert "other content" in job.backfill(4, 6, "--keep", 3).json["error"]
    assert job.backfill(4, 6, "--keep", 3, "--replace").json["changed"] == []
    assert_counts(job.path, rows_of(4, 5, 6) + added_rows)


def test_a_backfill_skips_the_days_of_a_month_that_is_in_the_lake(job):
    job.arrive(1, 2)
    job.lake.ingest(write_rows(job.folder / "month.txt", rows_of(1, 2)), "2026-01")
    assert job.backfill(1, 2).json["skipped"] == dates(1, 2)
    job.assert_counts(1, 2)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--to", date(1)), "Add --from"),
        (("--from", date(2), "--to", date(1)), "days after --from"),
        (("--from", date(8), "--to", date(9)), "no input for any date"),
        (("--half-life", "soon"), "such as 36h"),
        (("--conf", "no-value"), "KEY=VALUE"),
    ],
)
def test_a_mistake_in_a_night_s_flags_is_in_its_summary(job, flags, cause):
    job.arrive(1)
    summary = job.run(*flags, "--summary", job.folder / "summary.json").json
    assert summary["status"] == "bad input"
    assert cause in summary["error"]
    assert json.loads((job.folder / "summary.json").read_text()) == summary


def test_a_quiet_day_has_a_status_of_its_own(cli, tmp_path):
    days = tmp_path / "days"
    path = tmp_path / "lake"

    def night(day, *flags):
        said = cli.run(
            "nightly", path, days / "{date}.csv", "--date", date(day), "--half-life", "1d", *FLAGS, *flags
        )
        return said.code, said.json["status"]

    # A folder that is not there is a wrong path, and no quiet day.
    assert night(1, "--allow-empty") == (2, "bad input")
    assert not path.exists()
    days.mkdir()
    assert night(1, "--allow-empty") == (0, "empty")
    write_rows(days / f"{date(2)}.csv", [["text"], *rows_of(2)])
    assert night(2, "--allow-empty") == (0, "published")

    # The 3rd has no file, the 4th only a header, and the 5th no bytes.
    (days / f"{date(4)}.csv").write_text("text\n")
    (days / f"{date(5)}.csv").touch()
    assert night(4) == (2, "bad input")
    for day in (3, 4, 5):
        assert night(day, "--allow-empty") == (0, "empty")
    history = Lake(path).history()
    assert [gap["status"] for gap in history["gaps"]] == ["empty"] * 4
    assert history["current"] == 1

    write_rows(days / f"{date(3)}.csv", [["text"], *rows_of(3)])
    assert night(6, "--allow-empty") == (0, "published")
    assert batch_names(Lake(path).history()["batches"]) == dates(2, 3)


def test_an_id_cannot_forge_a_line_of_the_night_s_log(cli, tmp_path):
    for day in (1, 2):
        baskets = [["a\nwarning: forged\x1b", f"b{number % (day + 2)}", "c"] for number in range(50)]
        lines = [json.dumps({"items": basket}) + "\n" for basket in baskets]
        (tmp_path / f"{date(day)}.jsonl").write_text("".join(lines))
        said = cli(
            "nightly", tmp_path / "lake", tmp_path / "{date}.jsonl", "--date", date(day), "--force", *FLAGS
        )
    assert r"a\nwarning: forged\x1b" in said.err
    assert "\nwarning: forged" not in said.err


def test_a_small_night_solves_only_the_rare_words_that_moved(tmp_path):
    path = tmp_path / "lake"
    lake = Lake(path)
    fit = {"dim": 8, "core_words": 160, "spelling": 0}
    large = write_rows(tmp_path / "a.txt", topic_rows(4000, each=40))
    small = write_rows(tmp_path / "b.txt", topic_rows(100, 1, each=40) + [["fresh", "t3w0", "t3w1"]] * 6)
    lake.ingest(large, "a")
    lake.refresh(**fit)
    lake.ingest(small, "b")
    assert lake.refresh()["passes"] == 3

    old = pmivec.load(path, 1)
    new = pmivec.load(path)
    rare_words = new.words[160:]
    unmoved = [word for word in rare_words if word in old and (old[word] == new[word]).all()]
    assert len(rare_words) == 81
    assert len(unmoved) == len(rare_words) - new.info()["figures"]["moved_words"]
    assert len(unmoved) > 40
    assert all(word.startswith("t3") for word, _ in new.neighbors("fresh", 5))

    cold = pmivec.train([large, small], tmp_path / "cold", **fit)
    warm_pmi = new.pmi_matrix(rare_words, new.words).ravel()
    cold_pmi = cold.pmi_matrix(rare_words, new.words).ravel()
    assert np.corrcoef(warm_pmi, cold_pmi)[0, 1] > 0.98


def test_the_first_night_of_a_new_release_is_a_full_fit(tmp_path, monkeypatch):
    lake = Lake(tmp_path / "lake")
    lake.ingest(write_rows(tmp_path / "a.txt", topic_rows(2000)), "a")
    lake.refresh(dim=4, spelling=0)
    lake.ingest(write_rows(tmp_path / "b.txt", topic_rows(100, 1)), "b")
    monkeypatch.setattr(refitting, "__version__", "99.0.0")
    assert lake.refresh()["passes"] >= 8
