"""Spark's failures, said in one line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from pmivec_spark import errors
from pmivec_spark.errors import InputError, PmivecError, is_retryable, retryable_error
from pmivec_spark.signals import keeping_interrupts
from pmivec_spark.spark.compat import java_trace

SHIP_IT = "Build the environment with `pmivec package` and pass it to spark-submit with --archives."


@contextmanager
def translated() -> Iterator[None]:
    """Use it inside a session's life: a Java exception's text is fetched from the JVM."""
    try:
        with keeping_interrupts():
            yield
    except (Py4JError, PySparkException, ConnectionError) as error:
        raise explain(_text(error)) from error


def _text(error: Exception) -> str:
    try:
        return f"{error}\n{java_trace(error)}"
    except Exception:  # printing a Java exception needs the JVM, which may be what died
        return "the JVM stopped"


def explain(text: str) -> PmivecError:
    place = re.search(r"\(TID \d+\) \((\S+) executor (\w+)\)", text)
    executor = f"Executor {place[2]} on {place[1]}" if place else "An executor"
    if found := re.search(r"pmivec_spark\.errors\.(InputError|NotSharedError|PmivecError): (.*)", text):
        return getattr(errors, found[1])(found[2])
    if found := re.search(r"No module named '([\w.]+)'", text):
        return InputError(f"{executor} lacks the Python package {found[1]}. {SHIP_IT}")
    if found := re.search(
        r"different version:? \(?(\d+)[.,] ?(\d+)\)? than that in driver:? (\d+\.\d+)", text
    ):
        return InputError(
            f"{executor} has Python {found[1]}.{found[2]}, and the driver has {found[3]}. {SHIP_IT}"
        )
    if found := re.search(r'Cannot run program "([^"]+)"', text):
        return InputError(f"{executor} cannot run the Python at {found[1]}. Set PYSPARK_PYTHON. {SHIP_IT}")
    if "No space left on device" in text:
        return PmivecError(
            "A disk is full. Free some space or move spark.local.dir, and run again to resume."
        )
    if "OutOfMemoryError" in text or "MemoryError" in text:
        return PmivecError(
            "Spark ran out of memory. Raise --partitions or the memory; `pmivec plan` suggests both."
        )
    if re.search(r"DATA_SOURCE_NOT_FOUND.*delta|DELTA_CONFIGURE_SPARK|ClassNotFound.*delta", text):
        return InputError(
            "This Spark session has no Delta Lake. Give --input-format delta; or, if you start Spark "
            "yourself, the jars and settings in conf/delta.conf."
        )
    cause = _root_cause(text)
    if found := re.search(r"(?:while reading file|footer for file:?) (?:.*?path=)?(\S+?)[.;]?\s", text):
        if is_retryable(_causes(text)):
            return retryable_error(unquote(found[1]), cause)
        return InputError(f"Cannot read {unquote(found[1])}: {cause}. Repair the file or leave it out.")
    if found := re.search(r"\[(PARQUET_TYPE_\w+|CAST_INVALID_INPUT)\] (.*?\.)\s", text):
        cure = "Correct --where" if found[1].startswith("CAST") else "Cast that column, or drop it"
        return InputError(f"Spark cannot read the input: {found[2][:300]} {cure}.")
    if "Class org.apache.hadoop.fs" in text or "No FileSystem for scheme" in text:
        return InputError(f"Spark cannot open this kind of path: {cause}. Add its connector with --packages.")
    return PmivecError(f"Spark failed: {cause}. Run with --verbose for its log.")


def _causes(text: str) -> str:
    """Without the stack's frames, whose names say nothing of what went wrong."""
    return re.sub(r"^\s+at .*", "", text, flags=re.MULTILINE)


def reason(error: Exception) -> str:
    """The first sentence of why Spark refused a query."""
    return re.split(r"[.;]\s|\n", re.sub(r"^\s*\[[\w.]+\] ", "", str(error)))[0][:300].rstrip(".")


def _root_cause(text: str) -> str:
    causes = re.findall(r"^(?:Caused by: |: )?(?:[\w$]+\.)*\w*(?:Exception|Error): (.+)", text, re.MULTILINE)
    return (causes[-1] if causes else text.strip().partition("\n")[0])[:300].rstrip(". ")
