"""A platform that refuses caches, settings and input_file_name, as Databricks' serverless compute does."""

import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from helpers import ROOT, smallest_cosine, stored_weights, topic_rows, write_parquet
from pyspark.errors import AnalysisException
from standalone import connect_server

import pmivec_spark as pmivec
from pmivec_spark.spark.failures import explain
from pmivec_spark.spark.restrictions import unless_refused

REFUSAL = (
    "[NOT_SUPPORTED_WITH_SERVERLESS] REFRESH TABLE is not supported on serverless compute. SQLSTATE: 0A000"
)
NOTEBOOK = """
import sys
import serverless
from pyspark.sql import SparkSession
import pmivec_spark as pmivec
from pmivec_spark.cli import main

spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
serverless.restrict()
pmivec.train("rows", "model", where="input_file_name() LIKE '%wanted.parquet'", dim=4, passes=2)
assert main(["embed-table", "model", "rows/wanted.parquet", "--out", "embedded"]) == 0
print(*serverless.REFUSED)
"""


def test_only_a_refusal_is_passed_over():
    with unless_refused():
        raise AnalysisException(REFUSAL)
    with pytest.raises(AnalysisException), unless_refused():
        raise AnalysisException("[TABLE_OR_VIEW_NOT_FOUND] There is no such table.")


def test_a_refusal_that_we_cannot_do_without_does_not_ask_for_a_retry():
    error = explain(AnalysisException(REFUSAL))
    assert error.exit_code == 2
    assert "REFRESH TABLE is not supported on serverless compute. Use a dedicated" in str(error)


@pytest.mark.slow
def test_such_a_platform_trains_the_same_model_and_writes_a_table(tmp_path):
    (tmp_path / "rows").mkdir()
    for seed, name in enumerate(["wanted", "other"]):
        write_parquet(
            tmp_path / f"rows/{name}.parquet", text=[" ".join(row) for row in topic_rows(300, seed)]
        )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    with connect_server(tmp_path) as url:
        command = [sys.executable, "-c", NOTEBOOK, url]
        notebook = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert notebook.returncode == 0, notebook.stderr[-3000:]
    assert {"persist", "spark.hadoop.fs.defaultFS"} <= set(notebook.stdout.split())

    expected = pmivec.train(tmp_path / "rows/wanted.parquet", tmp_path / "expected", dim=4, passes=2)
    model = pmivec.load(tmp_path / "model")
    assert stored_weights(model) == stored_weights(expected)
    assert smallest_cosine(model, expected) > 0.9999
    assert pq.read_table(tmp_path / "embedded").num_rows == 300
