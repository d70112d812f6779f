"""How an entry travels to its block. An entry is one direction of a seen pair, and takes 64 bits:

    | row in the block | column                        | count   |
      the bits left      as many as the columns need     26 bits

For example, 100,000 columns need 17 bits, which leaves 21 for the row. Sorting entries as numbers sorts them
by row, and then by column.

The count is a float32 without its sign and its last 5 bits, which leaves over five digits.
"""

from typing import NamedTuple

import numpy as np

_ENTRY_BITS = 64
_COUNT_BITS = 26
_DROPPED_COUNT_BITS = 5


def encode_counts(counts: np.ndarray) -> np.ndarray:
    """The 26 bits of each count, rounded to the nearest."""
    bits = counts.astype(np.float32).view(np.int32)
    half_of_last_place = 1 << (_DROPPED_COUNT_BITS - 1)
    return (bits + half_of_last_place) >> _DROPPED_COUNT_BITS


def _low_bits(numbers: np.ndarray, width: int) -> np.ndarray:
    return numbers & ((1 << width) - 1)


class EntryFormat(NamedTuple):
    """The format for a loss with this many columns."""

    column_count: int

    @property
    def _row_shift(self) -> int:
        return self.column_count.bit_length() + _COUNT_BITS

    @property
    def max_rows(self) -> int:
        """The most rows that a block can hold, given the bits left in an entry."""
        return 1 << (_ENTRY_BITS - self._row_shift)

    def pack(self, rows: np.ndarray, columns: np.ndarray, encoded_counts: np.ndarray) -> np.ndarray:
        row_bits = rows.astype(np.int64) << self._row_shift
        column_bits = columns.astype(np.int64) << _COUNT_BITS
        return (row_bits | column_bits | encoded_counts).view(np.uint64)

    def row_starts(self, sorted_entries: np.ndarray, row_count: int) -> np.ndarray:
        """The place at which each row's entries begin."""
        lowest_entries = np.arange(row_count, dtype=np.uint64) << np.uint64(self._row_shift)
        return np.searchsorted(sorted_entries, lowest_entries)

    def columns_and_counts(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        without_rows = _low_bits(entries.view(np.int64), self._row_shift)
        columns = without_rows >> _COUNT_BITS
        encoded_counts = _low_bits(without_rows.astype(np.int32), _COUNT_BITS)
        counts = (encoded_counts << _DROPPED_COUNT_BITS).view(np.float32)
        return columns, counts
