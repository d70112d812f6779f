"""Spark's file writers, with a committer under which a failed or repeated task leaves nothing behind."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame, SparkSession

from pmivec_spark.spark import compat
from pmivec_spark.spark.conf import temporary_settings
from pmivec_spark.storage.locations import OBJECT_STORES, Location, scheme_of

_PROTOCOL_SETTING = "spark.sql.sources.commitProtocolClass"
_COMMITTER_SETTING = "spark.sql.parquet.output.committer.class"
# Unless the site has chosen otherwise, those two settings end with one of these.
_DEFAULT_CLASSES = ("SQLHadoopMapReduceCommitProtocol", "parquet.hadoop.ParquetOutputCommitter")
# These classes, from the jar spark-hadoop-cloud, hand the commit to the store's own committer.
_CLOUD_PROTOCOL = "org.apache.spark.internal.io.cloud.PathOutputCommitProtocol"
_CLOUD_COMMITTER = "org.apache.spark.internal.io.cloud.BindingParquetOutputCommitter"
_CLOUD_SCHEMES = (*OBJECT_STORES, "abfs", "abfss")


@contextmanager
def committing(spark: SparkSession, uri: str | None = None) -> Iterator[None]:
    """Choose a safe committer for writes to `uri`, or to the catalog's warehouse if there is no `uri`.

    Hadoop's second algorithm shows a task's files before the task is done. Its first relies on renaming
    a folder, which is neither atomic nor cheap on an object store, so there the store's own takes over.
    A committer that the site has chosen stays.
    """
    settings = {"mapreduce.fileoutputcommitter.algorithm.version": "1"}
    if _needs_cloud_committer(spark, uri):
        settings[_PROTOCOL_SETTING] = _CLOUD_PROTOCOL
        settings[_COMMITTER_SETTING] = _CLOUD_COMMITTER
        if compat.hadoop_conf(spark).get("fs.s3a.committer.name", "file") == "file":
            settings["fs.s3a.committer.name"] = "magic"
    with temporary_settings(spark, settings):
        yield


def _needs_cloud_committer(spark: SparkSession, uri: str | None) -> bool:
    # A Connect client cannot tell which jars the server has.
    if compat.is_connect(spark):
        return False
    destination = uri or spark.conf.get("spark.sql.warehouse.dir") or ""
    if scheme_of(destination) not in _CLOUD_SCHEMES:
        return False
    classes_in_use = (str(spark.conf.get(name)) for name in (_PROTOCOL_SETTING, _COMMITTER_SETTING))
    has_defaults = all(name.endswith(_DEFAULT_CLASSES) for name in classes_in_use)
    return has_defaults and compat.has_class(_CLOUD_PROTOCOL)


def write_parquet(frame: DataFrame, folder: Location) -> None:
    """Write a frame as Parquet files, beside any files that the folder has already."""
    with committing(frame.sparkSession, folder.hadoop_uri):
        frame.write.mode("append").parquet(folder.hadoop_uri)
