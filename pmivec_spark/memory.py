"""Estimates of the memory that a run needs, and the refusal of a fit that cannot have it.

`pmivec plan` shows the estimates. They are resident sizes in bytes, for a vocabulary of `words` words with
`pairs` distinct pairs, where `slots` tasks run at once. benchmarks/scale.py checks them against real runs.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs import BUFFERED_PAIRS
from pmivec_spark.errors import InputError
from pmivec_spark.fitting import block_sizes
from pmivec_spark.spark import sizing
from pmivec_spark.spark.resources import Resources

_MIB = 2**20
_GIB = 2**30

# These are a Python process with numpy, Arrow and pyspark imported, and the JVM in local mode.
PYTHON_BYTES = 170 * _MIB
JVM_BYTES = 450 * _MIB
# The driver and each task hold this much for each word of the vocabulary.
DRIVER_WORD_BYTES = 140
WORD_BYTES = 80
# A task that counts holds this much for each pair in its buffer.
COUNTING_BYTES = 25
# A task holds this much for each entry of a block, while it builds the block and while it solves it.
PACKING_BYTES = 28
SOLVING_BYTES = 16
# The driver holds the core's rows of two passes and of the next, the last twice more as they arrive.
_DRIVER_COPIES = 5

# Spark's default overhead for an executor of a Python job on Kubernetes is 40%, and at least 384 MiB.
_OVERHEAD_FACTOR = "0.4"
_MIN_OVERHEAD = "384m"

_SMALLER_FIT = "Lower --core-words or --dim"


def row_bytes(settings: Settings) -> int:
    """A stored row has a code of 2 bytes for each dimension and one more, and a unit of 4."""
    return 2 * (settings.fit.dim + 1) + 4


def broadcast_bytes(words: int, settings: Settings) -> int:
    """The core's rows: what a pass sends to each executor, and gets back from all."""
    return min(words, settings.fit.core_words) * row_bytes(settings)


def driver_bytes(words: int, settings: Settings) -> int:
    """The driver's Python process at its peak."""
    return PYTHON_BYTES + DRIVER_WORD_BYTES * words + _DRIVER_COPIES * broadcast_bytes(words, settings)


def task_bytes(words: int, pairs: int, slots: int, settings: Settings) -> int:
    """A Python worker at its peak, which is in the counting, in building a block or in a pass."""
    partitions = settings.run.partitions
    tasks = block_sizes.task_count(words, settings.fit.core_words, pairs, settings.fit.dim, partitions, slots)
    block_entries = 2 * pairs // block_sizes.core_block_count(2 * pairs, words, words, partitions, tasks)
    # A buffer holds pairs before their repeats are summed, taken here as three for each distinct one.
    buffered_pairs = min(BUFFERED_PAIRS, 3 * pairs // slots)
    # A task has the core's last two rows, its own share of the tail's older ones, and the newest that it
    # names.
    tail_words = max(words - settings.fit.core_words, 0)
    named_words = min(tail_words, (tail_words + 2 * pairs) // tasks)
    rows = 2 * broadcast_bytes(words, settings) + (tail_words // tasks + named_words) * row_bytes(settings)

    counting = COUNTING_BYTES * buffered_pairs
    packing = PACKING_BYTES * block_entries
    solving = SOLVING_BYTES * block_entries + rows
    return PYTHON_BYTES + WORD_BYTES * words + max(counting, packing, solving)


def local_bytes(words: int, pairs: int, slots: int, settings: Settings) -> int:
    """All of a local run's processes together. A small job leaves most slots without a worker."""
    workers = min(slots, sizing.task_count(2 * pairs, sizing.BLOCK_ENTRIES, slots))
    return JVM_BYTES + driver_bytes(words, settings) + workers * task_bytes(words, pairs, slots, settings)


def machine_bytes() -> int:
    """This machine's memory, or this container's if that is less."""
    limit = psutil.virtual_memory().total
    # The file is missing outside a container, and says "max" in one without a limit.
    with suppress(OSError, ValueError):
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def check_memory(resources: Resources, words: int, settings: Settings) -> None:
    """Refuse a fit whose words alone would fill the memory. `pmivec plan` gives settings with room to spare.

    The pairs may not be counted yet, so the estimate leaves them out.
    """
    if resources.is_connect:
        # Connect cannot route a tail, so every row goes through the driver.
        settings = replace(settings, fit=replace(settings.fit, core_words=max(words, 2)))
    if resources.is_local:
        needed = local_bytes(words, pairs=0, slots=1, settings=settings)
    else:
        needed = driver_bytes(words, settings)
    _check(needed, machine_bytes(), "this machine's memory", _SMALLER_FIT)
    if not (resources.is_connect or resources.is_local):
        _check_driver_jvm(resources, broadcast_bytes(words, settings))
        _check_executor(resources, task_bytes(words, pairs=0, slots=1, settings=settings))


def _check_driver_jvm(resources: Resources, core: int) -> None:
    """A pass's result, the core's rows, goes through the driver's JVM, which needs room for copies of it."""
    heap_setting = "spark.driver.memory"
    heap = resources.size_in_bytes(heap_setting, "1g")
    _check(3 * core, heap, heap_setting, f"{_SMALLER_FIT}, or raise {heap_setting}")

    result_setting = "spark.driver.maxResultSize"
    result_limit = resources.size_in_bytes(result_setting, "1g", unit="b")
    # To Spark, 0 or less means no limit.
    if result_limit > 0:
        _check(core, result_limit, result_setting, f"{_SMALLER_FIT}, or raise {result_setting}")


def _check_executor(resources: Resources, task: int) -> None:
    """YARN and Kubernetes end an executor whose processes pass the sum of its three memory settings."""
    overhead_setting = "spark.executor.memoryOverhead"
    is_standalone = resources.master.startswith(("spark:", "local"))
    if is_standalone and overhead_setting not in resources.conf:
        return
    limit = resources.size_in_bytes("spark.executor.memory", "1g")
    limit += resources.size_in_bytes("spark.executor.pyspark.memory", "0")
    overhead_factor = resources.fraction("spark.executor.memoryOverheadFactor", _OVERHEAD_FACTOR)
    least_overhead = resources.size_in_bytes("spark.executor.minMemoryOverhead", _MIN_OVERHEAD)
    default_overhead_mib = max(least_overhead, int(limit * overhead_factor)) // _MIB
    limit += resources.size_in_bytes(overhead_setting, f"{default_overhead_mib}m")
    cure = f"{_SMALLER_FIT}, or raise {overhead_setting} or --partitions"
    _check(JVM_BYTES + task, limit, "an executor's memory", cure)


def _check(needed: int, limit: int, what: str, cure: str) -> None:
    if needed > limit:
        raise InputError(
            f"The fit needs {needed / _GIB:.2f} GiB of {what}, which is {limit / _GIB:.2f} GiB. {cure}."
        )
