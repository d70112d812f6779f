"""Spelling for words outside the core, a block at a time.

They learn from their forms in the finished core and tell each other nothing. So a task needs only the core,
and it makes no difference where the blocks begin and end.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.config import FitSettings
from pmivec_spark.fitting.block_counts import WantedPairs, look_up_counts
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.spelling.link_ends import WordEvidence
from pmivec_spark.fitting.spelling.respelling import CountedLinks, respell
from pmivec_spark.text.lookalikes import Links


class FinishedCore(NamedTuple):
    """Vectors that no longer move, and their words' ids. Row k is the column k of the blocks."""

    ids: np.ndarray
    vectors: Int16Factor
    signs: np.ndarray


class BlockSpeller(NamedTuple):
    """All that a task needs in order to respell a block. It is sent to each executor once."""

    core: FinishedCore
    core_counts: np.ndarray
    # These two are by word id, for the whole vocabulary.
    words: pa.Array
    sqrt_expected: np.ndarray
    fit: FitSettings

    @classmethod
    def of(
        cls, core: FinishedCore, vocabulary: pa.Table, sqrt_expected: np.ndarray, fit: FitSettings
    ) -> "BlockSpeller":
        core_counts = vocabulary["count"].to_numpy()[core.ids]
        return cls(core, core_counts, strings(vocabulary["word"]), sqrt_expected, fit)

    def respell_block(self, block: Block, fitted: np.ndarray) -> np.ndarray:
        """The block's vectors after spelling. They come and go in order of id.

        The work is done on a small vocabulary of the core's words, followed by the block's.
        """
        core_size = len(self.core.ids)
        rows_by_id = np.argsort(block.words)
        ids = np.append(self.core.ids, block.words[rows_by_id])
        links = Links.of(self.words.take(ids))
        links = links.take(links.base < core_size)
        if not (links.derived >= core_size).any():
            return fitted

        # The core's words cannot move, and the block's give no suggestions.
        evidence = WordEvidence(
            counts=np.pad(self.core_counts, (0, len(block.words))),
            sqrt_expected=self.sqrt_expected[ids],
            total_weight=np.append(np.full(core_size, np.inf), block.total_weight[rows_by_id]),
        )
        counted = CountedLinks(links, self._link_counts(block, links, ids))
        vectors = self.core.vectors.followed_by(Int16Factor.of(fitted))
        respelled = respell(vectors, self.core.signs, evidence, counted, self.fit.spelling)
        return respelled.rows(slice(core_size, None))

    def _link_counts(self, block: Block, links: Links, ids: np.ndarray) -> np.ndarray:
        """A link within the core only helps to find its rule's offset, so its count is left at 0."""
        leaves_core = links.derived >= len(self.core.ids)
        words = ids[links.derived[leaves_core]]
        columns = links.base[leaves_core]
        wanted = WantedPairs(words, columns, self.sqrt_expected[words], self.sqrt_expected[ids[columns]])
        counts = np.zeros(len(links.base))
        counts[leaves_core] = look_up_counts(block, wanted, Objective.of(self.fit))
        return counts
