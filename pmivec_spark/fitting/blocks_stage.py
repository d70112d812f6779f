"""Building the blocks: each word's row of the loss goes to the task that will solve it.

It reads the pairs, and sends every executor the layout, which is about 25 bytes a word.
It shuffles both directions of each pair to its word's block, once, at 8 bytes each.
It gives the driver nothing.
"""

from collections.abc import Iterator

import numpy as np

from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.counting.pmi_stage import slices
from pmivec_spark.fitting.block_layout import Layout
from pmivec_spark.fitting.blocks import Block, address_entries, assemble_block
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.spark.flows import Flow


def build_blocks(counts: Counts, layout: Layout, objective: Objective, one_wave: bool = False) -> Flow[Block]:
    """The layout's blocks, each in a partition of its own, in order.

    With `one_wave` there is instead a partition for each slot, which holds several blocks. A job over them
    then starts only one task a slot.
    """
    engine = counts.pairs.engine
    unit = counts.unit
    layout_owner = engine.new_owner()
    shared_layout = engine.share(layout, layout_owner)

    def address(pairs: Pairs) -> Iterator[tuple[int, np.ndarray]]:
        return address_entries(pairs, shared_layout(), unit)

    def gather(number: int, parts: Iterator[np.ndarray]) -> list[Block]:
        return [assemble_block(number, parts, shared_layout(), objective)]

    addressed = counts.pairs.flat_map(slices).flat_map(address)
    shuffle = addressed.shuffle_to_slots if one_wave else addressed.shuffle
    built = shuffle(layout.block_count, gather)
    built.owner.callback(layout_owner.close)
    return built
