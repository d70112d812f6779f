"""Both steps of spelling, for any choice of words: the turn, and then the veto.

A word's veto needs its partners turned, and their turn needs their own partners. Whoever respells some words
therefore turns those neighbours too, and a word comes out the same in any company.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import pack_pair
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.spelling.link_ends import LinkEnds, WordEvidence
from pmivec_spark.fitting.spelling.measured_links import MeasuredLinks
from pmivec_spark.fitting.spelling.rules import PlausibleLinks, learn_rules
from pmivec_spark.fitting.spelling.turn import Turn
from pmivec_spark.fitting.spelling.veto import Veto, typical_mean_square

# Noise shortens the offsets between vectors that have not been turned yet. This makes up for it.
OFFSET_GAIN = 1.25


class Respelling(NamedTuple):
    """All that is needed to respell a vocabulary, apart from its fitted vectors and their signs."""

    evidence: WordEvidence
    measured: MeasuredLinks
    plausible: PlausibleLinks
    offsets: np.ndarray
    mean_square: float
    # This is --spelling.
    strength: float

    @classmethod
    def learn(
        cls, measured: MeasuredLinks, fitted: Int16Factor, evidence: WordEvidence, strength: float
    ) -> "Respelling":
        """Learn the rules from the very words that are to be respelled."""
        measured = measured.usable(fitted, evidence)
        rules, plausible = learn_rules(measured, fitted, evidence)
        offsets = OFFSET_GAIN * rules.offsets
        return cls(evidence, measured, plausible, offsets, typical_mean_square(fitted), strength)

    def respell(self, fitted: Int16Factor, signs: np.ndarray, words: slice) -> Int16Factor:
        """These words' vectors after spelling. `fitted` are all the vectors from the counts alone."""
        is_wanted = np.zeros(fitted.row_count, bool)
        is_wanted[words] = True
        is_wanted &= np.isfinite(self.evidence.total_weight)
        links = self.measured.links
        ends = LinkEnds.of(links.base, links.derived, is_wanted)
        # Several rules may join the same two words, which are still one pair.
        _, distinct = np.unique(pack_pair(ends.word, ends.partner), return_index=True)
        ends = ends.take(distinct)

        turn = Turn(fitted, self.evidence, self.plausible, self.offsets, self.strength)
        turned = turn.apply(ends.with_partners(is_wanted))
        vetoed = Veto(self.measured, signs, self.evidence, self.mean_square).apply(turned, ends)
        return Int16Factor(vetoed.codes[words].copy(), vetoed.units[words].copy())
