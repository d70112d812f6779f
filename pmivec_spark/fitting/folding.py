"""Fold-in: solving a block's words against finished vectors that do not move.

It is the solver's step, repeated. The words do not depend on each other, so tasks exchange nothing.
"""

import numpy as np

from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.factors import FixedSummary
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernels.contract import Kernel
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.solver import FIXED, MOVING, PassPlan, half_sweep
from pmivec_spark.fitting.spelling.block_speller import FinishedCore

# A word starts at zero, and takes this many steps.
STEPS = 9


def fold_in_block(
    block: Block, core: FinishedCore, summary: FixedSummary, objective: Objective, kernel: Kernel
) -> np.ndarray:
    """Vectors for the block's words, in order of id. `summary` is that of the core's vectors."""
    block = block._replace(words=block.word_ranks())
    vectors = Int16Factor.of(np.zeros((len(block.words), len(core.signs)), np.float32))
    step = PassPlan.repeated(summary)
    factors = {FIXED: core.vectors, MOVING: vectors}
    for _ in range(STEPS):
        solved = half_sweep(block, factors, step, objective, kernel, with_moments=False)
        vectors.put(solved.words, solved.vectors)
    # The solver knows nothing of signs, so what it found is each vector times the signs, in the eigenbasis.
    return vectors.rows() @ (summary.basis.T * core.signs)
