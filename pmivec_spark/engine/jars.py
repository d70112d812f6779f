"""The extra jars and settings that Delta tables and S3 need. Plain training needs neither."""

import os
from importlib.metadata import version
from pathlib import Path

import pyspark

from ..errors import require

DELTA_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    # Our tables have few files, and Delta's default spreads the reading of their log over 50 tasks.
    "spark.databricks.delta.snapshotPartitions": "1",
}
MIRROR_ADVICE = "The jars come from Maven Central; behind a mirror, pass --conf spark.jars.repositories=URL."


def delta_package() -> str:
    require("delta", "delta")
    spark_line = ".".join(pyspark.__version__.split(".")[:2])
    return f"io.delta:delta-spark_{spark_line}_2.13:{version('delta-spark')}"


def s3_package() -> str:
    """hadoop-aws must match the Hadoop that Spark was built with."""
    home = Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent)
    client = next((home / "jars").glob("hadoop-client-api-*.jar"))
    return f"org.apache.hadoop:hadoop-aws:{client.stem.removeprefix('hadoop-client-api-')}"


def packages(delta: bool, s3: bool) -> dict[str, str]:
    wanted = [package() for package, needed in ((delta_package, delta), (s3_package, s3)) if needed]
    return {"spark.jars.packages": ",".join(wanted)} if wanted else {}


def s3_settings() -> dict[str, str]:
    """Let the variables that point queries at an S3 server point Spark at it too."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    settings = {"endpoint": endpoint, "path.style.access": endpoint and "true", "endpoint.region": region}
    return {f"spark.hadoop.fs.s3a.{name}": value for name, value in settings.items() if value}
