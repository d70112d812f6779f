"""How many partitions the work needs, so that a task's memory does not grow with the corpus."""

import math

import numpy as np

from .kernels.arrays import offsets_of

SHARD_PAIRS = 6_000_000
BLOCK_ENTRIES = 16_000_000
TAIL_BLOCK_NUMBERS = 8_000_000  # of a folded block's vectors
SMALLEST_TASK = 50_000  # pairs; below it, starting a task takes longer than its work
MAX_PARTITIONS = 65_535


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
