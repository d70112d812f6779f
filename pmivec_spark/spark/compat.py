"""Every name of Spark's that is private, or that differs between Spark 3.5 and 4. No other module has one."""

import os
import re
import subprocess
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial, reduce
from inspect import signature
from pathlib import Path
from threading import Thread
from typing import IO, Any

import pyarrow as pa
import pyspark
from py4j.java_gateway import JavaGateway, JavaObject, is_instance_of
from py4j.protocol import Py4JJavaError
from pyspark import RDD, Broadcast, SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.find_spark_home import _find_spark_home
from pyspark.java_gateway import launch_gateway
from pyspark.serializers import NoOpSerializer, pack_long
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas import types as arrow_types
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import DataType

__all__ = ["from_arrow_schema"]

# This turns a partition's number and values into bytes, each with the partition that it is to be sent to.
Sender = Callable[[int, Iterable[Any]], Iterable[tuple[int, bytes]]]


# The installed Spark.


def spark_home() -> Path:
    return Path(_find_spark_home())


def is_plain_pip_install() -> bool:
    """Whether Spark is the one inside the pyspark package, with no site's files or arguments to alter it."""
    home = spark_home()
    is_from_pip = home.resolve() == Path(pyspark.__file__).parent.resolve()
    has_variable = "SPARK_CONF_DIR" in os.environ or "PYSPARK_SUBMIT_ARGS" in os.environ
    return is_from_pip and not has_variable and not (home / "conf").exists()


def spark_version() -> tuple[int, ...]:
    return _parse_version(pyspark.__version__)


def hadoop_version() -> tuple[int, ...]:
    return _parse_version(_jvm().org.apache.hadoop.util.VersionInfo.getVersion())


def _parse_version(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])


def shipped_version(artifact: str) -> str | None:
    """Give the version of a jar that came with this Spark, or None if it came without one."""
    jar = next((spark_home() / "jars").glob(f"{artifact}-[0-9]*.jar"), None)
    return jar.stem.removeprefix(f"{artifact}-") if jar else None


# Sessions and contexts.


def is_connect(spark: object) -> bool:
    """Whether a session or a DataFrame is Spark Connect's. Importing its classes to ask would need grpc."""
    return type(spark).__module__.startswith("pyspark.sql.connect")


def active_context() -> SparkContext | None:
    return SparkContext._active_spark_context


def context_of(handle: SparkContext | SparkSession) -> SparkContext:
    return handle if isinstance(handle, SparkContext) else handle.sparkContext


def stop(handle: SparkContext | SparkSession) -> None:
    """Stop Spark silently, with the SQL session that was made from a context since, if any.

    After an interrupt, tasks may still be running and py4j may have lost its connection. pyspark would then
    print a stack trace from its accumulator thread, or warn that the JVM may have crashed.
    """
    context = active_context()
    if context is not None and context._accumulatorServer is not None:
        accumulator_server: Any = context._accumulatorServer
        accumulator_server.handle_error = lambda request, address: None
        # The server takes up to half a second to notice that it should stop. We wait for that only if it
        # has a Unix socket, whose file it must delete.
        if not isinstance(accumulator_server.server_address, str):
            accumulator_server.shutdown = Thread(target=accumulator_server.shutdown, daemon=True).start
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Unable to cleanly shutdown")
        (SparkSession._instantiatedSession or handle).stop()


@contextmanager
def worker_python(context: SparkContext, python: str) -> Iterator[None]:
    """Have tasks run in this Python for a while."""
    previous_python = context.pythonExec
    context.pythonExec = python
    try:
        yield
    finally:
        context.pythonExec = previous_python


def temporary_folder(context: SparkContext) -> str:
    """Give the driver's scratch folder. It follows spark.local.dir, and goes when the JVM does."""
    return context._temp_dir


def metadata_source(reader: Any) -> SparkContext | SparkSession:
    """Give what `DefaultParamsReader.loadMetadata` takes: before Spark 4 a context, which Connect lacks."""
    session = reader.sparkSession
    return session if is_connect(session) else session.sparkContext


# The driver's JVM.


def _jvm() -> Any:
    return SparkContext._jvm


def has_jvm() -> bool:
    return SparkContext._gateway is not None


def start_jvm(settings: Mapping[str, str], output: Mapping[str, Any]) -> None:
    """Start the JVM, or under spark-submit connect to it. `output` has Popen's `stdout` and `stderr`."""
    conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
    SparkContext._ensure_initialized(gateway=launch_gateway(conf, dict(output)))


def detach_jvm() -> "subprocess.Popen[bytes] | None":
    """Have pyspark forget the JVM. Returns its process if we started it; closing its input ends it."""
    gateway = SparkContext._gateway
    SparkContext._gateway = None
    SparkContext._jvm = None
    if gateway is None:
        return None
    gateway.shutdown()
    return gateway.proc


def class_path() -> str:
    return _jvm().java.lang.System.getProperty("java.class.path")


def gateway_of(handle: SparkContext | SparkSession) -> JavaGateway:
    return context_of(handle)._gateway


def hadoop_conf(handle: SparkContext | SparkSession) -> JavaObject:
    return context_of(handle)._jsc.hadoopConfiguration()


def has_class(name: str) -> bool:
    """Whether the driver can load a Java class, from Spark's jars or those that spark-submit was given."""
    loader = _jvm().java.lang.Thread.currentThread().getContextClassLoader()
    return loader.getResource(name.replace(".", "/") + ".class") is not None


def site_configures_logging() -> bool:
    """Whether log4j has read a file of the site's, and not the one that Spark falls back on."""
    configuration = _jvm().org.apache.logging.log4j.LogManager.getContext(False).getConfiguration()
    file = configuration.getConfigurationSource().getLocation()
    return bool(file) and "log4j2-defaults" not in file


def set_in_hadoop_files(names: Iterable[str]) -> set[str]:
    """Pick those of Hadoop's settings that the site's own files set, as core-site.xml may."""
    conf = _jvm().org.apache.hadoop.conf.Configuration()
    set_by_site = set()
    for name in names:
        files = conf.getPropertySources(name) or ()
        if any(file != "core-default.xml" for file in files):
            set_by_site.add(name)
    return set_by_site


# Errors.


def java_trace(error: Exception) -> str:
    """Give the JVM's stack trace, which pyspark's own exceptions leave out of their messages."""
    return getattr(error, "_stackTrace", None) or getattr(error, "stackTrace", None) or ""


def java_exception(error: Exception) -> JavaObject | None:
    """Give the exception in the driver's JVM that a Python one stands for, if there is one."""
    if isinstance(error, Py4JJavaError):
        return error.java_exception
    return getattr(error, "_origin", None)


def error_condition(error: PySparkException) -> str:
    """Give Spark's name for this kind of error, or "". Before Spark 4 it was called the error class."""
    getter = getattr(error, "getCondition", None) or error.getErrorClass
    return getter() or ""


def java_error_condition(throwable: JavaObject) -> str:
    """Give the same for an exception in the JVM."""
    if not is_instance_of(SparkContext._gateway, throwable, "org.apache.spark.SparkThrowable"):
        return ""
    getter = throwable.getCondition if spark_version() >= (4,) else throwable.getErrorClass
    return getter() or ""


# DataFrames.


def to_arrow_type(kind: DataType) -> pa.DataType:
    convert: Any = arrow_types.to_arrow_type
    # Newer versions must be told a timestamp's zone.
    if "timezone" in signature(convert).parameters:
        return convert(kind, timezone="UTC")
    return convert(kind)


def arrow_schema(frame: DataFrame) -> pa.Schema:
    return pa.schema((field.name, to_arrow_type(field.dataType)) for field in frame.schema.fields)


def estimated_bytes(frame: DataFrame) -> int | None:
    """Give the optimizer's estimate of the size, which is huge where it has none. Connect gives None."""
    if is_connect(frame):
        return None
    statistics = frame._jdf.queryExecution().optimizedPlan().stats()
    return int(str(statistics.sizeInBytes()))


# RDDs of raw bytes, and broadcasts of raw files.


def map_bytes(
    rdd: RDD[Any], work: Callable[[int, Iterable[Any]], Iterable[bytes]], keep_partitioner: bool = False
) -> RDD[bytes]:
    """Do `mapPartitionsWithIndex` for results that are bytes, which then cross the JVM without a pickle."""
    mapped = rdd.mapPartitionsWithIndex(work, preservesPartitioning=keep_partitioner)
    mapped._jrdd_deserializer = NoOpSerializer()
    return mapped


def shuffle_bytes(
    senders: list[tuple[RDD[Any], Sender]], partitions: int
) -> tuple[RDD[bytes], Callable[[], None]]:
    """Do `partitionBy` on the union of what is sent, without its two pickles and its buffer of 1,000 values.

    Returns the shuffled values, and a function that deletes this shuffle's files. Spark's own
    `cleanShuffleDependencies` would delete those of earlier shuffles too.
    """
    context = senders[0][0].context
    jvm: Any = context._jvm

    def interleave_keys(send: Sender, number: int, values: Iterable[Any]) -> Iterator[bytes]:
        # PairwiseRDD reads a stream in which keys and values alternate.
        for partition, value in send(number, values):
            yield pack_long(partition)
            yield value

    streams = [map_bytes(rdd, partial(interleave_keys, send))._jrdd for rdd, send in senders]
    one_stream = reduce(lambda left, right: left.union(right), streams)
    pairs = jvm.PairwiseRDD(one_stream.rdd()).asJavaPairRDD()
    shuffled = pairs.partitionBy(jvm.PythonPartitioner(partitions, 0))

    def delete_files() -> None:
        shuffle_id = shuffled.rdd().dependencies().head().shuffleId()
        blocking = False
        context._jsc.sc().cleaner().get().doCleanupShuffle(shuffle_id, blocking)

    return RDD(jvm.PythonRDD.valueOfPair(shuffled), context, NoOpSerializer()), delete_files


def union_by_partition(rdds: list[RDD[bytes]]) -> RDD[bytes]:
    """Join partition p of each RDD, which is what the JVM's union does where all have one partitioner."""
    joined = reduce(lambda left, right: left.union(right), [rdd._jrdd for rdd in rdds])
    if not joined.partitioner().isPresent():
        raise RuntimeError("The RDDs are not partitioned alike")
    return RDD(joined, rdds[0].context, NoOpSerializer())


def fill_cache(rdd: RDD[Any]) -> None:
    """Compute a persisted RDD. The JVM counts its values, so that they do not cross to Python again."""
    rdd._jrdd.count()


class _FileBroadcast(Broadcast[Any]):
    """A broadcast whose "value" is a function that writes its file, in place of a pickle."""

    def dump(self, value: Any, f: IO[bytes]) -> None:
        with f:
            value(f)


def broadcast_file(context: SparkContext, write: Callable[[IO[bytes]], object]) -> Broadcast[Any]:
    """Broadcast what `write` puts in a file. Spark copies a broadcast to one file on each executor."""
    return _FileBroadcast(context, write, context._pickled_broadcast_vars)


def broadcast_path(broadcast: Broadcast[Any]) -> str:
    """In a task, give the path of the executor's copy of a broadcast."""
    return broadcast._path
