"""Blocks: the rows of the loss, each with the task that will solve it.

Reads: the pairs. Shuffles: both directions of each pair to its word's block, once, 8 bytes each.
"""

import numpy as np

from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.counting.pmi_stage import slices
from pmivec_spark.fitting import blocks
from pmivec_spark.fitting.blocks import Block, Layout, Objective
from pmivec_spark.spark.flows import Flow


def blocks_of(
    counts: Counts, rows: np.ndarray, block_of: np.ndarray, columns: np.ndarray, objective: Objective,
    one_wave: bool = False,
) -> Flow[Block]:  # fmt: skip
    """The word ids `rows`, each in the block beside it, against the word ids `columns`.

    A block has a partition of its own, in order; or for `one_wave`, each slot's partition has several.
    """
    engine, unit, layout = (
        counts.pairs.engine,
        counts.unit,
        Layout.of(rows, block_of, columns, counts.sqrt_expected),
    )
    shared = engine.share(layout, held := engine.holder())
    addressed = counts.pairs.flat_map(slices).flat_map(lambda pairs: blocks.entries(pairs, shared(), unit))
    shuffle = addressed.shuffle_to_slots if one_wave else addressed.shuffle
    packed = shuffle(layout.blocks, lambda n, parts: [blocks.pack(n, parts, shared(), objective)])
    packed.held.callback(held.close)
    return packed
