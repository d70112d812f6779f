"""The nightly job: ingest a date, expire and refresh, with a summary and an exit code for a scheduler."""

import datetime
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..config import Gate
from ..errors import BusyError, GateError, InputError, PmivecError
from ..run.job import Data, Job, paths_of
from ..storage.locations import PathLike
from . import batches, expiry, refreshing
from .access import accessed

# Beside 0 (success), 1 (failed: retry) and 2 (bad input: do not retry).
_OWN_CODES: dict[type, tuple[str, int]] = {GateError: ("gated", 3), BusyError: ("busy", 4)}


def nightly(
    job: Job, path: PathLike, data: Data, summary: dict[str, Any], *, date: str | None, batch: str | None,
    replace: bool, follow: bool, keep: int | None, gate: Gate, cold: bool,
) -> None:  # fmt: skip
    """Fills `summary` step by step, so that it also tells how far a night came that failed."""
    summary["date"] = date = _date(date)
    data = [each.replace("{date}", date) for each in paths_of(data)] or data
    if "where" in job.chosen:
        job.chosen["where"] = job.chosen["where"].replace("{date}", date)
    if keep is not None:  # a mistake in a later step's flags should not wait for the first step
        expiry.check_keep(keep)
    with accessed(job, path, data) as lake:
        summary["ingest"] = batches.ingest(lake, data, batch or (None if follow else date), replace, follow)
        summary["expire"] = None if keep is None else expiry.expire(lake, None, keep)
        summary["refresh"] = refreshing.refresh(lake, gate, cold)
    summary |= {"status": summary["refresh"]["status"], "exit_code": 0}


@contextmanager
def reporting(summary: dict[str, Any]) -> Iterator[None]:
    """Adds the time taken and, for a failure, its status and the exit code, which the error then has too."""
    started = time.perf_counter()
    summary["status"] = "failed"
    try:
        yield
    except Exception as error:
        usual = ("bad input", 2) if isinstance(error, InputError) and error.exit_code == 2 else ("failed", 1)
        status, code = _OWN_CODES.get(type(error), usual)
        summary |= {"status": status, "exit_code": code, "error": str(error)}
        if isinstance(error, PmivecError):
            error.exit_code = code
        raise
    finally:
        summary["seconds"] = round(time.perf_counter() - started, 1)


def _date(given: str | None) -> str:
    if given is None:
        return (datetime.datetime.now(datetime.timezone.utc).date() - datetime.timedelta(days=1)).isoformat()
    try:
        return datetime.date.fromisoformat(str(given)).isoformat()
    except ValueError as error:
        raise InputError(f"--date must be a date such as 2026-01-31, not {given!r}.") from error
