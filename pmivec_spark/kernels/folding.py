"""Fold-in: solve words against finished vectors that do not move. It needs no exchange."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from . import factors
from .arrays import strings
from .blocks import Block, Objective
from .solver import Fixed, Step, half_sweep
from .spelling import Spelling
from .sweeps import Sweep

STEPS = 9
HINTS_AT = (3, 6)  # a hint turns a vector, so the vector needs a direction first


class Core(NamedTuple):
    """The finished vectors, times their signs, and turned by `basis` into their eigenbasis."""

    fixed: Fixed
    basis: np.ndarray
    signs: np.ndarray
    words: pa.Array
    counts: np.ndarray
    spelling: float

    @classmethod
    def of(
        cls,
        vectors: np.ndarray,
        signs: np.ndarray,
        presence: np.ndarray,
        vocabulary: pa.Table,
        spelling: float,
    ) -> "Core":
        fixed, basis = factors.diagonalized(vectors * signs, presence)
        return cls(fixed, basis, signs, strings(vocabulary["word"]), vocabulary["count"].to_numpy(), spelling)


def fold_in(block: Block, words: pa.Array, core: Core, objective: Objective, sweep: Sweep) -> np.ndarray:
    """Vectors for the block's words in order of id, which is the order of `words`."""
    block = block._replace(words=np.argsort(np.argsort(block.words)))
    vectors, hints = np.zeros((len(words), len(core.signs)), np.float32), None
    spelling = _spelling(words, core)
    for number in range(STEPS):
        if spelling and number in HINTS_AT:
            unsigned = core.fixed.vectors.rows() @ (core.basis.T @ (core.signs[:, None] * core.basis))
            hints = spelling.hints(np.vstack([unsigned, vectors]))[len(core.words) :]
        solved = half_sweep(block, Step(core.fixed, vectors, 0.0, hints, core.spelling), objective, sweep)
        vectors[solved.words] = solved.vectors
    return vectors @ core.basis.T


def _spelling(words: pa.Array, core: Core) -> Spelling | None:
    """None if it has nothing to say of these words."""
    if not core.spelling:
        return None
    # With counts of 0 the block's words tell each other nothing, so its bounds make no difference.
    spelling = Spelling(pa.concat_arrays([core.words, words]), np.pad(core.counts, (0, len(words))))
    return spelling if (spelling.derived >= len(core.words)).any() else None
