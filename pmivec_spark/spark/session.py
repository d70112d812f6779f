"""Getting a Spark session: the user's, spark-submit's, or one started here.

Commands come in through `running`. A session that is already there is used as it is. Under spark-submit the
JVM is running, and only a context is started. Otherwise the JVM is started too, with any jars that it needs.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from typing import IO

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from pmivec_spark.errors import QUOTED_CHARACTERS, PmivecError
from pmivec_spark.spark import compat, daemon, jars
from pmivec_spark.spark.class_archive import ClassArchive
from pmivec_spark.spark.conf import JVM_OPTIONS, add_defaults
from pmivec_spark.spark.connect_transport import ConnectTransport
from pmivec_spark.spark.failures import explaining_failures
from pmivec_spark.spark.flows import Engine
from pmivec_spark.spark.java import Java, check_java
from pmivec_spark.spark.rdd_transport import RddTransport
from pmivec_spark.spark.transports import quietly
from pmivec_spark.storage.site import spark_defaults

# In local mode, Spark need not listen on any network.
_LOCAL_MODE_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
}
# Starting a JVM in local mode sets these environment variables, if the user has not.
_LOCAL_MODE_VARIABLES = ("SPARK_LOCAL_IP", "PYSPARK_PYTHON")
_DRIVER_OPTIONS = "spark.driver.defaultJavaOptions"
_EXECUTOR_OPTIONS = "spark.executor.defaultJavaOptions"
_JVM_EXIT_SECONDS = 30
_STANDARD_ERROR = 2


@dataclass(frozen=True)
class Launch:
    """What a session must be, if one has to be started."""

    master: str | None = None
    conf: Mapping[str, str] = field(default_factory=dict)
    verbose: bool = False
    # These say whether the run uses Delta tables, paths on S3, and tables of Spark's catalog.
    delta: bool = False
    s3: bool = False
    catalog: bool = False
    # This tells the user why a start is slower than usual.
    say: Callable[[str], None] = field(default=lambda line: None, compare=False)


def active() -> SparkSession | None:
    with suppress(PySparkRuntimeError):
        return SparkSession.active()
    return None


def is_submitted() -> bool:
    """Whether spark-submit started this program, and with it the JVM."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def engine_on(handle: SparkContext | SparkSession) -> Engine:
    if isinstance(handle, SparkContext) or not compat.is_connect(handle):
        return Engine(RddTransport(handle))
    return Engine(ConnectTransport(handle))


@contextmanager
def running(launch: Launch, spark: SparkSession | None = None) -> Iterator[Engine]:
    """Give an engine whose failures are one-line errors. A session that is started here is stopped here."""
    # `explaining_failures` is the inner one, since it needs the JVM that `clean_up` stops.
    with ExitStack() as clean_up, explaining_failures():
        handle = spark or active() or compat.active_context()
        if handle is None:
            if not (compat.has_jvm() or is_submitted()):
                unset_variables = [name for name in _LOCAL_MODE_VARIABLES if name not in os.environ]
                clean_up.callback(_stop_jvm, unset_variables)
            handle = start(launch)
            clean_up.callback(quietly, compat.stop, handle)
        engine = clean_up.enter_context(engine_on(handle))
        _use_our_python_in_local_mode(engine, handle)
        yield engine


def _use_our_python_in_local_mode(engine: Engine, handle: SparkContext | SparkSession) -> None:
    """Unless told otherwise, Spark runs tasks in the PATH's python3, which may not have our packages."""
    if "PYSPARK_PYTHON" in os.environ:
        return
    resources = engine.transport.resources()
    if resources.is_local:
        python = resources.conf.get("spark.pyspark.python", sys.executable)
        engine.enter_context(compat.worker_python(compat.context_of(handle), python))


def start(launch: Launch) -> SparkContext | SparkSession:
    """Start a context, or on Connect a session. A SQL session takes seconds more, and most runs need none."""
    master = launch.master or os.environ.get("SPARK_REMOTE", "")
    if master.startswith("sc://"):
        return SparkSession.builder.remote(master).config(map=dict(launch.conf)).getOrCreate()

    settings = dict(launch.conf)
    if launch.master:
        settings.setdefault("spark.master", launch.master)
    if not is_submitted():
        java = check_java()
        settings |= _prepare_own_jvm(launch)
        if not compat.has_jvm():
            settings |= _start_own_jvm(java, settings, launch)
    elif not compat.has_jvm():
        _start_jvm(settings, launch.verbose)

    # With the JVM running, a new SparkConf has the site's settings too.
    conf = SparkConf().setAll(list(settings.items()))
    add_defaults(conf, delta=launch.delta, s3=launch.s3, catalog=launch.catalog, log_level=_log_level(launch))
    return SparkContext(conf=conf)


def _log_level(launch: Launch) -> str | None:
    # The log of a JVM that we start goes to a file, so its level can stay as it is.
    if not is_submitted():
        return None
    # A failed task's stack trace would bury our one line.
    return "INFO" if launch.verbose else "OFF"


def _prepare_own_jvm(launch: Launch) -> dict[str, str]:
    """Fetch jars and set the environment for a JVM that we start. Returns its settings."""
    configured = spark_defaults() | dict(launch.conf)
    master = launch.conf.get("spark.master", launch.master or "local[*]")
    is_local = master.startswith("local")

    defaults = {"spark.app.name": "pmivec"}
    if is_local:
        defaults |= _LOCAL_MODE_SETTINGS
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", configured.get("spark.pyspark.python", sys.executable))
        if compat.is_plain_pip_install() and daemon.can_start(os.environ["PYSPARK_PYTHON"], configured):
            defaults["spark.python.daemon.module"] = daemon.__name__
    settings = {name: value for name, value in defaults.items() if name not in configured}
    settings["spark.master"] = master

    if extra_jars := _fetch_missing_jars(launch, configured):
        if is_local:
            # On one machine the jars are used where they are, and Spark need not copy them.
            for name in ("spark.driver.extraClassPath", "spark.executor.extraClassPath"):
                settings[name] = _append(configured.get(name), extra_jars, os.pathsep)
        else:
            settings["spark.jars"] = _append(configured.get("spark.jars"), extra_jars, ",")
    return settings


def _append(setting: str | None, values: list[str], separator: str) -> str:
    """Add values to a setting that holds a list, and that may be unset."""
    return separator.join([setting, *values] if setting else values)


def _fetch_missing_jars(launch: Launch, configured: Mapping[str, str]) -> list[str]:
    lacks_delta = not jars.site_has("delta-spark", configured)
    fetch_delta = launch.delta and lacks_delta
    fetch_s3 = launch.s3 and not jars.site_has("hadoop-aws", configured)
    paths = jars.fetch(jars.coordinates(fetch_delta, fetch_s3), configured)
    if launch.catalog and lacks_delta and not launch.delta:
        # Only the catalog knows whether a table is Delta's, so a run without these jars may yet succeed.
        with suppress(PmivecError):
            paths += jars.fetch(jars.coordinates(delta=True, s3=False), configured)
    return paths


def _start_own_jvm(java: Java, settings: dict[str, str], launch: Launch) -> dict[str, str]:
    """Start the JVM with our options, unless the user or the site chose others. Returns what was added."""
    configured = spark_defaults() | settings
    added = {} if _DRIVER_OPTIONS in configured else {_DRIVER_OPTIONS: JVM_OPTIONS}
    archive = ClassArchive.find(java, configured)
    if archive:
        archive.update(launch.say)
        added[_DRIVER_OPTIONS] = f"{JVM_OPTIONS} {archive.jvm_options()}"
        if settings["spark.master"].startswith("local-cluster"):
            # These executors share the driver's disk, Java and jars.
            added[_EXECUTOR_OPTIONS] = added[_DRIVER_OPTIONS]

    _start_jvm(settings | added, launch.verbose)
    if archive:
        archive.note_class_path(compat.class_path())
    return added


def _start_jvm(settings: Mapping[str, str], verbose: bool) -> None:
    with tempfile.TemporaryFile("w+", errors="replace") as log, ThreadPoolExecutor(1) as background:
        # pyspark and pyarrow would import pandas right afterwards, so it is imported while we wait.
        background.submit(import_module, "pandas")
        try:
            if verbose:
                compat.start_jvm(settings, {"stdout": _STANDARD_ERROR})
            else:
                compat.start_jvm(settings, {"stdout": log, "stderr": log})
        except PySparkRuntimeError as error:
            reason = _last_message(log) or "the JVM exited"
            raise PmivecError(f"Spark did not start: {reason}. Run with --verbose for its log.") from error


def _last_message(log: IO[str]) -> str:
    """Quote the last line of the JVM's log that is not part of a stack trace, whose lines are indented."""
    log.seek(0)
    messages = [line.strip() for line in log if line.strip() and not line.startswith("\t")]
    return messages[-1][:QUOTED_CHARACTERS] if messages else ""


def _stop_jvm(variables_to_unset: list[str]) -> None:
    """End the JVM that we started, since the program's next session may not want its jars and settings."""
    with suppress(Exception):
        process = compat.detach_jvm()
        if process is not None and process.stdin is not None:
            process.stdin.close()
            process.wait(_JVM_EXIT_SECONDS)
    for name in variables_to_unset:
        os.environ.pop(name, None)
