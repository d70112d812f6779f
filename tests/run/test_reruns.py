"""Running a job again: what it skips, what it resumes, and what it leaves behind."""

import os

import pytest
from helpers import QUICK, QUICK_FLAGS, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.progress import Progress


def test_a_rerun_skips_what_is_done_and_never_reuses_what_is_stale(cli, tmp_path):
    text, out = write_rows(tmp_path / "a.txt", topic_rows(200)), tmp_path / "model"

    def skipped(*flags):
        return [
            line.split(":")[0]
            for line in cli("train", text, "--out", out, *QUICK_FLAGS, *flags).err.splitlines()
            if "skipped" in line
        ]

    assert skipped() == []
    (out / "notes.txt").write_text("mine")
    assert skipped("--partitions", 3) == ["counts", "fit"]
    assert skipped("--seed", 1) == ["counts"]
    next(out.glob("tables-*/pmi/*.parquet")).unlink()
    assert skipped("--seed", 1) == []
    before = text.stat()
    text.write_text(text.read_text().replace("t0", "q0"))
    os.utime(text, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert skipped("--seed", 1) == [] and "q0w0" in pmivec.load(out)
    assert sorted(path.name.split("-")[0] for path in out.glob("[a-z]*")) == [
        "manifest.json",
        "notes.txt",
        "tables",
        "vectors",
    ]


@pytest.mark.parametrize("more_flags", [(), ("--core-words", 50), ("--core-words", 50, "--form", "signed")])
def test_a_failed_run_keeps_the_old_model_and_the_next_resumes(
    cli, topics, tmp_path, monkeypatch, more_flags
):
    monkeypatch.setattr("pmivec_spark.fitting.checkpoints_stage.SECONDS_BETWEEN_TAIL_SAVES", 0)
    out, flags = tmp_path / "model", ("--dim", 8, "--passes", 9, "--window", 2, *more_flags)
    old = pmivec.train(topics, out, **QUICK)
    passed = Progress.report_pass

    def fail_in_pass_8(self, number, *rest):
        if number == 8:
            raise OSError(28, "No space left on device")
        passed(self, number, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "report_pass", fail_in_pass_8)
        assert "No space left" in cli.refuses("train", topics, "--out", out, *flags, code=1)
    assert (pmivec.load(out).vectors == old.vectors).all() and pmivec.load(out).pair("t0w0", "t0w1").count > 0
    log = cli("train", topics, "--out", out, *flags).err
    assert "resuming after pass 6" in log and "pass 6:" not in log
    cli("train", topics, "--out", tmp_path / "undisturbed", *flags)
    assert (pmivec.load(out).vectors == pmivec.load(tmp_path / "undisturbed").vectors).all()


def test_a_second_writer_stops_cleanly(cli, topics, tmp_path):
    from pmivec_spark.storage.folders import claimed
    from pmivec_spark.storage.locations import locate

    with claimed(locate(tmp_path / "model")):
        assert "Another run is writing" in cli.refuses("train", topics, "--out", tmp_path / "model", code=1)


@pytest.mark.end_to_end
@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
def test_a_run_leaves_no_cache_file_or_broadcast_behind(route, spark, topics, tmp_path):
    from pathlib import Path

    context = spark.sparkContext
    cached = set(context._jsc.getPersistentRDDs())
    [disk] = context.parallelize([0], 1).map(lambda _: os.environ["SPARK_LOCAL_DIRS"]).collect()

    def files():
        return {*Path(context._temp_dir).iterdir(), *Path(disk).glob("pmivec-*")}

    before = files()
    pmivec.train(topics, tmp_path / "model", **QUICK)
    pmivec.fit(tmp_path / "model", tmp_path / "with a tail", dim=8, passes=4, core_words=50)
    assert set(context._jsc.getPersistentRDDs()) <= cached and files() <= before
