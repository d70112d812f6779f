"""The solver's inner loop, the only step whose cost grows with the pairs.

For each row i, over its entries (j, w, y), and with s_j = ⟨u_i, v_j⟩, a sweep

    adds Σ (y − w s_j) v_j to the residual r_i, in place,
    returns Σ w ⟨r_i / m_i, v_j⟩² over the row's probes, the curvature along the preconditioned residual,
    and returns Σ s_j (w s_j − 2 y), the entries' share of the loss.

v_j is a stored row times `basis`. A row's sum is mapped once, which spares mapping each v_j.
"""

from collections.abc import Callable, Iterator
from importlib.util import find_spec

import numpy as np

from pmivec_spark.arrays import dots
from pmivec_spark.errors import require
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.int16_factor import Int16Factor

Sweep = Callable[
    [Block, slice, Int16Factor, np.ndarray, np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]
]

_BATCH_NUMBERS = 200_000  # gathered at once: they stay in cache for their products


def numpy_sweep(
    block: Block, rows: slice, fixed: Int16Factor, basis: np.ndarray,
    start: np.ndarray, residual: np.ndarray, metric: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    curvature, loss, stored = np.zeros(len(start), np.float32), np.zeros(len(start)), np.zeros_like(start)
    start = start @ basis.T
    for batch, span, codes, units in _gathered(block.offsets, block.columns, rows, fixed):
        weights, weighted_targets = (
            each[span].reshape(units.shape) for each in (block.weights, block.weighted_targets)
        )
        predicted = (codes @ start[batch, :, None])[..., 0] * units
        errors = weighted_targets - weights * predicted
        stored[batch], loss[batch] = (
            ((errors * units)[:, None] @ codes)[:, 0],
            -dots(predicted, errors + weighted_targets),
        )
    residual += stored @ basis
    direction = residual / metric @ basis.T
    for batch, span, codes, units in _gathered(block.probes.offsets, block.probes.columns, rows, fixed):
        along = (codes @ direction[batch, :, None])[..., 0] * units
        curvature[batch] = dots(block.probes.weights[span].reshape(units.shape), along * along)
    return curvature, loss


def _gathered(
    offsets: np.ndarray, columns: np.ndarray, rows: slice, fixed: Int16Factor
) -> Iterator[tuple[slice, slice, np.ndarray, np.ndarray]]:
    """Batches of rows of one length: their place in `rows`, their entries, and their partners' rows."""
    offsets = offsets[rows.start : rows.stop + 1]
    lengths, dim = np.diff(offsets), fixed.codes.shape[1]
    room = np.empty(max(_BATCH_NUMBERS, int(lengths.max(initial=0)) * dim), np.float32)
    firsts = np.flatnonzero(np.diff(lengths, prepend=0)).tolist()  # rows without entries come first
    for first, last in zip(firsts, [*firsts[1:], len(lengths)], strict=False):
        width = int(lengths[first])
        height = max(1, _BATCH_NUMBERS // (width * dim))
        for top in range(first, last, height):
            batch = slice(top, min(top + height, last))
            span = slice(offsets[batch.start], offsets[batch.stop])
            partners, codes = columns[span].reshape(-1, width), room[: (span.stop - span.start) * dim]
            codes[:] = fixed.codes.take(partners, axis=0, mode="clip").ravel()
            yield batch, span, codes.reshape(-1, width, dim), fixed.units.take(partners)


def sweep_for(kernel: str | None) -> Sweep:
    if kernel == "numpy" or (kernel is None and not find_spec("llvmlite")):
        return numpy_sweep
    require("llvmlite", "fast")
    from pmivec_spark.fitting.compiled import compiled_sweep

    return compiled_sweep
