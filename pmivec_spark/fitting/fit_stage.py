"""A whole fit on Spark, from pair counts to one vector a word. `fit_vectors` has its steps.

It reads the pairs, shuffles them once into blocks, and gives the driver the core's vectors. The core is the
--core-words most frequent words. Any rarer ones are the tail, whose vectors stay with Spark until the caller
streams them.

What crosses the network
------------------------
This is the fit of the core. docs/design.md has a table of every stage, from reading to the tail.

The pairs are large and move once. The vectors are small and move in every pass. As an example, take a core
of 76,000 words in 100 dimensions, with 17 million distinct pairs, in 4 blocks on 4 executors. A factor is
76,000 × (100 × 2 + 4) bytes in 16 bits, which is 15.5 MB.

    once, to build the blocks
        executors → executors   both directions of each pair, 8 bytes each           272 MB

    in each pass
        driver → executors      the newest factor, once to each executor             4 × 15.5 MB
        driver → tasks          two or three matrices of 100 × 100                   4 × 0.1 MB
        tasks → driver          the new rows, in 16 bits, with their ids and a_i     16 MB in all
        tasks → driver          each block's Gram matrix and loss                    4 × 0.08 MB

So a pass moves about 80 MB and shuffles nothing, however many pairs there are. The blocks, about 480 MB here,
stay on the executors. So do the factors of earlier passes, from which a task takes its rows' start. The
driver only joins the new rows into the next factor, adds up the Gram matrices, and finds their eigenbasis.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from threadpoolctl import threadpool_limits

from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.fitting import block_sizes, checkpoints
from pmivec_spark.fitting.block_layout import Layout
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.blocks_stage import build_blocks
from pmivec_spark.fitting.checkpoints import Checkpoint
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.passes_stage import run_passes, starting_state
from pmivec_spark.fitting.spelling.spelling_stage import respell_core
from pmivec_spark.fitting.tail_stage import Tail, WarmTail
from pmivec_spark.fitting.warm_start import MatchedStart, WarmStart
from pmivec_spark.progress import Progress
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage.records import check_finite

# Up to this many dimensions, more BLAS threads would only spin on the driver's d × d matrices.
_MAX_DIM_FOR_ONE_THREAD = 400


@dataclass
class Fitted:
    """The result of a fit. Read its vectors through `parts`."""

    core: np.ndarray
    signs: np.ndarray
    losses: list[float]
    figures: dict[str, int]
    # These are the vectors of the tail's words that were solved, if there are any.
    tail: Flow[np.ndarray] | None = None
    # If only some were solved, this puts them among the warm start's vectors for the others.
    complete_tail: Callable[[Iterable[np.ndarray]], Iterable[np.ndarray]] | None = None
    # If the vectors are not yet in a warm start's coordinates, this takes them there.
    rotation: np.ndarray | None = None

    def parts(self) -> Iterator[np.ndarray]:
        """Every vector, in the order of the vocabulary, a part at a time."""
        tail_parts: Iterable[np.ndarray] = self.tail.stream() if self.tail else []
        if self.complete_tail:
            tail_parts = self.complete_tail(tail_parts)
        for part in chain([self.core], tail_parts):
            yield part if self.rotation is None else part @ self.rotation


def fit_vectors(
    counts: Counts,
    settings: Settings,
    progress: Progress,
    checkpoint: Checkpoint | None = None,
    warm_start: WarmStart | None = None,
) -> Fitted:
    """Fit a vector for every word. The top of this file says what crosses the network.

    1. Shuffle the core's pairs into blocks, which stay on the executors.
    2. Run passes over the blocks until the loss settles.
    3. Solve the tail in rounds, and let spelling adjust the vectors.

    With a warm start, the fit begins at its vectors and ends in its coordinates, and may have to solve only
    some of the tail. A killed fit resumes from its checkpoint.
    """
    fit = _Fit(counts, settings, progress)
    start = MatchedStart(warm_start, counts.vocabulary, fit.core_size) if warm_start else None
    fit.build_core_blocks()
    fit.solve_core(start, checkpoint)

    if start is not None:
        tail_ids = start.tail_ids_to_solve(counts.unit, fit.signs)
        if tail_ids is not None:
            return fit.finish_with_warm_tail(start, tail_ids)
    return fit.finish_with_whole_tail(start)


class _Fit:
    """The steps of `fit_vectors`, and what each leaves for the next."""

    # `build_core_blocks` sets this.
    blocks: Flow[Block]
    # `solve_core` sets these, and the later steps replace the vectors.
    core_vectors: np.ndarray
    signs: np.ndarray
    losses: list[float]

    def __init__(self, counts: Counts, settings: Settings, progress: Progress) -> None:
        self.counts = counts
        self.settings = settings
        self.progress = progress
        self.objective = Objective.of(settings.fit)
        self.core_size = min(len(counts.vocabulary), settings.fit.core_words)
        self.tail_size = len(counts.vocabulary) - self.core_size
        self.figures = {"core_words": self.core_size, "folded_words": self.tail_size}

    def build_core_blocks(self) -> None:
        with self.progress.stage("blocks"):
            sqrt_expected = self.counts.sqrt_expected
            partitions = self.settings.run.partitions
            core_ids = np.arange(self.core_size)
            # Frequent words repeat their pairs, so the core's share of the counts bounds its share of those.
            pair_count = int(self.counts.pair_count * sqrt_expected[core_ids].sum() / sqrt_expected.sum())
            slots = self.counts.pairs.engine.slots()
            block_count = block_sizes.core_block_count(pair_count, self.core_size, partitions, slots)

            # Dealing the words out in order of frequency gives every block the same work.
            layout = Layout.of(core_ids, core_ids % block_count, core_ids, sqrt_expected)
            self.blocks = build_blocks(self.counts, layout, self.objective, one_wave=not partitions).pin()
        self.figures["blocks"] = block_count

    def solve_core(self, start: MatchedStart | None, checkpoint: Checkpoint | None) -> None:
        unseen_weight = self.objective.unseen_weight(self.counts.sqrt_expected[: self.core_size])
        blas_threads = 1 if self.settings.fit.dim <= _MAX_DIM_FOR_ONE_THREAD else None
        with self.progress.stage("fit", passes=True), threadpool_limits(blas_threads):
            state = checkpoints.restore(*checkpoint) if checkpoint else None
            if state is None:
                state = starting_state(unseen_weight, self.settings.fit, start)
            else:
                self.progress.say(f"fit: resuming after pass {state.schedule.passes_done}")
            run_passes(state, self.blocks, self.settings, self.progress, checkpoint)
            self.core_vectors, self.signs = state.result(unseen_weight)
            self.losses = state.schedule.losses
            check_finite(self.core_vectors)

    def finish_with_whole_tail(self, start: MatchedStart | None) -> Fitted:
        """The rounds may move the core, so its spelling and its rotation come after all but the last."""
        tail = self._run_rounds() if self.tail_size else None
        self._respell_core()
        fitted = Fitted(self.core_vectors, self.signs, self.losses, self.figures)
        if start is not None:
            fitted.rotation = start.rotation_for(self.core_vectors, self.signs)
        if tail is not None:
            with self.progress.stage("fold-in"):
                fitted.tail = tail.finish(self.core_vectors)
        return fitted

    def finish_with_warm_tail(self, start: MatchedStart, tail_ids: np.ndarray) -> Fitted:
        """Most of the tail keeps its old vectors, so the core is rotated to them before anything else."""
        self.core_vectors = self.core_vectors @ start.rotation_for(self.core_vectors, self.signs)
        core_before_spelling = self.core_vectors
        self._respell_core()

        seed = self.settings.fit.seed
        self.figures["moved_words"] = len(tail_ids)
        fitted = Fitted(self.core_vectors, self.signs, self.losses, self.figures)
        fitted.complete_tail = partial(start.updated_tail_parts, seed, tail_ids)
        with self.progress.stage("fold-in"):
            if len(tail_ids):
                warm = WarmTail(start.tail_parts(seed), tail_ids)
                tail = Tail(self.counts, core_before_spelling, self.signs, self.settings, warm)
                fitted.tail = tail.finish(self.core_vectors)
        return fitted

    def _run_rounds(self) -> Tail:
        with self.progress.stage("fold-in"):
            # Only spelling still needs the core's blocks, and the rounds can use their room.
            if not self.settings.fit.spelling:
                self.blocks.release()
            tail = Tail(self.counts, self.core_vectors, self.signs, self.settings)
            tail.run_rounds()
            self.core_vectors = tail.core_vectors
        return tail

    def _respell_core(self) -> None:
        """This is the last use of the core's blocks, so it releases them."""
        if self.settings.fit.spelling:
            with self.progress.stage("spelling"):
                self.core_vectors = respell_core(
                    self.counts, self.blocks, self.core_vectors, self.signs, self.settings.fit
                )
        self.blocks.release()
