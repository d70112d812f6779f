"""The tail: words outside the core, solved in a few rounds against every partner that they have.

Reads: the pairs. Shuffles: each of the tail's pairs to its word's block, once; the core's too, if it moves.
Each round sends the executors every vector, in parts that they keep on disk. The driver holds one at a time.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from ..cluster import sizing
from ..config import Settings
from ..kernels.arrays import offsets_of, strings
from ..kernels.fitting import factors, folding, rounds
from ..kernels.fitting.blocks import Block, Objective
from ..kernels.fitting.factors import Moments
from ..kernels.fitting.rounding import Rounded
from ..kernels.fitting.sweeps import sweep_for
from ..spark.flows import Flow
from .blocks import blocks_of
from .pairs import Counts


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
        self.presence, ids = self.objective.presence(counts.chance), np.arange(len(counts.vocabulary))
        self.share = counts.marginals[size:].sum(dtype=float) / counts.marginals.sum(dtype=float)
        self.moves = only is None and self.share >= rounds.CORE_MOVES_FROM
        self.last_round = (rounds.STEPS, rounds.STRIDE) if only is None else (rounds.FIRST_STEPS, 1.0)

        def blocks_for(own: np.ndarray) -> np.ndarray:
            slots = self.engine.slots()
            return sizing.tail_blocks(counts.degrees[own], settings.dim, len(ids), settings.partitions, slots)

        block_of = blocks_for(rows := ids[size:] if only is None else only)
        if self.moves:
            rows, block_of = ids, np.append(of_core := blocks_for(ids[:size]), block_of + of_core[-1] + 1)
        self.blocks = blocks_of(counts, rows, block_of, ids, self.objective)
        if only is None:  # else they are used once
            self.blocks = self.blocks.keep()
        self.held = self.engine.holder()
        self._send(map(Rounded.of, chain([core], start)))

    def _send(self, parts: Iterator[Rounded]) -> None:
        held, shared, sizes, moments, core = self.engine.holder(), [], [0], None, []
        for part in parts:
            first = sum(sizes)
            own = Moments.of(part, self.presence[first : first + len(part.units)])
            moments = Moments.total([moments, own]) if moments else own
            core += [part.rows()] if first < len(self.core) else []
            shared.append(self.engine.share(part, held))
            sizes.append(len(part.units))
        assert moments
        self.held.close()
        self.held, self.core, self.fixed = held, np.vstack(core), factors.in_eigenbasis(moments)
        self.parts = rounds.Parts(
            shared, offsets_of(np.array(sizes[1:])), self.settings.dim, self.settings.seed
        )

    def _solver(self, steps: int, stride: float) -> Callable[[Block], np.ndarray]:
        given, objective, kernel = (self.parts, self.fixed, self.signs), self.objective, self.settings.kernel
        return lambda block: rounds.solve(block, *given, steps, stride, objective, sweep_for(kernel))

    def _round(self, steps: int, stride: float, with_core: bool) -> None:
        solve, size = self._solver(steps, stride), len(self.core)
        solved = self.blocks.flat_map(
            lambda block: [Rounded.of(solve(block))] if with_core or block.words[0] >= size else []
        ).keep_only()

        def parts() -> Iterator[Rounded]:
            yield from () if with_core else [Rounded.of(self.core)]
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
        vocabulary, chance, spelling = self.counts.vocabulary, self.counts.chance, self.settings.spelling
        shared: Callable[[], Any] | None = None
        if spelling:
            models = folding.Core.of(core, self.signs, chance[:size], vocabulary[:size], objective)
            shared = self.engine.share((models, strings(vocabulary["word"]), chance), self.held)

        def finish(block: Block) -> np.ndarray:
            if shared is None:
                return solve(block)
            (models, words, chance), ids = shared(), np.sort(block.words)
            return folding.with_spelling(
                block, solve(block), words.take(ids), chance[ids], models, objective, spelling
            )

        tail = self.blocks.flat_map(lambda block: [finish(block)] if block.words[0] >= size else []).keep()
        tail.held.callback(self.held.close)
        return tail
