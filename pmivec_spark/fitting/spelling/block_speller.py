"""Spelling for words outside the core, a block at a time.

They learn from their forms in the finished core and tell each other nothing. So a task needs only the core
and its rules, and it makes no difference where the blocks begin and end.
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
from pmivec_spark.fitting.spelling.measured_links import MeasuredLinks
from pmivec_spark.fitting.spelling.respelling import Respelling
from pmivec_spark.fitting.spelling.rules import Rules, learn_rules
from pmivec_spark.fitting.spelling.veto import typical_mean_square
from pmivec_spark.text.lookalikes import Links


class FinishedCore(NamedTuple):
    """Vectors that no longer move, and their words' ids."""

    ids: np.ndarray
    vectors: Int16Factor
    signs: np.ndarray


class BlockSpeller(NamedTuple):
    """All that a task needs in order to respell a block. It is sent to each executor once."""

    core: FinishedCore
    core_words: pa.Array
    core_counts: np.ndarray
    rules: Rules
    mean_square: float
    # These two are by word id, for the whole vocabulary. A task reads only its own block's.
    words: pa.Array
    sqrt_expected: np.ndarray
    fit: FitSettings

    @classmethod
    def of(
        cls, core: FinishedCore, vocabulary: pa.Table, sqrt_expected: np.ndarray, fit: FitSettings
    ) -> "BlockSpeller":
        """Learn the rules from the links within the core."""
        words = strings(vocabulary["word"])
        core_words = words.take(core.ids)
        core_counts = vocabulary["count"].to_numpy()[core.ids]
        evidence = WordEvidence(core_counts, sqrt_expected[core.ids], np.full(len(core.ids), np.inf))
        links = Links.of(core_words)
        # Only the veto reads a link's count, and it moves no word of the core.
        measured = MeasuredLinks.of(links, np.zeros(len(links.base)), core.vectors, core.signs)
        rules, _ = learn_rules(measured.usable(core.vectors, evidence), core.vectors, evidence)
        mean_square = typical_mean_square(core.vectors)
        return cls(core, core_words, core_counts, rules, mean_square, words, sqrt_expected, fit)

    def respell_block(self, block: Block, fitted: np.ndarray) -> np.ndarray:
        """The block's vectors after spelling. They come and go in order of id.

        The work is done on a small vocabulary: the core's words that the block links to, and then its own.
        """
        rows_by_id = np.argsort(block.words)
        ids = block.words[rows_by_id]
        links = Links.between(self.core_words, self.words.take(ids))
        if not len(links.base):
            return fitted
        counts = self._link_counts(block, words=ids[links.derived], columns=self.core.ids[links.base])

        bases, base_places = np.unique(links.base, return_inverse=True)
        links = Links(base_places, len(bases) + links.derived, links.rule)
        base_vectors = self.core.vectors.take(bases)
        vectors = base_vectors.followed_by(Int16Factor.of(fitted))
        # The core's words cannot move, and the block's give no suggestions.
        evidence = WordEvidence(
            counts=np.pad(self.core_counts[bases], (0, len(ids))),
            sqrt_expected=self.sqrt_expected[np.append(self.core.ids[bases], ids)],
            total_weight=np.append(np.full(len(bases), np.inf), block.total_weight[rows_by_id]),
        )

        measured = MeasuredLinks.of(links, counts, vectors, self.core.signs).usable(vectors, evidence)
        plausible = self.rules.plausible_links(measured, evidence)
        respelling = Respelling(
            evidence, measured, plausible, self.rules.offsets, self.mean_square, self.fit.spelling
        )
        return respelling.respell(vectors, self.core.signs, slice(len(bases), None)).rows()

    def _link_counts(self, block: Block, words: np.ndarray, columns: np.ndarray) -> np.ndarray:
        wanted = WantedPairs(words, columns, self.sqrt_expected[words], self.sqrt_expected[columns])
        return look_up_counts(block, wanted, Objective.of(self.fit))
