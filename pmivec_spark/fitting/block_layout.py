"""The layout of the loss: which words are its rows, in which blocks, and which words are its columns.

The rows are the words to be solved, and the columns are the words that they are solved against. In the
core's passes both are the core. In a fold-in the rows are the new words, and the columns the known ones.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import offsets_of
from pmivec_spark.fitting.entry_format import EntryFormat

# A word's roles are the sum of these two bits.
_IS_COLUMN = 1
_IS_ROW = 2


class Layout(NamedTuple):
    """Where each word's entries go."""

    # These three are by word id, with -1 for a word that is not a row, or not a column.
    block_of: np.ndarray
    row_of: np.ndarray
    column_of: np.ndarray
    roles: np.ndarray
    # These are r_i / √N by word id, and the same by column.
    sqrt_expected: np.ndarray
    column_sqrt_expected: np.ndarray
    # These are the ids of the rows, by block and then by id, and the place where each block's ids begin.
    row_words: np.ndarray
    block_offsets: np.ndarray

    @classmethod
    def of(
        cls, rows: np.ndarray, blocks: np.ndarray, columns: np.ndarray, sqrt_expected: np.ndarray
    ) -> "Layout":
        """`rows` are ascending word ids, and `blocks` has a block for each. `columns` are word ids too."""
        word_count = len(sqrt_expected)
        block_of = np.full(word_count, -1, np.int32)
        block_of[rows] = blocks
        column_of = np.full(word_count, -1, np.int32)
        column_of[columns] = np.arange(len(columns))

        row_words = rows[np.argsort(blocks, kind="stable")].astype(np.int32)
        block_offsets = offsets_of(np.bincount(blocks))
        row_of = np.full(word_count, -1, np.int32)
        row_of[row_words] = np.arange(len(row_words)) - block_offsets[block_of[row_words]]

        roles = np.zeros(word_count, np.uint8)
        roles[rows] += _IS_ROW
        roles[columns] += _IS_COLUMN
        return cls(
            block_of=block_of,
            row_of=row_of,
            column_of=column_of,
            roles=roles,
            sqrt_expected=sqrt_expected,
            column_sqrt_expected=sqrt_expected[columns],
            row_words=row_words,
            block_offsets=block_offsets,
        )

    @property
    def block_count(self) -> int:
        return len(self.block_offsets) - 1

    @property
    def entry_format(self) -> EntryFormat:
        return EntryFormat(len(self.column_sqrt_expected))

    @property
    def has_few_rows(self) -> bool:
        """Whether most words are not rows, so that most pairs may be of no use."""
        return len(self.row_words) < len(self.sqrt_expected) / 2

    def words_in(self, block: int) -> np.ndarray:
        """The ids of a block's rows, in ascending order."""
        return self.row_words[self.block_offsets[block] : self.block_offsets[block + 1]]

    def places_of_needed_pairs(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The places of the pairs in which one word is a row and the other a column."""
        roles_of_a = self.roles.take(a)
        roles_of_b = self.roles.take(b)
        return np.flatnonzero(
            _row_meets_column(roles_of_a, roles_of_b) | _row_meets_column(roles_of_b, roles_of_a)
        )

    def destinations(self, words: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The block for each entry, or -1 if its word is not a row or its column is -1."""
        # Shifting out all but the sign gives 0 for a column and -1, which has every bit set, for none.
        return self.block_of.take(words) | (columns >> 31)


def _row_meets_column(roles: np.ndarray, partner_roles: np.ndarray) -> np.ndarray:
    """Nonzero where the first word is a row and its partner is a column.

    The shift moves `_IS_ROW` onto `_IS_COLUMN`. One table of roles needs half the look-ups of two masks.
    """
    return (roles >> 1) & partner_roles
