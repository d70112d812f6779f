"""The passes of the core on Spark: the loop around `solver.half_sweep`, with one job for each pass.

It reads the blocks, which stay pinned on the executors, and shuffles nothing. A pass sends each executor the
newest factor, and gives the driver the new rows and their sums. `fit_stage.py` has the sizes.

Tasks take their rows' start and momentum from the factors that earlier passes left on the executor. So they
keep no state of their own that could be lost, and Spark may run any of them again, anywhere.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from pmivec_spark.config import FitSettings, Settings
from pmivec_spark.fitting import checkpoints
from pmivec_spark.fitting.als_state import AlsState, random_vectors
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernel_choice import choose_kernel
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.fitting.solver import FIXED, Solved, half_sweep
from pmivec_spark.fitting.warm_start import MatchedStart
from pmivec_spark.progress import Progress
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage.records import check_finite


def starting_state(unseen_weight: np.ndarray, fit: FitSettings, start: MatchedStart | None) -> AlsState:
    """The state before the first pass: small random vectors, or a warm start's where it has them."""
    vectors = random_vectors(unseen_weight, fit.dim, (fit.seed, 1))
    signs = np.ones(fit.dim)
    passes = fit.passes
    is_warm = False
    if start is not None:
        passes = fit.passes or start.warm_start.passes
        is_warm = not start.warm_start.only_coordinates
        if is_warm:
            start.fill_fixed_factor(vectors, has_pairs=unseen_weight > 0)
            signs = start.warm_start.signs
    check_finite(vectors)

    fixed = Int16Factor.of(vectors)
    schedule = Schedule.start(plain=fit.form == "plain", warm=is_warm, passes=passes)
    return AlsState.start(fixed, Moments.of(fixed, unseen_weight), signs, schedule)


def run_passes(
    state: AlsState,
    blocks: Flow[Block],
    settings: Settings,
    progress: Progress,
    checkpoint: checkpoints.Checkpoint | None,
) -> None:
    """Advance the state until its schedule is finished."""
    schedule = state.schedule
    shared_factors = _SharedFactors(blocks)
    while not schedule.is_finished:
        task_seconds = _run_pass(state, blocks, shared_factors, settings)
        check_finite(schedule.losses[-1])
        check_finite(state.fixed_moments.gram)
        shared_factors.free_all_but(state.stored)

        imbalance = float(max(task_seconds) / np.mean(task_seconds))
        progress.report_pass(schedule.passes_done, schedule.end, schedule.losses[-1], imbalance)
        is_due = schedule.passes_done % checkpoints.PASSES_BETWEEN_SAVES == 0
        if checkpoint and is_due and not schedule.is_finished:
            checkpoints.save(*checkpoint, state)


class _TaskResult(NamedTuple):
    blocks: list[Solved]
    seconds: float


def _run_pass(
    state: AlsState, blocks: Flow[Block], shared_factors: "_SharedFactors", settings: Settings
) -> list[float]:
    """Run one pass, and return the seconds that each of its tasks took."""
    step = state.next_step()
    fetchers = {age: shared_factors.share(state.stored[age]) for age in (FIXED, *step.start_maps)}
    objective = Objective.of(settings.fit)
    kernel_name = settings.run.kernel

    def solve(task_blocks: Iterator[Block]) -> Iterator[_TaskResult]:
        started = time.perf_counter()
        factors = {age: fetch() for age, fetch in fetchers.items()}
        kernel = choose_kernel(kernel_name)
        solved = [half_sweep(block, factors, step, objective, kernel) for block in task_blocks]
        yield _TaskResult(solved, time.perf_counter() - started)

    tasks = blocks.pipe(solve).collect()
    state.absorb([solved for task in tasks for solved in task.blocks])
    return [task.seconds for task in tasks]


class _SharedFactor(NamedTuple):
    factor: Int16Factor
    fetch: Callable[[], Int16Factor]
    owner: ExitStack


class _SharedFactors:
    """The factors that are on the executors. Each is sent once, and freed when no pass can need it."""

    def __init__(self, blocks: Flow[Block]) -> None:
        self._blocks = blocks
        self._by_identity: dict[int, _SharedFactor] = {}

    def share(self, factor: Int16Factor) -> Callable[[], Int16Factor]:
        """A function by which tasks get the factor. Releasing the blocks frees it, at the latest."""
        if id(factor) not in self._by_identity:
            owner = self._blocks.owner.enter_context(ExitStack())
            fetch = self._blocks.engine.share(factor, owner)
            self._by_identity[id(factor)] = _SharedFactor(factor, fetch, owner)
        return self._by_identity[id(factor)].fetch

    def free_all_but(self, needed: list[Int16Factor]) -> None:
        for identity in self._by_identity.keys() - map(id, needed):
            self._by_identity.pop(identity).owner.close()
