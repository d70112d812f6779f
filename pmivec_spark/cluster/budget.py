"""The refusal of a fit that cannot fit in memory, made as soon as the vocabulary's size is known."""

from contextlib import suppress
from pathlib import Path

import psutil

from ..config import Settings
from ..errors import InputError
from . import sizing
from .resources import Resources

_LOWER = "Lower --core-words or --dim"


def machine_bytes() -> int:
    """This machine's memory, or this container's."""
    limit = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def check_fits(resources: Resources, words: int, settings: Settings) -> None:
    """Only what is certain to fail is refused. `pmivec plan` gives settings with room to spare."""
    factor, size = sizing.factor_bytes(words, settings), resources.size
    on_machine = (
        sizing.local_bytes(words, 0, 1, settings) if resources.local else sizing.driver_bytes(words, settings)
    )
    _check(on_machine, machine_bytes(), "this machine's memory", _LOWER)
    if resources.connect or resources.local:
        return
    for name, needed in (("spark.driver.memory", 3 * factor), ("spark.driver.maxResultSize", factor)):
        _check(needed, size(name, "1g") or needed, name, f"{_LOWER}, or raise {name}")
    if "spark.executor.memoryOverhead" in resources.conf or not resources.master.startswith(
        ("spark:", "local")
    ):
        # YARN and Kubernetes end an executor whose processes pass the sum of these.
        allowed = size("spark.executor.memory", "1g") + size("spark.executor.pyspark.memory", "0")
        allowed += size("spark.executor.memoryOverhead", f"{max(384, allowed * 4 // 10 >> 20)}m")
        needed = sizing.JVM_BYTES + sizing.task_bytes(words, 0, 1, settings)
        _check(needed, allowed, "an executor's memory", f"{_LOWER}, or raise spark.executor.memoryOverhead")


def _check(needed: int, limit: int, what: str, cure: str) -> None:
    if needed > limit:
        raise InputError(
            f"The fit needs {needed / 2**30:.2f} GiB of {what}, which is {limit / 2**30:.2f} GiB. {cure}."
        )
