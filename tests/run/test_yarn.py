"""spark-submit to a real YARN, with HDFS as the default file system, on nodes that lack pmivec."""

import pyarrow.parquet as pq
import pytest
import reference
from helpers import run_pmivec, smallest_cosine, stored_weights, topic_rows, write_rows
from yarn import Yarn

import pmivec_spark as pmivec
from pmivec_spark.spark import jars
from pmivec_spark.storage.locations import locate_stored

pytestmark = pytest.mark.yarn
# The filter in REVIEWS leaves the old day out.
OLD_ROWS = topic_rows(200, 1)
NEW_ROWS = topic_rows(600, 2)
FIT = ("--dim", 8, "--passes", 12, "--partitions", 4)
REVIEWS = ("table:shop.reviews", "--column", "body", "--where", "day >= '2026-01-01'")
MAKE_TABLE = """
from pyspark.sql import SparkSession

spark = SparkSession.builder.master("local").enableHiveSupport().getOrCreate()
spark.sql("CREATE DATABASE shop")
spark.read.text("days").toDF("body", "day").write.partitionBy("day").saveAsTable("shop.reviews")
"""


@pytest.fixture(scope="module")
def yarn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yarn")
    cluster = Yarn(folder, jars.fetch(jars.coordinates(delta=True, s3=False), {}))
    try:
        cluster.start()
        assert run_pmivec("package", cwd=folder).returncode == 0
        for day, rows in (("2025-12-31", OLD_ROWS), ("2026-01-01", NEW_ROWS)):
            cluster.put(write_rows(folder / f"{day}.txt", rows), f"days/day={day}/me@home.txt")
        (folder / "make_table.py").write_text(MAKE_TABLE)
        code, log = cluster.submit("client", folder / "make_table.py")
        assert code == 0, log
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture(scope="module")
def local(yarn):
    """The model of the new day, trained in local mode."""
    process = run_pmivec("train", "2026-01-01.txt", "--out", "local", *FIT, cwd=yarn.folder)
    assert process.returncode == 0, process.stderr
    return pmivec.load(yarn.folder / "local")


@pytest.fixture
def on_hdfs(yarn, local, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", yarn.environment["HADOOP_CONF_DIR"])


def assert_is_on_hdfs_and_equals(path, local):
    model = pmivec.load(path)
    assert model.info()["tables"]["pmi_table"].startswith("hdfs://")
    assert stored_weights(model) == stored_weights(local)
    assert smallest_cosine(model, local) > 0.9999


def test_client_mode_outlives_a_container(yarn, local, on_hdfs):
    def kill(line):
        if line.startswith("pass 3:"):
            yarn.kill_executor()

    code, log = yarn.submit("client", "train.py", *REVIEWS, "--out", "killed", *FIT, on_line=kill)
    assert code == 0, log
    assert "pass 3:" in log, log
    assert_is_on_hdfs_and_equals("killed", local)


def test_cluster_mode_trains_and_writes_a_table(yarn, local, on_hdfs):
    code, log = yarn.submit("cluster", "train.py", *REVIEWS, "--out", "models/one", *FIT)
    assert code == 0, log
    assert_is_on_hdfs_and_equals("models/one", local)
    # With an empty PATH there is no Java, which a query must not need.
    process = run_pmivec("neighbors", "models/one", "t1w0", "--top", 1, env=yarn.environment | {"PATH": ""})
    assert process.stdout.startswith("t1"), process.stderr

    code, log = yarn.submit("cluster", "embed.py", "models/one", *REVIEWS, "--out", "table:shop.embedded")
    assert code == 0, log
    system, path = locate_stored("/warehouse/shop.db/embedded").arrow()
    rows = pq.read_table(path, filesystem=system).to_pylist()
    assert len(rows) == len(NEW_ROWS)
    assert rows[0]["vector"] == pytest.approx(local.embed(rows[0]["body"]), abs=0.02)


def test_a_night(yarn, local, on_hdfs):
    code, log = yarn.submit("cluster", "nightly.py", "lake", "days/day={date}", "--date", "2026-01-01", *FIT)
    assert code == 0, log
    assert_is_on_hdfs_and_equals("lake", local)
    assert stored_weights(local) == reference.pair_weights(NEW_ROWS, 6, set(local.words))
