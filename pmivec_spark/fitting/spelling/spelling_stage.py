"""Spelling for the core, on Spark, in two jobs. It sends each executor the core's words and 16-bit vectors.

The first job reads the core's blocks, where each task finds and measures its words' links. The driver
learns the rules from those links, and sends each executor both. In the second job, each task respells a share
of the words and gives the driver their vectors. Nothing is shuffled.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.config import FitSettings
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.fitting.block_counts import WantedPairs, look_up_counts
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.spelling.block_speller import BlockSpeller, FinishedCore
from pmivec_spark.fitting.spelling.link_ends import WordEvidence
from pmivec_spark.fitting.spelling.measured_links import MeasuredLinks
from pmivec_spark.fitting.spelling.respelling import Respelling
from pmivec_spark.spark import sizing
from pmivec_spark.spark.flows import Flow
from pmivec_spark.text.lookalikes import Links

# These are the fewest and the most links that one task of the second job is given.
TASK_LINKS = (10_000, 2_000_000)


class _Core(NamedTuple):
    words: pa.Array
    sqrt_expected: np.ndarray
    fitted: Int16Factor
    signs: np.ndarray


class _Survey(NamedTuple):
    """What spelling needs from a block: the links of its words, and each word's total weight W_i."""

    measured: MeasuredLinks
    words: np.ndarray
    total_weight: np.ndarray

    @classmethod
    def of(cls, block: Block, core: _Core, objective: Objective) -> "_Survey":
        links = Links.between(core.words, core.words.take(block.words))
        links = links._replace(derived=block.words[links.derived])
        wanted = WantedPairs(
            links.derived, links.base, core.sqrt_expected[links.derived], core.sqrt_expected[links.base]
        )
        measured = MeasuredLinks.of(links, look_up_counts(block, wanted, objective), core.fitted, core.signs)
        # These are copies, since a view would keep the whole block in memory.
        return cls(measured, block.words.copy(), block.total_weight.copy())


def respell_core(
    counts: Counts, blocks: Flow[Block], vectors: np.ndarray, signs: np.ndarray, fit: FitSettings
) -> np.ndarray:
    """The core's vectors after spelling."""
    engine = blocks.engine
    objective = Objective.of(fit)
    core_size = len(vectors)
    vocabulary = counts.vocabulary[:core_size]
    core = _Core(
        strings(vocabulary["word"]), counts.sqrt_expected[:core_size], Int16Factor.of(vectors), signs
    )
    with ExitStack() as owner:
        shared_core = engine.share(core, owner)
        surveys = blocks.map(lambda block: _Survey.of(block, shared_core(), objective)).collect()
        measured = MeasuredLinks.concatenate([survey.measured for survey in surveys])
        if not len(measured.counts):
            return vectors

        total_weight = np.zeros(core_size, np.float32)
        for survey in surveys:
            total_weight[survey.words] = survey.total_weight
        evidence = WordEvidence(vocabulary["count"].to_numpy(), core.sqrt_expected, total_weight)
        shared_respelling = engine.share(
            Respelling.learn(measured, core.fitted, evidence, fit.spelling), owner
        )

        def respell(words: slice) -> Int16Factor:
            core = shared_core()
            return shared_respelling().respell(core.fitted, core.signs, words)

        # Dealing the words out in order of frequency gives every task the same work.
        task_count = sizing.task_count(len(measured.counts), TASK_LINKS, engine.slots())
        shares = [slice(first, None, task_count) for first in range(task_count)]
        parts = engine.parallelize([[words] for words in shares]).map(respell).collect()

        respelled = np.empty(vectors.shape, np.float32)
        for words, part in zip(shares, parts, strict=True):
            respelled[words] = part.rows()
    return respelled


def share_speller(
    counts: Counts,
    blocks: Flow[Block],
    ids: np.ndarray,
    vectors: np.ndarray,
    signs: np.ndarray,
    fit: FitSettings,
) -> Callable[[], BlockSpeller] | None:
    """Let tasks respell other words by the finished `vectors` of these ids, until the blocks are released."""
    if not fit.spelling:
        return None
    core = FinishedCore(ids, Int16Factor.of(vectors), signs)
    return blocks.engine.share(
        BlockSpeller.of(core, counts.vocabulary, counts.sqrt_expected, fit), blocks.owner
    )
