"""Tables in Spark's catalog, as input and as output."""

from pathlib import Path

import numpy as np
import pytest
import reference
from helpers import iceberg, made_model, store, stored_weights, topic_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake

DAYS = {"2025-12-31": topic_rows(80, 1), "2026-01-01": topic_rows(80, 2), "2026-01-02": topic_rows(80, 3)}
FIT = ("--column", "body", "--dim", 4, "--passes", 2, "--min-count", 1)
NEW = ("--where", "day >= '2026-01-01'")


def make_table(spark, name, provider, days=DAYS):
    if provider == "iceberg" and not iceberg():
        pytest.skip("Iceberg has no runtime for this Spark")
    name = f"{'ice.' * (provider == 'iceberg')}shop.{name}_{provider}"
    spark.sql(f"CREATE DATABASE IF NOT EXISTS {name.rpartition('.')[0]}")
    stored = "STORED AS ORC" if provider == "hive" else f"USING {provider}"
    spark.sql(f"CREATE TABLE {name} (body string, day date) {stored} PARTITIONED BY (day)")
    add_days(spark, name, days)
    return name


def add_days(spark, name, days):
    spark.conf.set("hive.exec.dynamic.partition.mode", "nonstrict")
    values = ", ".join(f"('{' '.join(row)}', DATE '{day}')" for day, rows in days.items() for row in rows)
    spark.sql(f"INSERT INTO {name} VALUES {values}")


def assert_counted(path, *days):
    assert stored_weights(pmivec.load(path)) == reference.pair_weights([r for day in days for r in day], 6)


@pytest.mark.parametrize("provider", ["hive", "delta", "iceberg"])
def test_a_table_is_read_with_a_condition_and_at_one_version(spark, cli, tmp_path, provider):
    name, (_, *new) = make_table(spark, "reviews", provider), DAYS.values()
    train = ("train", f"table:{name}", "--out", tmp_path / "model", *FIT, *NEW)
    cli(*train)
    assert_counted(tmp_path / "model", *new)
    assert ("counts: skipped" in cli(*train).err) == (provider != "hive")
    add_days(spark, name, {"2026-01-03": (later := topic_rows(20, 4))})
    cli(*train)
    assert_counted(tmp_path / "model", *new, later)
    if provider == "hive":
        assert "has no versions" in cli.refuses(*train, "--source-version", 1)
        return
    snapshots = f"SELECT snapshot_id FROM {name}.snapshots ORDER BY committed_at"
    cli(*train, "--source-version", 1 if provider == "delta" else spark.sql(snapshots).first()[0])
    assert_counted(tmp_path / "model", *new)
    assert "has no version 99" in cli.refuses(*train, "--source-version", 99)


@pytest.mark.parametrize("provider", ["parquet", "delta", "iceberg"])
def test_tables_are_written_and_only_our_own_are_replaced(spark, cli, tmp_path, provider):
    source = make_table(spark, "posts", provider, {"2026-01-01": [["cat", "dog"]], "2025-01-01": [["cat"]]})
    model, out = (
        store(made_model(["cat", "dog", "emu"], [[1, 0], [1, 1], [0, 2]]), tmp_path / "m"),
        f"{source}_out",
    )
    spark.conf.set("spark.sql.sources.default", provider)
    try:
        cli("export", model, f"table:{out}")
    finally:
        spark.conf.unset("spark.sql.sources.default")
    assert sorted(map(tuple, spark.table(out).collect())) == [("cat", 30, [1, 0]), ("dog", 20, [1, 1]), ("emu", 10, [0, 2])]  # fmt: skip
    said = cli("embed-table", model, f"table:{source}", "--column", "body", *NEW, "--out", f"table:{out}")
    assert "1 rows are in" in said.err and spark.table(out).columns == ["body", "day", "vector"]
    assert "holds the input" in cli.refuses("embed-table", model, f"table:{out}", "--out", f"table:{out}")

    (bad := tmp_path / "wide.txt").write_bytes("cat and dog".encode("utf-16-le"))
    assert "not UTF-8" in cli.refuses("embed-table", model, bad, "--out", f"table:{out}")
    assert [row.vector for row in spark.table(out).collect()] == [[2, 1]]
    assert not spark.sql(f"SHOW TABLES IN {out.rpartition('.')[0]} LIKE 'pmivec*'").collect()
    assert "not a table that pmivec wrote" in cli.refuses(
        "neighbors-table", model, "--out", f"table:{source}"
    )
    pmivec.load(model).export(f"table:{out}")
    assert spark.table(out).count() == 3 and spark.table(source).count() == 2


@pytest.mark.parametrize("same_columns", [True, False])
def test_a_plain_table_outlives_a_kill_between_any_two_statements(
    spark, cli, tmp_path, monkeypatch, same_columns
):
    name, sql = f"kept_{same_columns}".lower(), spark.sql
    models = [store(made_model([word, "dog"], [[1, 0], [1, 1]]), tmp_path / word) for word in ("old", "new")]
    command = ["export", models[1]] if same_columns else ["neighbors-table", models[1], "--out"]
    cli("export", models[0], f"table:{name}")

    def killed_after_first_change(query, **options):
        result = sql(query, **options)
        if query.startswith(("DROP", "ALTER")):
            raise KeyboardInterrupt
        return result

    with monkeypatch.context() as patch:
        patch.setattr(spark, "sql", killed_after_first_change)
        assert cli.run(*command, f"table:{name}").code == 130
    if not same_columns:  # the next run restores the name, even if it then fails
        cli.refuses("embed-table", models[0], tmp_path / "absent.txt", "--out", f"table:{name}")
    assert sorted(row.word for row in spark.table(name).collect()) == ["dog", "new"]

    for _ in range(2):
        cli("export", models[0], f"table:{name}")
    spark.sql(f"ALTER TABLE {name} RENAME TO {name}_renamed")
    assert sorted(row.word for row in spark.table(f"{name}_renamed").collect()) == ["dog", "old"]
    location = spark.table(f"{name}_renamed").inputFiles()[0].removeprefix("file:")
    assert not list(Path(location).parents[1].glob("*pmivec*"))


def test_a_table_serves_wherever_an_input_does(spark, cli, tmp_path):
    name, (old, first, second) = make_table(spark, "logs", "delta"), DAYS.values()
    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES (delta.enableChangeDataFeed = true)")
    cli(
        "nightly",
        tmp_path / "lake",
        f"table:{name}",
        "--date",
        "2026-01-02",
        "--where",
        "day = '{date}'",
        *FIT,
    )
    assert_counted(tmp_path / "lake", second)
    assert cli("plan", f"table:{name}", "--column", "body", *NEW, "--json").json["tokens"] == 9 * 160
    held = ("--held-out", f"table:{name}", "--column", "body", "--where", "day < '2026-01-01'", "--json")
    known = set(pmivec.load(tmp_path / "lake"))
    assert cli("evaluate", tmp_path / "lake", *held).json["held_out"]["pairs"] == len(reference.pair_weights(old, 6, known))  # fmt: skip

    lake, reading = Lake(tmp_path / "followed"), {"follow": True, "column": "body", "where": NEW[1]}
    assert lake.ingest(f"table:{name}", **reading)["rows"] == len(first + second)
    spark.sql(f"DELETE FROM {name} WHERE day < '2026-01-02'")
    assert lake.ingest(f"table:{name}", **reading)["rows"] == len(second)


def test_mistakes_are_named(spark, cli, tmp_path):
    spark.createDataFrame([("a b", 1)], "text string, n int").createOrReplaceTempView("few")
    train = ("--out", tmp_path / "model")
    assert "catalog has no table:no.such" in cli.refuses("train", "table:no.such", *train)
    assert "catalog has no" in cli.refuses("train", "table:few; DROP VIEW few", *train)
    assert "not a table's name" in cli.refuses("train", "table:a..b", *train)
    assert "only a path will do" in cli.refuses("train", "table:few", "--out", "table:model")
    for where in ("m > 1", "n >", "text"):
        assert "over text, n" in cli.refuses("train", "table:few", "--where", where, *train)
    assert "input is empty" in cli.refuses("train", "table:few", "--where", "n > 1", *train)
    model = store(made_model(["a"], np.ones((1, 2))), tmp_path / "m")
    assert "Create its database" in cli.refuses("export", model, "table:nowhere.vectors")
