"""How the rows of the loss are divided into blocks, and the blocks among tasks.

`partitions` is the user's --partitions, if given, and `slots` is how many tasks can run at once.
"""

import math

import numpy as np

from pmivec_spark.fitting.entry_format import EntryFormat
from pmivec_spark.spark import sizing

# A block of the tail has at most about this many numbers in its words' vectors, which is 32 MB.
TAIL_BLOCK_NUMBERS = 8_000_000
# All the blocks of one task have at most about this many, which is 256 MB in 16 bits.
TASK_NUMBERS = 128_000_000


def task_count(words: int, core_size: int, pairs: int, dim: int, partitions: int | None, slots: int) -> int:
    """The most tasks that a pass has. They come in one wave, unless their vectors would be too large."""
    # With a tail, a pass starts each task twice: once to send its rows, and once to solve.
    starts_per_task = 2 if words > core_size else 1
    least_entries, _ = sizing.BLOCK_ENTRIES
    wave_size = min(slots, sizing.useful_slots(2 * pairs, starts_per_task * least_entries))
    waves = math.ceil(words * dim / TASK_NUMBERS / wave_size)
    return partitions or max(waves, 1) * wave_size


def core_block_count(entries: int, core_size: int, words: int, partitions: int | None, tasks: int) -> int:
    """The number of blocks for a core whose rows have this many entries, in a vocabulary of `words`."""
    wanted = partitions or sizing.task_count(entries, sizing.BLOCK_ENTRIES, tasks)
    fewest = math.ceil(core_size / EntryFormat(words).max_rows)
    return min(max(wanted, fewest), core_size)


def assign_tail_blocks(
    entries: np.ndarray, dim: int, words: int, partitions: int | None, tasks: int
) -> np.ndarray:
    """A block for each word of the tail, given how many entries each has. They are runs of equal work."""
    # The runs are cut by work and not by words, so half of an entry's room for rows is left as a margin.
    max_words = min(TAIL_BLOCK_NUMBERS / dim, EntryFormat(words).max_rows / 2)
    return sizing.assign_blocks(entries, max_words, partitions, tasks)
