"""Fold-in: vectors for a model's new words, each solved against its finished core.

Reads: the pairs. Shuffles: those with one word in the core. Sends each executor: the core, once.
"""

import numpy as np

from ..cluster import sizing
from ..config import Settings
from ..errors import InputError
from ..kernels.arrays import strings
from ..kernels.fitting import folding
from ..kernels.fitting.blocks import Block, Objective
from ..kernels.fitting.sweeps import sweep_for
from ..spark.flows import Flow
from .blocks import blocks_of
from .pairs import Counts


def fold_in(
    counts: Counts, known: np.ndarray, vectors: np.ndarray, signs: np.ndarray, wanted: np.ndarray,
    settings: Settings,
) -> Flow[np.ndarray]:  # fmt: skip
    """Vectors for the word ids `wanted`, in order, against the `vectors` of the ids `known`."""
    engine, objective, chance = counts.pairs.engine, Objective.of(settings), counts.chance[known]
    if not chance.any():
        raise InputError(
            "No word with a vector has a pair here. Raise --core-words, or give text with known words."
        )
    reach = np.minimum(counts.marginals[wanted] / counts.unit, len(known))
    block_of = sizing.tail_blocks(reach, settings.dim, len(known), settings.partitions, engine.slots())
    packed = blocks_of(counts, wanted, block_of, known, objective)
    core = folding.Core.of(vectors, signs, chance, counts.vocabulary.take(known), objective)
    shared = engine.share((core, strings(counts.vocabulary["word"]), counts.chance), packed.held)

    def solve(block: Block) -> np.ndarray:
        (core, words, chance), ids, sweep = shared(), np.sort(block.words), sweep_for(settings.kernel)
        return folding.fold_in(block, words.take(ids), chance[ids], core, objective, sweep, settings.spelling)

    return packed.map(solve).keep()
