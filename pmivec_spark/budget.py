"""The refusal of a fit that cannot fit in memory, made as soon as the vocabulary's size is known."""

import re
from contextlib import suppress
from pathlib import Path

import psutil

from . import sizing
from .config import Settings
from .engine.flows import Engine
from .errors import InputError

CONNECT_MESSAGE_BYTES = 120 << 20  # a little under gRPC's limit on a plan
_LOWER = "Lower --core-words or --dim"


def machine_bytes() -> int:
    """This machine's memory, or this container's."""
    limit = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def check_fits(engine: Engine, words: int, settings: Settings) -> None:
    """Only what is certain to fail is refused. `pmivec plan` gives settings with room to spare."""
    factor, step = sizing.core_bytes(words, settings), sizing.step_bytes(words, settings)
    on_machine = (
        sizing.local_bytes(words, 0, engine.cores, settings)
        if engine.local
        else sizing.driver_bytes(words, settings)
    )
    _check(on_machine, machine_bytes(), "this machine's memory", _LOWER)
    if engine.connect:
        _check(
            step,
            CONNECT_MESSAGE_BYTES,
            "a Spark Connect message",
            f"{_LOWER}, or use spark-submit",
        )
    if engine.connect or engine.shared_disk:
        return
    conf = engine.spark.sparkContext.getConf()

    def size(name: str, default: str, unit: str = "m") -> int:
        number, suffix = re.findall(r"(\d+)\s*([bkmgt]?)", (conf.get(name) or default).lower())[0]
        return int(number) << 10 * "bkmgt".index(suffix or unit)

    for name, needed, limit in (
        ("spark.driver.memory", int(1.5 * step), size("spark.driver.memory", "1g")),
        ("spark.driver.maxResultSize", factor, size("spark.driver.maxResultSize", "1g") or factor),
    ):
        _check(needed, limit, name, f"{_LOWER}, or raise {name}")
    if conf.get("spark.executor.memoryOverhead") or not str(engine.spark.sparkContext.master).startswith(
        "spark:"
    ):
        # YARN and Kubernetes end an executor whose processes pass the sum of these.
        allowed = size("spark.executor.memory", "1g") + size("spark.executor.pyspark.memory", "0")
        allowed += size("spark.executor.memoryOverhead", f"{max(384, allowed * 4 // 10 >> 20)}m")
        tasks = int(conf.get("spark.executor.cores") or 1) // int(conf.get("spark.task.cpus") or 1)
        needed = sizing.JVM_BYTES + tasks * sizing.task_bytes(words, 0, engine.cores, settings)
        _check(needed, allowed, "an executor's memory", f"{_LOWER}, or raise spark.executor.memoryOverhead")


def _check(needed: int, limit: int, what: str, cure: str) -> None:
    if needed > limit:
        raise InputError(
            f"The fit needs {needed / 2**30:.2f} GiB of {what}, which is {limit / 2**30:.2f} GiB. {cure}."
        )
