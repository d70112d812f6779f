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
    write_parquet,
    write_rows,
)
from standalone import SECRET, Cluster, compose_services, connect_server, kill_tree

import pmivec_spark as pmivec
from pmivec_spark.spark import jars
from pmivec_spark.storage.locations import locate

SHIPPED = ("--properties-file", ROOT / "conf/standalone.conf")
SERVERLESS_NOTEBOOK = """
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
APPLY_LARGE_MODEL = """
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
main(["embed-table", "large", "a.txt", "--weighting", "plain", "--out", "embedded"])
"""
USE_A_LAKE_ON_S3 = """
import re
import sys
from pmivec_spark.cli import main
from pmivec_spark.errors import BusyError
from pmivec_spark.lake.store import ledger
from pmivec_spark.spark import hadoop, session
from pmivec_spark.storage import leases

LAKE = "s3a://pmivec/lake"
context = session.start(session.Launch("local[2]", delta=True, s3=True))
assert main(["nightly", LAKE, "s3a://pmivec/days/{date}", "--date", "2026-01-01", "--dim", "6"]) == 0

# A listing has the stamp that the file has when asked alone, and that is its time and its ETag.
[listed] = hadoop.locate_on(context, "s3a://pmivec/days/2026-01-01").children()
assert listed.stamp == listed.location.entry().stamp
assert re.fullmatch("[0-9]{10}:[0-9a-f]{32}(-[0-9]+)?", listed.stamp), listed.stamp

# A refresh through Spark Connect holds the lease in this way.
home = hadoop.locate_on(context, LAKE)
with leases.leased(home.without_spark()):
    assert main(["rollback", LAKE, "--to", "1"]) == 1

state = ledger.latest(home)
ledger.commit(home, state, "the first of two writers")
try:
    ledger.commit(home, state, "the second")
except BusyError:
    sys.exit(0)
sys.exit("both writers committed")
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    cluster = Cluster(folder, jars.fetch(jars.coordinates(delta=True, s3=True), {}))
    try:
        wait_for_master = cluster.start("master")
        wait_for_s3 = cluster.start("s3")
        assert run_pmivec("package", cwd=folder).returncode == 0
        wait_for_master()
        wait_for_s3()
        cluster.start_workers(2)
        cluster.make_bucket()
        with pytest.MonkeyPatch.context() as patch:
            for name, value in cluster.s3_environment.items():
                patch.setenv(name, value)
            yield cluster
    finally:
        cluster.stop()


def upload(path, uri):
    with locate(uri).writing() as file:
        file.write_bytes(path.read_bytes())


def test_compose_binds_to_loopback_and_checks_health():
    services = compose_services()
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert all("healthcheck" in services[name] for name in ("master", "worker", "s3"))
    assert "ports" not in services["worker"]
    demo_script = services["demo"]["command"][-3]
    assert (ROOT / demo_script).exists()


def test_an_executor_that_lacks_packages_is_named_at_once(cluster, topics):
    code, log = cluster.submit("train.py", topics, "--out", "s3a://pmivec/never")
    assert code == 2
    assert "Traceback" not in log
    assert "tokens:" not in log
    assert f"{socket.gethostname()} ({cluster.folder}/python/bin/python) lacks numpy" in log


def test_a_killed_worker_and_a_killed_driver_change_nothing(cluster, wikipedia, wikipedia_model):
    upload(wikipedia, "s3a://pmivec/corpus/wikipedia.txt")
    fit_flags = ("--dim", 48, "--passes", 10, "--partitions", 4)
    arguments = ("train.py", "s3a://pmivec/corpus", "--out", "s3a://pmivec/model", *fit_flags)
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

    speculating = (*SHIPPED, "--conf", "spark.speculation=true")
    code, log = cluster.submit(*arguments, options=speculating, on_line=kill_while_fitting)
    assert code == 0, log
    assert "counts: skipped" in log, log
    assert re.search("resuming after pass [36]", log), log
    assert len(cluster.workers) == 1, log

    model = pmivec.load("s3a://pmivec/model")
    local = pmivec.load(wikipedia_model)
    assert stored_weights(model) == stored_weights(local)
    assert smallest_cosine(model, local) > 0.9999
    assert model.pair("abraham", "lincoln").count == local.pair("abraham", "lincoln").count > 0
    manifest = locate("s3a://pmivec/model/manifest.json").read_json()
    assert SECRET not in first_log + log + str(manifest)


def test_a_killed_worker_s_share_of_the_tail_is_computed_again(cluster, wikipedia_model, tmp_path):
    if len(cluster.workers) < 2:
        cluster.start_workers(2)
    settings = {"dim": 16, "passes": 7, "core_words": 1000, "partitions": 4}
    flags = [part for name, value in settings.items() for part in (f"--{name.replace('_', '-')}", value)]

    def kill_while_fitting(line, process):
        if line.startswith("pass 4:"):
            cluster.kill_worker()

    arguments = ("fit.py", wikipedia_model, "--out", tmp_path / "killed", *flags)
    code, log = cluster.submit(*arguments, options=SHIPPED, on_line=kill_while_fitting)
    assert code == 0, log
    assert len(cluster.workers) == 1, log
    undisturbed = pmivec.fit(wikipedia_model, tmp_path / "undisturbed", **settings)
    np.testing.assert_array_equal(pmivec.load(tmp_path / "killed").vectors, undisturbed.vectors)


def environment_with_keys_in_a_profile(credentials_file):
    """Give this process's environment, with S3's keys moved out of it and into a profile."""
    environment = dict(os.environ)
    key_id = environment.pop("AWS_ACCESS_KEY_ID")
    secret = environment.pop("AWS_SECRET_ACCESS_KEY")
    credentials_file.write_text(f"[shop]\naws_access_key_id={key_id}\naws_secret_access_key={secret}")
    return environment | {
        "AWS_PROFILE": "shop",
        "AWS_SHARED_CREDENTIALS_FILE": str(credentials_file),
        # Version 1 of the AWS SDK for Java reads this one.
        "AWS_CREDENTIAL_PROFILES_FILE": str(credentials_file),
    }


def test_a_lake_on_s3_with_the_keys_in_a_profile(cluster, tmp_path):
    upload(write_rows(tmp_path / "day.txt", topic_rows(200)), "s3a://pmivec/days/2026-01-01/a.txt")
    script = tmp_path / "lake.py"
    script.write_text(USE_A_LAKE_ON_S3)
    environment = environment_with_keys_in_a_profile(tmp_path / "credentials")
    process = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "Another run is writing" in process.stderr

    model = pmivec.load("s3a://pmivec/lake")
    assert model.neighbors("t1w0", 1)[0].word.startswith("t1")
    s3_jars = jars.fetch(jars.coordinates(delta=False, s3=True), {})
    if any("spark-hadoop-cloud" in jar for jar in s3_jars):
        pmi_table = locate(model.info()["tables"]["pmi_table"])
        assert (pmi_table / "_SUCCESS").read_json()["committer"] == "magic"


@pytest.fixture(scope="module")
def connect_url(tmp_path_factory):
    with connect_server(tmp_path_factory.mktemp("connect")) as url:
        yield url


@pytest.mark.slow
def test_spark_connect_trains_the_same_model_and_applies_a_large_one(spark, connect_url, topics, tmp_path):
    # This model has 137 MiB of vectors, which no message of Connect's holds. Word n's values are all n.
    words = [f"w{number}" for number in range(140_000)]
    store(made_model(words, np.arange(140_000)[:, None] * np.ones(256)), tmp_path / "large")

    flags = ("--dim", 8, "--passes", 4, "--core-words", 60, "--master", connect_url)
    training = run_pmivec("train", topics, "--out", tmp_path / "connect", *flags)
    assert training.returncode == 0, training.stderr
    command = [sys.executable, "-c", APPLY_LARGE_MODEL, connect_url]
    applying = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    # Spark ML gives the mean of w3 and w5, and embed-table their plain sum.
    assert applying.stdout.split() == ["4.0", "256"], applying.stderr
    assert pq.read_table(tmp_path / "embedded")["vector"][0][0].as_py() == 8

    classic = pmivec.train(topics, tmp_path / "classic", dim=8, passes=4, core_words=60)
    connect = pmivec.load(tmp_path / "connect")
    assert stored_weights(connect) == stored_weights(classic)
    assert smallest_cosine(connect, classic) > 0.9999


@pytest.mark.slow
def test_serverless_compute_trains_the_same_model_and_writes_a_table(spark, connect_url, tmp_path):
    (tmp_path / "rows").mkdir()
    for seed, name in enumerate(["wanted", "other"]):
        write_parquet(
            tmp_path / f"rows/{name}.parquet", text=[" ".join(row) for row in topic_rows(300, seed)]
        )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    command = [sys.executable, "-c", SERVERLESS_NOTEBOOK, connect_url]
    notebook = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert notebook.returncode == 0, notebook.stderr[-3000:]
    assert {"persist", "spark.hadoop.fs.defaultFS"} <= set(notebook.stdout.split())

    expected = pmivec.train(tmp_path / "rows/wanted.parquet", tmp_path / "expected", dim=4, passes=2)
    model = pmivec.load(tmp_path / "model")
    assert stored_weights(model) == stored_weights(expected)
    assert smallest_cosine(model, expected) > 0.9999
    assert pq.read_table(tmp_path / "embedded").num_rows == 300
