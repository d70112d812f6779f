import json

import pytest

from pmivec_spark import InputError
from pmivec_spark.config import Settings
from pmivec_spark.read import files
from pmivec_spark.storage.locations import locate


def found(*paths):
    inputs = files.find(list(map(str, paths)), Settings(), locate)
    return sorted(entry.location.name for entry in inputs.entries), len(inputs.uncommitted)


def test_a_sink_s_log_says_which_files_count_however_they_are_reached(tmp_path):
    (day := tmp_path / "day=1").mkdir()
    (log := tmp_path / "_spark_metadata").mkdir()
    for name in ("a b", "c", "d", "retried"):
        (day / f"part-{name}.txt").write_text("x")
    for batch, names in (
        ("0", ["a%20b"]),
        ("9.compact", ["a%20b", "c"]),
        ("10", ["d"]),
        (".11.tmp", ["retried"]),
    ):
        lines = [
            json.dumps({"path": f"s3a://moved/day=1/part-{name}.txt", "action": "add"}) for name in names
        ]
        (log / batch).write_text("\n".join(["v1", *lines]))
    for path in (tmp_path, day, tmp_path / "*/*.txt"):
        assert found(path) == (["part-a b.txt", "part-c.txt", "part-d.txt"], 1)
    (log / "12").write_text("v1")
    with pytest.raises(InputError, match="which files were committed"):
        found(tmp_path)


def test_databricks_commits_say_which_files_count(tmp_path):
    names = {what: f"part-0-tid-{write}-{what}.txt" for write, what in [
        (1, "replaced"), (2, "kept"), (2, "retried"), (3, "unfinished"), (4, "cancelled"), (5, "unmarked"),
    ]}  # fmt: skip
    for name in [*names.values(), "_started_1", "_started_3", "_started_4", "_committed_4"]:
        (tmp_path / name).touch()
    (tmp_path / "_committed_1").write_text(json.dumps({"added": [names["replaced"]], "removed": []}))
    (tmp_path / "_committed_2").write_text(
        json.dumps({"added": [names["kept"]], "removed": [names["replaced"]]})
    )
    assert found(tmp_path) == ([names["kept"], names["unmarked"]], 4)


@pytest.mark.slow
def test_a_real_sink_with_a_retried_batch_gives_the_rows_that_spark_reads(spark, cli, tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "a.txt").write_text("a b\n" * 400)
    sink, checkpoint = tmp_path / "sink", tmp_path / "checkpoint"
    for attempt in range(2):
        writer = spark.readStream.text(str(source)).writeStream.option("checkpointLocation", str(checkpoint))
        writer.trigger(availableNow=True).start(str(sink), format="parquet").awaitTermination()
        if not attempt:  # as if it had died after writing its files
            for file in [*checkpoint.glob("commits/*0*"), *sink.glob("_spark_metadata/*0*")]:
                file.unlink()
    assert len(list(sink.glob("part-*"))) == 2 and spark.read.parquet(str(sink)).count() == 400
    said = cli("count", sink, "--out", tmp_path / "counts").err
    assert "400 rows" in said and "1 files that their writer did not commit" in said
