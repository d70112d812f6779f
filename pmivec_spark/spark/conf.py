"""The settings that pmivec gives Spark. What the user or the site has set stays, and lists are added to."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from pyspark import SparkConf
from pyspark.sql import SparkSession

from pmivec_spark.spark import compat
from pmivec_spark.spark.restrictions import unless_refused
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
    # By default each stream holds on to its last hundred cells.
    "spark.serializer.objectStreamReset": "1",
    "spark.executor.defaultJavaOptions": JVM_OPTIONS,
}
_HIVE_SUPPORT = "org.apache.spark.sql.hive.HiveSessionStateBuilder"
_DELTA_CATALOG = "org.apache.spark.sql.delta.catalog.DeltaCatalog"
_DELTA_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
# These find keys that are given in Hadoop's settings.
_HADOOP_KEY_PROVIDERS = (
    "org.apache.hadoop.fs.s3a.TemporaryAWSCredentialsProvider",
    "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
)
# The AWS SDK's own chain also knows profiles, SSO and web identity. Hadoop has used version 2 since 3.4.
_SDK_1_CHAIN = "com.amazonaws.auth.DefaultAWSCredentialsProviderChain"
_SDK_2_CHAIN = "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"


def add_defaults(conf: SparkConf, *, delta: bool, s3: bool, catalog: bool, log_level: str | None) -> None:
    """Add what we need to the settings of a context that is about to start. The JVM must be running."""
    defaults = dict(_DEFAULTS)
    if s3:
        defaults |= _s3_defaults()
    if log_level and not compat.site_configures_logging():
        defaults["spark.log.level"] = log_level
    if catalog and compat.has_class(_HIVE_SUPPORT):
        # Spark's own shells do the same.
        defaults["spark.sql.catalogImplementation"] = "hive"
    if (delta or catalog) and compat.has_class(_DELTA_CATALOG):
        _add_delta_extension(conf)
        defaults["spark.sql.catalog.spark_catalog"] = _DELTA_CATALOG
        if not catalog:
            # A lake's tables have few files, and by default Delta reads a table's log in 50 tasks.
            defaults["spark.databricks.delta.snapshotPartitions"] = "1"
    for name, value in defaults.items():
        conf.setIfMissing(name, value)


def _add_delta_extension(conf: SparkConf) -> None:
    extensions = conf.get("spark.sql.extensions", "")
    if not extensions:
        conf.set("spark.sql.extensions", _DELTA_EXTENSION)
    elif "DeltaSparkSessionExtension" not in extensions:
        conf.set("spark.sql.extensions", f"{extensions},{_DELTA_EXTENSION}")


def _s3_defaults() -> dict[str, str]:
    """Have Spark find the same server and credentials as our queries and the `aws` command do."""
    defaults = {}
    if endpoint := s3_endpoint():
        defaults["fs.s3a.endpoint"] = endpoint
        defaults["fs.s3a.path.style.access"] = "true"
    if region := s3_region():
        defaults["fs.s3a.endpoint.region"] = region
    sdk_chain = _SDK_2_CHAIN if compat.hadoop_version() >= (3, 4) else _SDK_1_CHAIN
    if compat.has_class(sdk_chain):
        defaults["fs.s3a.aws.credentials.provider"] = ",".join([*_HADOOP_KEY_PROVIDERS, sdk_chain])

    # A setting of Spark's would override the same one in the site's core-site.xml.
    set_by_site = compat.set_in_hadoop_files(defaults)
    return {f"spark.hadoop.{name}": value for name, value in defaults.items() if name not in set_by_site}


@contextmanager
def temporary_settings(spark: SparkSession, changed: Mapping[str, str]) -> Iterator[None]:
    """Change settings of a session, which may be the user's, and put them back afterwards.

    A setting that the platform does not let users change stays as the platform has it.
    """
    with ExitStack() as restoring:
        for name, value in changed.items():
            with unless_refused():
                previous = spark.conf.get(name, None)
                spark.conf.set(name, value)
                restoring.callback(quietly, _restore, spark, name, previous)
        yield


def _restore(spark: SparkSession, name: str, previous: str | None) -> None:
    if previous is None:
        spark.conf.unset(name)
    else:
        spark.conf.set(name, previous)
