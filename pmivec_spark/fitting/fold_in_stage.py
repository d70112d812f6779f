"""Fold-in: vectors for a model's new words, each solved against the model's finished core.

It reads the pairs, and shuffles those of a new word with a word of the core to the new word's block.
It sends each executor the core, once. Spark keeps the new vectors until the caller streams them.
"""

import numpy as np

from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.errors import InputError
from pmivec_spark.fitting import block_sizes
from pmivec_spark.fitting.block_layout import Layout
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.blocks_stage import build_blocks
from pmivec_spark.fitting.factors import FixedSummary, Moments
from pmivec_spark.fitting.folding import fold_in_block
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernel_choice import choose_kernel
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.spelling.block_speller import BlockSpeller, FinishedCore
from pmivec_spark.spark.flows import Flow


def fold_in(
    counts: Counts,
    known_ids: np.ndarray,
    vectors: np.ndarray,
    signs: np.ndarray,
    new_ids: np.ndarray,
    settings: Settings,
) -> Flow[np.ndarray]:
    """Vectors for the words `new_ids`, in order, against the `vectors` of the words `known_ids`."""
    sqrt_expected = counts.sqrt_expected
    if not sqrt_expected[known_ids].any():
        raise InputError(
            "No word with a vector has a pair here. Raise --core-words, or give text with known words."
        )
    objective = Objective.of(settings.fit)
    blocks = build_blocks(counts, _layout(counts, known_ids, new_ids, settings), objective)

    core = FinishedCore(known_ids, Int16Factor.of(vectors), signs)
    summary = FixedSummary.of(Moments.of(core.vectors, objective.unseen_weight(sqrt_expected[known_ids])))
    speller = None
    if settings.fit.spelling:
        speller = BlockSpeller.of(core, counts.vocabulary, sqrt_expected, settings.fit)
    # The speller holds this same core, which therefore travels only once.
    shared = blocks.engine.share((core, summary, speller), blocks.owner)
    kernel_name = settings.run.kernel

    def solve(block: Block) -> np.ndarray:
        core, summary, speller = shared()
        fitted = fold_in_block(block, core, summary, objective, choose_kernel(kernel_name))
        return fitted if speller is None else speller.respell_block(block, fitted)

    return blocks.map(solve).keep()


def _layout(counts: Counts, known_ids: np.ndarray, new_ids: np.ndarray, settings: Settings) -> Layout:
    # A word's marginal is a fair guess at its number of partners, and needs no job to find.
    entry_counts = np.minimum(counts.marginals[new_ids] / counts.unit, len(known_ids))
    block_of = block_sizes.assign_tail_blocks(
        entry_counts, settings.fit.dim, len(known_ids), settings.run.partitions, counts.pairs.engine.slots()
    )
    return Layout.of(new_ids, block_of, known_ids, counts.sqrt_expected)
