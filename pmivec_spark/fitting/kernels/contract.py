"""What a kernel computes: the seen pairs' part of one step of `solver.py`.

Row i of a block has entries (j, t, w, w − a): a column, the pair's target and weight, and that weight less
the weight a that the pair would have if it were unseen. The solver has already counted it as unseen, with the
target t₀, so the kernel takes that back. With the prediction p = ⟨u_i, v_j⟩, the error x = p − t and its
positive part x₊, a kernel does three things for each row:

1. It adds Σ (a (p − t₀) − w (x + γ x₊²)) v_j to the row's residual, in place.
2. It returns the direction, which is the completed residual over the preconditioner, and the curvature
   Σ (w − a) ⟨direction, v_j⟩² over the row's probes.
3. It returns Σ (w (x² + ⅔ γ x₊³) − a (p − t₀)²), which is what the entries add to the row's loss.

Here v_j is a stored row times `basis`. A kernel maps the row's sum forward and its direction back, which
spares it mapping every v_j. A name that starts with "stored" is a vector times the transpose of `basis`, so
that its inner product with a stored row is the one with v_j.
"""

from typing import NamedTuple, Protocol

import numpy as np

from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.int16_factor import Int16Factor


class KernelRows(NamedTuple):
    """Some neighbouring rows of a block, with three vectors for each, and two numbers of the objective."""

    span: slice
    stored_start: np.ndarray  # u_i
    residual: np.ndarray
    preconditioner: np.ndarray
    unseen_pmi: float  # t₀
    excess_penalty: float  # γ


class SeenSums(NamedTuple):
    """The seen pairs' share of each row's curvature and of its loss, and the row's direction."""

    curvature: np.ndarray
    loss: np.ndarray
    stored_direction: np.ndarray


class Kernel(Protocol):
    def __call__(self, block: Block, rows: KernelRows, table: Int16Factor, basis: np.ndarray) -> SeenSums: ...
