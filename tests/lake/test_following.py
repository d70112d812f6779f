"""Delta tables as input: followed through their change feed, or read at one version."""

import random
import shutil
from types import SimpleNamespace

import pytest
import reference
from deltalake import DeltaTable
from helpers import stored_weights, topic_rows, write_rows
from pyspark.errors import PySparkException

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake
from pmivec_spark.lake.ingest import change_feed
from pmivec_spark.spark.conf import temporary_settings

FIT = {"dim": 8, "passes": 2, "min_count": 3, "force": True}


def assert_counts(path, rows):
    """The model has the words seen three times, and exactly their pairs' counts."""
    model = pmivec.load(path)
    assert model.words == reference.vocabulary(rows, 3)
    assert stored_weights(model) == reference.pair_weights(rows, 6, set(model.words))


def make_table(spark, path, rows, has_feed=True):
    """Returns the table's name in SQL."""
    frame = spark.createDataFrame(list(enumerate(map(" ".join, rows))), "id long, text string")
    frame.write.format("delta").option("delta.enableChangeDataFeed", str(has_feed).lower()).save(str(path))
    return f"delta.`{path}`"


def test_counts_after_a_seeded_sequence_of_changes_are_those_of_a_fresh_count(spark, tmp_path):
    path = tmp_path / "lake"
    lake = Lake(path)
    table = make_table(spark, tmp_path / "source", topic_rows(40, 99))
    lake.ingest(tmp_path / "source", follow=True)
    statements = [
        f"INSERT INTO {table} VALUES (100, 'late t0w0 late t1w1 late'), (101, NULL)",
        f"UPDATE {table} SET text = 'changed t2w2 t2w3' WHERE id % 5 = 1",
        f"DELETE FROM {table} WHERE id % 3 = 0",
    ]
    chooser = random.Random(7)
    steps = ["ingest", "ingest", "ingest", *chooser.sample(["ingest", "replace", "expire", *statements], 6)]
    batches = {}
    for number, step in enumerate(steps):
        if step in statements:
            spark.sql(step)
            assert lake.ingest(tmp_path / "source", follow=True)["status"] == "updated"
        elif step == "expire":
            name = chooser.choice(list(batches))
            lake.expire(name)
            del batches[name]
        else:
            name = chooser.choice(list(batches)) if step == "replace" else f"day {number}"
            # The word "slowly" is too rare for a vector in any one batch.
            batches[name] = [*topic_rows(30, number), ["slowly", "t0w0"]]
            lake.ingest(write_rows(tmp_path / "in.txt", batches[name]), name, replace=step == "replace")
        if number % 2:
            lake.refresh(**FIT)

    texts = spark.sql(f"SELECT text FROM {table} WHERE text IS NOT NULL").collect()
    rows = [row.text.split() for row in texts]
    rows += [row for batch in batches.values() for row in batch]
    lake.refresh(**FIT)
    assert_counts(path, rows)
    assert "slowly" in pmivec.load(path)

    assert lake.compact() == {"merged": ["source"], "removed_writes": 6}
    assert lake.refresh()["status"] == "unchanged"
    assert lake.check()["equal"]

    lake.refresh(cold=True, **FIT)
    assert lake.vacuum(keep_versions=1, hours=0)["removed_versions"] == [1, 2, 3, 4]
    assert_counts(path, rows)
    counts_table = DeltaTable(path / "counts")
    assert set(counts_table.to_pyarrow_table()["batch"].to_pylist()) == {"source", *batches}
    assert len(list(path.glob("counts/write=*/*.parquet"))) == len(counts_table.file_uris())
    assert len(list(path.glob("models/*"))) == 1


def test_a_table_that_cannot_be_followed_names_the_way_to_rebuild(spark, cli, tmp_path):
    source = tmp_path / "source"
    follow = ("ingest", tmp_path / "lake", source, "--follow")
    table = make_table(spark, source, topic_rows(40), has_feed=False)
    assert "no change feed" in cli(*follow).err
    spark.sql(f"DELETE FROM {table} WHERE id = 1")
    assert "no change feed" in cli.refuses(*follow)
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES (delta.enableChangeDataFeed = true)")
    assert "no change feed" in cli.refuses(*follow)
    assert cli(*follow, "--replace", "--json").json["rows"] == 39
    assert "already follows" in cli.refuses(*follow, "--batch", "twice")

    spark.sql(f"DELETE FROM {table} WHERE id = 2")
    vacuum_at_once = {
        "spark.databricks.delta.retentionDurationCheck.enabled": "false",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
    }
    with temporary_settings(spark, vacuum_at_once):
        spark.sql(f"VACUUM {table} RETAIN 0 HOURS").collect()
    refusal = cli.refuses(*follow)
    assert "was vacuumed" in refusal
    assert "--replace" in refusal

    shutil.rmtree(source)
    make_table(spark, source, topic_rows(40, 1))
    assert "was replaced" in cli.refuses(*follow)


def fail_while_reading_a_feed(message):
    with change_feed.explaining_gaps(SimpleNamespace(location="/table"), "batch"):
        raise PySparkException(message)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("Job aborted: SparkException: [FAILED_READ_FILE.FILE_NOT_EXIST] Encountered error", "was vacuumed"),
        ("Job aborted: org.apache.spark.SparkFileNotFoundException: File does not exist", "was vacuumed"),
        ("[DELTA_MISSING_CHANGE_DATA] Error getting change data", "no change feed"),
        ("[DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_SCHEMA_CHANGE] Retrieving table changes", "other columns"),
    ],
)
def test_spark_s_error_conditions_are_explained(message, cause):
    with pytest.raises(pmivec.InputError, match=f"{cause}.*--replace"):
        fail_while_reading_a_feed(message)


def test_a_failure_that_only_quotes_such_a_name_is_not_taken_for_a_gap():
    with pytest.raises(PySparkException):
        fail_while_reading_a_feed("[UNRESOLVED_COLUMN] There is no column `DELTA_MISSING_CHANGE_DATA`")


def test_train_reads_a_delta_table_at_a_pinned_version(spark, tmp_path):
    rows = topic_rows(60)
    table = make_table(spark, tmp_path / "source", rows)
    spark.sql(f"DELETE FROM {table} WHERE id >= 30")
    fit = {"dim": 4, "passes": 1, "min_count": 3}
    pmivec.train(tmp_path / "source", tmp_path / "model", **fit)
    assert_counts(tmp_path / "model", rows[:30])
    pmivec.train(tmp_path / "source", tmp_path / "model", source_version=0, **fit)
    assert_counts(tmp_path / "model", rows)
