"""The chain of causes behind a failure of Spark's, as Java classes and Spark's error conditions."""

import re
from contextlib import suppress
from typing import NamedTuple

from py4j.java_gateway import JavaObject
from pyspark.errors import PySparkException

from pmivec_spark.spark import compat

# A chain of Java exceptions can be a circle, so no more than this many are read.
_MOST_CAUSES = 32
_STACK_FRAMES = re.compile(r"(?:^[ \t]+at .*\n?)+", re.MULTILINE)
# In a printed trace, an exception opens with "java.io.IOException: ", with "(java.io.IOException) " on
# Spark Connect, or with its error condition, as in "[TABLE_OR_VIEW_NOT_FOUND] ".
_PRINTED_OPENING = re.compile(
    r"(?<![\w$.])(?P<java_class>(?:[\w$]+\.)+[\w$]*(?:Exception|Error))\b[:)]? ?"
    r"|\[(?P<condition>[A-Z][A-Z0-9_.]+)\] "
)


class Cause(NamedTuple):
    """One exception in a chain. Its class or its condition is empty if it has none, or if that is unknown."""

    message: str
    java_class: str = ""
    # This is Spark's stable name for a kind of error, such as CAST_INVALID_INPUT.
    condition: str = ""

    @property
    def first_line(self) -> str:
        """The message's first line, without the condition that Spark puts in front of it."""
        return self.message.removeprefix(f"[{self.condition}] ").partition("\n")[0]


def printed_trace(error: Exception) -> str:
    """Give all that a failure prints, with the JVM's stack trace."""
    try:
        return f"{error}\n{compat.java_trace(error)}"
    except Exception:
        # Printing a Java exception needs the JVM, which may be what died.
        return "the JVM stopped"


def causes_of(error: Exception) -> list[Cause]:
    """List a failure's causes, outermost first.

    Classic Spark's exceptions are objects in the JVM, which are asked for their classes and conditions. A
    Connect client has at most the outermost condition, so there the others are read from the printed trace.
    """
    causes = []
    # The JVM may have died, and then only the printed trace is left.
    with suppress(Exception):
        throwable = compat.java_exception(error)
        if throwable is not None:
            return _read_java_chain(throwable)
        if isinstance(error, PySparkException):
            causes.append(Cause(_without_frames(str(error)), condition=compat.error_condition(error)))
    return causes + _parse_printed(printed_trace(error))


def _read_java_chain(throwable: JavaObject) -> list[Cause]:
    causes: list[Cause] = []
    while throwable is not None and len(causes) < _MOST_CAUSES:
        message = _without_frames(throwable.getMessage() or "")
        causes.append(Cause(message, throwable.getClass().getName(), compat.java_error_condition(throwable)))
        throwable = throwable.getCause()
    # If an executor's exception could not be sent to the driver, the last message quotes its trace.
    return causes + _parse_printed(causes[-1].message)


def _parse_printed(trace: str) -> list[Cause]:
    causes = []
    for passage in _STACK_FRAMES.split(trace):
        causes.append(Cause(passage))
        for opening in _PRINTED_OPENING.finditer(passage):
            message = passage[opening.end() :]
            causes.append(Cause(message, opening["java_class"] or "", opening["condition"] or ""))
    return causes


def _without_frames(text: str) -> str:
    """Drop the lines of a Java stack, whose names say nothing of what went wrong."""
    return _STACK_FRAMES.sub("", text)
