"""A first, tiny job that finds executors whose Python cannot run ours."""

from collections.abc import Iterable, Iterator
from typing import Any

from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.spark.failures import PACKAGING_CURE
from pmivec_spark.spark.flows import Engine
from pmivec_spark.version import __version__


def check_executors(engine: Engine, settings: Settings) -> None:
    """Raise an InputError that names an executor which lacks a package, or has another version of pmivec."""
    # In local mode the workers run the driver's own Python.
    if engine.transport.resources().is_local:
        return
    packages = _needed_packages(settings)
    driver_version = __version__

    # This is sent by value. It imports what it uses, since it must run where this package is missing.
    def find_faults(rows: Iterable[Any]) -> Iterator[str]:
        import socket
        import sys
        from importlib import import_module
        from importlib.util import find_spec

        # Spark ends a Python worker that leaves its input unread.
        list(rows)
        executor = f"The executor on {socket.gethostname()} ({sys.executable})"
        missing = [name for name in packages if find_spec(name) is None]
        if missing:
            yield f"{executor} lacks {', '.join(missing)}."
            return
        executor_version = import_module("pmivec_spark.version").__version__
        if executor_version != driver_version:
            yield f"{executor} has pmivec {executor_version}, and the driver has {driver_version}."

    faults = engine.transport.probe_executors(find_faults)
    if faults:
        raise InputError(f"{faults[0]} {PACKAGING_CURE}")


def _needed_packages(settings: Settings) -> list[str]:
    packages = ["numpy", "scipy", "pyarrow", "pandas", "regex", "pmivec_spark"]
    if settings.counts.tokenizer == "chinese":
        packages += ["rjieba", "opencc"]
    if settings.run.kernel == "compiled":
        packages.append("llvmlite")
    return packages
