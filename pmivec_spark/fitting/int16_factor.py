"""A factor, or table of vectors, in 16 bits.

That halves the bytes to send and to fetch, and allows products in whole numbers.
Each row is scaled to one length and rounded. For example, (0.3, −0.4) has the length 0.5, so it becomes the
codes (19200, −25600) and the unit 0.5 / 32000. That keeps about four digits.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import dots, strides

# Every row of codes has this length, so the inner product of two rows fits in 32 bits.
CODE_LENGTH = 32_000
# A shorter row is taken to have this length, since the square of less would underflow.
MIN_LENGTH = 1e-15
# Work on a whole factor goes this many rows at a time, so that its temporaries stay in cache.
ROWS_AT_ONCE = 1024

_ALL_ROWS = slice(None)


class Int16Factor(NamedTuple):
    """Row i is `codes[i] * units[i]`. Each row is rounded alone, and so is the same in any block."""

    codes: np.ndarray
    units: np.ndarray

    @classmethod
    def empty(cls, row_count: int, dim: int) -> "Int16Factor":
        return cls(np.empty((row_count, dim), np.int16), np.empty(row_count, np.float32))

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Int16Factor":
        factor = cls.empty(*matrix.shape)
        for span in strides(len(matrix), ROWS_AT_ONCE):
            rows = matrix[span]
            lengths = np.sqrt(dots(rows, rows))
            units = np.maximum(lengths, MIN_LENGTH) / CODE_LENGTH
            # A row that is not finite gets meaningless codes, but its unit still shows the fault.
            with np.errstate(invalid="ignore"):
                factor.codes[span] = np.rint(rows * (1 / units)[:, None])
            factor.units[span] = units
        return factor

    @property
    def row_count(self) -> int:
        return len(self.units)

    @property
    def width(self) -> int:
        return self.codes.shape[1]

    def take(self, places: np.ndarray) -> "Int16Factor":
        return Int16Factor(self.codes.take(places, axis=0), self.units.take(places))

    def followed_by(self, other: "Int16Factor") -> "Int16Factor":
        return Int16Factor(
            np.concatenate([self.codes, other.codes]), np.concatenate([self.units, other.units])
        )

    def put(self, places: np.ndarray | slice, rows: "Int16Factor") -> None:
        """Overwrite the rows at these places."""
        # Numpy copies a row many times faster as one opaque value than as its numbers.
        whole_row = f"V{self.codes.strides[0]}"
        self.codes.view(whole_row)[places, 0] = rows.codes.view(whole_row)[:, 0]
        self.units[places] = rows.units

    def rows(self, places: np.ndarray | slice = _ALL_ROWS) -> np.ndarray:
        """The rows at these places, in float32."""
        codes = self.codes[places] if isinstance(places, slice) else self.codes.take(places, axis=0)
        rows = codes.astype(np.float32)
        rows *= self.units[places][:, None]
        return rows
