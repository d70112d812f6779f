"""Getting a Spark session: the user's, spark-submit's, or one started here."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from ..errors import InputError, PmivecError
from . import jars
from .failures import translated
from .flows import Engine, quietly

LEAST_JAVA = 17
_LOCAL_VARIABLES = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
LOCAL_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    # The JVM only schedules here. Its optimising compiler would take a core from the real work.
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms256m -XX:-UsePerfData "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
    "spark.python.daemon.module": "pmivec_worker",
    "spark.executorEnv.PYTHONPATH": str(Path(__file__).with_name("worker")),
    "spark.ui.enabled": "false",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "50000",
}


@dataclass(frozen=True)
class Launch:
    """What a session must be, if one has to be started."""

    master: str | None = None
    conf: Mapping[str, str] = field(default_factory=dict)
    verbose: bool = False
    delta: bool = False
    s3: bool = False


def active() -> SparkSession | None:
    with suppress(PySparkRuntimeError):
        return SparkSession.active()
    return None


@contextmanager
def running(launch: Launch, spark: SparkSession | None = None) -> Iterator[Engine]:
    """An engine whose failures are one-line errors. A session started here is stopped here."""
    with translated(), ExitStack() as held:
        spark = spark or active()
        if spark is None and SparkContext._active_spark_context:
            spark = SparkSession.builder.getOrCreate()
        elif spark is None:
            if SparkContext._gateway is None and "PYSPARK_GATEWAY_PORT" not in os.environ:
                held.callback(_stop_jvm, {name: os.environ.get(name) for name in _LOCAL_VARIABLES})
            spark = start(launch)
            held.callback(quietly, spark.stop)
        engine = held.enter_context(Engine(spark))
        if engine.local and "PYSPARK_PYTHON" not in os.environ:
            spark.sparkContext.pythonExec = sys.executable  # not the first python3 on the PATH
        yield engine


def _stop_jvm(variables: Mapping[str, str | None]) -> None:
    """A JVM keeps its jars and settings, which the program's next session may not want."""
    if gateway := SparkContext._gateway:
        SparkContext._gateway = SparkContext._jvm = None
        quietly(gateway.shutdown)
        gateway.proc.stdin.close()  # at which it cleans up and exits
        quietly(gateway.proc.wait, 30)
    for name in (name for name, value in variables.items() if value is None):
        os.environ.pop(name, None)


def start(launch: Launch) -> SparkSession:
    remote = launch.master or os.environ.get("SPARK_REMOTE", "")
    if remote.startswith("sc://"):
        return SparkSession.builder.remote(remote).config(map=dict(launch.conf)).getOrCreate()
    settings = {"spark.ui.showConsoleProgress": "false"} | _without_avx512()
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if launch.master or not submitted:
        settings["spark.master"] = launch.master or "local[*]"
    if not submitted:
        check_java()
        settings["spark.app.name"] = "pmivec"
        extra = jars.fetched(jars.coordinates(launch.delta, launch.s3), launch.conf)
        if settings["spark.master"].partition("[")[0] == "local":
            for name, value in _LOCAL_VARIABLES.items():
                os.environ.setdefault(name, value)
            settings |= LOCAL_SETTINGS | (
                {"spark.driver.extraClassPath": os.pathsep.join(extra)} if extra else {}
            )
        elif extra:
            settings["spark.jars"] = ",".join(extra)
    settings |= jars.DELTA_SETTINGS if launch.delta else {}
    settings |= jars.s3_settings() if launch.s3 else {}
    # A failed task's trace would bury our one line. Without spark-submit the JVM's log is hidden anyway.
    settings |= {"spark.log.level": "INFO" if launch.verbose else "OFF"} if submitted else {}
    conf = SparkConf(loadDefaults=False).setAll(list((settings | dict(launch.conf)).items()))
    if not submitted and SparkContext._gateway is None:
        _start_jvm(conf, launch.verbose)
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _without_avx512() -> dict[str, str]:
    """Counting is mostly sorting, and on AMD's Zen 4 numpy sorts five times faster with AVX2."""
    known = np.show_config(mode="dicts")["SIMD Extensions"]
    optional = [*known.get("found", []), *known.get("not found", [])]
    wide = " ".join(name for name in optional if name.startswith(("AVX512", "X86_V4")))
    chosen = any(name in os.environ for name in ("NPY_DISABLE_CPU_FEATURES", "NPY_ENABLE_CPU_FEATURES"))
    return {} if chosen else {"spark.executorEnv.NPY_DISABLE_CPU_FEATURES": wide}


def _start_jvm(conf: SparkConf, verbose: bool) -> None:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        output = {"stdout": 2} if verbose else {"stdout": log, "stderr": log}
        try:
            SparkContext._ensure_initialized(gateway=launch_gateway(conf, output))
        except PySparkRuntimeError as error:
            log.seek(0)
            lines = [line.strip() for line in log if line.strip() and not line.startswith("\t")]
            reason = lines[-1][:300] if lines else "the JVM exited"
            raise PmivecError(f"Spark did not start: {reason}. Run with --verbose for its log.") from error


def check_java() -> None:
    cure = (
        f"Install Java {LEAST_JAVA} or 21 (such as `apt install openjdk-17-jre-headless`), or set JAVA_HOME."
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
    if int(version[1]) < LEAST_JAVA:
        raise InputError(f"Java {version[1]} is too old for Spark. {cure}")
