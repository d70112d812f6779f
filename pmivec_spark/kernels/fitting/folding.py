"""Fold-in: solve words against finished vectors that do not move. It needs no exchange."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..arrays import strings
from ..text.lookalikes import Links
from . import factors
from .blocks import Block, Objective, counts_at
from .factors import Fixed
from .rounding import Rounded
from .solver import Step, half_sweep
from .spelling import Words, respelled
from .sweeps import Sweep

STEPS = 9


class Core(NamedTuple):
    """The finished vectors, which are the fixed factor, so a word is solved for its vector times `signs`."""

    vectors: Rounded
    fixed: Fixed
    signs: np.ndarray
    words: pa.Array
    counts: np.ndarray
    chance: np.ndarray

    @classmethod
    def of(
        cls, vectors: np.ndarray, signs: np.ndarray, chance: np.ndarray, words: pa.Table, objective: Objective
    ) -> "Core":
        rounded = Rounded.of(vectors)
        fixed = factors.diagonalized(rounded, objective.presence(chance))
        return cls(rounded, fixed, signs, strings(words["word"]), words["count"].to_numpy(), chance)


def fold_in(
    block: Block, words: pa.Array, chance: np.ndarray, core: Core, objective: Objective, sweep: Sweep,
    spelling: float,
) -> np.ndarray:  # fmt: skip
    """Vectors for the block's words in order of id, which is the order of `words` and `chance`."""
    block, dim = block._replace(words=np.argsort(np.argsort(block.words))), len(core.signs)
    vectors = Rounded.of(np.zeros((len(words), dim), np.float32))
    step = Step(core.fixed, {1: np.eye(dim, dtype=np.float32)})
    for _ in range(STEPS):
        solved = half_sweep(block, {0: core.vectors, 1: vectors}, step, objective, sweep)
        vectors.put(solved.words, solved.vectors)
    free = vectors.rows() @ (core.fixed.basis.T * core.signs)  # from the core's eigenbasis to its coordinates
    return with_spelling(block, free, words, chance, core, objective, spelling)


def with_spelling(
    block: Block, free: np.ndarray, words: pa.Array, chance: np.ndarray, core: Core, objective: Objective,
    spelling: float,
) -> np.ndarray:  # fmt: skip
    """The block's words learn from the core and tell each other nothing, so its bounds make no difference."""
    if not spelling:
        return free
    block = block._replace(words=np.argsort(np.argsort(block.words)))
    known, links = len(core.words), Links.of(pa.concat_arrays([core.words, words]))
    links = links.take(links.base < known)
    own, together = links.derived >= known, np.zeros(len(links.base))
    if not own.any():
        return free
    together[own] = counts_at(
        block, links.derived[own] - known, links.base[own], chance, core.chance, objective
    )
    weight = np.append(np.full(known, np.inf), block.total_weight[np.argsort(block.words)])
    both = Words(np.pad(core.counts, (0, len(words))), np.append(core.chance, chance), weight)
    start = Rounded(*map(np.concatenate, zip(core.vectors, Rounded.of(free), strict=True)))
    return respelled(start, core.signs, both, links, together, spelling).rows(slice(known, None))
