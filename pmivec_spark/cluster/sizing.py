"""How many tasks a stage has, and how much memory they need.

The work decides: a task is never larger than memory allows, nor so small that starting it takes
longer than running it. Only between those bounds do the cluster's slots count.
"""

import math

import numpy as np

from ..config import Settings
from ..kernels.arrays import offsets_of
from ..kernels.counting.pairs import BUFFERED_PAIRS
from ..kernels.fitting.alternation import KEPT
from ..kernels.fitting.blocks import most_rows

# The least and the most that one task is given.
INPUT_BYTES = (1 << 20, 128 << 20)
SHARD_EVENTS = (200_000, 2_000_000)
SHARD_PAIRS = (500_000, 10_000_000)
BLOCK_ENTRIES = (1_000_000, 16_000_000)
SPREAD_FROM_BYTES = 4 << 20  # a smaller file is tokenized sooner than it could be spread
TAIL_BLOCK_NUMBERS = 8_000_000  # of a folded block's vectors
MAX_PARTITIONS = 65_535
_STARTS_IN_THE_LEAST_TASK = 20  # the smallest task's time, over the driver's time to start one
_FREQUENCY_BANDS = 200

# Estimates of resident sizes. benchmarks/scale.py checks their total against real runs.
PYTHON_BYTES = 170 << 20  # with numpy, Arrow and pyspark imported
JVM_BYTES = 450 << 20  # in local mode
WORD_BYTES = 80
COUNTING_BYTES = 25  # for each buffered pair
PACKING_BYTES = 24  # for each entry of a block


def tasks(work: float, bounds: tuple[int, int], slots: int) -> int:
    """Whole waves, so that no slot idles through a last short one."""
    least, most = bounds
    # The driver starts tasks one by one, so past this many it loses more time than they save.
    slots = min(slots, math.ceil(math.sqrt(_STARTS_IN_THE_LEAST_TASK * work / least)) or 1)
    return max(1, min(math.ceil(work / most / slots) * slots, math.ceil(work / least), MAX_PARTITIONS))


def distinct_pairs(word_counts: np.ndarray, pair_events: int) -> float:
    """As many as there would be if words met by chance. Real data repeats itself more, and has fewer."""
    band = (np.log(word_counts) * (_FREQUENCY_BANDS / math.log(word_counts.max() + 1))).astype(int)
    words = np.bincount(band)
    share = np.bincount(band, word_counts / word_counts.sum(dtype=float)) / np.maximum(words, 1)
    return float(words @ -np.expm1(-2.0 * pair_events * np.outer(share, share)) @ words / 2)


def pair_shards(word_counts: np.ndarray, pair_events: int, slots: int, detailed: bool = False) -> int:
    return tasks(distinct_pairs(word_counts, pair_events) * (1 + detailed), SHARD_PAIRS, slots)


def fit_blocks(pairs: int, words: int, partitions: int | None, slots: int) -> int:
    wanted = partitions or tasks(2 * pairs, BLOCK_ENTRIES, slots)
    return min(max(wanted, math.ceil(words / most_rows(words))), words)


def tail_blocks(
    entries: np.ndarray, dim: int, columns: int, partitions: int | None, slots: int
) -> np.ndarray:
    """A block for each word, in unbroken runs of equal work, so that results can be appended in order."""
    most = min(TAIL_BLOCK_NUMBERS / dim, most_rows(columns) / 2)
    return runs(entries, most, partitions, slots)


def runs(entries: np.ndarray, most_words: float, partitions: int | None, slots: int) -> np.ndarray:
    each = BLOCK_ENTRIES[1] / most_words
    before = offsets_of(np.ceil(entries + each).astype(np.int64))
    count = (
        max(partitions, math.ceil(before[-1] / BLOCK_ENTRIES[1]))
        if partitions
        else tasks(before[-1], BLOCK_ENTRIES, slots)
    )
    return np.unique(before[:-1] // (before[-1] / count), return_inverse=True)[1]


def factor_bytes(words: int, settings: Settings) -> int:
    """One factor of the core in 16 bits: what a pass sends to each executor, and gets back from all."""
    return min(words, settings.core_words) * (2 * settings.dim + 4)


def driver_bytes(words: int, settings: Settings) -> int:
    """The driver's Python at its peak, in the fit: the factors kept, and a new one twice in transit."""
    return PYTHON_BYTES + (KEPT + 3) * factor_bytes(words, settings) + WORD_BYTES * words


def task_bytes(words: int, pairs: int, slots: int, settings: Settings) -> int:
    """A Python worker at its peak, which is in the counting, the packing or a pass."""
    entries = 2 * pairs // fit_blocks(pairs, min(words, settings.core_words), settings.partitions, slots)
    counting = COUNTING_BYTES * min(BUFFERED_PAIRS, 3 * pairs // slots)
    solving = 12 * entries + KEPT * factor_bytes(words, settings)
    return PYTHON_BYTES + WORD_BYTES * words + max(counting, PACKING_BYTES * entries, solving)


def local_bytes(words: int, pairs: int, slots: int, settings: Settings) -> int:
    """All of a local run's processes together. A small job leaves most slots without a worker."""
    workers = min(slots, tasks(2 * pairs, BLOCK_ENTRIES, slots))
    return JVM_BYTES + driver_bytes(words, settings) + workers * task_bytes(words, pairs, slots, settings)
