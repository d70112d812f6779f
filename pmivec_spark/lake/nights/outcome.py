"""How a night ended, as the status and the exit code by which a scheduler decides what to do."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pmivec_spark.errors import BusyError, GateError, PmivecError, Terminated, is_bad_input, is_denied
from pmivec_spark.lake.nights.night import Summary


class _Failure(NamedTuple):
    status: str
    exit_code: int


def _classify(error: BaseException) -> _Failure:
    """A retry may help after the codes 1, 4 and 143. After 2 or 3, a person must look first."""
    if isinstance(error, GateError):
        return _Failure("gated", 3)
    if isinstance(error, BusyError):
        return _Failure("busy", 4)
    if isinstance(error, Terminated):
        return _Failure("failed", Terminated.exit_code)
    if is_bad_input(error) or is_denied(error):
        return _Failure("bad input", 2)
    return _Failure("failed", 1)


@contextmanager
def noting_outcome(summary: Summary) -> Iterator[None]:
    """Add the block's time to the summary, and any failure's status and exit code. The error goes on."""
    started = time.perf_counter()
    try:
        yield
    except (Exception, Terminated) as error:
        failure = _classify(error)
        summary.update(status=failure.status, exit_code=failure.exit_code, error=str(error))
        if isinstance(error, PmivecError):
            error.exit_code = failure.exit_code
        raise
    finally:
        summary["seconds"] = round(time.perf_counter() - started, 1)
