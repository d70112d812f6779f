"""Folders of files as one table."""

import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reference
import samples
from helpers import made_model, store, stored_weights, write_parquet, write_rows

import pmivec_spark as pmivec

ROWS = [["a", "b"], ["b", "c"]]
# Each holds `ROWS`. They are made late, because an old pyarrow has no string views.
ARROW_COLUMNS = {
    "dictionary": lambda: pa.array(["a b", "b c"]).dictionary_encode(),
    "view": lambda: pa.array(["a b", "b c"], pa.string_view()),
    "fixed size": lambda: pa.array(ROWS, pa.list_(pa.string(), 2)),
    "dictionaries": lambda: pa.ListArray.from_arrays([0, 2, 4], pa.array(list("abbc")).dictionary_encode()),
}


@pytest.fixture
def model(tmp_path):
    return store(made_model(["a", "b", "c"], [[1, 0], [0, 1], [2, 2]]), tmp_path / "model")


@pytest.fixture(params=ARROW_COLUMNS)
def arrow_typed_file(request, tmp_path):
    if request.param == "view" and int(pa.__version__.split(".")[0]) < 21:
        pytest.skip("this pyarrow cannot write string views")
    return write_parquet(tmp_path / "a.parquet", text=ARROW_COLUMNS[request.param]())


def write_table(path, **columns):
    """Write Parquet or JSON Lines, as the name says."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        write_parquet(path, **columns)
    else:
        path.write_bytes(samples.json_lines(pa.table(columns).to_pylist()))


def pair_weights(data, tmp_path, **settings):
    return stored_weights(pmivec.train(data, tmp_path / "trained", dim=2, passes=1, min_count=1, **settings))


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_partition_folders_and_later_files_bring_their_columns(spark, cli, model, tmp_path, suffix):
    data = tmp_path / "in [1] é"
    write_table(data / f"day=2026-01-01/w=2/a.{suffix}", body=["a b"])
    write_table(data / f"day=2026-01-02/w=3/a.{suffix}", body=["b c"], stars=[5])
    for _ in range(2):  # The first output is inside the input, and must not be read.
        cli(
            "embed-table", model, data, "--column", "body", "--weighting", "plain", "--out", data / "embedded"
        )
    embedded = pq.read_table([str(path) for path in data.glob("embedded/*.parquet")])
    assert embedded.sort_by("w").to_pylist() == [
        {"body": "a b", "day": datetime.date(2026, 1, 1), "w": 2, "stars": None, "vector": [1, 1]},
        {"body": "b c", "day": datetime.date(2026, 1, 2), "w": 3, "stars": 5, "vector": [2, 3]},
    ]
    where = "day > '2026-01-01' AND stars = 5"
    assert pair_weights(data, tmp_path, column="body", where=where) == {("b", "c"): 6}

    odd_file = data / f"day=2026-01-03/w=1/a.{suffix}"
    write_table(odd_file, title=["c"])
    refusal = cli.refuses("embed-table", model, data, "--column", "body", "--out", tmp_path / "out")
    assert f"{odd_file} has no column 'body'" in refusal


@pytest.mark.end_to_end
def test_parquet_files_are_read_with_their_folders_and_each_is_checked(spark, cli, tmp_path):
    data = tmp_path / "in [1] é"
    write_table(data / "day=2026-01-01/w=2/a.parquet", body=["a b"])
    write_table(data / "day=2026-01-02/w=3/a.parquet", body=["b c"], stars=[5])
    assert pair_weights(data, tmp_path, weight_column="w") == {("a", "b"): 12_000, ("b", "c"): 18_000}

    odd_file = data / "day=2026-01-03/w=1/a.parquet"
    write_table(odd_file, title=["c"])
    assert f"{odd_file} has no column 'body'" in cli.refuses("train", data, "--out", tmp_path / "out")


def test_text_files_have_partition_columns_and_other_folders_are_not_read(spark, cli, tmp_path):
    data = tmp_path / "data"
    write_rows(data / "day=1/a.txt", [["a", "b"]])
    write_rows(data / "day=2/a.txt", [["b", "c"], ["c", "d"]])
    samples.written(data / "day=3", {"a.txt": samples.LATIN})
    assert pair_weights(data, tmp_path, where="day = 2 AND text LIKE 'b%'") == {("b", "c"): 6}
    assert "input is empty" in cli.refuses("count", data, "--where", "day = 4", "--out", tmp_path / "counts")


def test_a_column_that_spark_cannot_read_stops_nothing(spark, cli, model, tmp_path):
    moment = datetime.datetime(2026, 1, 2, 3, 4, 5, 678901)
    moments = [moment, moment.replace(year=2020)]
    local_times = pa.array(moments, pa.timestamp("ns"))
    utc_times = pa.array(moments, pa.timestamp("ns", "UTC"))
    file = write_parquet(tmp_path / "pandas.parquet", text=["a b", "b c"], at=local_times, utc=utc_times)
    assert pair_weights(file, tmp_path, where="at > '2026-01-01'") == {("a", "b"): 6}

    cli("embed-table", model, file, "--out", tmp_path / "out")
    first_row = pq.read_table(tmp_path / "out").to_pylist()[0]
    assert first_row["at"] == moment
    assert first_row["utc"].replace(tzinfo=None) == moment

    time_of_day = pa.array([1], pa.time64("ns"))
    file = write_parquet(tmp_path / "odd.parquet", text=["a b"], t=time_of_day, at=local_times[:1])
    assert pair_weights(file, tmp_path) == {("a", "b"): 6}


def test_train_reads_arrow_s_own_types(arrow_typed_file, tmp_path):
    assert pair_weights(arrow_typed_file, tmp_path) == reference.pair_weights(ROWS, 6)


def test_plan_reads_arrow_s_own_types(cli, arrow_typed_file):
    plan = cli("plan", arrow_typed_file, "--min-count", 1, "--json").json
    assert plan["tokens"] == 4
    assert plan["pairs"] == 2
