"""Erasure leaves no byte of a batch's words anywhere in the lake."""

import shutil

import pytest
from helpers import ROOT, topic_rows, write_rows
from lake_samples import BATCHES, SECRETS, commands_in_process, files_holding, make_lake, rows_in, values_in
from scheduler import assert_counts, date

import pmivec_spark as pmivec
from pmivec_spark.lake import GateError, Lake
from pmivec_spark.lake.refresh import refreshing
from pmivec_spark.lake.store import delta_tables


@pytest.fixture
def path(tmp_path):
    return make_lake(tmp_path)


def assert_no_secret_in(folder):
    for word in SECRETS:
        assert files_holding(folder, word) == []


def test_erasure_leaves_no_byte_of_a_batch(cli, path):
    served = pmivec.load(path)
    for word in SECRETS:
        assert len(files_holding(path, word)) > 3

    summary = cli("erase", path, "--batch", "b", "--json").json
    assert summary == {"erased": "b", "removed_versions": [1, 2], "version": 3}
    assert_no_secret_in(path)
    assert_counts(path, rows_in("ac"))
    assert SECRETS[0] not in served.latest()
    assert Lake(path).erase("b")["version"] == 3
    assert values_in(path / "vectors", "word") == set(served.latest())
    assert values_in(path / "counts", "batch") == {"a", "c"}

    assert Lake(path).erase("a")["version"] == 4
    assert Lake(path).erase("c")["version"] is None
    assert files_holding(path, "t0w0") == []
    assert "no model" in cli.refuses("info", path)


def test_spark_reads_both_tables_after_an_erasure(spark, path):
    def values_by_spark(table, column):
        rows = spark.read.format("delta").load(str(path / table)).select(column).collect()
        return {row[column] for row in rows}

    with commands_in_process():
        Lake(path).erase("b")
    assert values_by_spark("vectors", "word") == set(pmivec.load(path))
    assert values_by_spark("counts", "batch") == {"a", "c"}


def test_erasure_reaches_what_delta_itself_wrote(spark, tmp_path):
    shutil.unpack_archive(ROOT / "tests/compatibility/93bef5e/stored.zip", tmp_path)
    path = tmp_path / "lake"
    vectors = str(path / "vectors")
    lake = Lake(path)
    lake.ingest(write_rows(tmp_path / "b.txt", BATCHES["b"]), "b")
    lake.refresh(force=True, passes=2)
    # Spark puts each column's least and greatest value in the log, as it did for an early release.
    spark.read.format("delta").load(vectors).write.format("delta").mode("overwrite").save(vectors)
    assert files_holding(path / "vectors/_delta_log", SECRETS[0]) != []

    lake.expire("b")
    lake.erase("b")
    assert_no_secret_in(path)
    assert spark.read.format("delta").load(vectors).count() == len(pmivec.load(path))


def test_erasure_reaches_the_phrases(tmp_path):
    path = tmp_path / "lake"
    lake = Lake(path)
    lake.ingest(write_rows(tmp_path / "b.txt", BATCHES["b"]), "b", phrases=True)
    lake.ingest(write_rows(tmp_path / "a.txt", BATCHES["a"]), "a")
    assert files_holding(path / "phrases", SECRETS[0]) != []
    lake.erase("b")
    assert_no_secret_in(path)


class Killed(Exception):
    pass


def die(*_):
    raise Killed


@pytest.mark.parametrize("stopped_by", [GateError, Killed])
def test_erasure_reaches_a_date_that_never_came_in(path, tmp_path, monkeypatch, stopped_by):
    lake = Lake(path)
    write_rows(tmp_path / f"{date(1)}.txt", [*topic_rows(200, 4), ["unpublished", "t0w0"]])
    write_rows(tmp_path / f"{date(2)}.txt", topic_rows(200, 5))
    is_killed = stopped_by is Killed
    with monkeypatch.context() as patch, pytest.raises(stopped_by):
        if is_killed:
            # The night dies just before it would publish, and cleans nothing up.
            patch.setattr(refreshing, "publish_new_version", die)
            patch.setattr(delta_tables, "discard_writes", die)
        lake.nightly(
            tmp_path / "{date}.txt", from_date=date(1), to_date=date(2), max_drift=0, force=is_killed
        )
    assert files_holding(path, "unpublished") != []

    assert lake.erase(date(1)) == {"erased": date(1), "removed_versions": [], "version": 2}
    assert files_holding(path, "unpublished") == []
    assert lake.check()["status"] == "sound"
