"""The tail: the words outside the core, solved in a few rounds against every partner that they have.

It reads the pairs, and shuffles those of the tail's words to their blocks, once. If the tail has enough of
the counts to move the core, the core's pairs are shuffled too.

Each round sends every executor all the vectors, in 16 bits, in parts that it keeps on disk. The new vectors
come back through the driver, which holds one block's at a time. Spark keeps those of the last round until
the caller streams them.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.fitting import block_sizes
from pmivec_spark.fitting.block_layout import Layout
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.blocks_stage import build_blocks
from pmivec_spark.fitting.factors import FixedSummary, Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernel_choice import choose_kernel
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.rounds import DAMPED_ROUND, FULL_ROUND, Round, VectorParts, solve_block
from pmivec_spark.fitting.spelling.block_speller import BlockSpeller, FinishedCore
from pmivec_spark.spark.flows import Flow

# The rounds move the core too, if the tail has at least this share of the counts.
CORE_MOVES_FROM = 0.05
# Between the first round and the last, there is one more for each such share of the counts in the tail.
SHARE_PER_MIDDLE_ROUND = 0.03
MAX_MIDDLE_ROUNDS = 7


class WarmTail(NamedTuple):
    """A tail that already has vectors, which come in parts in order of id, and the ids to solve again."""

    vectors: Iterable[np.ndarray]
    ids_to_solve: np.ndarray


class Tail:
    """The tail's blocks, and every word's latest vector on the executors.

    Call `run_rounds` and then `finish`. A warm tail needs only `finish`.
    """

    def __init__(
        self,
        counts: Counts,
        core_vectors: np.ndarray,
        signs: np.ndarray,
        settings: Settings,
        warm: WarmTail | None = None,
    ) -> None:
        # The rounds replace these, where they move the core.
        self.core_vectors = core_vectors
        self._core_size = len(core_vectors)
        self._counts = counts
        self._signs = signs
        self._settings = settings
        self._engine = counts.pairs.engine
        self._objective = Objective.of(settings.fit)
        self._unseen_weight = self._objective.unseen_weight(counts.sqrt_expected)
        marginals = counts.marginals
        self._tail_share = marginals[self._core_size :].sum(dtype=float) / marginals.sum(dtype=float)

        if warm is None:
            self._core_moves = self._tail_share >= CORE_MOVES_FROM
            self._last_round = DAMPED_ROUND
            self._blocks = self._build_blocks(np.arange(self._core_size, len(marginals))).keep()
            starting_parts: Iterable[np.ndarray] = [core_vectors]
        else:
            self._core_moves = False
            self._last_round = FULL_ROUND
            # These blocks are used only once, so Spark need not keep them.
            self._blocks = self._build_blocks(warm.ids_to_solve)
            starting_parts = chain([core_vectors], warm.vectors)
        self._vectors_owner = self._engine.new_owner()
        self._share_vectors(map(Int16Factor.of, starting_parts))

    def run_rounds(self) -> None:
        """Run every round but the last. The first places the tail around the core."""
        self._run_round(FULL_ROUND, with_core=False)
        middle_rounds = min(int(self._tail_share / SHARE_PER_MIDDLE_ROUND), MAX_MIDDLE_ROUNDS)
        for _ in range(middle_rounds):
            self._run_round(DAMPED_ROUND, with_core=self._core_moves)

    def finish(self, respelled_core: np.ndarray) -> Flow[np.ndarray]:
        """The solved words' vectors in order of id, after the last round and their spelling.

        The round uses the vectors from the counts alone. Only spelling looks at `respelled_core`.
        """
        solve = self._block_solver(self._last_round)
        solve_and_respell = self._with_spelling(solve, respelled_core)
        solved = self._tail_blocks().map(solve_and_respell).keep()
        solved.owner.callback(self._vectors_owner.close)
        return solved

    def _build_blocks(self, tail_ids: np.ndarray) -> Flow[Block]:
        """Every word is a column. No block has words of both the core and the tail."""
        rows = tail_ids
        block_of = self._cut_into_blocks(tail_ids)
        if self._core_moves:
            core_ids = np.arange(self._core_size)
            core_block_of = self._cut_into_blocks(core_ids)
            core_block_count = core_block_of[-1] + 1
            rows = np.append(core_ids, tail_ids)
            block_of = np.append(core_block_of, core_block_count + block_of)
        columns = np.arange(len(self._counts.vocabulary))
        layout = Layout.of(rows, block_of, columns, self._counts.sqrt_expected)
        return build_blocks(self._counts, layout, self._objective)

    def _cut_into_blocks(self, ids: np.ndarray) -> np.ndarray:
        return block_sizes.assign_tail_blocks(
            entries=self._counts.degrees[ids],
            dim=self._settings.fit.dim,
            columns=len(self._counts.vocabulary),
            partitions=self._settings.run.partitions,
            slots=self._engine.slots(),
        )

    def _tail_blocks(self) -> Flow[Block]:
        core_size = self._core_size
        return self._blocks.pipe(lambda blocks: (block for block in blocks if block.words[0] >= core_size))

    def _run_round(self, this_round: Round, with_core: bool) -> None:
        solve = self._block_solver(this_round)
        blocks = self._blocks if with_core else self._tail_blocks()
        solved = blocks.map(lambda block: Int16Factor.of(solve(block))).keep_detached()

        def new_parts() -> Iterator[Int16Factor]:
            if not with_core:
                yield Int16Factor.of(self.core_vectors)
            yield from solved.stream()

        self._share_vectors(new_parts())
        solved.release()

    def _share_vectors(self, parts: Iterator[Int16Factor]) -> None:
        """Send the executors these vectors in place of the last ones. The parts come in order of id."""
        owner = self._engine.new_owner()
        shared_parts = []
        bounds = [0]
        moments = None
        core_parts = []
        for part in parts:
            first_id = bounds[-1]
            end_id = first_id + part.row_count
            part_moments = Moments.of(part, self._unseen_weight[first_id:end_id])
            moments = part_moments if moments is None else moments.plus(part_moments)
            if first_id < self._core_size:
                core_parts.append(part.rows())
            shared_parts.append(self._engine.share(part, owner))
            bounds.append(end_id)
        assert moments is not None

        self._vectors_owner.close()
        self._vectors_owner = owner
        self.core_vectors = np.vstack(core_parts)
        summary = FixedSummary.of(moments)
        self._vectors = VectorParts(
            shared_parts, np.array(bounds), summary, self._signs, self._settings.fit.seed
        )

    def _block_solver(self, this_round: Round) -> Callable[[Block], np.ndarray]:
        """A function for tasks, which therefore must not refer to this object."""
        vectors = self._vectors
        objective = self._objective
        kernel_name = self._settings.run.kernel
        return lambda block: solve_block(block, vectors, this_round, objective, choose_kernel(kernel_name))

    def _with_spelling(
        self, solve: Callable[[Block], np.ndarray], respelled_core: np.ndarray
    ) -> Callable[[Block], np.ndarray]:
        fit = self._settings.fit
        if not fit.spelling:
            return solve
        core = FinishedCore(np.arange(self._core_size), Int16Factor.of(respelled_core), self._signs)
        speller = BlockSpeller.of(core, self._counts.vocabulary, self._counts.sqrt_expected, fit)
        shared_speller = self._engine.share(speller, self._vectors_owner)
        return lambda block: shared_speller().respell_block(block, solve(block))
