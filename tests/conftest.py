import json
import os
from dataclasses import dataclass

import pytest
from helpers import iceberg, topic_rows, write_rows
from hypothesis import settings

import pmivec_spark as pmivec
from pmivec_spark.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"spark", "cluster", "yarn"} & set(item.fixturenames):
            item.add_marker("spark")
        if "cluster" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """The suite's one session, with Hive, Delta and any Iceberg. Commands that run in this process use it."""
    from pyspark.sql import SparkSession

    from pmivec_spark.spark import jars, session

    folder = tmp_path_factory.mktemp("catalog")
    conf = {
        "spark.sql.execution.arrow.pyspark.validateSchema.enabled": "true",
        "spark.sql.shuffle.partitions": "2",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.driver.extraJavaOptions": f"-Dderby.system.home={folder}",
    }
    if iceberg():
        conf |= {
            "spark.driver.extraClassPath": os.pathsep.join(jars.fetched([iceberg()], {})),
            "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.ice.type": "hadoop",
            "spark.sql.catalog.ice.warehouse": str(folder / "ice"),
        }
    session.start(session.Launch("local[2]", conf, delta=True, catalog=True))
    yield (started := SparkSession.builder.getOrCreate())
    started.stop()


@pytest.fixture
def route(request, monkeypatch):
    """With "cluster", the session moves arrays as between hosts, and takes paths for remote ones."""
    from pmivec_spark.spark.transports import RddTransport

    if request.param == "cluster":
        monkeypatch.setattr(RddTransport, "one_host", False)
        for module in ("stages.corpus", "stages.pmi", "lake.rows"):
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
def wikipedia_model(spark, wikipedia, tmp_path_factory):
    pmivec.train(wikipedia, out := tmp_path_factory.mktemp("wikipedia") / "model", dim=48, passes=10)
    return out
