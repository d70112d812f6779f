"""What SQL users may do to a lake's Delta tables. Spark plays those users, and pmivec runs in process."""

import shutil

import pytest
from deltalake import DeltaTable
from lake_samples import BATCHES, FORCED_FIT, SECRETS, commands_in_process, make_lake, values_in

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake


@pytest.fixture
def path(tmp_path):
    with commands_in_process():
        yield make_lake(tmp_path)


def sql_name(path, table):
    return f"delta.`{path / table}`"


def assert_sql_reads_the_model(spark, path):
    model = pmivec.load(path)
    rows = spark.sql(f"SELECT * FROM {sql_name(path, 'vectors')}").collect()
    expected = [(word, model.version, model[word].tolist()) for word in model]
    assert sorted((row.word, row.version, row.vector) for row in rows) == sorted(expected)


@pytest.mark.parametrize("feature", ["enableDeletionVectors", "enableChangeDataFeed"])
def test_every_command_works_with_a_feature_on(spark, path, feature):
    lake = Lake(path)
    vectors = sql_name(path, "vectors")
    for table in (vectors, sql_name(path, "counts")):
        spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES (delta.{feature} = true)")
    spark.sql(f"DELETE FROM {vectors} WHERE word IN ('t0w0', '{SECRETS[0]}')")
    lake.refresh(cold=True, **FORCED_FIT)
    lake.vacuum()
    if feature == "enableChangeDataFeed":
        # The feed from the DELETE on has every old row leave, and every new row come.
        reader = spark.read.format("delta").options(readChangeFeed=True, startingVersion=3)
        kinds = [row._change_type for row in reader.load(str(path / "vectors")).collect()]
        assert kinds.count("insert") == kinds.count("delete") == len(pmivec.load(path))
    lake.rollback(2)
    lake.vacuum(hours=0)
    assert_sql_reads_the_model(spark, path)

    spark.sql(f"DELETE FROM {vectors} WHERE word = '{SECRETS[0]}'")
    lake.erase("b")
    assert_sql_reads_the_model(spark, path)
    [data_file] = [file for file in (path / "vectors").rglob("*.*") if file.parent.name != "_delta_log"]
    assert data_file.parent.name == "vectors"
    assert lake.check()["status"] == "sound"


def test_check_sees_and_undoes_any_change_to_the_vectors(spark, path):
    lake = Lake(path)
    vectors = sql_name(path, "vectors")
    for statement in [
        f"RESTORE TABLE {vectors} TO VERSION AS OF 0",
        f"UPDATE {vectors} SET vector = array(0, 0, 0, 0, 0, 0) WHERE word = 't0w0'",
        f"INSERT INTO {vectors} SELECT * FROM {vectors} LIMIT 1",
        f"REPLACE TABLE {vectors} USING delta AS SELECT 1 AS other",
    ]:
        spark.sql(statement).collect()
        assert lake.check()["rebuilt"] == ["vectors"], statement
        assert_sql_reads_the_model(spark, path)

    spark.sql(f"ALTER TABLE {vectors} SET TBLPROPERTIES (owner_team = 'search')")
    assert lake.check()["rebuilt"] == []
    assert_sql_reads_the_model(spark, path)

    spark.sql(f"DELETE FROM {vectors} WHERE word = 't0w0'")
    assert lake.refresh()["status"] == "unchanged"
    assert_sql_reads_the_model(spark, path)


def test_check_sees_and_undoes_any_change_to_the_counts(spark, path):
    counts = sql_name(path, "counts")
    for statement in [f"RESTORE TABLE {counts} TO VERSION AS OF 0", f"UPDATE {counts} SET batch = 'other'"]:
        spark.sql(statement).collect()
        assert Lake(path).check()["rebuilt"] == ["counts"], statement
        rows = spark.sql(f"SELECT DISTINCT batch FROM {counts}").collect()
        assert sorted(row.batch for row in rows) == list(BATCHES)


@pytest.mark.parametrize(("table", "condition"), [("vectors", "version > 0"), ("counts", "resolution > 0")])
def test_the_cure_for_a_feature_that_we_cannot_write_works(cli, path, table, condition):
    DeltaTable(path / table).alter.add_constraint({"mine": condition})
    assert f"Move {path / table}/_delta_log out of the lake" in cli.refuses("vacuum", path)
    shutil.move(path / table / "_delta_log", path.parent / "old log")
    assert Lake(path).check()["rebuilt"] == [table]
    assert Lake(path).erase("b")["version"] == 3


def test_check_tells_our_files_from_those_that_an_update_wrote_in_their_place(path):
    DeltaTable(path / "counts").update(new_values={"batch": "other"})
    assert values_in(path / "counts", "batch") == {"other"}
    assert Lake(path).check()["rebuilt"] == ["counts"]
    assert values_in(path / "counts", "batch") == set(BATCHES)
