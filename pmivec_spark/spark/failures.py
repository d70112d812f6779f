"""Turning a failure of Spark's, with its pages of stack traces, into one line with the cause and the cure."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from pmivec_spark import errors
from pmivec_spark.errors import (
    QUOTED_CHARACTERS,
    RETRYABLE_JAVA_CLASSES,
    InputError,
    PmivecError,
    is_retryable,
    retryable_error,
)
from pmivec_spark.signals import keeping_interrupts
from pmivec_spark.spark.causes import Cause, causes_of, printed_trace
from pmivec_spark.spark.restrictions import is_refusal

PACKAGING_CURE = "Build the environment with `pmivec package` and pass it to spark-submit with --archives."


class _Text:
    """The failures that are known only by their text. All others are known by a class or a condition."""

    # A Python error on an executor reaches the driver only as its printed traceback.
    OUR_ERROR = re.compile(
        r"pmivec_spark\.errors\.(DivergedError|InputError|NotSharedError|PmivecError): (.*)"
    )
    MISSING_PACKAGE = re.compile(r"No module named '([\w.]+)'")
    OTHER_PYTHON = re.compile(r"different version:? \(?(\d+)[.,] ?(\d+)\)? than that in driver:? (\d+\.\d+)")
    # This is Python's MemoryError, or the OutOfMemoryError that Spark quotes for an executor that died.
    OUT_OF_MEMORY = re.compile(r"MemoryError")
    # Java raises a bare IOException for both of these, with no errno.
    NO_PYTHON = re.compile(r'Cannot run program "([^"]+)"')
    DISK_FULL = re.compile(r"No space left on device")
    # Spark 3.5 has no lasting condition for these, and only the message names the file or the executor.
    UNREADABLE_FILE = re.compile(r"(?:while reading file|footer for file:?) (?:.*?path=)?(\S+?)[.;]?\s")
    FAILED_TASK = re.compile(r"\(TID \d+\) \((?P<host>\S+) executor (?P<executor>\w+)\)")


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Raise Spark's failures as our own errors.

    Use it while the session is alive, since a Java exception's details are fetched from the JVM.
    """
    try:
        with keeping_interrupts():
            yield
    except (Py4JError, PySparkException, ConnectionError) as error:
        raise explain(error) from error


def explain(error: Exception) -> PmivecError:
    """Choose the error that a user sees for a failure of Spark's. The first one that fits is taken."""
    trace = printed_trace(error)
    causes = causes_of(error)
    return (
        _explain_python_failure(trace)
        or _explain_shortage(trace)
        or _explain_refusal(causes)
        or _explain_missing_delta(causes)
        or _explain_unreadable_file(trace, causes)
        or _explain_bad_column(causes)
        or _explain_missing_connector(trace, causes)
        or PmivecError(f"Spark failed: {_quote_root_cause(trace)}. Run with --verbose for its log.")
    )


def first_sentence_of(error: Exception) -> str:
    """Quote the first sentence of why Spark refused a query, without its error condition."""
    message = re.sub(r"^\s*\[[\w.]+\] ", "", str(error))
    first_sentence = re.split(r"[.;]\s|\n", message)[0]
    return first_sentence[:QUOTED_CHARACTERS].rstrip(".")


def _explain_python_failure(trace: str) -> PmivecError | None:
    """Explain a task that raised one of our own errors, or whose Python cannot run our code."""
    if match := _Text.OUR_ERROR.search(trace):
        class_name, message = match.groups()
        return getattr(errors, class_name)(message)

    task = _Text.FAILED_TASK.search(trace)
    executor = f"Executor {task['executor']} on {task['host']}" if task else "An executor"
    if match := _Text.MISSING_PACKAGE.search(trace):
        return InputError(f"{executor} lacks the Python package {match[1]}. {PACKAGING_CURE}")
    if match := _Text.OTHER_PYTHON.search(trace):
        major, minor, driver_version = match.groups()
        return InputError(
            f"{executor} has Python {major}.{minor}, and the driver has {driver_version}. {PACKAGING_CURE}"
        )
    if match := _Text.NO_PYTHON.search(trace):
        return InputError(
            f"{executor} cannot run the Python at {match[1]}. Set PYSPARK_PYTHON. {PACKAGING_CURE}"
        )
    return None


def _explain_shortage(trace: str) -> PmivecError | None:
    if _Text.DISK_FULL.search(trace):
        return PmivecError(
            "A disk is full. Free some space or move spark.local.dir, and run again to resume."
        )
    if _Text.OUT_OF_MEMORY.search(trace):
        return PmivecError(
            "Spark ran out of memory. Raise --partitions or the memory; `pmivec plan` suggests both."
        )
    return None


def _explain_refusal(causes: list[Cause]) -> PmivecError | None:
    for cause in filter(is_refusal, causes):
        reason = cause.first_line.partition(" SQLSTATE")[0][:QUOTED_CHARACTERS].rstrip(". ")
        return InputError(f"This platform refuses a step of the run: {reason}. Use a dedicated cluster.")
    return None


def _explain_missing_delta(causes: list[Cause]) -> PmivecError | None:
    for cause in causes:
        is_not_configured = cause.condition.startswith("DELTA_CONFIGURE_SPARK")
        if is_not_configured or "delta" in _missing_code(cause):
            return InputError(
                "This Spark session has no Delta Lake. Give --input-format delta; or, if you start Spark "
                "yourself, the jars and settings in conf/delta.conf."
            )
    return None


def _explain_unreadable_file(trace: str, causes: list[Cause]) -> PmivecError | None:
    match = _Text.UNREADABLE_FILE.search(trace)
    if match is None:
        return None
    file = unquote(match[1])
    root_cause = _quote_root_cause(trace)
    for cause in causes:
        if cause.java_class.endswith(RETRYABLE_JAVA_CLASSES) or is_retryable(cause.message):
            return retryable_error(file, root_cause)
    return InputError(f"Cannot read {file}: {root_cause}. Repair the file or leave it out.")


def _explain_bad_column(causes: list[Cause]) -> PmivecError | None:
    for cause in causes:
        if cause.condition == "CAST_INVALID_INPUT":
            cure = "Correct --where"
        elif cause.condition.startswith("PARQUET_TYPE_"):
            cure = "Cast that column, or drop it"
        else:
            continue
        first_sentence = re.split(r"(?<=\.)\s", cause.first_line)[0]
        return InputError(f"Spark cannot read the input: {first_sentence[:QUOTED_CHARACTERS]} {cure}.")
    return None


def _explain_missing_connector(trace: str, causes: list[Cause]) -> PmivecError | None:
    for cause in causes:
        is_unknown_scheme = cause.java_class.endswith("UnsupportedFileSystemException")
        if is_unknown_scheme or "org.apache.hadoop.fs" in _missing_code(cause):
            return InputError(
                f"Spark cannot open this kind of path: {_quote_root_cause(trace)}. "
                "Add its connector with --packages."
            )
    return None


def _missing_code(cause: Cause) -> str:
    """If a class or a data source was not found, give the line that names it. Otherwise give ""."""
    if cause.java_class.endswith("ClassNotFoundException") or cause.condition == "DATA_SOURCE_NOT_FOUND":
        return cause.first_line
    return ""


def _quote_root_cause(trace: str) -> str:
    """Quote the last exception that a trace prints, Java's or Python's, or else the trace's first line."""
    pattern = r"^(?:Caused by: |: )?(?:[\w$]+\.)*\w*(?:Exception|Error): (.+)"
    messages = re.findall(pattern, trace, re.MULTILINE)
    message = messages[-1] if messages else trace.strip().partition("\n")[0]
    return message[:QUOTED_CHARACTERS].rstrip(". ")
