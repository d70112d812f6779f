"""Spelling, for the core: see `fitting/spelling.py`.

Reads: the pinned blocks, for the counts of look-alike pairs. Shuffles nothing.
One task then gets the links and the vectors, in 16 bits, and gives the vectors back.
"""

from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.config import Settings
from pmivec_spark.fitting.blocks import Block, Objective, counts_at
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.spelling import Words, respelled
from pmivec_spark.spark.flows import Flow
from pmivec_spark.text.lookalikes import Links


def apply_spelling(
    blocks: Flow[Block], core: pa.Table, sqrt_expected: np.ndarray, vectors: np.ndarray, signs: np.ndarray,
    settings: Settings,
) -> np.ndarray:  # fmt: skip
    engine, objective, strength = blocks.engine, Objective.of(settings), settings.fit.spelling
    with ExitStack() as held:
        shared = engine.share((strings(core["word"]), sqrt_expected), held)

        def survey(block: Block) -> tuple[Links, np.ndarray, np.ndarray, np.ndarray]:
            links = Links.of(shared()[0], block.words)
            together = counts_at(block, links.derived, links.base, shared()[1], shared()[1], objective)
            return links, together, block.words.copy(), block.total_weight.copy()

        found, *columns = zip(*blocks.map(survey).collect(), strict=True)
        links, (together, ids, weights) = Links.joined(found), map(np.concatenate, columns)
        if not len(together):
            return vectors
        words = Words(core["count"].to_numpy(), sqrt_expected, weights[np.argsort(ids)])
        inputs = engine.share((Int16Factor.of(vectors), signs, words, links, together, strength), held)
        [result] = engine.spread([[0]]).map(lambda _: respelled(*inputs())).collect()
    return result.rows()
