"""The jobs that write a folder of Parquet files from a model."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import samples
from helpers import clustered_vectors, made_model, store, write_parquet
from samples import ROWS, UNTIDY_FILES, packed, written

import pmivec_spark as pmivec
from pmivec_spark.model.neighbors import neighbors_stage

UNTIDY_FLAGS = ("--encoding", "cp1252", "--skip-bad-rows", "--where", "text NOT LIKE 'spam%'")


@pytest.fixture
def drinks_model(tmp_path):
    return store(made_model(["café", "tea"], [[1, 0], [0, 1]]), tmp_path / "model")


@pytest.mark.end_to_end
def test_embed_table_agrees_with_the_model(spark, cli, wikipedia_model, tmp_path):
    bodies = ["The Moon's orbit", None, "zzzz"]
    posts = write_parquet(tmp_path / "posts.parquet", id=[1, 2, 3], body=bodies)
    said = cli("embed-table", wikipedia_model, posts, "--column", "body", "--out", tmp_path / "out")
    assert "2 have no known word" in said.err

    table = pq.read_table(tmp_path / "out").sort_by("id").to_pydict()
    assert table["body"] == bodies
    expected = pmivec.load(wikipedia_model).embed_batch([bodies[0], "", ""])
    assert np.array(table["vector"]) == pytest.approx(expected, abs=1e-6)


def test_a_table_is_replaced_only_by_a_run_that_succeeds(spark, cli, drinks_model, tmp_path):
    written(tmp_path, {"a.txt": b"tea", "b.txt": samples.TEXT, "wide.txt": "tea or café".encode("utf-16-le")})
    out = tmp_path / "out"
    cli("embed-table", drinks_model, tmp_path / "a.txt", "--out", out)
    cli("embed-table", drinks_model, tmp_path / "b.txt", "--out", out)
    assert "not UTF-8" in cli.refuses("embed-table", drinks_model, tmp_path / "wide.txt", "--out", out)
    assert pq.read_table(out)["text"].to_pylist() == ROWS


@pytest.mark.parametrize(("suffix", "packing"), [("txt", "xz"), ("jsonl", "zip"), ("csv", "tar.gz")])
def test_embed_table_decodes_cleans_and_filters_any_format(
    spark, cli, drinks_model, tmp_path, suffix, packing
):
    folder = written(tmp_path / "in", packed(f"a.{suffix}", UNTIDY_FILES[suffix], packing))
    said = cli(
        "embed-table", drinks_model, folder, *UNTIDY_FLAGS, "--weighting", "plain", "--out", tmp_path / "out"
    )
    assert "Skipped a bad row" in said.err

    expected = {"text": ROWS, "vector": [[1, 0], [0, 1], [1, 1]]}
    if suffix != "txt":
        expected["n"] = [0, 1, 2]
    assert pq.read_table(tmp_path / "out").to_pydict() == expected


def test_embed_table_needs_one_format(cli, drinks_model, tmp_path):
    folder = written(tmp_path / "in", {"a.txt": samples.TEXT, "a.jsonl": samples.JSON})
    assert "must be one table" in cli.refuses("embed-table", drinks_model, folder, "--out", tmp_path / "out")


def test_neighbors_table_agrees_with_the_model(spark, cli, wikipedia_model, tmp_path):
    cli("neighbors-table", wikipedia_model, "--top", 3, "--out", tmp_path / "near")
    table = pq.read_table(tmp_path / "near", filters=[("word", "=", "moon")]).sort_by("rank")
    assert table["rank"].to_pylist() == [1, 2, 3]
    expected = [word for word, _ in pmivec.load(wikipedia_model).neighbors("moon", 3)]
    assert table["neighbor"].to_pylist() == expected
    too_high = ("--min-count", 10**9, "--out", tmp_path / "none")
    assert "Lower --min-count" in cli.refuses("neighbors-table", wikipedia_model, *too_high)


def test_a_large_model_s_neighbors_come_from_an_index_unless_they_must_be_exact(
    spark, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(neighbors_stage, "MOST_WORDS_WITHOUT_INDEX", 1000)
    words = [f"w{row}" for row in range(3000)]
    model = store(made_model(words, clustered_vectors(3000, 16, noise=1)), tmp_path / "model")

    def run(*flags):
        said = cli("neighbors-table", model, "--top", 5, *flags, "--out", tmp_path / "near")
        table = pq.read_table(tmp_path / "near").to_pydict()
        return said.err, set(zip(table["word"], table["neighbor"], strict=True))

    said, exact_pairs = run("--exact")
    assert "index" not in said.replace(str(tmp_path), "")
    said, pairs = run()
    assert "come from an index, with a recall of 9" in said
    assert len(pairs) == len(exact_pairs) == 15_000
    assert len(pairs & exact_pairs) >= 0.95 * len(pairs)

    monkeypatch.setattr(neighbors_stage, "executors_have_faiss", lambda engine: False)
    said, pairs = run()
    assert "cannot import faiss" in said
    assert pairs == exact_pairs


def test_someone_else_s_folder_is_not_replaced(cli, drinks_model, tmp_path):
    assert "not a table that pmivec wrote" in cli.refuses("neighbors-table", drinks_model, "--out", tmp_path)
