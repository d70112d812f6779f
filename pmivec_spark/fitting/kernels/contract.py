"""What a kernel computes: the seen pairs' part of one step of `solver.py`.

Row i of a block has entries (j, w, y): a column, and its values in `weights` and `weighted_targets`.
With the prediction p_j = ⟨u_i, v_j⟩, a kernel does three things for each row:

1. It adds Σ (y − w p_j) v_j to the row's residual, in place.
2. It returns the direction, which is the completed residual over the preconditioner, and the curvature
   Σ w ⟨direction, v_j⟩² over the row's probes.
3. It returns Σ p_j (w p_j − 2 y), which is what the entries add to the row's loss at zero.

Here v_j is a stored row times `basis`. A kernel maps the row's sum forward and its direction back, which
spares it mapping every v_j. A name that starts with "stored" is a vector times the transpose of `basis`, so
that its inner product with a stored row is the one with v_j.
"""

from typing import NamedTuple, Protocol

import numpy as np

from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.int16_factor import Int16Factor


class KernelRows(NamedTuple):
    """Some neighbouring rows of a block, with three vectors for each."""

    span: slice
    stored_start: np.ndarray  # u_i
    residual: np.ndarray
    preconditioner: np.ndarray


class SeenSums(NamedTuple):
    """The seen pairs' share of each row's curvature and of its loss, and the row's direction."""

    curvature: np.ndarray
    loss: np.ndarray
    stored_direction: np.ndarray


class Kernel(Protocol):
    def __call__(self, block: Block, rows: KernelRows, table: Int16Factor, basis: np.ndarray) -> SeenSums: ...
