"""Partitions enough that a task's memory does not grow with the corpus, and what that memory is."""

import math

import numpy as np

from .config import Settings
from .kernels.arrays import offsets_of
from .kernels.pairs import BUFFERED_PAIRS

SHARD_PAIRS = 6_000_000
BLOCK_ENTRIES = 16_000_000
TAIL_BLOCK_NUMBERS = 8_000_000  # of a folded block's vectors
SMALLEST_TASK = 50_000  # pairs; below it, starting a task takes longer than its work
MAX_PARTITIONS = 65_535

# Estimates of resident sizes. benchmarks/scale.py checks their total against real runs.
PYTHON_BYTES = 170 << 20  # with numpy, Arrow and pyspark imported
JVM_BYTES = 450 << 20  # in local mode
DRIVER_FACTORS = 10  # copies of a factor: two, their changes, hints, and a pass's temporaries
WORD_BYTES = 80
COUNTING_BYTES = 50  # for each buffered pair
PACKING_BYTES = 48  # for each entry of a block


def _partitions(size: float, each: int, cores: int) -> int:
    """Whole waves of tasks, so that no core idles through a last short one."""
    waves = math.ceil(size / each / cores)
    return max(1, min(waves * cores, math.ceil(size / SMALLEST_TASK), MAX_PARTITIONS))


def pair_shards(pair_events: int, words: int, cores: int) -> int:
    # Text repeats itself: about one in four of its pairs is new, and fewer as it grows.
    return _partitions(min(pair_events / 4, words * words / 2), SHARD_PAIRS, cores)


def fit_blocks(pairs: int, cores: int) -> int:
    return _partitions(2 * pairs, BLOCK_ENTRIES, cores)


def tail_blocks(entries: np.ndarray, dim: int, cores: int) -> np.ndarray:
    """A block for each word, in unbroken runs of equal work, so that results can be appended in order."""
    work = np.ceil(entries + dim * BLOCK_ENTRIES / TAIL_BLOCK_NUMBERS).astype(np.int64)
    before = offsets_of(work)
    share = before[-1] / _partitions(before[-1], BLOCK_ENTRIES, cores)
    return np.unique(before[:-1] // share, return_inverse=True)[1]


def core_bytes(words: int, settings: Settings) -> int:
    """One factor of the core."""
    return 4 * min(words, settings.core_words) * settings.dim


def step_bytes(words: int, settings: Settings) -> int:
    """What a pass sends to every executor: the start, the hints, and the fixed factor in 16 bits."""
    return 5 * core_bytes(words, settings) // 2


def driver_bytes(words: int, settings: Settings) -> int:
    """The driver's Python at its peak, in the fit."""
    return PYTHON_BYTES + DRIVER_FACTORS * core_bytes(words, settings) + WORD_BYTES * words


def task_bytes(words: int, pairs: int, cores: int, settings: Settings) -> int:
    """A Python worker at its peak, which is in the counting, the packing or a pass."""
    entries = 2 * pairs // (settings.partitions or fit_blocks(pairs, cores))
    counting = COUNTING_BYTES * min(BUFFERED_PAIRS, 3 * pairs // cores)
    solving = 12 * entries + step_bytes(words, settings) + core_bytes(words, settings)
    return PYTHON_BYTES + WORD_BYTES * words + max(counting, PACKING_BYTES * entries, solving)


def local_bytes(words: int, pairs: int, cores: int, settings: Settings) -> int:
    """All of a local run's processes together. The driver and the workers peak at different times."""
    idle = JVM_BYTES + 2 * PYTHON_BYTES + cores * task_bytes(words, pairs, cores, settings)
    return max(
        idle,
        JVM_BYTES + driver_bytes(words, settings) + cores * (PYTHON_BYTES + step_bytes(words, settings)),
    )
