"""Folders of files as one table."""

import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reference
from helpers import made_model, store, stored_weights, write_parquet, write_rows

import pmivec_spark as pmivec

QUICK = {"dim": 2, "passes": 1, "min_count": 1}


@pytest.fixture
def model(tmp_path):
    return store(made_model(["a", "b", "c"], [[1, 0], [0, 1], [2, 2]]), tmp_path / "model")


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        return write_parquet(path, **columns)
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def counted(data, tmp_path, **settings):
    return stored_weights(pmivec.train(data, tmp_path / "trained", **QUICK, **settings))


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_partition_folders_and_later_files_bring_their_columns(spark, cli, model, tmp_path, suffix):
    data = tmp_path / "in [1] é"
    write(data / f"day=2026-01-01/w=2/a.{suffix}", body=["a b"])
    write(data / f"day=2026-01-02/w=3/a.{suffix}", body=["b c"], stars=[5])
    for _ in range(2):  # the output is inside the input
        cli("embed-table", model, data, "--column", "body", "--out", data / "embedded")
    assert pq.read_table(list(map(str, data.glob("embedded/*.parquet")))).sort_by("w").to_pylist() == [
        {"body": "a b", "day": datetime.date(2026, 1, 1), "w": 2, "stars": None, "vector": [1, 1]},
        {"body": "b c", "day": datetime.date(2026, 1, 2), "w": 3, "stars": 5, "vector": [2, 3]},
    ]
    assert counted(data, tmp_path, column="body", where="day > '2026-01-01' AND stars = 5") == {("b", "c"): 6}
    if suffix == "parquet":
        assert counted(data, tmp_path, weight_column="w") == {("a", "b"): 12_000, ("b", "c"): 18_000}

    write(odd := data / f"day=2026-01-03/w=1/a.{suffix}", title=["c"])
    assert f"{odd} has no column 'body'" in cli.refuses("embed-table", model, data, "--column", "body", "--out", tmp_path / "out")  # fmt: skip
    if suffix == "parquet":
        assert f"{odd} has no column 'body'" in cli.refuses("train", data, "--out", tmp_path / "out")


def test_text_files_have_partition_columns_too(spark, tmp_path):
    for day, row in ((1, "a b"), (2, "b c")):
        write_rows(tmp_path / f"data/day={day}/a.txt", [row.split()])
    assert counted(tmp_path / "data", tmp_path, where="day = 2") == {("b", "c"): 6}


def test_a_column_that_spark_cannot_read_stops_nothing(spark, cli, model, tmp_path):
    at = datetime.datetime(2026, 1, 2, 3, 4, 5, 678901)
    times = {name: pa.array([at, at.replace(year=2020)], pa.timestamp("ns", zone)) for name, zone in (("at", None), ("utc", "UTC"))}  # fmt: skip
    file = write_parquet(tmp_path / "pandas.parquet", text=["a b", "b c"], **times)
    assert counted(file, tmp_path, where="at > '2026-01-01'") == {("a", "b"): 6}
    cli("embed-table", model, file, "--out", tmp_path / "out")
    first = pq.read_table(tmp_path / "out").to_pylist()[0]
    assert first["at"] == first["utc"].replace(tzinfo=None) == at
    file = write_parquet(
        tmp_path / "odd.parquet", text=["a b"], t=pa.array([1], pa.time64("ns")), at=times["at"][:1]
    )
    assert counted(file, tmp_path) == {("a", "b"): 6}


ROWS = [["a", "b"], ["b", "c"]]
COLUMNS = {
    "dictionary": lambda: pa.array(["a b", "b c"]).dictionary_encode(),
    "view": lambda: pa.array(["a b", "b c"], pa.string_view()),
    "fixed size": lambda: pa.array(ROWS, pa.list_(pa.string(), 2)),
    "dictionaries": lambda: pa.ListArray.from_arrays([0, 2, 4], pa.array(list("abbc")).dictionary_encode()),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_plan_reads_the_arrow_types_that_train_does(spark, cli, tmp_path, kind):
    if kind == "view" and int(pa.__version__.split(".")[0]) < 21:
        pytest.skip("this pyarrow cannot write string views")
    file = write_parquet(tmp_path / "a.parquet", text=COLUMNS[kind]())
    assert counted(file, tmp_path) == reference.pair_weights(ROWS, 6)
    planned = cli("plan", file, "--min-count", 1, "--json").json
    assert (planned["tokens"], planned["pairs"]) == (4, 2)
