"""Every name of Spark's that is private, or that differs between Spark 3.5 and 4. No other module has one."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial, reduce
from inspect import signature
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyspark
from pyspark import RDD, Broadcast, SparkConf, SparkContext
from pyspark.find_spark_home import _find_spark_home
from pyspark.java_gateway import launch_gateway
from pyspark.serializers import NoOpSerializer, pack_long
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas import types as arrow_types
from pyspark.sql.pandas.types import from_arrow_schema

__all__ = ["from_arrow_schema"]


def to_arrow_type(kind: Any) -> Any:
    """Newer versions must be told a timestamp's zone."""
    convert: Any = arrow_types.to_arrow_type
    return convert(kind, **{"timezone": "UTC"} if "timezone" in signature(convert).parameters else {})


def spark_home() -> Path:
    return Path(_find_spark_home())


def spark_version() -> tuple[int, ...]:
    return _numbers(pyspark.__version__)


def shipped_version(artifact: str) -> str | None:
    """Of a jar that came with this Spark."""
    jar = next((spark_home() / "jars").glob(f"{artifact}-[0-9]*.jar"), None)
    return jar.stem.removeprefix(f"{artifact}-") if jar else None


def hadoop_version() -> tuple[int, ...]:
    return _numbers(_jvm().org.apache.hadoop.util.VersionInfo.getVersion())


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def is_connect(spark: Any) -> bool:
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
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Unable to cleanly shutdown")
        (SparkSession._instantiatedSession or handle).stop()


def has_jvm() -> bool:
    return SparkContext._gateway is not None


def start_jvm(settings: Mapping[str, str], output: Mapping[str, Any]) -> None:
    """Or under spark-submit, connect to it. `output` says where its standard streams go."""
    conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
    SparkContext._ensure_initialized(gateway=launch_gateway(conf, dict(output)))


def detach_jvm() -> Any:
    """Returns the process of the JVM that we started, or None. It exits when its input is closed."""
    gateway, SparkContext._gateway, SparkContext._jvm = SparkContext._gateway, None, None
    if gateway is None:
        return None
    gateway.shutdown()
    return gateway.proc


@contextmanager
def worker_python(context: SparkContext, python: str) -> Iterator[None]:
    before, context.pythonExec = context.pythonExec, python
    try:
        yield
    finally:
        context.pythonExec = before


def _jvm() -> Any:
    return SparkContext._jvm


def has_class(name: str) -> bool:
    """On the driver, with the jars that spark-submit was given."""
    loader = _jvm().java.lang.Thread.currentThread().getContextClassLoader()
    return loader.getResource(name.replace(".", "/") + ".class") is not None


def has_own_logging() -> bool:
    """Whether log4j has a file of the site's, and not the one that Spark falls back on."""
    source = _jvm().org.apache.logging.log4j.LogManager.getContext(False).getConfiguration()
    return "log4j2-defaults" not in (source.getConfigurationSource().getLocation() or "log4j2-defaults")


def set_in_hadoop_files(names: Iterable[str]) -> set[str]:
    """Those that the site's core-site.xml sets."""
    conf = _jvm().org.apache.hadoop.conf.Configuration()
    return {name for name in names if set(conf.getPropertySources(name) or ()) - {"core-default.xml"}}


def java(handle: SparkContext | SparkSession) -> tuple[Any, Any]:
    """The py4j gateway, and the Hadoop configuration."""
    return context_of(handle)._gateway, context_of(handle)._jsc.hadoopConfiguration()


def java_trace(error: Exception) -> str:
    return getattr(error, "_stackTrace", None) or getattr(error, "stackTrace", None) or ""


def temporary_folder(context: SparkContext) -> str:
    """On the driver. It follows spark.local.dir, and goes when the JVM does."""
    return context._temp_dir


def estimated_bytes(frame: DataFrame) -> int | None:
    """The optimizer's estimate, which is huge where it has none. Connect does not say."""
    if is_connect(frame):
        return None
    return int(str(frame._jdf.queryExecution().optimizedPlan().stats().sizeInBytes()))


def arrow_schema(frame: DataFrame) -> Any:
    return pa.schema((field.name, to_arrow_type(field.dataType)) for field in frame.schema.fields)


def metadata_source(reader: Any) -> Any:
    """What `DefaultParamsReader.loadMetadata` takes: before Spark 4 a context, which Connect lacks."""
    return reader.sparkSession if is_connect(reader.sparkSession) else reader.sparkSession.sparkContext


def map_bytes(rdd: RDD[Any], work: Callable[[int, Iterable[Any]], Iterable[bytes]]) -> RDD[bytes]:
    """`mapPartitionsWithIndex` for results that are bytes, which then cross the JVM without a pickle."""
    mapped = rdd.mapPartitionsWithIndex(work)
    mapped._jrdd_deserializer = NoOpSerializer()
    return mapped


def shuffle_bytes(
    senders: list[tuple[RDD[Any], Callable[[int, Iterable[Any]], Iterable[tuple[int, bytes]]]]],
    partitions: int,
) -> tuple[RDD[bytes], Callable[[], None]]:
    """`partitionBy`, less its two pickles and its buffering of up to a thousand values.

    The function deletes this shuffle's files. `cleanShuffleDependencies` would take earlier ones' too.
    """

    def keys_and_values(work: Any, index: int, values: Iterable[Any]) -> Iterator[bytes]:
        for partition, value in work(index, values):
            yield from (pack_long(partition), value)

    jvm: Any = (rdd := senders[0][0]).context._jvm
    sent = [map_bytes(own, partial(keys_and_values, work))._jrdd for own, work in senders]
    pairs = jvm.PairwiseRDD(reduce(lambda left, right: left.union(right), sent).rdd()).asJavaPairRDD()
    placed = pairs.partitionBy(jvm.PythonPartitioner(partitions, 0))

    def delete() -> None:
        shuffle = placed.rdd().dependencies().head().shuffleId()
        rdd.context._jsc.sc().cleaner().get().doCleanupShuffle(shuffle, False)

    return RDD(jvm.PythonRDD.valueOfPair(placed), rdd.context, NoOpSerializer()), delete


def compute(rdd: RDD[Any]) -> None:
    """Fill its cache. The JVM counts it, so that it does not cross to Python again."""
    rdd._jrdd.count()


class _FileBroadcast(Broadcast[Any]):
    def dump(self, value: Any, f: IO[bytes]) -> None:
        with f:
            value(f)


def broadcast_file(context: SparkContext, write: Callable[[IO[bytes]], object]) -> Broadcast[Any]:
    """Spark copies a broadcast to one file on each executor. This one holds what `write` puts there."""
    return _FileBroadcast(context, write, context._pickled_broadcast_vars)


def broadcast_path(broadcast: Broadcast[Any]) -> str:
    return broadcast._path
