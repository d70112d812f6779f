"""A round, within one task: a block's words are solved against their partners as the last round left them.

Unlike a pass, a round has only one table of vectors, and that may be too large for a task's memory.
So it lies in parts on the executor's disk, and a task copies out only the rows that a few of its words need.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pmivec_spark.fitting.als_state import random_vectors
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.factors import FixedSummary
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernels.contract import Kernel
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.solver import FIXED, MOVING, PassPlan, half_sweep


class Round(NamedTuple):
    """A word takes `steps` of the solver, and then moves the share `relaxation` of the way to the result."""

    steps: int
    relaxation: float


# This places words that have no good vector yet.
FULL_ROUND = Round(steps=5, relaxation=1.0)
# Words that are solved against the very vectors that they replace would swing, so they go part of the way.
DAMPED_ROUND = Round(steps=3, relaxation=0.65)

# A task copies out the partners of about this many entries at a time, which bounds its memory.
_ENTRIES_AT_ONCE = 400_000
# Words without a vector yet share this prime number of random ones, which every task can draw for itself.
_RANDOM_ROWS = 4093


class VectorParts(NamedTuple):
    """Every word's vector. Part k has the ids from `bounds[k]` up to the next bound.

    The ids past the last part have small random vectors.
    """

    # Calling one of these gives a task that part.
    parts: Sequence[Callable[[], Int16Factor]]
    bounds: np.ndarray
    summary: FixedSummary
    signs: np.ndarray
    seed: int

    def gather(self, ids: np.ndarray) -> Int16Factor:
        """The rows of these ascending ids."""
        dim = len(self.signs)
        gathered = Int16Factor.empty(len(ids), dim)
        cuts = np.searchsorted(ids, self.bounds).tolist()
        for number, (start, stop) in enumerate(pairwise(cuts)):
            if start < stop:
                rows = ids[start:stop] - self.bounds[number]
                _copy_rows(self.parts[number](), rows, gathered, slice(start, stop))

        past_parts = slice(cuts[-1], len(ids))
        if len(ids[past_parts]):
            random_rows = Int16Factor.of(random_vectors(np.ones(_RANDOM_ROWS), dim, (self.seed, 2)))
            _copy_rows(random_rows, ids[past_parts] % _RANDOM_ROWS, gathered, past_parts)
        return gathered


def _copy_rows(source: Int16Factor, rows: np.ndarray, target: Int16Factor, span: slice) -> None:
    # With "clip", numpy writes straight into the target, without a buffer.
    source.codes.take(rows, axis=0, out=target.codes[span], mode="clip")
    target.units[span] = source.units[rows]


def solve_block(
    block: Block, vectors: VectorParts, this_round: Round, objective: Objective, kernel: Kernel
) -> np.ndarray:
    """The new vectors of the block's words, in order of id."""
    ranks = block.word_ranks()
    new_vectors = np.empty((len(ranks), len(vectors.signs)), np.float32)
    largest_id = max(block.words.max(), block.columns.max(initial=0))
    # For the ids that a batch needs, this has their rows among those that were gathered for it.
    row_of = np.empty(int(largest_id) + 1, np.int32)

    for rows in _row_batches(block):
        batch = block.of_rows(rows)
        needed_ids = _distinct(np.append(batch.words, batch.columns))
        row_of[needed_ids] = np.arange(len(needed_ids))
        batch = _renumbered(batch, row_of)
        gathered = vectors.gather(needed_ids)
        new_vectors[ranks[rows]] = _solve_batch(batch, gathered, vectors, this_round, objective, kernel)
    return new_vectors


def _row_batches(block: Block) -> Iterator[slice]:
    batch_of_row = block.offsets[:-1] // _ENTRIES_AT_ONCE
    batch_starts = np.flatnonzero(np.diff(batch_of_row, prepend=-1)).tolist()
    for start, stop in pairwise([*batch_starts, len(block.words)]):
        yield slice(start, stop)


def _distinct(ids: np.ndarray) -> np.ndarray:
    """The same as `np.unique`, which took nine times as long on a batch of ids in numpy 2.4."""
    ids = np.sort(ids)
    is_first = np.append(True, ids[1:] != ids[:-1])
    return ids[is_first]


def _renumbered(batch: Block, row_of: np.ndarray) -> Block:
    """The batch, with rows of the gathered vectors in place of word ids."""
    probes = batch.probes._replace(columns=row_of[batch.probes.columns])
    return batch._replace(words=row_of[batch.words], columns=row_of[batch.columns], probes=probes)


def _solve_batch(
    batch: Block,
    gathered: Int16Factor,
    vectors: VectorParts,
    this_round: Round,
    objective: Objective,
    kernel: Kernel,
) -> np.ndarray:
    """The new vectors of a batch whose words and columns are rows of `gathered`."""
    old = gathered.rows(batch.words)
    # A word without pairs may have been given a random vector, which no step would take away.
    old[batch.unseen_weight == 0] = 0

    # The solver knows nothing of signs, so it is given each vector times the signs, in the eigenbasis.
    basis = vectors.summary.basis
    solved = Int16Factor.of((old * vectors.signs) @ basis)
    batch = batch._replace(words=np.arange(len(old)))
    step = PassPlan.repeated(vectors.summary)
    for _ in range(this_round.steps):
        factors = {FIXED: gathered, MOVING: solved}
        solved = half_sweep(batch, factors, step, objective, kernel, with_moments=False).vectors

    relaxation = this_round.relaxation
    return (1 - relaxation) * old + solved.rows() @ (relaxation * basis.T * vectors.signs)
