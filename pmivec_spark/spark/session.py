"""Getting a Spark session: the user's, spark-submit's, or one started here."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from pmivec_spark.errors import InputError, PmivecError
from pmivec_spark.spark import compat, jars
from pmivec_spark.spark.conf import JVM_OPTIONS, complete
from pmivec_spark.spark.connect_transport import ConnectTransport
from pmivec_spark.spark.failures import translated
from pmivec_spark.spark.flows import Engine
from pmivec_spark.spark.rdd_transport import RddTransport
from pmivec_spark.spark.transports import quietly
from pmivec_spark.storage.site import spark_defaults

_OWN_MACHINE_VARIABLES = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
_OWN_MACHINE_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
}


@dataclass(frozen=True)
class Launch:
    """What a session must be, if one has to be started."""

    master: str | None = None
    conf: Mapping[str, str] = field(default_factory=dict)
    verbose: bool = False
    delta: bool = False
    s3: bool = False
    catalog: bool = False


def active() -> SparkSession | None:
    with suppress(PySparkRuntimeError):
        return SparkSession.active()
    return None


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def engine_on(handle: SparkContext | SparkSession) -> Engine:
    if isinstance(handle, SparkContext) or not compat.is_connect(handle):
        return Engine(RddTransport(handle))
    return Engine(ConnectTransport(handle))


@contextmanager
def running(launch: Launch, spark: SparkSession | None = None) -> Iterator[Engine]:
    """An engine whose failures are one-line errors. A session started here is stopped here."""
    with ExitStack() as held, translated():
        handle = spark or active() or compat.active_context()
        if handle is None:
            if not (compat.has_jvm() or is_submitted()):
                held.callback(_stop_jvm, [name for name in _OWN_MACHINE_VARIABLES if name not in os.environ])
            handle = start(launch)
            held.callback(quietly, compat.stop, handle)
        engine = held.enter_context(engine_on(handle))
        resources = None if "PYSPARK_PYTHON" in os.environ else engine.transport.resources()
        if resources and resources.local:  # not the PATH's python3
            python = resources.conf.get("spark.pyspark.python", sys.executable)
            engine.enter_context(compat.worker_python(compat.context_of(handle), python))
        yield engine


def _stop_jvm(our_variables: list[str]) -> None:
    """A JVM keeps its jars and settings, which the program's next session may not want."""
    with suppress(Exception):
        process = compat.detach_jvm()
        process.stdin.close()
        process.wait(30)
    for name in our_variables:
        os.environ.pop(name, None)


def start(launch: Launch) -> SparkContext | SparkSession:
    """Only a context, unless on Connect. A SQL session takes seconds more, and most runs need none."""
    remote = launch.master or os.environ.get("SPARK_REMOTE", "")
    if remote.startswith("sc://"):
        return SparkSession.builder.remote(remote).config(map=dict(launch.conf)).getOrCreate()
    chosen = ({"spark.master": launch.master} if launch.master else {}) | dict(launch.conf)
    if not is_submitted():
        chosen |= _launch_settings(launch)
    if not compat.has_jvm():
        _start_jvm(chosen, launch.verbose)
    conf = SparkConf().setAll(list(chosen.items()))  # with the site's settings, now that there is a JVM
    # A failed task's trace would bury our one line. Without spark-submit the JVM's log is hidden anyway.
    log_level = ("INFO" if launch.verbose else "OFF") if is_submitted() else None
    complete(conf, delta=launch.delta, s3=launch.s3, catalog=launch.catalog, log_level=log_level)
    return SparkContext(conf=conf)


def _launch_settings(launch: Launch) -> dict[str, str]:
    """For a JVM that we start ourselves."""
    check_java()
    site, master = spark_defaults() | dict(launch.conf), launch.master or "local[*]"
    master = launch.conf.get("spark.master", master)
    ours = {"spark.app.name": "pmivec", "spark.driver.defaultJavaOptions": JVM_OPTIONS}
    lists = {"spark.jars": ","}
    if master.startswith("local"):
        ours |= _OWN_MACHINE_SETTINGS
        lists = {f"spark.{process}.extraClassPath": os.pathsep for process in ("driver", "executor")}
        python = {"PYSPARK_PYTHON": site.get("spark.pyspark.python", sys.executable)}
        for name, value in (_OWN_MACHINE_VARIABLES | python).items():
            os.environ.setdefault(name, value)
    ours = {name: value for name, value in ours.items() if name not in site} | {"spark.master": master}
    if extra := _missing_jars(launch, site):
        ours |= {name: join.join(filter(None, [site.get(name), *extra])) for name, join in lists.items()}
    return ours


def _missing_jars(launch: Launch, site: Mapping[str, str]) -> list[str]:
    lacks_delta = not jars.site_has("delta-spark", site)
    wanted = jars.coordinates(
        launch.delta and lacks_delta, launch.s3 and not jars.site_has("hadoop-aws", site)
    )
    found = jars.fetched(wanted, site)
    if launch.catalog and lacks_delta and not launch.delta:
        with suppress(PmivecError):  # only the catalog knows whether the table needs them
            found += jars.fetched(jars.coordinates(delta=True, s3=False), site)
    return found


def _start_jvm(chosen: Mapping[str, str], verbose: bool) -> None:
    with tempfile.TemporaryFile("w+", errors="replace") as log, ThreadPoolExecutor(1) as meanwhile:
        meanwhile.submit(import_module, "pandas")  # which pyspark and pyarrow would import right after
        try:
            compat.start_jvm(chosen, {"stdout": 2} if verbose else {"stdout": log, "stderr": log})
        except PySparkRuntimeError as error:
            log.seek(0)
            lines = [line.strip() for line in log if line.strip() and not line.startswith("\t")]
            reason = lines[-1][:300] if lines else "the JVM exited"
            raise PmivecError(f"Spark did not start: {reason}. Run with --verbose for its log.") from error


def check_java() -> None:
    least, most = (17, 21) if compat.spark_version() >= (4,) else (8, 17)
    cure = (
        f"Install Java {least} to {most} (such as `apt install openjdk-17-jre-headless`), or set JAVA_HOME."
    )
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(home, "bin") if home else None)
    if java is None:
        raise InputError(
            "Training needs Java, "
            f"and there is none {f'in JAVA_HOME ({home})' if home else 'on the PATH'}. {cure}"
        )
    said = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace")
    version = re.search(r'version "(?:1\.)?(\d+)', said.stderr + said.stdout)
    if version is None:
        raise InputError(f"Training needs Java, and {java} does not run. {cure}")
    if int(version[1]) < least:
        raise InputError(f"Java {version[1]} is too old for Spark. {cure}")
    if int(version[1]) > most == 17:  # its Arrow cannot allocate there
        raise InputError(f"Java {version[1]} is too new for Spark 3.5. {cure}")
