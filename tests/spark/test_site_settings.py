"""What the site or the user has set stays as it is."""

import json
import logging
import os
import subprocess
import sys

import pytest

import pmivec_spark as pmivec
from pmivec_spark.spark import compat, jars

PRINT_SETTINGS = """
import json
from pmivec_spark.spark import session

context = session.start(session.Launch("local", delta=True, s3=True))
level = context._jvm.org.apache.logging.log4j.LogManager.getRootLogger().getLevel().toString()
print(json.dumps(dict(context.getConf().getAll()) | {"level": level}))
"""
# pmivec has a default of its own for each of these.
SITE_SETTINGS = {
    "spark.sql.catalog.spark_catalog": "site.Catalog",
    "spark.databricks.delta.snapshotPartitions": "7",
    "spark.driver.memory": "700m",
    "spark.driver.defaultJavaOptions": "-Dsite=1",
    "spark.shuffle.compress": "true",
    "spark.hadoop.fs.s3a.endpoint": "http://127.0.0.1:1",
}
SITE_LOGGING = """rootLogger = error, console
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
"""
CORE_SITE = """<configuration>
  <property><name>fs.s3a.aws.credentials.provider</name><value>site.Keys</value></property>
</configuration>
"""


def write_site_files(folder, site_jars):
    settings = SITE_SETTINGS | {
        "spark.sql.extensions": "site.Extension",
        "spark.driver.extraClassPath": f"/site/lib:{os.pathsep.join(site_jars)}",
    }
    lines = [f"{name} {value}\n" for name, value in settings.items()]
    (folder / "spark-defaults.conf").write_text("".join(lines))
    (folder / "log4j2.properties").write_text(SITE_LOGGING)
    (folder / "core-site.xml").write_text(CORE_SITE)


@pytest.mark.spark
@pytest.mark.slow
@pytest.mark.parametrize("submitted", [False, True])
def test_a_session_that_we_start_keeps_the_site_s_settings(tmp_path, submitted):
    if submitted:
        # Under spark-submit the JVM is running already, so the site must provide Delta.
        write_site_files(tmp_path, jars.fetch(jars.coordinates(delta=True, s3=False), {}))
        runner = [compat.spark_home() / "bin/spark-submit", "--conf", "spark.ui.enabled=false"]
    else:
        write_site_files(tmp_path, [])
        runner = [sys.executable]
    (tmp_path / "program.py").write_text(PRINT_SETTINGS)
    environment = os.environ | {
        "SPARK_CONF_DIR": str(tmp_path),
        "AWS_ENDPOINT_URL": "http://127.0.0.1:2",
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
    }

    conf = json.loads(subprocess.check_output([*runner, "program.py"], cwd=tmp_path, env=environment))
    assert {name: conf[name] for name in SITE_SETTINGS} == SITE_SETTINGS
    assert conf["level"] == "ERROR"
    assert conf["spark.sql.extensions"] == "site.Extension,io.delta.sql.DeltaSparkSessionExtension"
    assert conf["spark.driver.extraClassPath"].startswith("/site/lib:")
    assert "spark.hadoop.fs.s3a.aws.credentials.provider" not in conf


def test_the_user_s_session_and_python_are_left_as_they_were(spark, cli, topics, tmp_path, monkeypatch):
    monkeypatch.delenv("PYSPARK_PYTHON")
    monkeypatch.setattr(spark.sparkContext, "pythonExec", "theirs")

    def state():
        return spark.sql("SET").collect(), spark.sparkContext.pythonExec, logging.root.manager.disable

    before = state()
    pmivec.train(topics, tmp_path / "model", dim=2, passes=1)
    cli("neighbors-table", tmp_path / "model", "--out", tmp_path / "near")
    assert state() == before
