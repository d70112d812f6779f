"""The kernel of `contract.py` in numpy, which needs nothing else installed.

A block's rows are sorted by length. So the partners of many rows form one array of the shape
(rows, length, d), and each sum is a batched matrix product.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import dots
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernels.contract import KernelRows, SeenSums

# About this many numbers are gathered at once, so that they are still in cache for their products.
_BATCH_NUMBERS = 200_000


class _Batch(NamedTuple):
    """Rows of one length, with their partners' vectors gathered from the table."""

    # These are the rows' places among those that the kernel was given, and their entries' in the block.
    rows: slice
    entries: slice
    codes: np.ndarray  # rows × length × d, in float32
    units: np.ndarray  # rows × length

    def by_row(self, entry_values: np.ndarray) -> np.ndarray:
        """The batch's part of an array that has a value for each entry, as rows × length."""
        return entry_values[self.entries].reshape(self.units.shape)

    def products_with(self, vectors: np.ndarray) -> np.ndarray:
        """The inner product of each row's vector with each of its partners."""
        return (self.codes @ vectors[self.rows, :, None])[..., 0] * self.units

    def sums_of_partners(self, coefficients: np.ndarray) -> np.ndarray:
        """For each row, the sum of its partners' vectors times their coefficients."""
        return ((coefficients * self.units)[:, None] @ self.codes)[:, 0]


def numpy_kernel(block: Block, rows: KernelRows, table: Int16Factor, basis: np.ndarray) -> SeenSums:
    stored_start = rows.stored_start
    stored_residual = np.zeros_like(stored_start)
    loss = np.zeros(len(stored_start))
    for batch in _batches(block.offsets, block.columns, rows.span, table):
        pulls, losses = _pulls_and_losses(block, batch, rows)
        stored_residual[batch.rows] = batch.sums_of_partners(pulls)
        loss[batch.rows] = losses
    residual = rows.residual
    residual += stored_residual @ basis

    probes = block.probes
    stored_direction = (residual / rows.preconditioner) @ basis.T
    curvature = np.zeros(len(stored_start), np.float32)
    for batch in _batches(probes.offsets, probes.columns, rows.span, table):
        products = batch.products_with(stored_direction)
        curvature[batch.rows] = dots(batch.by_row(probes.weights), products * products)
    return SeenSums(curvature, loss, stored_direction)


def _pulls_and_losses(block: Block, batch: _Batch, rows: KernelRows) -> tuple[np.ndarray, np.ndarray]:
    """What multiplies each entry's partner in the residual, and what each row's entries add to its loss."""
    weights = batch.by_row(block.weights)
    predicted = batch.products_with(rows.stored_start)
    errors = predicted - batch.by_row(block.targets)
    penalties = rows.excess_penalty * np.square(np.maximum(errors, 0))
    errors_if_unseen = predicted - rows.unseen_pmi
    taken_back = (weights - batch.by_row(block.added_weights)) * errors_if_unseen

    pulls = taken_back - weights * (errors + penalties)
    losses = dots(weights * errors, errors + 2 / 3 * penalties) - dots(taken_back, errors_if_unseen)
    return pulls, losses


def _batches(offsets: np.ndarray, columns: np.ndarray, rows: slice, table: Int16Factor) -> Iterator[_Batch]:
    """The rows that have entries. Each batch overwrites the codes of the one before it."""
    offsets = offsets[rows.start : rows.stop + 1]
    lengths = np.diff(offsets)
    dim = table.codes.shape[1]
    longest = int(lengths.max(initial=0))
    buffer = np.empty(max(_BATCH_NUMBERS, longest * dim), np.float32)

    # The empty rows come first, and so lie before the first change of length.
    length_changes = np.flatnonzero(np.diff(lengths, prepend=0)).tolist()
    for first, end in pairwise([*length_changes, len(lengths)]):
        length = int(lengths[first])
        rows_at_once = max(1, _BATCH_NUMBERS // (length * dim))
        for start in range(first, end, rows_at_once):
            stop = min(start + rows_at_once, end)
            entries = slice(offsets[start], offsets[stop])
            partners = columns[entries].reshape(-1, length)
            codes = buffer[: partners.size * dim]
            # No column is out of range, and "clip" spares numpy checking that.
            codes[:] = table.codes.take(partners, axis=0, mode="clip").ravel()
            units = table.units.take(partners)
            yield _Batch(slice(start, stop), entries, codes.reshape(-1, length, dim), units)
