"""Spelling for the core, on Spark.

It reads the core's pinned blocks, where each task finds its words' links and their counts. It shuffles
nothing. The driver passes the links and the vectors, in 16 bits, to one task, which gives the vectors back.
"""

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
from pmivec_spark.fitting.spelling.link_ends import WordEvidence
from pmivec_spark.fitting.spelling.respelling import CountedLinks, respell
from pmivec_spark.spark.flows import Flow
from pmivec_spark.text.lookalikes import Links


class _Survey(NamedTuple):
    """What spelling needs from the blocks: the links of their words, and each word's total weight W_i."""

    counted: CountedLinks
    words: np.ndarray
    total_weight: np.ndarray

    @classmethod
    def of(cls, block: Block, words: pa.Array, sqrt_expected: np.ndarray, objective: Objective) -> "_Survey":
        links = Links.of(words, block.words)
        wanted = WantedPairs(
            links.derived, links.base, sqrt_expected[links.derived], sqrt_expected[links.base]
        )
        counted = CountedLinks(links, look_up_counts(block, wanted, objective))
        # These are copies, since a view would keep the whole block in memory.
        return cls(counted, block.words.copy(), block.total_weight.copy())

    @classmethod
    def joined(cls, surveys: "list[_Survey]") -> "_Survey":
        links = Links.concatenate(survey.counted.links for survey in surveys)
        counts = np.concatenate([survey.counted.counts for survey in surveys])
        words = np.concatenate([survey.words for survey in surveys])
        total_weight = np.concatenate([survey.total_weight for survey in surveys])
        return cls(CountedLinks(links, counts), words, total_weight)


def respell_core(
    counts: Counts, blocks: Flow[Block], vectors: np.ndarray, signs: np.ndarray, fit: FitSettings
) -> np.ndarray:
    """The core's vectors after spelling."""
    engine = blocks.engine
    objective = Objective.of(fit)
    vocabulary = counts.vocabulary[: len(vectors)]
    sqrt_expected = counts.sqrt_expected[: len(vectors)]
    with ExitStack() as owner:
        shared_words = engine.share((strings(vocabulary["word"]), sqrt_expected), owner)
        surveys = blocks.map(lambda block: _Survey.of(block, *shared_words(), objective))
        survey = _Survey.joined(surveys.collect())
        if not len(survey.counted.counts):
            return vectors

        total_weight = survey.total_weight[np.argsort(survey.words)]
        evidence = WordEvidence(vocabulary["count"].to_numpy(), sqrt_expected, total_weight)
        shared_arguments = engine.share(
            (Int16Factor.of(vectors), signs, evidence, survey.counted, fit.spelling), owner
        )
        one_task = engine.parallelize([[0]])
        [respelled] = one_task.map(lambda _: respell(*shared_arguments())).collect()
    return respelled.rows()
