"""Tables in Spark's catalog, as input and as output."""

from pathlib import Path

import numpy as np
import pytest
import reference
from helpers import iceberg, made_model, store, stored_weights, topic_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake

OLD_DAY = topic_rows(80, 1)
FIRST_DAY = topic_rows(80, 2)
SECOND_DAY = topic_rows(80, 3)
DAYS = {"2025-12-31": OLD_DAY, "2026-01-01": FIRST_DAY, "2026-01-02": SECOND_DAY}
FIT = ("--column", "body", "--dim", 4, "--passes", 2, "--min-count", 1)
THIS_YEAR = "day >= '2026-01-01'"


def make_table(spark, name, provider, days=DAYS):
    """Create a table that is partitioned by day, and give its full name."""
    if provider == "iceberg" and not iceberg():
        pytest.skip("Iceberg has no runtime for this Spark")
    database = "ice.shop" if provider == "iceberg" else "shop"
    table = f"{database}.{name}_{provider}"
    storage = "STORED AS ORC" if provider == "hive" else f"USING {provider}"
    spark.sql(f"CREATE DATABASE IF NOT EXISTS {database}")
    spark.sql(f"CREATE TABLE {table} (body string, day date) {storage} PARTITIONED BY (day)")
    add_days(spark, table, days)
    return table


def add_days(spark, table, days):
    spark.conf.set("hive.exec.dynamic.partition.mode", "nonstrict")
    values = ", ".join(f"('{' '.join(row)}', DATE '{day}')" for day, rows in days.items() for row in rows)
    spark.sql(f"INSERT INTO {table} VALUES {values}")


def assert_counted(path, rows):
    assert stored_weights(pmivec.load(path)) == reference.pair_weights(rows, 6)


def words_in(spark, table):
    return sorted(row.word for row in spark.table(table).collect())


@pytest.mark.parametrize("provider", ["hive", "delta", "iceberg"])
def test_a_table_is_read_with_a_condition_and_at_one_version(spark, cli, tmp_path, provider):
    table = make_table(spark, "reviews", provider)
    model = tmp_path / "model"
    train = ("train", f"table:{table}", "--out", model, *FIT, "--where", THIS_YEAR)
    has_versions = provider != "hive"
    cli(*train)
    assert_counted(model, FIRST_DAY + SECOND_DAY)
    was_resumed = "counts: skipped" in cli(*train).err
    assert was_resumed == has_versions

    third_day = topic_rows(20, 4)
    add_days(spark, table, {"2026-01-03": third_day})
    cli(*train)
    assert_counted(model, FIRST_DAY + SECOND_DAY + third_day)
    if not has_versions:
        assert "has no versions" in cli.refuses(*train, "--source-version", 1)
        return

    first_version = 1
    if provider == "iceberg":
        first_version = spark.sql(f"SELECT snapshot_id FROM {table}.snapshots ORDER BY committed_at").first()[
            0
        ]
    cli(*train, "--source-version", first_version)
    assert_counted(model, FIRST_DAY + SECOND_DAY)
    assert "has no version 99" in cli.refuses(*train, "--source-version", 99)


@pytest.mark.parametrize("provider", ["parquet", "delta", "iceberg"])
def test_tables_are_written_and_only_our_own_are_replaced(spark, cli, tmp_path, provider):
    posts = make_table(spark, "posts", provider, {"2026-01-01": [["cat", "dog"]], "2025-01-01": [["cat"]]})
    model = store(made_model(["cat", "dog", "emu"], [[1, 0], [1, 1], [0, 2]]), tmp_path / "m")
    out = f"{posts}_out"
    spark.conf.set("spark.sql.sources.default", provider)
    try:
        cli("export", model, f"table:{out}")
    finally:
        spark.conf.unset("spark.sql.sources.default")
    exported = sorted(map(tuple, spark.table(out).collect()))
    assert exported == [("cat", 30, [1, 0]), ("dog", 20, [1, 1]), ("emu", 10, [0, 2])]

    to_out = ("--out", f"table:{out}")
    reading = ("--column", "body", "--where", THIS_YEAR, "--weighting", "plain")
    said = cli("embed-table", model, f"table:{posts}", *reading, *to_out)
    assert "1 rows are in" in said.err
    assert spark.table(out).columns == ["body", "day", "vector"]
    assert "holds the input" in cli.refuses("embed-table", model, f"table:{out}", *to_out)

    # Only the write itself finds these bytes, so it fails once its draft has been begun.
    invalid = spark.sql("SELECT CAST(X'FF' AS string) AS text")
    invalid.write.parquet(str(tmp_path / "invalid"))
    assert "not UTF-8" in cli.refuses("embed-table", model, tmp_path / "invalid", *to_out)
    assert [row.vector for row in spark.table(out).collect()] == [[2, 1]]
    database = out.rpartition(".")[0]
    assert not spark.sql(f"SHOW TABLES IN {database} LIKE 'pmivec*'").collect()

    assert "not a table that pmivec wrote" in cli.refuses("neighbors-table", model, "--out", f"table:{posts}")
    pmivec.load(model).export(f"table:{out}")
    assert spark.table(out).count() == 3
    assert spark.table(posts).count() == 2


@pytest.mark.parametrize("same_columns", [True, False])
def test_a_plain_table_outlives_a_kill_between_any_two_statements(
    spark, cli, tmp_path, monkeypatch, same_columns
):
    table = f"kept_{same_columns}".lower()
    old_model = store(made_model(["old", "dog"], [[1, 0], [1, 1]]), tmp_path / "old")
    new_model = store(made_model(["new", "dog"], [[1, 0], [1, 1]]), tmp_path / "new")
    cli("export", old_model, f"table:{table}")
    run_statement = spark.sql

    def kill_after_first_change(query, **options):
        result = run_statement(query, **options)
        if query.startswith(("DROP", "ALTER")):
            raise KeyboardInterrupt
        return result

    command = ["export", new_model] if same_columns else ["neighbors-table", new_model, "--out"]
    with monkeypatch.context() as patch:
        patch.setattr(spark, "sql", kill_after_first_change)
        assert cli.run(*command, f"table:{table}").code == 130
    if not same_columns:  # The next run restores the name, even if it then fails.
        cli.refuses("embed-table", old_model, tmp_path / "absent.txt", "--out", f"table:{table}")
    assert words_in(spark, table) == ["dog", "new"]

    for _ in range(2):
        cli("export", old_model, f"table:{table}")
    renamed = f"{table}_renamed"
    spark.sql(f"ALTER TABLE {table} RENAME TO {renamed}")
    assert words_in(spark, renamed) == ["dog", "old"]
    data_file = Path(spark.table(renamed).inputFiles()[0].removeprefix("file:"))
    assert not list(data_file.parents[1].glob("*pmivec*"))


def test_a_table_serves_wherever_an_input_does(spark, cli, tmp_path):
    table = make_table(spark, "logs", "delta")
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES (delta.enableChangeDataFeed = true)")
    source = f"table:{table}"
    lake = tmp_path / "lake"
    cli("nightly", lake, source, "--date", "2026-01-02", "--where", "day = '{date}'", *FIT)
    assert_counted(lake, SECOND_DAY)

    plan = cli("plan", source, "--column", "body", "--where", THIS_YEAR, "--json").json
    assert plan["tokens"] == 9 * 160

    last_year = ("--held-out", source, "--column", "body", "--where", "day < '2026-01-01'")
    held_out = cli("evaluate", lake, *last_year, "--json").json["held_out"]
    assert held_out["pairs"] == len(reference.pair_weights(OLD_DAY, 6, set(pmivec.load(lake))))

    follower = Lake(tmp_path / "followed")
    reading = {"follow": True, "column": "body", "where": THIS_YEAR}
    assert follower.ingest(source, **reading)["rows"] == len(FIRST_DAY + SECOND_DAY)
    spark.sql(f"DELETE FROM {table} WHERE day < '2026-01-02'")
    assert follower.ingest(source, **reading)["rows"] == len(SECOND_DAY)


def test_mistakes_are_named(spark, cli, tmp_path):
    spark.createDataFrame([("a b", 1)], "text string, n int").createOrReplaceTempView("few")
    to_model = ("--out", tmp_path / "model")
    assert "catalog has no table:no.such" in cli.refuses("train", "table:no.such", *to_model)
    assert "catalog has no" in cli.refuses("train", "table:few; DROP VIEW few", *to_model)
    assert "not a table's name" in cli.refuses("train", "table:a..b", *to_model)
    assert "only a path will do" in cli.refuses("train", "table:few", "--out", "table:model")
    for where in ("m > 1", "n >", "text"):
        assert "over text, n" in cli.refuses("train", "table:few", "--where", where, *to_model)
    assert "input is empty" in cli.refuses("train", "table:few", "--where", "n > 1", *to_model)
    model = store(made_model(["a"], np.ones((1, 2))), tmp_path / "m")
    assert "Create its database" in cli.refuses("export", model, "table:nowhere.vectors")
