"""The fit of the core: the most frequent words, solved together.

Reads: the blocks, which stay pinned on the executors. Shuffles nothing.
A pass sends each executor one factor, the newest, in 16 bits. Tasks take their rows' start and momentum
from the factors that earlier passes left there, and so keep no state that could be lost.
Gives the driver: the new rows, which it only passes on, and their sums.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from threadpoolctl import threadpool_limits

from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.fitting import block_sizes, checkpoints, factors
from pmivec_spark.fitting.als_state import AlsState, random_vectors
from pmivec_spark.fitting.blocks import Block, Objective
from pmivec_spark.fitting.blocks_stage import blocks_of
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.fitting.solver import Solved, half_sweep
from pmivec_spark.fitting.spelling_stage import apply_spelling
from pmivec_spark.fitting.sweeps import sweep_for
from pmivec_spark.fitting.tail_stage import Tail
from pmivec_spark.fitting.warm_start import WarmStart
from pmivec_spark.progress import Progress
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import check_finite

_SMALL_DIM = 400  # up to which BLAS threads would only spin on the driver's d × d matrices


@dataclass
class Fitted:
    core: np.ndarray
    tail: Flow[np.ndarray] | None
    signs: np.ndarray
    losses: list[float]
    figures: dict[str, int]
    turn: np.ndarray | None  # into an earlier model's coordinates
    # Puts the words that were not solved again among those that were.
    completed: Callable[[Iterator[np.ndarray]], Iterator[np.ndarray]] = iter

    def parts(self) -> Iterator[np.ndarray]:
        """Every vector, in the order of the vocabulary."""
        parts = chain([self.core], self.completed(self.tail.stream() if self.tail else iter(())))
        return (part if self.turn is None else part @ self.turn for part in parts)


def fit_vectors(
    counts: Counts, settings: Settings, progress: Progress,
    checkpoint: tuple[Location, str] | None = None, earlier: WarmStart | None = None,
) -> Fitted:  # fmt: skip
    """With `earlier`, start from its vectors and end in its coordinates."""
    words, objective, sqrt_expected = len(counts.vocabulary), Objective.of(settings), counts.sqrt_expected
    core = np.arange(min(words, settings.fit.core_words))
    unseen_weight = objective.unseen_weight(sqrt_expected[core])
    row_of = earlier.rows_of(counts.vocabulary) if earlier else core
    with progress.stage("blocks"):
        # The core's share of the counts bounds its share of the pairs, since frequent words repeat theirs.
        pairs = int(counts.pair_count * sqrt_expected[core].sum() / sqrt_expected.sum())
        count = block_sizes.fit_blocks(pairs, len(core), settings.run.partitions, counts.pairs.engine.slots())
        # Dealing words out in order of frequency gives every block the same work.
        blocks = blocks_of(counts, core, core % count, core, objective, not settings.run.partitions).pin()

    with progress.stage("fit", passes=True), threadpool_limits(1 if settings.fit.dim <= _SMALL_DIM else None):
        fit = checkpoints.restore(*checkpoint) if checkpoint else None
        if fit:
            progress.say(f"fit: resuming after pass {fit.schedule.done}")
        fit = fit or _start(unseen_weight, settings, earlier, row_of)
        passes = _Passes(fit, blocks, settings)
        while not fit.schedule.finished:
            imbalance = passes.run()
            progress.passed(fit.schedule.done, fit.schedule.end, fit.schedule.losses[-1], imbalance)
            if checkpoint and fit.schedule.done % checkpoints.EVERY == 0 and not fit.schedule.finished:
                checkpoints.save(*checkpoint, fit)
        (vectors, signs), losses = fit.result(unseen_weight), fit.schedule.losses
        del fit, passes
        check_finite(vectors)

    def into_earlier(own: np.ndarray) -> np.ndarray:
        assert earlier
        known = np.flatnonzero(row_of[core] >= 0)
        return factors.alignment(own[known], earlier.vectors[row_of[known]], signs)

    rest = tail = turn = None
    moved = earlier.moved(counts.vocabulary, counts.unit, row_of, len(core), signs) if earlier else None
    if moved is not None:  # the rest of the tail stays as it is, so the core turns to it now
        free = vectors = vectors @ into_earlier(vectors)
    elif words > len(core):
        with progress.stage("fold-in"):
            if not settings.fit.spelling:
                blocks.release()
            (rest := Tail(counts, vectors, signs, settings)).run_rounds()
            vectors = rest.core
    if settings.fit.spelling:
        with progress.stage("spelling"):
            vocabulary = counts.vocabulary[: len(core)]
            vectors = apply_spelling(blocks, vocabulary, sqrt_expected[core], vectors, signs, settings)
    blocks.release()
    figures = {"core_words": len(core), "folded_words": words - len(core), "blocks": count}
    if earlier and moved is not None:
        with progress.stage("fold-in"):
            kept = partial(earlier.tail, row_of, len(core), settings.fit.seed)
            tail = Tail(counts, free, signs, settings, moved, kept()).settled(vectors) if len(moved) else None
        figures["moved_words"] = len(moved)
        return Fitted(vectors, tail, signs, losses, figures, None, partial(kept, moved))
    if earlier:
        turn = into_earlier(vectors)
    if rest:
        with progress.stage("fold-in"):
            tail = rest.settled(vectors)
    return Fitted(vectors, tail, signs, losses, figures, turn)


def _start(
    unseen_weight: np.ndarray, settings: Settings, earlier: WarmStart | None, row_of: np.ndarray
) -> AlsState:
    vectors, signs = (
        random_vectors(unseen_weight, settings.fit.dim, (settings.fit.seed, 1)),
        np.ones(settings.fit.dim),
    )
    if earlier and not earlier.only_coordinates:
        known, signs = (
            np.flatnonzero((row_of[: len(unseen_weight)] >= 0) & (unseen_weight > 0)),
            earlier.signs,
        )
        vectors[known] = earlier.vectors[row_of[known]] * signs
    check_finite(vectors)
    passes = settings.fit.passes or (earlier.passes if earlier else None)
    schedule = Schedule.start(
        settings.fit.form == "plain", bool(earlier and not earlier.only_coordinates), passes
    )
    return AlsState.start(fixed := Int16Factor.of(vectors), Moments.of(fixed, unseen_weight), signs, schedule)


class _Passes:
    """Runs a fit's passes, and keeps on the executors just the factors that it still holds."""

    def __init__(self, fit: AlsState, blocks: Flow[Block], settings: Settings) -> None:
        self.fit, self.blocks, self.settings, self.engine = fit, blocks, settings, blocks.engine
        self.sent: list[tuple[Int16Factor, Callable[[], Int16Factor], ExitStack]] = []

    def _factor(self, age: int) -> Callable[[], Int16Factor]:
        wanted = self.fit.stored[age]
        if not any(factor is wanted for factor, _, _ in self.sent):
            holder = self.blocks.held.enter_context(ExitStack())
            self.sent.append((wanted, self.engine.share(wanted, holder), holder))
        return next(shared for factor, shared, _ in self.sent if factor is wanted)

    def run(self) -> float:
        """One pass. Returns the slowest task's time over the mean."""
        step = self.fit.next_step()
        shared = {age: self._factor(age) for age in (0, *step.start)}
        objective, kernel = Objective.of(self.settings), self.settings.run.kernel

        def solve(own: Iterator[Block]) -> Iterator[tuple[list[Solved], float]]:
            started, stored = time.perf_counter(), {age: factor() for age, factor in shared.items()}
            solved = [half_sweep(block, stored, step, objective, sweep_for(kernel)) for block in own]
            yield solved, time.perf_counter() - started

        solved, seconds = zip(*self.blocks.pipe(solve).collect(), strict=True)
        self.fit.absorb(list(chain.from_iterable(solved)))
        check_finite(self.fit.schedule.losses[-1])
        check_finite(self.fit.moments.gram)
        for place, (factor, _, holder) in reversed(list(enumerate(self.sent))):
            if not any(factor is kept for kept in self.fit.stored):
                holder.close()
                del self.sent[place]
        return float(max(seconds) / np.mean(seconds))
