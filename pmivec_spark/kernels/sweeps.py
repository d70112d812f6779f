"""The solver's inner loop, the only step whose cost grows with the pairs.

For each row i, over its entries (j, w, y), and with s_j = ⟨u_i, v_j⟩, a sweep

    adds Σ (y − w s_j) v_j to the residual r_i, in place,
    returns Σ w ⟨r_i / m_i, v_j⟩², the curvature along the preconditioned residual,
    and returns Σ s_j (w s_j − 2 y), the entries' share of the loss.
"""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

from ..errors import require
from .arrays import Rounded
from .blocks import Block

Sweep = Callable[[Block, slice, Rounded, np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_BATCH_NUMBERS = 200_000  # gathered at once: they stay in cache for all three products


def numpy_sweep(
    block: Block, rows: slice, fixed: Rounded, start: np.ndarray, residual: np.ndarray, metric: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    offsets = block.offsets[rows.start : rows.stop + 1]
    lengths, dim = np.diff(offsets), start.shape[1]
    curvature, loss = np.zeros(len(start), np.float32), np.zeros(len(start))
    span = slice(offsets[0], offsets[-1])
    columns, weights, pulls, offsets = (
        block.columns[span],
        block.weights[span],
        block.pulls[span],
        offsets - offsets[0],
    )
    predicted, along = np.empty_like(weights), np.empty_like(weights)
    room = np.empty(max(_BATCH_NUMBERS, int(lengths.max(initial=0)) * dim), np.float32)
    firsts = np.flatnonzero(np.diff(lengths, prepend=0)).tolist()  # rows without entries come first
    for first, last in zip(firsts, [*firsts[1:], len(lengths)], strict=False):
        width = int(lengths[first])
        height = max(1, _BATCH_NUMBERS // (width * dim))
        for top in range(first, last, height):
            batch = slice(top, min(top + height, last))
            cells = slice(offsets[batch.start], offsets[batch.stop])
            gathered = room[: (cells.stop - cells.start) * dim].reshape(-1, width, dim)
            gathered[:] = fixed.codes.take(columns[cells].reshape(-1, width), axis=0, mode="clip")
            np.matmul(
                gathered, start[batch, :, None] * fixed.unit, out=predicted[cells].reshape(-1, width, 1)
            )
            errors = pulls[cells] - weights[cells] * predicted[cells]
            residual[batch] += (errors.reshape(-1, 1, width) @ gathered)[:, 0] * fixed.unit
            direction = residual[batch] / metric[batch] * fixed.unit
            np.matmul(gathered, direction[:, :, None], out=along[cells].reshape(-1, width, 1))
    if firsts:
        filled = slice(firsts[0], len(lengths))
        curvature[filled] = np.add.reduceat(weights * along * along, offsets[filled])
        loss[filled] = np.add.reduceat(
            predicted * (weights * predicted - 2 * pulls), offsets[filled], dtype=float
        )
    return curvature, loss


def sweep_for(kernel: str | None) -> Sweep:
    if kernel == "numpy" or (kernel is None and not find_spec("llvmlite")):
        return numpy_sweep
    require("llvmlite", "fast")
    from .compiled import compiled_sweep

    return compiled_sweep
