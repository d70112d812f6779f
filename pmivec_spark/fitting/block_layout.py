"""The layout of the loss: which block has each word's row, and which rows are held still.

Every word is both a row and a column. The core's words are dealt out to their blocks in turn, which gives
each the same work. The tail's blocks follow, and are runs of consecutive ids.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import offsets_of
from pmivec_spark.fitting.entry_format import EntryFormat
from pmivec_spark.fitting.objective import Objective


class Layout(NamedTuple):
    """Where each word's entries go."""

    objective: Objective
    # These four are by word id. A word that is held still needs no entries, and has the destination -1.
    destination: np.ndarray
    row_of: np.ndarray
    sqrt_expected: np.ndarray  # r_i / √N
    unseen_weight: np.ndarray  # a_i
    unseen_weight_sum: float
    # These are all the ids, by block and then by id, and the place where each block's ids begin.
    row_words: np.ndarray
    block_offsets: np.ndarray

    @classmethod
    def of(
        cls,
        block_of: np.ndarray,
        sqrt_expected: np.ndarray,
        objective: Objective,
        is_held: np.ndarray | None = None,
    ) -> "Layout":
        destination = block_of.astype(np.int32)
        row_words = np.argsort(destination, kind="stable").astype(np.int32)
        block_sizes = np.bincount(destination)
        block_offsets = offsets_of(block_sizes)
        row_of = np.empty(len(row_words), np.int32)
        row_of[row_words] = np.arange(len(row_words)) - block_offsets[:-1].repeat(block_sizes)
        if is_held is not None:
            destination[is_held] = -1

        unseen_weight = objective.unseen_weight(sqrt_expected)
        return cls(
            objective=objective,
            destination=destination,
            row_of=row_of,
            sqrt_expected=sqrt_expected,
            unseen_weight=unseen_weight,
            unseen_weight_sum=float(unseen_weight.sum(dtype=np.float64)),
            row_words=row_words,
            block_offsets=block_offsets,
        )

    @property
    def block_count(self) -> int:
        return len(self.block_offsets) - 1

    @property
    def entry_format(self) -> EntryFormat:
        return EntryFormat(len(self.row_words))

    def words_in(self, block: int) -> np.ndarray:
        """The ids of a block's rows, in ascending order."""
        return self.row_words[self.block_offsets[block] : self.block_offsets[block + 1]]
