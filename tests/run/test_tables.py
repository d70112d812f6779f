import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import write_parquet

import pmivec_spark as pmivec


def test_the_table_jobs_agree_with_the_queries(spark, cli, wikipedia_model, tmp_path):
    model, bodies = pmivec.load(wikipedia_model), ["The Moon's orbit", None, "zzzz"]
    posts = write_parquet(tmp_path / "posts.parquet", id=[1, 2, 3], body=bodies)
    for _ in range(2):  # the second run replaces the first's table
        log = cli(
            "embed-table", wikipedia_model, posts, "--column", "body", "--out", tmp_path / "embedded"
        ).err
    table = pq.read_table(tmp_path / "embedded").sort_by("id").to_pydict()
    assert table["body"] == bodies and "2 have no known word" in log
    assert np.array(table["vector"]) == pytest.approx(model.embed_batch([bodies[0], "", ""]), abs=1e-6)
    (wide := tmp_path / "wide.txt").write_bytes("The Moon's orbit".encode("utf-16-le"))
    assert "not UTF-8" in cli.refuses("embed-table", wikipedia_model, wide, "--out", tmp_path / "embedded")
    assert pq.read_table(tmp_path / "embedded").num_rows == 3
    cli("neighbors-table", wikipedia_model, "--top", 3, "--out", tmp_path / "near")
    near = pq.read_table(tmp_path / "near", filters=[("word", "=", "moon")]).sort_by("rank").to_pydict()
    assert (near["rank"], near["neighbor"]) == ([1, 2, 3], list(dict(model.neighbors("moon", 3))))
    assert "not a table that pmivec wrote" in cli.refuses(
        "neighbors-table", wikipedia_model, "--out", tmp_path
    )
