"""A real standalone cluster, an S3 server and a Spark Connect server, all on loopback."""

import os
import re
import socket
import subprocess
import sys
import threading

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import (
    ROOT,
    made_model,
    run_pmivec,
    smallest_cosine,
    store,
    stored_weights,
    topic_rows,
    write_rows,
)
from standalone import SECRET, Cluster, compose_services, connect_server, kill_tree

import pmivec_spark as pmivec
from pmivec_spark.spark import jars
from pmivec_spark.storage.locations import locate

SHIPPED = ("--properties-file", ROOT / "conf/standalone.conf")
APPLY_LARGE = """
import sys
from pathlib import Path
from pyspark.sql import SparkSession
import pmivec_spark as pmivec
from pmivec_spark.cli import main
from pmivec_spark.ml import Word2VecModel

spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
model = Word2VecModel(pmivec.load("large")).setInputCol("text").setOutputCol("v")
frame = model.transform(spark.createDataFrame([("w3 w5",)], ["text"]))
print(frame.first().v[0], frame.schema["v"].metadata["ml_attr"]["num_attrs"])
Path("a.txt").write_text("w3 w5")
main(["embed-table", "large", "a.txt", "--out", "embedded"])
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    started = Cluster(folder, jars.fetched(jars.coordinates(delta=True, s3=True), {}))
    try:
        starting = started.start("master"), started.start("s3")
        assert run_pmivec("package", cwd=folder).returncode == 0
        for healthy in starting:
            healthy()
        started.start_workers(2)
        started.make_bucket()
        with pytest.MonkeyPatch.context() as patch:
            for name, value in started.s3_environment.items():
                patch.setenv(name, value)
            yield started
    finally:
        started.stop()


def upload(path, uri):
    with locate(uri).writing() as file:
        file.write_bytes(path.read_bytes())


def test_compose_binds_to_loopback_and_checks_health(spark):
    services = compose_services()
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }
    assert all("healthcheck" in services[name] for name in ("master", "worker", "s3"))
    assert "ports" not in services["worker"] and (ROOT / services["demo"]["command"][-3]).exists()


def test_an_executor_that_lacks_packages_is_named_at_once(cluster, topics):
    code, log = cluster.submit("train.py", topics, "--out", "s3a://pmivec/never")
    assert code == 2 and "Traceback" not in log and "tokens:" not in log
    assert f"{socket.gethostname()} ({cluster.folder}/python/bin/python) lacks numpy" in log


def test_a_killed_worker_and_a_killed_driver_change_nothing(cluster, wikipedia, wikipedia_model):
    upload(wikipedia, "s3a://pmivec/corpus/wikipedia.txt")
    arguments = (
        "train.py",
        "s3a://pmivec/corpus",
        "--out",
        "s3a://pmivec/model",
        "--dim",
        48,
        "--passes",
        10,
        "--partitions",
        4,
    )
    replacement = threading.Thread(target=cluster.start_workers, args=[2])

    def kill_while_counting_then_the_driver(line, process):
        if line.startswith("vocabulary: done"):
            cluster.kill_worker()
            replacement.start()
        if line.startswith("pass 5:"):
            kill_tree(process)

    def kill_while_fitting(line, process):
        if line.startswith("pass 7:"):
            cluster.kill_worker()

    code, first_log = cluster.submit(*arguments, options=SHIPPED, on_line=kill_while_counting_then_the_driver)
    assert code < 0, first_log
    replacement.join()
    code, log = cluster.submit(
        *arguments, options=(*SHIPPED, "--conf", "spark.speculation=true"), on_line=kill_while_fitting
    )
    assert (
        code == 0
        and "counts: skipped" in log
        and re.search("resuming after pass [36]", log)
        and len(cluster.workers) == 1
    ), log

    model, local = pmivec.load("s3a://pmivec/model"), pmivec.load(wikipedia_model)
    assert stored_weights(model) == stored_weights(local) and smallest_cosine(model, local) > 0.9999
    assert model.pair("abraham", "lincoln").count == local.pair("abraham", "lincoln").count > 0
    assert SECRET not in first_log + log + str(locate("s3a://pmivec/model/manifest.json").read_json())


def test_a_lake_on_s3_with_the_keys_in_a_profile(cluster, tmp_path):
    upload(write_rows(tmp_path / "day.txt", topic_rows(200)), "s3a://pmivec/days/2026-01-01/a.txt")
    variables = dict(os.environ)
    keys = [
        f"{name}={variables.pop(name.upper())}" for name in ("aws_access_key_id", "aws_secret_access_key")
    ]
    (profiles := tmp_path / "credentials").write_text("\n".join(["[shop]", *keys]))
    variables |= dict.fromkeys(("AWS_SHARED_CREDENTIALS_FILE", "AWS_CREDENTIAL_PROFILES_FILE"), str(profiles))
    (script := tmp_path / "lake.py").write_text("""
import sys
from pmivec_spark.cli import main
from pmivec_spark.spark import hadoop, session
from pmivec_spark.lake import BusyError
from pmivec_spark.storage import leases, ledger
context = session.start(session.Launch("local[2]", delta=True, s3=True))
assert main(["nightly", "s3a://pmivec/lake", "s3a://pmivec/days/{date}", "--date", "2026-01-01", "--dim", "6"]) == 0
home = hadoop.locate_on(context, "s3a://pmivec/lake")
with leases.leased(home.without_spark()):  # as a refresh through Spark Connect holds it
    assert main(["rollback", "s3a://pmivec/lake", "--to", "1"]) == 1
state = ledger.latest(home)
ledger.commit(home, state, "the first of two writers")
try:
    ledger.commit(home, state, "the second")
except BusyError:
    sys.exit(0)
sys.exit("both writers committed")
""")
    said = subprocess.run(
        [sys.executable, script], env=variables | {"AWS_PROFILE": "shop"}, capture_output=True, text=True
    )
    assert said.returncode == 0, said.stderr
    assert "Another run is writing" in said.stderr
    assert (model := pmivec.load("s3a://pmivec/lake")).neighbors("t1w0", 1)[0].word.startswith("t1")
    if any("spark-hadoop-cloud" in jar for jar in jars.fetched(jars.coordinates(delta=False, s3=True), {})):
        assert (locate(model.info()["tables"]["pmi_table"]) / "_SUCCESS").read_json()["committer"] == "magic"


@pytest.mark.slow
def test_spark_connect_trains_the_same_model_and_applies_a_large_one(spark, topics, tmp_path):
    with connect_server(tmp_path) as url:
        flags = ("--dim", 8, "--passes", 4, "--core-words", 60, "--master", url)
        said = run_pmivec("train", topics, "--out", tmp_path / "connect", *flags)
        assert said.returncode == 0, said.stderr
        words = [f"w{number}" for number in range(140_000)]  # 137 MiB, which no message holds
        store(made_model(words, np.arange(140_000)[:, None] * np.ones(256)), tmp_path / "large")
        said = subprocess.run(
            [sys.executable, "-c", APPLY_LARGE, url], cwd=tmp_path, capture_output=True, text=True
        )
    assert said.stdout.split() == ["4.0", "256"], said.stderr
    assert pq.read_table(tmp_path / "embedded")["vector"][0][0].as_py() == 8
    classic = pmivec.train(topics, tmp_path / "classic", dim=8, passes=4, core_words=60)
    connect = pmivec.load(tmp_path / "connect")
    assert stored_weights(connect) == stored_weights(classic) and smallest_cosine(connect, classic) > 0.9999
