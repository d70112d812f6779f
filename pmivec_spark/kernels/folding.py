"""Fold-in: solve words against finished vectors that do not move. It needs no exchange."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from . import factors
from .blocks import Block, Objective
from .solver import Fixed, Step, half_sweep
from .spelling import Spelling
from .sweeps import Sweep

STEPS = 8
STEPS_WITHOUT_HINTS = 2  # a hint turns a vector, so the vector needs a direction first


class Core(NamedTuple):
    """The finished vectors, times their signs, and turned by `basis` into their eigenbasis."""

    fixed: Fixed
    basis: np.ndarray
    signs: np.ndarray
    words: pa.Array
    counts: np.ndarray
    blend: np.ndarray | None
    spelling: float

    @classmethod
    def of(
        cls, vectors: np.ndarray, signs: np.ndarray, presence: np.ndarray, words: pa.Array, counts: np.ndarray,
        spelling: float,
    ) -> "Core":  # fmt: skip
        fixed, basis = factors.diagonalized(vectors * signs, presence)
        blend = Spelling(words, counts).blend(vectors) if spelling else None
        return cls(fixed, basis, signs, words, counts, blend, spelling)


def fold_in(block: Block, words: pa.Array, core: Core, objective: Objective, sweep: Sweep) -> np.ndarray:
    """Vectors for the block's words in order of id, which is the order of `words`."""
    block = block._replace(words=np.argsort(np.argsort(block.words)))
    vectors, hints = np.zeros((len(words), len(core.signs)), np.float32), None
    for number in range(STEPS):
        if number == STEPS_WITHOUT_HINTS:
            hints = _hints(words, core)
        solved = half_sweep(block, Step(core.fixed, vectors, 0.0, hints, core.spelling), objective, sweep)
        vectors[solved.words] = solved.vectors
    return vectors @ core.basis.T


def _hints(words: pa.Array, core: Core) -> np.ndarray | None:
    if core.blend is None:
        return None
    spelling = Spelling(pa.concat_arrays([core.words, words]), np.pad(core.counts, (0, len(words))))
    unsigned = core.basis.T @ (core.signs[:, None] * core.basis)
    return spelling.hints_for_rest(core.fixed.vectors, core.blend) @ unsigned
