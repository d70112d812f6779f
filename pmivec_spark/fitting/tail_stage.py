"""The tail: words outside the core, solved in a few rounds against every partner that they have.

Reads: the pairs. Shuffles: each of the tail's pairs to its word's block, once; the core's too, if it moves.
Each round sends the executors every vector, in parts that they keep on disk. The driver holds one at a time.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from pmivec_spark.arrays import offsets_of, strings
from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.fitting import block_sizes, factors, folding, rounds
from pmivec_spark.fitting.blocks import Block, Objective
from pmivec_spark.fitting.blocks_stage import blocks_of
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.sweeps import sweep_for
from pmivec_spark.spark.flows import Flow


class Tail:
    """`core` starts as the core's own fit. Where the tail has much of the counts, the rounds move it too.

    With `only` some of its ids, the whole tail has vectors to `start` from, and those need only be `settled`.
    """

    def __init__(
        self, counts: Counts, core: np.ndarray, signs: np.ndarray, settings: Settings,
        only: np.ndarray | None = None, start: Iterable[np.ndarray] = (),
    ) -> None:  # fmt: skip
        self.counts, self.core, self.signs, self.settings = counts, core, signs, settings
        self.engine, self.objective, size = counts.pairs.engine, Objective.of(settings), len(core)
        self.unseen_weight, ids = (
            self.objective.unseen_weight(counts.sqrt_expected),
            np.arange(len(counts.vocabulary)),
        )
        self.share = counts.marginals[size:].sum(dtype=float) / counts.marginals.sum(dtype=float)
        self.moves = only is None and self.share >= rounds.CORE_MOVES_FROM
        self.last_round = (rounds.STEPS, rounds.STRIDE) if only is None else (rounds.FIRST_STEPS, 1.0)

        def blocks_for(own: np.ndarray) -> np.ndarray:
            slots = self.engine.slots()
            return block_sizes.tail_blocks(
                counts.degrees[own], settings.fit.dim, len(ids), settings.run.partitions, slots
            )

        block_of = blocks_for(rows := ids[size:] if only is None else only)
        if self.moves:
            rows, block_of = ids, np.append(of_core := blocks_for(ids[:size]), block_of + of_core[-1] + 1)
        self.blocks = blocks_of(counts, rows, block_of, ids, self.objective)
        if only is None:  # else they are used once
            self.blocks = self.blocks.keep()
        self.held = self.engine.holder()
        self._send(map(Int16Factor.of, chain([core], start)))

    def _send(self, parts: Iterator[Int16Factor]) -> None:
        held, shared, sizes, moments, core = self.engine.holder(), [], [0], None, []
        for part in parts:
            first = sum(sizes)
            own = Moments.of(part, self.unseen_weight[first : first + len(part.units)])
            moments = Moments.total([moments, own]) if moments else own
            core += [part.rows()] if first < len(self.core) else []
            shared.append(self.engine.share(part, held))
            sizes.append(len(part.units))
        assert moments
        self.held.close()
        self.held, self.core, self.fixed = held, np.vstack(core), factors.in_eigenbasis(moments)
        self.parts = rounds.Parts(
            shared, offsets_of(np.array(sizes[1:])), self.settings.fit.dim, self.settings.fit.seed
        )

    def _solver(self, steps: int, stride: float) -> Callable[[Block], np.ndarray]:
        given, objective, kernel = (
            (self.parts, self.fixed, self.signs),
            self.objective,
            self.settings.run.kernel,
        )
        return lambda block: rounds.solve(block, *given, steps, stride, objective, sweep_for(kernel))

    def _round(self, steps: int, stride: float, with_core: bool) -> None:
        solve, size = self._solver(steps, stride), len(self.core)
        solved = self.blocks.flat_map(
            lambda block: [Int16Factor.of(solve(block))] if with_core or block.words[0] >= size else []
        ).keep_only()

        def parts() -> Iterator[Int16Factor]:
            yield from () if with_core else [Int16Factor.of(self.core)]
            yield from solved.stream()

        self._send(parts())
        solved.release()

    def run_rounds(self) -> None:
        self._round(rounds.FIRST_STEPS, 1, False)
        for _ in range(rounds.between(self.share)):
            self._round(rounds.STEPS, rounds.STRIDE, self.moves)

    def settled(self, core: np.ndarray) -> Flow[np.ndarray]:
        """The tail's vectors in order, after the last round and its spelling. `core` has had its own."""
        solve, size, objective = self._solver(*self.last_round), len(core), self.objective
        vocabulary, sqrt_expected, spelling = (
            self.counts.vocabulary,
            self.counts.sqrt_expected,
            self.settings.fit.spelling,
        )
        shared: Callable[[], Any] | None = None
        if spelling:
            models = folding.Core.of(core, self.signs, sqrt_expected[:size], vocabulary[:size], objective)
            shared = self.engine.share((models, strings(vocabulary["word"]), sqrt_expected), self.held)

        def finish(block: Block) -> np.ndarray:
            if shared is None:
                return solve(block)
            (models, words, sqrt_expected), ids = shared(), np.sort(block.words)
            return folding.with_spelling(
                block, solve(block), words.take(ids), sqrt_expected[ids], models, objective, spelling
            )

        tail = self.blocks.flat_map(lambda block: [finish(block)] if block.words[0] >= size else []).keep()
        tail.held.callback(self.held.close)
        return tail
