"""The loop of passes on Spark, with one job for each pass. Every fit, fold-in and night of a lake runs it.

A pass reads the blocks, which stay on the executors. It sends each executor the core's rows, and gives the
driver the core's new rows and a few sums. `routing_stage.py` moves the tail's rows. `fit_stage.py` has the
sizes.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pmivec_spark.arrays import strides
from pmivec_spark.config import Settings
from pmivec_spark.fitting.als_state import AlsState
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.blocks_stage import Blocks
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.pass_task import PassTask, TaskReport
from pmivec_spark.fitting.routing_stage import RoutedTail
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.fitting.shifts import vectors_of
from pmivec_spark.fitting.solver import BlockRows, PassSums
from pmivec_spark.fitting.starting_vectors import Noise, SharedParts, VectorSource, starting_rows
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage.records import check_finite

# Up to this many dimensions, more BLAS threads would only spin on the driver's d × d matrices.
_MAX_DIM_FOR_ONE_THREAD = 400
# The driver sends the tail's starting rows in parts of this many, and so never holds them all.
_ROWS_A_PART = 100_000


class _Broadcast(NamedTuple):
    rows: Int16Factor
    fetch: Callable[[], Int16Factor]
    owner: ExitStack


class Passes:
    """The blocks, and the vectors that the passes over them have reached. Releasing the blocks frees all."""

    # `start` sets this.
    state: AlsState

    def __init__(self, blocks: Blocks, settings: Settings) -> None:
        self.blocks = blocks
        self.routed_tail = RoutedTail(blocks) if blocks.is_routed else None
        self._settings = settings
        self._objective = Objective.of(settings.fit)
        self._broadcasts: list[_Broadcast] = []

    def start(
        self, vectors: VectorSource, signs: np.ndarray, schedule: Schedule, finds_signs: bool = False
    ) -> None:
        """Set every word's vector. This may be called again, to begin anew on the same blocks."""
        self._objective = replace(Objective.of(self._settings.fit), finds_signs=finds_signs)
        broadcast_ids = slice(0, self.blocks.broadcast_size)
        unseen_weight = self.blocks.unseen_weight[broadcast_ids]
        core = starting_rows(vectors(broadcast_ids), unseen_weight)
        moments = Moments.of_factor(core, unseen_weight)
        if self.routed_tail:
            # A task can draw its own noise.
            tail_vectors = vectors if isinstance(vectors, Noise) else self.share_tail_rows(vectors)
            moments = moments.plus(self.routed_tail.start(partial(_starting_rows, tail_vectors)))
        check_finite(moments.gram)
        self.state = AlsState.start(core, moments, signs, schedule)

    def share_tail_rows(self, rows_of: Callable[[slice], np.ndarray]) -> SharedParts:
        """Send the executors a row for each word of the tail. Each fetches only the parts that it needs."""
        flow = self.blocks.flow
        first_id = self.blocks.core_size
        parts = []
        for span in strides(self.blocks.word_count - first_id, _ROWS_A_PART):
            rows = rows_of(slice(first_id + span.start, first_id + span.stop))
            parts.append(flow.engine.share(rows, flow.owner))
        return SharedParts(parts, _ROWS_A_PART, first_id)

    def run(self, after_pass: Callable[[float], None] | None = None) -> None:
        """Run the schedule to its end. `after_pass` gets the slowest task's time over the mean."""
        blas_threads = 1 if self._settings.fit.dim <= _MAX_DIM_FOR_ONE_THREAD else None
        with threadpool_limits(blas_threads):
            while not self.state.schedule.is_finished:
                task_seconds = self._run_pass()
                check_finite(self.state.schedule.losses[-1])
                check_finite(self.state.moments.gram)
                if after_pass:
                    after_pass(float(max(task_seconds) / np.mean(task_seconds)))

    def _run_pass(self) -> list[float]:
        """Run one pass, and return the seconds that each of its tasks took."""
        state = self.state
        objective = self._objective
        plan = state.next_plan(objective, self.blocks.word_count)
        has_momentum = plan.move.momentum > 0
        task = PassTask(
            plan=plan,
            broadcast=self._broadcast(state.core),
            previous_broadcast=self._broadcast(state.previous_core) if has_momentum else None,
            core_size=self.blocks.core_size,
            word_count=self.blocks.word_count,
            kernel_name=self._settings.run.kernel,
        )
        if self.routed_tail:
            results = self.routed_tail.run_pass(
                task.run, partial(_is_for_driver, task.core_size), has_momentum
            )
        else:
            results = self.blocks.flow.pipe(task.run).collect()

        reports = [result for result in results if isinstance(result, TaskReport)]
        core_rows = [result for result in results if isinstance(result, BlockRows)]
        sums = PassSums.total([report.sums for report in reports], state.core.width)
        state.absorb(core_rows, sums, objective.unseen_pmi)
        self._forget_broadcasts(but=state.previous_core)
        return [report.seconds for report in reports]

    def _broadcast(self, rows: Int16Factor) -> Callable[[], Int16Factor]:
        """A function by which tasks get these rows. They are sent only once."""
        for broadcast in self._broadcasts:
            if broadcast.rows is rows:
                return broadcast.fetch
        owner = self.blocks.flow.owner.enter_context(ExitStack())
        fetch = self.blocks.flow.engine.share(rows, owner)
        self._broadcasts.append(_Broadcast(rows, fetch, owner))
        return fetch

    def _forget_broadcasts(self, but: Int16Factor) -> None:
        for broadcast in self._broadcasts:
            # Spark needs every pass's broadcast in order to compute a lost part of the tail again.
            if broadcast.rows is not but and not self.routed_tail:
                broadcast.owner.close()
        self._broadcasts = [broadcast for broadcast in self._broadcasts if broadcast.rows is but]

    def vectors_by_block(self, from_id: int = 0) -> Flow[tuple[Block, np.ndarray]]:
        """Each block of the words from this id on, with its words' vectors in its own order."""
        shift = self.state.shift
        flow = self.blocks.flow
        if not self.routed_tail:
            broadcast = self._broadcast(self.state.core)
            wanted = flow.pipe(lambda blocks: (block for block in blocks if block.words[0] >= from_id))
            return wanted.map(lambda block: (block, vectors_of(broadcast().take(block.words), shift)))

        def pair_up(items: Iterator[Any]) -> Iterator[tuple[Block, np.ndarray]]:
            stored = {}
            for item in items:
                if isinstance(item, BlockRows):
                    stored[item.words[0]] = item.stored
                elif isinstance(item, Block) and item.words[0] >= from_id:
                    yield item, vectors_of(stored.pop(item.words[0]), shift)

        paired = self.routed_tail.newest.side_by_side(flow).pipe(pair_up)
        paired.owner.callback(flow.release)
        return paired


def _starting_rows(vectors: VectorSource, block: Block) -> Int16Factor:
    ids = block.id_span
    return starting_rows(vectors(ids)[block.words - ids.start], block.unseen_weight)


def _is_for_driver(core_size: int, result: BlockRows | TaskReport) -> bool:
    return isinstance(result, TaskReport) or result.words[0] < core_size
