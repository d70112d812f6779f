import json
import os
from dataclasses import dataclass
from unittest import mock

import in_process
import pytest
from helpers import iceberg, topic_rows, write_rows
from hypothesis import settings

import pmivec_spark as pmivec
from pmivec_spark.cli import main
from pmivec_spark.spark import session

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# Otherwise one test or another would stop to build an archive in the developer's own cache.
os.environ.setdefault("PMIVEC_CLASS_ARCHIVE", "off")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"spark", "cluster", "yarn"} & set(item.fixturenames):
            item.add_marker("spark")
        if getattr(item, "callspec", None) and item.callspec.params.get("route") == "cluster":
            item.add_marker("spark")
        markers = {marker.name for marker in item.iter_markers()}
        if "spark" in markers and not markers & {"end_to_end", "yarn"}:
            item.add_marker("slow")
    # Once the session has started it stays active, so the tests that must not see one go first.
    items.sort(key=lambda item: item.get_closest_marker("spark") is not None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test that does not ask for Spark runs its commands, and its fixtures' too, in this process."""
    if item.get_closest_marker("spark"):
        return (yield)
    with mock.patch.object(session, "running", in_process.running):
        return (yield)


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    """The suite's one session, which commands in this process use too.

    It has Hive, Delta and any Iceberg only when slow tests were selected, so a plain `pytest` fetches no jar.
    """
    from pyspark.sql import SparkSession

    from pmivec_spark.spark import jars

    folder = tmp_path_factory.mktemp("catalog")
    conf = {
        "spark.sql.execution.arrow.pyspark.validateSchema.enabled": "true",
        "spark.sql.shuffle.partitions": "2",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.driver.extraJavaOptions": f"-Dderby.system.home={folder}",
    }
    with_jars = any(item.get_closest_marker("slow") for item in request.session.items)
    if with_jars and iceberg():
        conf |= {
            "spark.driver.extraClassPath": os.pathsep.join(jars.fetch([iceberg()], {})),
            "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.ice.type": "hadoop",
            "spark.sql.catalog.ice.warehouse": str(folder / "ice"),
        }
    session.start(session.Launch("local[2]", conf, delta=with_jars, catalog=with_jars))
    yield (started := SparkSession.builder.getOrCreate())
    started.stop()


@pytest.fixture
def route(request, monkeypatch):
    """With "cluster", the session moves arrays as between hosts, and takes paths for remote ones."""
    from pmivec_spark.spark.rdd_transport import RddTransport

    if request.param == "cluster":
        request.getfixturevalue("spark")
        monkeypatch.setattr(RddTransport, "one_host", False)
        for module in ("read.routes", "spark.parquet_io", "spark.file_parts"):
            monkeypatch.setattr(f"pmivec_spark.{module}.LocalLocation", type(None))


@dataclass
class Said:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Cli:
    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, *arguments):
        self.capsys.readouterr()
        return Said(main(list(map(str, arguments))), *self.capsys.readouterr())

    def __call__(self, *arguments):
        said = self.run(*arguments)
        assert said.code == 0, said.err
        return said

    def refuses(self, *arguments, code=2):
        """Returns the one line of the error."""
        said = self.run(*arguments)
        assert (said.code, said.out) == (code, ""), said.err
        assert "Traceback" not in said.err
        *_, line = said.err.splitlines()
        assert line.startswith("pmivec: error: ")
        return line


@pytest.fixture
def cli(capsys):
    return Cli(capsys)


@pytest.fixture(scope="session")
def topics(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("topics") / "topics.txt", topic_rows(3000))


@pytest.fixture(scope="session")
def wikipedia(tmp_path_factory):
    """The demo's real text."""
    from pmivec_spark.run.demo import write_sample

    write_sample(path := tmp_path_factory.mktemp("corpus") / "wikipedia.txt")
    return path


@pytest.fixture(scope="session")
def wikipedia_model(wikipedia, tmp_path_factory):
    pmivec.train(wikipedia, out := tmp_path_factory.mktemp("wikipedia") / "model", dim=48, passes=10)
    return out
