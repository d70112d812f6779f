"""What one task does in a pass: it gathers the rows that it needs, and solves its blocks against them.

A task keeps no state of its own that could be lost, so Spark may run it again, anywhere.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernel_choice import choose_kernel
from pmivec_spark.fitting.routing import Delivery, TaskTable
from pmivec_spark.fitting.solver import BlockRows, PassPlan, PassSums, solve_block


class TaskReport(NamedTuple):
    sums: PassSums
    seconds: float


class PassTask(NamedTuple):
    plan: PassPlan
    # These give the broadcast rows, and if the pass has momentum, those one pass older.
    broadcast: Callable[[], Int16Factor]
    previous_broadcast: Callable[[], Int16Factor] | None
    core_size: int
    word_count: int
    kernel_name: str | None

    def run(self, items: Iterable[Delivery | BlockRows | Block]) -> Iterator[BlockRows | TaskReport]:
        """The new rows of each block, and then a report. The blocks are the last of the items."""
        started = time.perf_counter()
        kernel = choose_kernel(self.kernel_name)
        table = TaskTable(self.broadcast(), self.word_count)
        # A block's older rows are found by its first word.
        routed_previous: dict[int, Int16Factor] = {}
        block_sums = []
        for item in items:
            if isinstance(item, Delivery):
                table.receive(item)
            elif isinstance(item, BlockRows):
                routed_previous[item.words[0]] = item.stored
            else:
                previous = routed_previous.pop(item.words[0], None) or self._broadcast_previous(item)
                stored, sums = solve_block(table.renumbered(item), table.stored, previous, self.plan, kernel)
                block_sums.append(sums if item.words[0] < self.core_size else _without_loss(sums))
                yield BlockRows(item.words, stored)
        yield TaskReport(PassSums.total(block_sums, table.stored.width), time.perf_counter() - started)

    def _broadcast_previous(self, block: Block) -> Int16Factor | None:
        return self.previous_broadcast().take(block.words) if self.previous_broadcast else None


def _without_loss(sums: PassSums) -> PassSums:
    """A fit's loss is that of the core's rows, so that it does not depend on which rare words move."""
    return sums._replace(loss=0.0, total_weight=0.0)
