"""Each kind of failure, from a process of its own: only there is the JVM gone when the error is printed."""

import gzip
import json
import os
import subprocess
import sys

import pytest
from helpers import run_pmivec, topic_rows, wait_for, write_parquet, write_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake

pytestmark = [pytest.mark.spark, pytest.mark.slow]


def error_of(code, *arguments):
    said = run_pmivec(*arguments, "--quiet")
    assert (said.returncode, said.stderr.count("\n")) == (code, 1), said.stderr
    return said


def test_a_task_s_refusal_on_an_executor_of_its_own(tmp_path):
    text = write_rows(tmp_path / "a.txt", [list("abcde")])
    flags = ("--baskets", "--max-basket", 4, "--master", "local-cluster[1,1,1024]")
    assert (
        "has a basket of 5 distinct items"
        in error_of(2, "train", text, "--out", tmp_path / "model", *flags).stderr
    )
    assert not (tmp_path / "model").exists()


def test_a_refusal_in_a_task_that_spark_sql_runs(tmp_path):
    table = write_parquet(tmp_path / "a.parquet", text=["a b"], w=[-1])
    said = error_of(2, "train", table, "--weight-column", "w", "--out", tmp_path / "model")
    assert "has the weight or count -1" in said.stderr


def test_a_damaged_file(topics, tmp_path):
    (file := tmp_path / "a.gz").write_bytes(gzip.compress(topics.read_bytes())[:-500])
    assert f"{file} is truncated" in error_of(2, "train", file, "--out", tmp_path / "model").stderr


def test_a_lake_s_missing_data_file(spark, topics, tmp_path):
    Lake(tmp_path / "lake").ingest(topics, "2026-01-01")
    next(tmp_path.glob("lake/counts/write=*/*.parquet")).unlink()
    said = error_of(2, "nightly", tmp_path / "lake", topics, "--date", "2026-01-01")
    assert (
        "batch '2026-01-01' are missing" in said.stderr and json.loads(said.stdout)["status"] == "bad input"
    )


def test_a_failure_of_spark_s_own_names_its_cause_and_asks_for_a_retry(topics, tmp_path):
    said = error_of(1, "train", topics, "--out", tmp_path / "model", "--conf", "spark.driver.maxResultSize=1")
    assert "Spark failed: " in said.stderr and "spark.driver.maxResultSize" in said.stderr


def test_sigterm_leaves_no_histories_in_the_temporary_folder(spark, topics, tmp_path):
    pmivec.train(topics, tmp_path / "model", preset="items", dim=4, passes=1)
    manifest = tmp_path / "model/manifest.json"  # the model that `evaluate` trains will now take long
    manifest.write_text(manifest.read_text().replace('"passes": 1', '"passes": 9000'))
    (temporary := tmp_path / "temporary").mkdir()
    command = [
        sys.executable,
        "-m",
        "pmivec_spark",
        "evaluate",
        tmp_path / "model",
        "--log",
        topics,
        "--quiet",
    ]
    environment = os.environ | {"TMPDIR": str(temporary), "SPARK_LOCAL_DIRS": str(temporary)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: any(temporary.glob("pmivec-*/model/checkpoint")))
        finally:
            process.terminate()
        said = process.communicate(timeout=90)[1]
    assert (process.returncode, said.count("\n")) == (143, 1), said
    assert [path for path in temporary.rglob("*") if path.is_file()] == []


STOPPING_WITH_LOST_CONNECTIONS = """
import socket
from py4j.protocol import Py4JNetworkError
from pmivec_spark.spark import compat, session

with session.running(session.Launch("local[1]")):
    context = compat.active_context()
    java_context = context._jsc

    class LosingConnections:
        def stop(self):
            with socket.create_connection(context._accumulatorServer.server_address) as connection:
                connection.shutdown(socket.SHUT_WR)
                connection.recv(1)  # This returns once the accumulator thread has dealt with its error.
            java_context.stop()
            raise Py4JNetworkError("Answer from Java side is empty")

    context._jsc = LosingConnections()
print(context._jsc)
"""


def test_connections_that_an_interrupt_broke_add_no_trace_when_spark_stops():
    command = [sys.executable, "-c", STOPPING_WITH_LOST_CONNECTIONS]
    said = subprocess.run(command, capture_output=True, text=True)
    assert (said.returncode, said.stdout, said.stderr) == (0, "None\n", "")


def test_a_tiny_job_runs_on_many_slots_and_encrypted_disks(tmp_path):
    flags = ("--master", "local[64]", "--conf", "spark.io.encryption.enabled=true", "--dim", 6, "--passes", 6)
    said = run_pmivec(
        "train", write_rows(tmp_path / "a.txt", topic_rows(300)), "--out", tmp_path / "model", *flags
    )
    assert said.returncode == 0, said.stderr
    model = pmivec.load(tmp_path / "model")
    assert model.info()["figures"]["blocks"] == 1 and model.neighbors("t1w0")[0].word.startswith("t1")
