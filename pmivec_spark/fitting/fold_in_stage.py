"""Fold-in: vectors for a model's new words, each solved against its finished core.

Reads: the pairs. Shuffles: those with one word in the core. Sends each executor: the core, once.
"""

import numpy as np

from pmivec_spark.arrays import strings
from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.errors import InputError
from pmivec_spark.fitting import block_sizes, folding
from pmivec_spark.fitting.blocks import Block, Objective
from pmivec_spark.fitting.blocks_stage import blocks_of
from pmivec_spark.fitting.sweeps import sweep_for
from pmivec_spark.spark.flows import Flow


def fold_in(
    counts: Counts, known: np.ndarray, vectors: np.ndarray, signs: np.ndarray, wanted: np.ndarray,
    settings: Settings,
) -> Flow[np.ndarray]:  # fmt: skip
    """Vectors for the word ids `wanted`, in order, against the `vectors` of the ids `known`."""
    engine, objective, sqrt_expected = (
        counts.pairs.engine,
        Objective.of(settings),
        counts.sqrt_expected[known],
    )
    if not sqrt_expected.any():
        raise InputError(
            "No word with a vector has a pair here. Raise --core-words, or give text with known words."
        )
    reach = np.minimum(counts.marginals[wanted] / counts.unit, len(known))
    block_of = block_sizes.tail_blocks(
        reach, settings.fit.dim, len(known), settings.run.partitions, engine.slots()
    )
    packed = blocks_of(counts, wanted, block_of, known, objective)
    core = folding.Core.of(vectors, signs, sqrt_expected, counts.vocabulary.take(known), objective)
    shared = engine.share((core, strings(counts.vocabulary["word"]), counts.sqrt_expected), packed.held)

    def solve(block: Block) -> np.ndarray:
        (core, words, sqrt_expected), ids, sweep = (
            shared(),
            np.sort(block.words),
            sweep_for(settings.run.kernel),
        )
        return folding.fold_in(
            block, words.take(ids), sqrt_expected[ids], core, objective, sweep, settings.fit.spelling
        )

    return packed.map(solve).keep()
