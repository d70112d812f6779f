"""Files that a retried write left behind are not read."""

import json

import pytest

from pmivec_spark import InputError
from pmivec_spark.config import Settings
from pmivec_spark.read import files
from pmivec_spark.storage.locations import locate


def names_and_skipped_count(path):
    inputs = files.find([str(path)], Settings(), locate)
    return sorted(entry.location.name for entry in inputs.entries), len(inputs.uncommitted)


def write_sink_batch(path, names):
    """The paths in the log are stale, as they are once a sink's folder has been moved."""
    lines = [json.dumps({"path": f"s3a://moved/day=1/part-{name}.txt", "action": "add"}) for name in names]
    path.write_text("\n".join(["v1", *lines]))


@pytest.fixture
def sink(tmp_path):
    (tmp_path / "day=1").mkdir()
    for name in ("a b", "c", "d", "retried"):
        (tmp_path / f"day=1/part-{name}.txt").write_text("x")
    log = tmp_path / "_spark_metadata"
    log.mkdir()
    write_sink_batch(log / "0", ["a%20b"])
    write_sink_batch(log / "9.compact", ["a%20b", "c"])
    write_sink_batch(log / "10", ["d"])
    write_sink_batch(log / ".11.tmp", ["retried"])
    return tmp_path


@pytest.mark.parametrize("path", ["", "day=1", "*/*.txt"])
def test_a_sink_s_log_says_which_files_count_however_they_are_reached(sink, path):
    assert names_and_skipped_count(sink / path) == (["part-a b.txt", "part-c.txt", "part-d.txt"], 1)


def test_a_sink_s_log_with_a_batch_missing_is_refused(sink):
    write_sink_batch(sink / "_spark_metadata/12", [])
    with pytest.raises(InputError, match="which files were committed"):
        names_and_skipped_count(sink)


def test_databricks_commits_say_which_files_count(tmp_path):
    write_ids = {"replaced": 1, "kept": 2, "retried": 2, "unfinished": 3, "cancelled": 4, "unmarked": 5}
    names = {fate: f"part-0-tid-{write_id}-{fate}.txt" for fate, write_id in write_ids.items()}
    for name in [*names.values(), "_started_1", "_started_3", "_started_4", "_committed_4"]:
        (tmp_path / name).touch()
    first_commit = {"added": [names["replaced"]], "removed": []}
    second_commit = {"added": [names["kept"]], "removed": [names["replaced"]]}
    (tmp_path / "_committed_1").write_text(json.dumps(first_commit))
    (tmp_path / "_committed_2").write_text(json.dumps(second_commit))
    assert names_and_skipped_count(tmp_path) == ([names["kept"], names["unmarked"]], 4)


@pytest.mark.slow
def test_a_real_sink_with_a_retried_batch_gives_the_rows_that_spark_reads(spark, cli, tmp_path):
    source = tmp_path / "source"
    sink = tmp_path / "sink"
    checkpoint = tmp_path / "checkpoint"
    source.mkdir()
    (source / "a.txt").write_text("a b\n" * 400)

    def run_stream():
        writer = spark.readStream.text(str(source)).writeStream.option("checkpointLocation", str(checkpoint))
        writer.trigger(availableNow=True).start(str(sink), format="parquet").awaitTermination()

    run_stream()
    # Without its commits, the stream is as if it had died just after writing its files.
    for commit in [*checkpoint.glob("commits/*0*"), *sink.glob("_spark_metadata/*0*")]:
        commit.unlink()
    run_stream()
    assert len(list(sink.glob("part-*"))) == 2
    assert spark.read.parquet(str(sink)).count() == 400

    summary = cli("count", sink, "--out", tmp_path / "counts").err
    assert "400 rows" in summary
    assert "1 files that their writer did not commit" in summary
