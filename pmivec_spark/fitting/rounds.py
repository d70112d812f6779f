"""Rounds: every word of a block is solved against all its partners as the last round left them.

Vectors lie in parts, each a run of ids, and a task copies out only the rows that some of its own need.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pmivec_spark.fitting.als_state import random_vectors
from pmivec_spark.fitting.blocks import Block, Objective, Probes
from pmivec_spark.fitting.factors import Fixed
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.solver import Step, half_sweep
from pmivec_spark.fitting.sweeps import Sweep

_ENTRIES_AT_ONCE = 400_000
_STARTS = 4093
# Solving words against the very vectors that they replace would swing, so a round goes only part of the way.
STRIDE, STEPS, FIRST_STEPS = 0.65, 3, 5
CORE_MOVES_FROM = 0.05  # the tail's share of the counts
_MOST_ROUNDS, _SHARE_A_ROUND = 7, 0.03


def between(tail_share: float) -> int:
    """How many rounds come between the first, which places the tail, and the last, which settles it."""
    return min(int(tail_share / _SHARE_A_ROUND), _MOST_ROUNDS)


class Parts(NamedTuple):
    """Part k has the ids from `bounds[k]` to the next. Those past the last part have small random vectors."""

    parts: Sequence[Callable[[], Int16Factor]]
    bounds: np.ndarray
    dim: int
    seed: int

    def put(self, ids: np.ndarray, into: Int16Factor) -> None:
        """The rows of ascending `ids`."""
        cuts = np.searchsorted(ids, self.bounds).tolist()
        for part, first, start, end in zip(self.parts, self.bounds, cuts, cuts[1:], strict=False):
            if start < end:
                _copy(part(), ids[start:end] - first, into, slice(start, end))
        if cuts[-1] < len(ids):
            starts = Int16Factor.of(random_vectors(np.ones(_STARTS), self.dim, (self.seed, 2)))
            _copy(starts, ids[cuts[-1] :] % _STARTS, into, slice(cuts[-1], len(ids)))


def _copy(source: Int16Factor, rows: np.ndarray, into: Int16Factor, span: slice) -> None:
    source.codes.take(rows, axis=0, out=into.codes[span], mode="clip")
    into.units[span] = source.units[rows]


def solve(
    block: Block, vectors: Parts, fixed: Fixed, signs: np.ndarray, steps: int, stride: float,
    objective: Objective, sweep: Sweep,
) -> np.ndarray:  # fmt: skip
    """The block's new vectors, in order of id: `stride` of the way from the old ones to the solved ones."""
    dim, rank = len(signs), np.argsort(np.argsort(block.words))
    result, place = (
        np.empty((len(rank), dim), np.float32),
        np.empty(int(max(block.words.max(), block.columns.max(initial=0))) + 1, np.int32),
    )
    for rows, own in _runs(block):
        needed = np.sort(np.append(own.words, own.columns))
        needed = needed[np.append(True, needed[1:] != needed[:-1])]
        place[needed] = np.arange(len(needed))
        vectors.put(needed, table := Int16Factor.empty(len(needed), dim))
        old = table.rows(place[own.words]) * (own.unseen_weight > 0)[:, None]
        probes = own.probes._replace(columns=place[own.probes.columns])
        own = own._replace(words=np.arange(len(old)), columns=place[own.columns], probes=probes)
        # A word is solved for its vector times `signs`, in the eigenbasis of its partners.
        solved, step = (
            Int16Factor.of(old * signs @ fixed.basis),
            Step(fixed, {1: np.eye(dim, dtype=np.float32)}),
        )
        for _ in range(steps):
            solved = half_sweep(own, {0: table, 1: solved}, step, objective, sweep, False).vectors
        result[rank[rows]] = (1 - stride) * old + solved.rows() @ (stride * fixed.basis.T * signs)
    return result


def _runs(block: Block) -> Iterator[tuple[slice, Block]]:
    firsts = np.flatnonzero(np.diff(block.offsets[:-1] // _ENTRIES_AT_ONCE, prepend=-1)).tolist()
    for first, end in zip(firsts, [*firsts[1:], len(block.words)], strict=True):
        rows, (offsets, probed) = (
            slice(first, end),
            (each[first : end + 1] for each in (block.offsets, block.probes.offsets)),
        )
        columns, weights, weighted_targets = (each[offsets[0] : offsets[-1]] for each in block[2:5])
        probes = Probes(probed - probed[0], *(each[probed[0] : probed[-1]] for each in block.probes[1:]))
        sums = (each[rows] for each in (block.unseen_weight, block.total_weight, block.loss_at_zero))
        yield (
            rows,
            Block(block.words[rows], offsets - offsets[0], columns, weights, weighted_targets, probes, *sums),
        )
