"""Building the blocks: each word's row of the loss goes to the task that will solve it.

It reads the pairs, and sends every executor the layout, which is about 20 bytes a word.
It shuffles both directions of each pair to its word's block, once, at 8 bytes each.
If there is a tail, it first gives the driver each word's number of pairs.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.counting.pmi_stage import slices
from pmivec_spark.fitting import block_sizes
from pmivec_spark.fitting.block_layout import Layout
from pmivec_spark.fitting.blocks import Block, address_entries, assemble_block
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.routing import TailBlocks
from pmivec_spark.spark.flows import Flow


class Blocks(NamedTuple):
    """Every word's row of the loss, on the executors."""

    flow: Flow[Block]
    tail: TailBlocks
    # This is true if there is a tail, and its rows can go from task to task. On Spark Connect they cannot.
    is_routed: bool
    # Each word has its a_i here.
    unseen_weight: np.ndarray

    @property
    def word_count(self) -> int:
        return len(self.unseen_weight)

    @property
    def core_size(self) -> int:
        return int(self.tail.bounds[0])

    @property
    def broadcast_size(self) -> int:
        """The number of words whose rows the driver holds, and sends to every task."""
        return self.core_size if self.is_routed else self.word_count

    def of_core(self) -> Flow[Block]:
        core_size = self.core_size
        return self.flow.pipe(lambda blocks: (block for block in blocks if block.words[0] < core_size))


def build_blocks(counts: Counts, settings: Settings, is_held: np.ndarray | None = None) -> Blocks:
    """Build the blocks, and keep them until their flow is released. `is_held` marks words not to move."""
    engine = counts.pairs.engine
    word_count = len(counts.vocabulary)
    core_size = min(word_count, settings.fit.core_words)
    tasks = block_sizes.task_count(
        word_count, core_size, counts.pair_count, settings.fit.dim, settings.run.partitions, engine.slots()
    )
    block_of = _assign_blocks(counts, settings, tasks, is_held)
    layout = Layout.of(block_of, counts.sqrt_expected, Objective.of(settings.fit), is_held)

    built = _shuffle_into_blocks(counts, layout, tasks)
    core_block_count = int(block_of[:core_size].max()) + 1
    tail = TailBlocks(layout.block_offsets[core_block_count:], core_block_count, built.partitions)
    is_routed = core_size < word_count and engine.can_join
    # Only Spark's own cache can be read side by side with a shuffle.
    flow = built.keep() if is_routed else built.pin()
    return Blocks(flow, tail, is_routed, layout.unseen_weight)


def _assign_blocks(counts: Counts, settings: Settings, tasks: int, is_held: np.ndarray | None) -> np.ndarray:
    """The number of each word's block."""
    word_count = len(counts.vocabulary)
    core_size = min(word_count, settings.fit.core_words)
    partitions = settings.run.partitions

    def deal_out_core(entries: int) -> np.ndarray:
        """Dealing the words out in order of frequency gives every block the same work."""
        return np.arange(core_size) % block_sizes.core_block_count(
            entries, core_size, word_count, partitions, tasks
        )

    if core_size == word_count:
        return deal_out_core(2 * counts.pair_count)

    entries = counts.degrees if is_held is None else np.where(is_held, 0, counts.degrees)
    core_blocks = deal_out_core(int(entries[:core_size].sum(dtype=np.int64)))
    tail_blocks = block_sizes.assign_tail_blocks(
        entries[core_size:], settings.fit.dim, word_count, partitions, tasks
    )
    return np.append(core_blocks, core_blocks.max() + 1 + tail_blocks)


def _shuffle_into_blocks(counts: Counts, layout: Layout, tasks: int) -> Flow[Block]:
    """Block k comes to lie in partition k modulo their number."""
    engine = counts.pairs.engine
    unit = counts.unit
    layout_owner = engine.new_owner()
    shared_layout = engine.share(layout, layout_owner)

    def address(pairs: Pairs) -> Iterator[tuple[int, np.ndarray]]:
        return address_entries(pairs, shared_layout(), unit)

    def gather(number: int, parts: Iterator[np.ndarray]) -> list[Block]:
        return [assemble_block(number, parts, shared_layout())]

    addressed = counts.pairs.flat_map(slices).flat_map(address)
    built = addressed.shuffle_to_slots(layout.block_count, gather, tasks)
    built.owner.callback(layout_owner.close)
    return built
