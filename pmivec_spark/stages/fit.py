"""The fit.

Reads: the pairs. Shuffles: both directions of each pair to its word's block, once.
Each pass broadcasts the core's factors, solves every block in place and gathers the new rows.
Words past the core are then folded in, each against the finished core.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from .. import sizing
from ..config import Settings
from ..engine.flows import Flow
from ..errors import InputError
from ..kernels import blocks, factors, folding
from ..kernels.alternation import Alternation, Factors, Schedule, random_vectors
from ..kernels.arrays import strings
from ..kernels.blocks import Block, Layout, Objective
from ..kernels.solver import Solved, half_sweep
from ..kernels.spelling import Spelling
from ..kernels.sweeps import sweep_for
from ..progress import Progress
from ..storage.locations import Location
from ..storage.records import check_finite
from . import checkpoints
from .pairs import Counts


class Earlier(NamedTuple):
    """An earlier model, and for each word id of the new vocabulary its row there, or -1."""

    vectors: np.ndarray
    signs: np.ndarray
    row_of: np.ndarray
    warm: bool = True  # if not, it gives only the coordinates, and not the start


@dataclass
class Fitted:
    core: np.ndarray
    tail: Flow[np.ndarray] | None
    signs: np.ndarray
    losses: list[float]
    figures: dict[str, int]

    def parts(self) -> Iterator[np.ndarray]:
        """Every vector, in the order of the vocabulary."""
        return chain([self.core], self.tail.stream() if self.tail else ())


def fit_vectors(
    counts: Counts, settings: Settings, progress: Progress,
    checkpoint: tuple[Location, str] | None = None, earlier: Earlier | None = None,
) -> Fitted:  # fmt: skip
    """With `earlier`, start from its vectors and end in its coordinates."""
    words = len(counts.vocabulary)
    size = min(words, settings.core_words)
    objective, chance = Objective.of(settings), _chance(counts)
    with progress.stage("blocks"):
        # The core's share of the counts bounds its share of the pairs, since frequent words repeat theirs.
        pairs = int(counts.pair_count * chance[:size].sum() / chance.sum())
        count = min(settings.partitions or sizing.fit_blocks(pairs, counts.pairs.engine.cores), size)
        # Dealing words out in order of frequency gives every block the same work.
        column_of = np.where(np.arange(words) < size, np.arange(words), -1).astype(np.int32)
        layout = Layout(np.where(column_of < 0, -1, column_of % count), column_of, chance)
        packed = _blocks(counts, layout, count, objective).keep().in_one_wave()

    presence = objective.presence(chance[:size])
    restored = checkpoints.restore(*checkpoint) if checkpoint else None
    spelling = None
    if settings.spelling:
        core = counts.vocabulary[:size]
        spelling = Spelling(strings(core["word"]), core["count"].to_numpy() * (presence > 0))
    fit = Alternation(
        *(restored or _start(presence, settings, earlier)), presence, spelling, settings.spelling
    )
    check_finite(fit.factors.fixed)
    if restored:
        progress.say(f"fit: resuming after pass {fit.schedule.done}")
    with progress.stage("fit", passes=True):
        while not fit.schedule.finished:
            imbalance = _one_pass(fit, packed, objective, settings.kernel)
            progress.passed(fit.schedule.done, fit.schedule.end, fit.schedule.losses[-1], imbalance)
            if checkpoint and fit.schedule.done % checkpoints.EVERY == 0 and not fit.schedule.finished:
                checkpoints.save(*checkpoint, fit.factors, fit.schedule)
        packed.release()
        (vectors, signs), losses = fit.result(), fit.schedule.losses
        del fit, restored
        check_finite(vectors)
        if earlier:
            known = np.flatnonzero(earlier.row_of[:size] >= 0)
            vectors = vectors @ factors.alignment(
                vectors[known], earlier.vectors[earlier.row_of[known]], signs
            )

    figures = {"core_words": size, "folded_words": words - size, "blocks": count}
    tail = None
    if words > size:
        with progress.stage("fold-in"):
            tail = fold_in(counts, np.arange(size), vectors, signs, np.arange(size, words), settings)
    return Fitted(vectors, tail, signs, losses, figures)


def _chance(counts: Counts) -> np.ndarray:
    """r_i / √N."""
    marginals = counts.marginals / counts.unit
    return (marginals / np.sqrt(marginals.sum())).astype(np.float32)


def _blocks(counts: Counts, layout: Layout, count: int, objective: Objective) -> Flow[Block]:
    held, unit = ExitStack(), counts.unit
    shared = held.enter_context(counts.pairs.engine.share(layout))
    addressed = counts.pairs.flat_map(lambda pairs: blocks.entries(pairs, shared(), count, unit))
    packed = addressed.shuffle(count, lambda number, parts: [blocks.pack(number, parts, shared(), objective)])
    packed.held.enter_context(held)
    return packed


def _start(presence: np.ndarray, settings: Settings, earlier: Earlier | None) -> tuple[Factors, Schedule]:
    moving, fixed = (random_vectors(presence, settings.dim, (settings.seed, side)) for side in (0, 1))
    warm = earlier is not None and earlier.warm
    if earlier and warm:
        known = np.flatnonzero((earlier.row_of[: len(presence)] >= 0) & (presence > 0))
        moving[known] = earlier.vectors[earlier.row_of[known]]
        fixed = moving * earlier.signs
    return Factors.start(moving, fixed, presence), Schedule.start(
        settings.form == "plain", warm, settings.passes
    )


def _one_pass(fit: Alternation, packed: Flow[Block], objective: Objective, kernel: str | None) -> float:
    """Returns the slowest task's time over the mean."""
    with packed.engine.share(fit.next_step()) as shared:

        def solve(own: Iterator[Block]) -> Iterator[tuple[list[Solved], float]]:
            started, step, sweep = time.perf_counter(), shared(), sweep_for(kernel)
            yield [half_sweep(block, step, objective, sweep) for block in own], time.perf_counter() - started

        solved, seconds = zip(*packed.pipe(solve).collect(), strict=True)
    fit.absorb(chain.from_iterable(solved))
    check_finite(fit.schedule.losses[-1])
    check_finite(fit.factors.fixed)
    return float(max(seconds) / np.mean(seconds))


def fold_in(
    counts: Counts,
    known: np.ndarray,
    vectors: np.ndarray,
    signs: np.ndarray,
    wanted: np.ndarray,
    settings: Settings,
) -> Flow[np.ndarray]:
    """Vectors for the word ids `wanted`, in order, against the `vectors` of the ids `known`."""
    engine, objective, chance = counts.pairs.engine, Objective.of(settings), _chance(counts)
    words = strings(counts.vocabulary["word"])
    if not chance[known].any():
        raise InputError(
            "No word with a vector has a pair here. Raise --core-words, or give text with known words."
        )
    block_of, column_of = np.full((2, len(words)), -1, np.int32)
    column_of[known] = np.arange(len(known))
    reach = np.minimum(counts.marginals[wanted] / counts.unit, len(known))
    block_of[wanted] = sizing.tail_blocks(reach, settings.dim, settings.partitions or engine.cores)
    presence = objective.presence(chance[known])
    core = folding.Core.of(vectors, signs, presence, counts.vocabulary.take(known), settings.spelling)
    packed = _blocks(counts, Layout(block_of, column_of, chance), int(block_of.max()) + 1, objective)
    shared = packed.held.enter_context(engine.share((core, words)))

    def solve(block: Block, kernel: str | None) -> np.ndarray:
        core, words = shared()
        return folding.fold_in(block, words.take(np.sort(block.words)), core, objective, sweep_for(kernel))

    return packed.map(partial(solve, kernel=settings.kernel)).keep()
