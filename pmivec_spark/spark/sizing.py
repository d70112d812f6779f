"""How many tasks a stage has.

The work decides: a task is never larger than memory allows, nor so small that starting it takes
longer than running it. Only between those bounds do the cluster's slots count.
"""

import math

import numpy as np

from pmivec_spark.arrays import offsets_of

# The least and the most that one task is given.
INPUT_BYTES = (1 << 20, 128 << 20)
SHARD_EVENTS = (200_000, 2_000_000)
SHARD_PAIRS = (500_000, 10_000_000)
BLOCK_ENTRIES = (1_000_000, 16_000_000)
SPREAD_FROM_BYTES = 4 << 20  # a smaller file is tokenized sooner than it could be spread
MAX_PARTITIONS = 65_535
_STARTS_IN_THE_LEAST_TASK = 20  # the smallest task's time, over the driver's time to start one
_FREQUENCY_BANDS = 200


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


def runs(entries: np.ndarray, most_words: float, partitions: int | None, slots: int) -> np.ndarray:
    each = BLOCK_ENTRIES[1] / most_words
    before = offsets_of(np.ceil(entries + each).astype(np.int64))
    count = (
        max(partitions, math.ceil(before[-1] / BLOCK_ENTRIES[1]))
        if partitions
        else tasks(before[-1], BLOCK_ENTRIES, slots)
    )
    return np.unique(before[:-1] // (before[-1] / count), return_inverse=True)[1]
