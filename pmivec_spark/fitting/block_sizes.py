"""How many blocks the rows of the loss are divided into.

`partitions` is the user's --partitions, if given, and `slots` is how many tasks can run at once.
"""

import math

import numpy as np

from pmivec_spark.fitting.entry_format import EntryFormat
from pmivec_spark.spark import sizing

# A block of the tail has at most about this many numbers in its words' vectors, which is 32 MB.
TAIL_BLOCK_NUMBERS = 8_000_000


def core_block_count(pairs: int, words: int, partitions: int | None, slots: int) -> int:
    """The number of blocks for a core of this many pairs and words."""
    entry_count = 2 * pairs
    wanted = partitions or sizing.task_count(entry_count, sizing.BLOCK_ENTRIES, slots)
    fewest = math.ceil(words / EntryFormat(words).max_rows)
    return min(max(wanted, fewest), words)


def assign_tail_blocks(
    entries: np.ndarray, dim: int, columns: int, partitions: int | None, slots: int
) -> np.ndarray:
    """A block for each word, given how many entries each has, for solving the tail or folding in.

    The blocks are unbroken runs of words with equal work, so that their results can be appended in order.
    """
    # The runs are cut by work and not by words, so half of an entry's room for rows is left as a margin.
    max_words = min(TAIL_BLOCK_NUMBERS / dim, EntryFormat(columns).max_rows / 2)
    return sizing.assign_blocks(entries, max_words, partitions, slots)
