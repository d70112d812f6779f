"""Spark's file writers, with a committer under which a failed or repeated task leaves nothing behind."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame, SparkSession

from pmivec_spark.spark import compat
from pmivec_spark.spark.conf import temporarily
from pmivec_spark.storage.locations import OBJECT_STORES, Location, scheme_of

_CLOUD = "org.apache.spark.internal.io.cloud."
_PROTOCOL, _COMMITTER = "spark.sql.sources.commitProtocolClass", "spark.sql.parquet.output.committer.class"
_STOCK = ("SQLHadoopMapReduceCommitProtocol", "parquet.hadoop.ParquetOutputCommitter")


@contextmanager
def committing(spark: SparkSession, uri: str | None = None) -> Iterator[None]:
    """A committer that the site has chosen stays. Without `uri`, the files go to the catalog's warehouse.

    Hadoop's second algorithm shows a task's files before the task is done. Its first relies on renaming
    a folder, which is neither atomic nor cheap on an object store, so there the store's own takes over.
    """
    changed = {"mapreduce.fileoutputcommitter.algorithm.version": "1"}
    scheme = scheme_of(uri or spark.conf.get("spark.sql.warehouse.dir") or "")
    if (
        scheme in (*OBJECT_STORES, "abfs", "abfss")
        and not compat.is_connect(spark)
        and all(str(spark.conf.get(name)).endswith(_STOCK) for name in (_PROTOCOL, _COMMITTER))
        and compat.has_class(_CLOUD + "PathOutputCommitProtocol")
    ):
        changed |= {
            _PROTOCOL: _CLOUD + "PathOutputCommitProtocol",
            _COMMITTER: _CLOUD + "BindingParquetOutputCommitter",
        }
        if compat.java(spark)[1].get("fs.s3a.committer.name", "file") == "file":
            changed["fs.s3a.committer.name"] = "magic"
    with temporarily(spark, changed):
        yield


def write_parquet(frame: DataFrame, folder: Location) -> None:
    """Adds to any files that are there."""
    with committing(frame.sparkSession, folder.hadoop_uri):
        frame.write.mode("append").parquet(folder.hadoop_uri)
