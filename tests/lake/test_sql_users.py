"""What SQL users may do to a lake's Delta tables."""

import shutil

import pytest
from helpers import topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake

pytestmark = pytest.mark.slow
FIT = {"dim": 4, "passes": 1, "min_count": 1, "force": True}
SECRET = "zzzzsecret"


@pytest.fixture
def path(tmp_path):
    """Version 1 has the batch a, and version 2 also b, with its secret."""
    for name, rows in (("a", topic_rows(60, 1)), ("b", [*topic_rows(60, 2), [SECRET, "t0w0"]])):
        Lake(tmp_path / "lake").ingest(write_rows(tmp_path / f"{name}.txt", rows), name)
        Lake(tmp_path / "lake").refresh(**FIT)
    return tmp_path / "lake"


def table(path, name="vectors"):
    return f"delta.`{path / name}`"


def assert_sql_reads_the_model(spark, path):
    model, rows = pmivec.load(path), spark.sql(f"SELECT * FROM {table(path)}").collect()
    assert sorted((row.word, row.version, row.vector) for row in rows) == sorted(
        (word, model.version, model[word].tolist()) for word in model
    )


@pytest.mark.parametrize("feature", ["enableDeletionVectors", "enableChangeDataFeed"])
def test_every_command_works_with_a_feature_on(spark, path, feature):
    for name in ("vectors", "counts"):
        spark.sql(f"ALTER TABLE {table(path, name)} SET TBLPROPERTIES (delta.{feature} = true)")
    spark.sql(f"DELETE FROM {table(path)} WHERE word IN ('t0w0', '{SECRET}')")
    lake = Lake(path)
    lake.refresh(cold=True, **FIT)
    lake.vacuum()
    if feature == "enableChangeDataFeed":
        changes = (
            spark.read.format("delta")
            .options(readChangeFeed=True, startingVersion=3)
            .load(str(path / "vectors"))
        )
        kinds = [row._change_type for row in changes.collect()]
        assert kinds.count("insert") == kinds.count("delete") == len(pmivec.load(path))
    lake.rollback(2)
    lake.vacuum(hours=0)
    assert_sql_reads_the_model(spark, path)

    spark.sql(f"DELETE FROM {table(path)} WHERE word = '{SECRET}'")
    lake.erase("b")
    assert_sql_reads_the_model(spark, path)
    left = {file.parent.name for file in (path / "vectors").rglob("*.*") if file.parent.name != "_delta_log"}
    assert left == {"vectors"} and len(list(path.glob("vectors/*.*"))) == 1
    assert lake.check()["status"] == "sound"


def test_check_sees_and_undoes_any_change(spark, path):
    lake, vectors, counts = Lake(path), table(path), table(path, "counts")
    batches = f"SELECT DISTINCT batch FROM {counts}"
    for change, rebuilt in [
        (f"RESTORE TABLE {vectors} TO VERSION AS OF 0", ["vectors"]),
        (f"UPDATE {vectors} SET vector = array(0, 0, 0, 0) WHERE word = 't0w0'", ["vectors"]),
        (f"INSERT INTO {vectors} SELECT * FROM {vectors} LIMIT 1", ["vectors"]),
        (f"REPLACE TABLE {vectors} USING delta AS SELECT 1 AS other", ["vectors"]),
        (f"ALTER TABLE {vectors} SET TBLPROPERTIES (owner_team = 'search')", []),
        (f"RESTORE TABLE {counts} TO VERSION AS OF 0", ["counts"]),
        (f"UPDATE {counts} SET batch = 'other'", ["counts"]),
    ]:
        spark.sql(change).collect()
        assert lake.check()["rebuilt"] == rebuilt, change
        if rebuilt == ["counts"]:
            assert sorted(row.batch for row in spark.sql(batches).collect()) == ["a", "b"]
        else:
            assert_sql_reads_the_model(spark, path)

    spark.sql(f"DELETE FROM {vectors} WHERE word = 't0w0'")
    assert lake.refresh()["status"] == "unchanged"
    assert_sql_reads_the_model(spark, path)


@pytest.mark.parametrize("name", ["vectors", "counts"])
def test_the_cure_for_a_feature_that_we_cannot_write_works(spark, cli, path, name):
    spark.sql(f"ALTER TABLE {table(path, name)} ADD CONSTRAINT mine CHECK (1 = 1)")
    assert f"Move {path / name}/_delta_log out of the lake" in cli.refuses("vacuum", path)
    shutil.move(path / name / "_delta_log", path.parent / "old log")
    assert Lake(path).check()["rebuilt"] == [name]
    assert Lake(path).erase("b")["version"] == 3
