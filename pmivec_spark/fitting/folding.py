"""Fold-in: solve words against finished vectors that do not move. It needs no exchange."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.fitting import factors
from pmivec_spark.fitting.blocks import Block, Objective, counts_at
from pmivec_spark.fitting.factors import Fixed
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.solver import Step, half_sweep
from pmivec_spark.fitting.spelling import Words, respelled
from pmivec_spark.fitting.sweeps import Sweep
from pmivec_spark.text.lookalikes import Links

STEPS = 9


class Core(NamedTuple):
    """The finished vectors, which are the fixed factor, so a word is solved for its vector times `signs`."""

    vectors: Int16Factor
    fixed: Fixed
    signs: np.ndarray
    words: pa.Array
    counts: np.ndarray
    sqrt_expected: np.ndarray

    @classmethod
    def of(
        cls,
        vectors: np.ndarray,
        signs: np.ndarray,
        sqrt_expected: np.ndarray,
        words: pa.Table,
        objective: Objective,
    ) -> "Core":
        rounded = Int16Factor.of(vectors)
        fixed = factors.diagonalized(rounded, objective.unseen_weight(sqrt_expected))
        return cls(rounded, fixed, signs, strings(words["word"]), words["count"].to_numpy(), sqrt_expected)


def fold_in(
    block: Block, words: pa.Array, sqrt_expected: np.ndarray, core: Core, objective: Objective, sweep: Sweep,
    spelling: float,
) -> np.ndarray:  # fmt: skip
    """Vectors for the block's words in order of id, which is the order of `words` and `chance`."""
    block, dim = block._replace(words=np.argsort(np.argsort(block.words))), len(core.signs)
    vectors = Int16Factor.of(np.zeros((len(words), dim), np.float32))
    step = Step(core.fixed, {1: np.eye(dim, dtype=np.float32)})
    for _ in range(STEPS):
        solved = half_sweep(block, {0: core.vectors, 1: vectors}, step, objective, sweep)
        vectors.put(solved.words, solved.vectors)
    free = vectors.rows() @ (core.fixed.basis.T * core.signs)  # from the core's eigenbasis to its coordinates
    return with_spelling(block, free, words, sqrt_expected, core, objective, spelling)


def with_spelling(
    block: Block, free: np.ndarray, words: pa.Array, sqrt_expected: np.ndarray, core: Core, objective: Objective,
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
        block, links.derived[own] - known, links.base[own], sqrt_expected, core.sqrt_expected, objective
    )
    weight = np.append(np.full(known, np.inf), block.total_weight[np.argsort(block.words)])
    both = Words(np.pad(core.counts, (0, len(words))), np.append(core.sqrt_expected, sqrt_expected), weight)
    start = Int16Factor(*map(np.concatenate, zip(core.vectors, Int16Factor.of(free), strict=True)))
    return respelled(start, core.signs, both, links, together, spelling).rows(slice(known, None))
