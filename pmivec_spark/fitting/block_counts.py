"""The counts of a few pairs, worked back from a block's targets.

Spelling needs the counts of words that look alike. The blocks are already on the executors, and asking them
is cheaper than reading all the pairs again.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.objective import Objective


class WantedPairs(NamedTuple):
    """Pairs of one of a block's words with one of its columns, and each pair's two values of r_i / √N."""

    words: np.ndarray
    columns: np.ndarray
    word_sqrt_expected: np.ndarray
    column_sqrt_expected: np.ndarray


def look_up_counts(block: Block, pairs: WantedPairs, objective: Objective) -> np.ndarray:
    """The count of each pair, which is 0 for one that was not seen."""
    entries = _find_entries(block, pairs.words, pairs.columns)
    is_seen = entries >= 0
    target = block.targets[entries[is_seen]]
    expected = pairs.word_sqrt_expected[is_seen] * pairs.column_sqrt_expected[is_seen]
    counts = np.zeros(len(pairs.words), np.float32)
    counts[is_seen] = np.maximum(objective.count_for_target(target, expected), 0)
    return counts


def _find_entries(block: Block, words: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The place of each pair among the block's entries, or -1.

    It is a binary search in all the pairs' rows at once. `np.searchsorted` could do that only with a key
    for every entry of the block, which would take half as much memory again as the entries do.
    """
    rows_by_id = np.argsort(block.words)
    rows = rows_by_id[np.searchsorted(block.words, words, sorter=rows_by_id)]
    places = block.offsets[rows]
    ends = block.offsets[rows + 1]

    # Each place moves on by halving jumps, as long as it does not pass the column that it is looking for.
    longest_row = int((ends - places).max(initial=0))
    for power in reversed(range(longest_row.bit_length())):
        ahead = places + 2**power
        may_jump = (ahead < ends) & (block.columns.take(ahead, mode="clip") <= columns)
        places = np.where(may_jump, ahead, places)

    is_found = places < ends
    is_found[is_found] = block.columns[places[is_found]] == columns[is_found]
    return np.where(is_found, places, -1)
