"""Factors in 16 bits: half the bytes to send and to gather, and products in whole numbers."""

from typing import Any, NamedTuple

import numpy as np

from pmivec_spark.arrays import dots, strides

# Every row of codes has this length, so the inner product of two rows fits in 32 bits.
LENGTH = 32_000
SHORTEST = 1e-15  # the square of a shorter length would underflow


class Int16Factor(NamedTuple):
    """Row i is `codes[i] * units[i]`. Each is rounded alone, and so the same in any block."""

    codes: np.ndarray
    units: np.ndarray

    @classmethod
    def empty(cls, rows: int, dim: int) -> "Int16Factor":
        return cls(np.empty((rows, dim), np.int16), np.empty(rows, np.float32))

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Int16Factor":
        rounded = cls.empty(*matrix.shape)
        for span in strides(len(matrix), 1024):
            rows = matrix[span]
            units = np.maximum(np.sqrt(dots(rows, rows)), SHORTEST) / LENGTH
            with np.errstate(invalid="ignore"):  # a value that is not finite stays so in its unit
                rounded.codes[span] = np.rint(rows * (1 / units)[:, None])
            rounded.units[span] = units
        return rounded

    def put(self, chosen: Any, rows: "Int16Factor") -> None:
        whole_row = f"V{self.codes.strides[0]}"  # which numpy copies many times faster than its numbers
        self.codes.view(whole_row)[chosen, 0], self.units[chosen] = (
            rows.codes.view(whole_row)[:, 0],
            rows.units,
        )

    def rows(self, chosen: Any = ...) -> np.ndarray:
        codes = self.codes.take(chosen, axis=0) if isinstance(chosen, np.ndarray) else self.codes[chosen]
        rows = codes.astype(np.float32)
        rows *= self.units[chosen][:, None]
        return rows
