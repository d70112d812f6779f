"""A whole fit on Spark, from pair counts to one vector a word. `fit_vectors` has its steps.

Every pass solves every word in the same way. Words differ only in how their vectors travel. The *core* is the
--core-words most frequent words, which nearly every task needs, so the driver broadcasts their vectors. Any
rarer words are the *tail*. In a pass their vectors go from task to task, and not through the driver.

What crosses the network
------------------------
docs/design.md has a table of every stage. The pairs are large and move once. The vectors are small and move
in every pass. As an example, take 800,000 words in 100 dimensions, with 20 million distinct pairs. A word's
row is 206 bytes in 16 bits.

    once, to build the blocks
        executors → executors   both directions of each pair, 8 bytes each           320 MB

    in each pass
        driver → executors      the core's 90,000 rows, as one broadcast             18.5 MB
        executors → executors   each row of the tail, to each task that names it     146 MB or more
        tasks → driver          the core's new rows, with their ids                  19 MB in all
        tasks → driver          each task's Gram matrix and loss                     0.08 MB each

The driver only joins the core's new rows, adds up the Gram matrices, and finds their eigenbasis.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pmivec_spark.config import FitSettings, Settings
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.fitting.blocks_stage import build_blocks
from pmivec_spark.fitting.checkpoints_stage import Checkpoint
from pmivec_spark.fitting.factors import signs_between
from pmivec_spark.fitting.finishing import Finisher
from pmivec_spark.fitting.passes_stage import Passes
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.fitting.shifts import vectors_of
from pmivec_spark.fitting.spelling.spelling_stage import respell_core, share_speller
from pmivec_spark.fitting.starting_vectors import Noise, VectorSource
from pmivec_spark.fitting.warm_start import MatchedStart, WarmStart
from pmivec_spark.progress import Progress
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage.records import check_finite

# The signed form takes this many passes to find its signs.
PASSES_FOR_SIGNS = 8


@dataclass
class Fitted:
    """The result of a fit."""

    core: np.ndarray
    signs: np.ndarray
    losses: list[float]
    figures: dict[str, int]
    # The tail's vectors stay with Spark, as (first id, vectors of consecutive ids), and in no order.
    tail: Flow[tuple[int, np.ndarray]] | None
    tail_first_ids: np.ndarray

    def parts(self) -> Iterator[np.ndarray]:
        """Bring every vector to the driver, in the order of the vocabulary, a part at a time."""
        yield self.core
        if self.tail:
            first_ids = self.tail_first_ids
            numbered = self.tail.map(lambda run: (int(np.searchsorted(first_ids, run[0])), run[1]))
            yield from numbered.regroup(len(first_ids)).keep().stream()


def fit_vectors(
    counts: Counts,
    settings: Settings,
    progress: Progress,
    checkpoint: Checkpoint | None = None,
    warm_start: WarmStart | None = None,
) -> Fitted:
    """Fit a vector for every word. The top of this file says what crosses the network.

    1. Shuffle the pairs into blocks, which stay on the executors.
    2. Run passes over the blocks until the loss settles. A killed fit resumes from its checkpoint.
    3. Let spelling adjust the vectors.

    With a warm start, the fit begins at its vectors and ends in its coordinates, and may hold some of the
    tail still.
    """
    word_count = len(counts.vocabulary)
    core_size = min(word_count, settings.fit.core_words)
    start = MatchedStart(warm_start, counts.vocabulary, core_size) if warm_start else None
    is_held = start.held_words(counts.unit) if start else None
    with progress.stage("blocks"):
        blocks = build_blocks(counts, settings, is_held)

    passes = Passes(blocks, settings)
    _run_passes(passes, settings.fit, start, checkpoint, progress)
    signs = passes.state.signs
    core = passes.state.core_vectors()[:core_size]
    check_finite(core)
    if settings.fit.spelling:
        with progress.stage("spelling"):
            core = respell_core(counts, blocks.of_core(), core, signs, settings.fit)

    # A fit that holds words still is short and begins in the old coordinates, so it stays in them. Turning
    # its vectors would part them from the held ones.
    rotation = start.rotation_for(core, signs) if start and is_held is None else None
    tail = None
    if core_size < word_count:
        held_vectors = (
            passes.share_tail_rows(start.vectors(settings.fit.seed))
            if start and is_held is not None
            else None
        )
        speller = share_speller(counts, blocks.flow, np.arange(core_size), core, signs, settings.fit)
        finisher = Finisher(speller, rotation)
        tail = passes.vectors_by_block(core_size).map(lambda solved: finisher.tail_run(*solved, held_vectors))
    else:
        blocks.flow.release()

    figures = {"core_words": core_size, "blocks": blocks.tail.first_block + len(blocks.tail.bounds) - 1}
    if is_held is not None:
        figures["moved_words"] = word_count - core_size - int(is_held.sum())
    core = core if rotation is None else core @ rotation
    return Fitted(core, signs, passes.state.schedule.losses, figures, tail, blocks.tail.bounds[:-1])


def _run_passes(
    passes: Passes,
    fit: FitSettings,
    start: MatchedStart | None,
    checkpoint: Checkpoint | None,
    progress: Progress,
) -> None:
    is_resumed = checkpoint is not None and checkpoint.resume(passes)
    if not is_resumed:
        vectors, signs = _choose_start(passes, fit, start, progress)

    def after_pass(imbalance: float) -> None:
        schedule = passes.state.schedule
        progress.report_pass(schedule.passes_done, schedule.end, schedule.losses[-1], imbalance)
        if checkpoint:
            checkpoint.save_if_due(passes)

    with progress.stage("fit", passes=True):
        if is_resumed:
            progress.say(f"fit: resuming after pass {passes.state.schedule.passes_done}")
        else:
            passes.start(
                vectors, signs, Schedule(end=fit.passes or (start.warm_start.passes if start else None))
            )
        passes.run(after_pass)


def _choose_start(
    passes: Passes, fit: FitSettings, start: MatchedStart | None, progress: Progress
) -> tuple[VectorSource, np.ndarray]:
    """The vectors that the fit starts from, and the signs that it keeps."""
    if start and not start.warm_start.only_coordinates:
        return start.vectors(fit.seed), start.warm_start.signs
    noise = Noise(fit.dim, fit.seed)
    if fit.form == "plain":
        return noise, np.ones(fit.dim, np.float32)
    with progress.stage("signs"):
        return noise, _find_signs(passes, noise)


def _find_signs(passes: Passes, noise: Noise) -> np.ndarray:
    """With whole steps and no signs, the vectors flip to and fro along the axes that need a negative one."""
    schedule = Schedule(end=PASSES_FOR_SIGNS, steady_relaxation=1.0, shifts=False)
    passes.start(noise, np.ones(noise.dim, np.float32), schedule, finds_signs=True)
    passes.run()
    state = passes.state
    before = vectors_of(state.previous_core, state.previous_shift)
    core = slice(0, passes.blocks.core_size)
    return signs_between(before[core], state.core_vectors()[core], passes.blocks.unseen_weight[core])
