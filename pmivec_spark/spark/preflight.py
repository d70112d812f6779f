"""A first, tiny job that finds executors whose Python cannot run ours."""

from collections.abc import Iterator
from typing import Any

from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.spark.failures import SHIP_IT
from pmivec_spark.spark.flows import Engine
from pmivec_spark.version import __version__


def check_executors(engine: Engine, settings: Settings) -> None:
    resources = engine.transport.resources()
    if resources.local:  # its workers are the driver's own Python
        return
    needed = ["numpy", "scipy", "pyarrow", "pandas", "regex", "pmivec_spark"]
    needed += ["rjieba", "opencc"] if settings.counts.tokenizer == "chinese" else []
    needed += ["llvmlite"] if settings.run.kernel == "compiled" else []
    ours = __version__

    def inspect(rows: Any) -> Iterator[str]:  # sent by value, and so it may use nothing of this package
        import socket
        import sys
        from importlib import import_module
        from importlib.util import find_spec

        list(rows)  # Spark ends a worker that leaves its input unread
        python = f"The executor on {socket.gethostname()} ({sys.executable})"
        if missing := [name for name in needed if find_spec(name) is None]:
            yield f"{python} lacks {', '.join(missing)}."
        elif (theirs := import_module("pmivec_spark.version").__version__) != ours:
            yield f"{python} has pmivec {theirs}, and the driver has {ours}."

    faults = engine.transport.probe_executors(inspect)
    if faults:
        raise InputError(f"{faults[0]} {SHIP_IT}")
