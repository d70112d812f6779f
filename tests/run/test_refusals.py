"""Bad input stops training with one line, and leaves nothing behind."""

import bz2
import gzip

import pyarrow as pa
import pytest
from helpers import write_parquet


@pytest.mark.parametrize(("name", "content", "flags", "message"), [
    ("a.txt", b"", [], "The input is empty: it has no rows"),
    ("a.txt", b"\n ,\n", [], "each of its 2 rows is null or empty"),
    ("a.txt", b"one two two", [], "No word reaches --min-count 5: the most frequent one is seen 2 times"),
    ("a.txt", b"one\ntwo\n" * 9, [], "There are no pairs"),
    ("a.jsonl", b'{"id": 1, "body": "a b"}', ["--column", "bdy"], "no column 'bdy'; it has 'id', 'body'. Did you mean 'body'?"),
    ("a.parquet", b"not parquet at all", [], "truncated or damaged"),
])  # fmt: skip
def test_bad_input_gets_one_line_and_leaves_nothing(cli, tmp_path, name, content, flags, message):
    (tmp_path / name).write_bytes(content)
    assert message in cli.refuses("train", tmp_path / name, "--out", tmp_path / "model", *flags)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(("columns", "flags", "message"), [
    ({"id": [1], "body": ["a"]}, [], "no column 'text'"),
    ({"id": [1], "body": ["a"]}, ["--column", "id"], "has the type int64"),
    ({"text": pa.array([b"caf\xe9"]).view(pa.string())}, [], "a.parquet has bytes that are not UTF-8"),
])  # fmt: skip
def test_a_bad_parquet_column_gets_one_line_and_leaves_nothing(cli, tmp_path, columns, flags, message):
    table = write_parquet(tmp_path / "a.parquet", **columns)
    assert message in cli.refuses("train", table, "--out", tmp_path / "model", *flags)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
@pytest.mark.parametrize("name", ["latin.txt", "cut.gz", "cut.bz2"])
def test_a_damaged_file_is_named(route, cli, topics, tmp_path, name):
    text = topics.read_bytes() * 6
    content = {
        "latin.txt": text + b"caf\xe9",
        "cut.gz": gzip.compress(text)[:-500],
        "cut.bz2": bz2.compress(text, 1)[:-500],
    }
    (tmp_path / name).write_bytes(content[name])
    assert str(tmp_path / name) in cli.refuses("train", topics, tmp_path / name, "--out", tmp_path / "model")


def test_a_fit_that_cannot_fit_is_refused_before_the_pairs_are_counted(cli, topics, tmp_path, monkeypatch):
    monkeypatch.setattr("pmivec_spark.memory.machine_bytes", lambda: 1 << 28)
    said = cli.run("train", topics, "--out", tmp_path / "model")
    assert said.code == 2 and "Lower --core-words or --dim" in said.err and "pairs:" not in said.err
