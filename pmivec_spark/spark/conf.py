"""Spark's settings. We are guests: what the user or the site has set stays, and lists are added to."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pyspark import SparkConf
from pyspark.sql import SparkSession

from pmivec_spark.spark import compat
from pmivec_spark.spark.transports import quietly
from pmivec_spark.storage.remote import s3_endpoint, s3_region

# Our JVMs only schedule and copy bytes. The optimising compiler would take a core from the real work.
# The second option picks the serial collector unless another is named; naming two would stop the JVM.
JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+NeverActAsServerClassMachine"
_DEFAULTS = {
    "spark.app.name": "pmivec",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "50000",
    # Our arrays are packed already, and hardly shrink.
    "spark.broadcast.compress": "false",
    "spark.rdd.compress": "false",
    "spark.shuffle.compress": "false",
    "spark.serializer.objectStreamReset": "1",  # or each stream holds on to its last hundred cells
}
_DELTA_CATALOG = "org.apache.spark.sql.delta.catalog.DeltaCatalog"
_DELTA_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
# The AWS SDK's own chain, in its two generations. Hadoop's lacks profiles, SSO and web identity.
_SDK_CHAINS = (
    "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
    "com.amazonaws.auth.DefaultAWSCredentialsProviderChain",
)


def complete(conf: SparkConf, *, delta: bool, s3: bool, catalog: bool, log_level: str | None) -> None:
    """Add what we need to the settings of a context that is about to start. There must be a JVM."""
    ours = _DEFAULTS | {"spark.executor.defaultJavaOptions": JVM_OPTIONS} | (_for_s3() if s3 else {})
    if log_level and not compat.has_own_logging():
        ours["spark.log.level"] = log_level
    if catalog and compat.has_class("org.apache.spark.sql.hive.HiveSessionStateBuilder"):
        ours["spark.sql.catalogImplementation"] = "hive"  # as in Spark's own shells
    if (delta or catalog) and compat.has_class(_DELTA_CATALOG):
        ours["spark.sql.catalog.spark_catalog"] = _DELTA_CATALOG
        # A lake's tables have few files, and Delta's default spreads the reading of a log over 50 tasks.
        ours |= {} if catalog else {"spark.databricks.delta.snapshotPartitions": "1"}
        if "DeltaSparkSessionExtension" not in (theirs := conf.get("spark.sql.extensions", "")):
            conf.set("spark.sql.extensions", ",".join(filter(None, [theirs, _DELTA_EXTENSION])))
    for name, value in ours.items():
        conf.setIfMissing(name, value)


def _for_s3() -> dict[str, str]:
    """So that Spark finds the server and the credentials that the queries and `aws` do."""
    keys = [f"org.apache.hadoop.fs.s3a.{kind}AWSCredentialsProvider" for kind in ("Temporary", "Simple")]
    chain = _SDK_CHAINS[compat.hadoop_version() < (3, 4)]
    wanted = {
        "fs.s3a.endpoint": s3_endpoint(),
        "fs.s3a.path.style.access": s3_endpoint() and "true",
        "fs.s3a.endpoint.region": s3_region(),
        "fs.s3a.aws.credentials.provider": compat.has_class(chain) and ",".join([*keys, chain]),
    }
    sites = compat.set_in_hadoop_files(wanted)
    return {f"spark.hadoop.{name}": value for name, value in wanted.items() if value and name not in sites}


@contextmanager
def temporarily(spark: SparkSession, changed: Mapping[str, str]) -> Iterator[None]:
    before: dict[str, Any] = {name: spark.conf.get(name, None) for name in changed}
    try:
        for name, value in changed.items():
            spark.conf.set(name, value)
        yield
    finally:
        for name, value in before.items():
            quietly(spark.conf.unset, name) if value is None else quietly(spark.conf.set, name, value)
