"""Estimates of the memory that a run needs, and the refusal of a fit that cannot have it."""

from contextlib import suppress
from pathlib import Path

import psutil

from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs import BUFFERED_PAIRS
from pmivec_spark.errors import InputError
from pmivec_spark.fitting.als_state import KEPT
from pmivec_spark.fitting.block_sizes import fit_blocks
from pmivec_spark.spark import sizing
from pmivec_spark.spark.resources import Resources

# Estimates of resident sizes. benchmarks/scale.py checks their total against real runs.
PYTHON_BYTES = 170 << 20  # with numpy, Arrow and pyspark imported
JVM_BYTES = 450 << 20  # in local mode
WORD_BYTES = 80
COUNTING_BYTES = 25  # for each buffered pair
PACKING_BYTES = 24  # for each entry of a block

_LOWER = "Lower --core-words or --dim"


def factor_bytes(words: int, settings: Settings) -> int:
    """One factor of the core in 16 bits: what a pass sends to each executor, and gets back from all."""
    return min(words, settings.fit.core_words) * (2 * settings.fit.dim + 4)


def driver_bytes(words: int, settings: Settings) -> int:
    """The driver's Python at its peak, in the fit: the factors kept, and a new one twice in transit."""
    return PYTHON_BYTES + (KEPT + 3) * factor_bytes(words, settings) + WORD_BYTES * words


def task_bytes(words: int, pairs: int, slots: int, settings: Settings) -> int:
    """A Python worker at its peak, which is in the counting, the packing or a pass."""
    entries = (
        2 * pairs // fit_blocks(pairs, min(words, settings.fit.core_words), settings.run.partitions, slots)
    )
    counting = COUNTING_BYTES * min(BUFFERED_PAIRS, 3 * pairs // slots)
    solving = 12 * entries + KEPT * factor_bytes(words, settings)
    return PYTHON_BYTES + WORD_BYTES * words + max(counting, PACKING_BYTES * entries, solving)


def local_bytes(words: int, pairs: int, slots: int, settings: Settings) -> int:
    """All of a local run's processes together. A small job leaves most slots without a worker."""
    workers = min(slots, sizing.tasks(2 * pairs, sizing.BLOCK_ENTRIES, slots))
    return JVM_BYTES + driver_bytes(words, settings) + workers * task_bytes(words, pairs, slots, settings)


def machine_bytes() -> int:
    """This machine's memory, or this container's."""
    limit = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def check_fits(resources: Resources, words: int, settings: Settings) -> None:
    """Only what is certain to fail is refused. `pmivec plan` gives settings with room to spare."""
    factor, size = factor_bytes(words, settings), resources.size
    on_machine = local_bytes(words, 0, 1, settings) if resources.local else driver_bytes(words, settings)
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
        needed = JVM_BYTES + task_bytes(words, 0, 1, settings)
        _check(needed, allowed, "an executor's memory", f"{_LOWER}, or raise spark.executor.memoryOverhead")


def _check(needed: int, limit: int, what: str, cure: str) -> None:
    if needed > limit:
        raise InputError(
            f"The fit needs {needed / 2**30:.2f} GiB of {what}, which is {limit / 2**30:.2f} GiB. {cure}."
        )
