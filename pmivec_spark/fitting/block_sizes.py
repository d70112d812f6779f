"""How many blocks the rows of the loss are divided into."""

import math

import numpy as np

from pmivec_spark.fitting.blocks import most_rows
from pmivec_spark.spark import sizing

TAIL_BLOCK_NUMBERS = 8_000_000  # of a folded block's vectors


def fit_blocks(pairs: int, words: int, partitions: int | None, slots: int) -> int:
    wanted = partitions or sizing.tasks(2 * pairs, sizing.BLOCK_ENTRIES, slots)
    return min(max(wanted, math.ceil(words / most_rows(words))), words)


def tail_blocks(
    entries: np.ndarray, dim: int, columns: int, partitions: int | None, slots: int
) -> np.ndarray:
    """A block for each word, in unbroken runs of equal work, so that results can be appended in order."""
    most = min(TAIL_BLOCK_NUMBERS / dim, most_rows(columns) / 2)
    return sizing.runs(entries, most, partitions, slots)
