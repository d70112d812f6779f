"""What the site or the user has set stays as it is."""

import json
import logging
import os
import subprocess
import sys

import pytest

import pmivec_spark as pmivec

PROGRAM = """
import json
from pmivec_spark.spark import session

context = session.start(session.Launch("local", delta=True, s3=True))
level = context._jvm.org.apache.logging.log4j.LogManager.getRootLogger().getLevel().toString()
print(json.dumps(dict(context.getConf().getAll()) | {"level": level}))
"""
SITE = {
    "spark.sql.catalog.spark_catalog": "site.Catalog",
    "spark.databricks.delta.snapshotPartitions": "7",
    "spark.driver.memory": "700m",
    "spark.driver.defaultJavaOptions": "-Dsite=1",
    "spark.shuffle.compress": "true",
    "spark.hadoop.fs.s3a.endpoint": "http://127.0.0.1:1",
}


@pytest.mark.spark
@pytest.mark.slow
@pytest.mark.parametrize("submitted", [False, True])
def test_a_session_that_we_start_keeps_the_site_s_settings(tmp_path, submitted):
    from pmivec_spark.spark import compat, jars

    delta = os.pathsep.join(jars.fetched(jars.coordinates(delta=True, s3=False), {}) if submitted else [])
    lists = {"spark.sql.extensions": "site.Extension", "spark.driver.extraClassPath": f"/site/lib:{delta}"}
    (tmp_path / "spark-defaults.conf").write_text("".join(f"{k} {v}\n" for k, v in (SITE | lists).items()))
    (tmp_path / "log4j2.properties").write_text("rootLogger = error, own\nappender.own.type = Console\nappender.own.name = own\nappender.own.target = SYSTEM_ERR\n")  # fmt: skip
    (tmp_path / "core-site.xml").write_text("<configuration><property><name>fs.s3a.aws.credentials.provider</name><value>site.Keys</value></property></configuration>")  # fmt: skip
    (tmp_path / "program.py").write_text(PROGRAM)
    ours = {"SPARK_CONF_DIR": str(tmp_path), "AWS_ENDPOINT_URL": "http://127.0.0.1:2", "PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}  # fmt: skip
    runner = [compat.spark_home() / "bin/spark-submit", "--conf", "spark.ui.enabled=false"] if submitted else [sys.executable]  # fmt: skip
    conf = json.loads(subprocess.check_output([*runner, "program.py"], cwd=tmp_path, env=os.environ | ours))
    assert conf.items() >= (SITE | {"level": "ERROR"}).items()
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
