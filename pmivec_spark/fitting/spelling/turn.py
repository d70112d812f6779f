"""The turn: a word's direction moves towards what its other forms suggest.

Each end of a plausible link suggests that the other is one offset of its rule away. A word turns towards
those suggestions, and it turns the less the more its own counts weigh.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import dots
from pmivec_spark.fitting.int16_factor import CODE_LENGTH, Int16Factor
from pmivec_spark.fitting.spelling.link_ends import (
    LinkEnds,
    WordEvidence,
    directions,
    equal_groups,
    weighted_sums,
)
from pmivec_spark.fitting.spelling.rules import PlausibleLinks, trust_in

# For a word of the total weight PULL_AT_WEIGHT, the suggestions count PULL times its own direction.
# That falls with its weight, to the power PULL_POWER.
PULL = 2.3
PULL_AT_WEIGHT = 1000
PULL_POWER = 0.41

# A word far lighter than SHORTENED_WEIGHT keeps, of its length, the cosine of its turn to this power.
SHORTENING_POWER = 2.0
SHORTENED_WEIGHT = 500.0
# A larger turn shortens a word no more than one of this cosine does.
MIN_TURN_COSINE = 0.1


class Turn(NamedTuple):
    """All that the turn needs. `fitted` comes from the counts alone, and `strength` is --spelling."""

    fitted: Int16Factor
    evidence: WordEvidence
    links: PlausibleLinks
    offsets: np.ndarray
    strength: float

    def apply(self, is_wanted: np.ndarray) -> Int16Factor:
        """Every word's vector, of which only those in the mask are sure to be turned.

        A word takes its suggestions from partners that have been turned once themselves.
        """
        ends = self._ends_at(is_wanted)
        turned_once = self._turn(self._ends_at(ends.with_partners(is_wanted)), self.fitted)
        return self._turn(ends, turned_once)

    def _ends_at(self, is_wanted: np.ndarray) -> LinkEnds:
        may_move = np.isfinite(self.evidence.total_weight)
        return LinkEnds.of(self.links.base, self.links.derived, is_wanted & may_move)

    def _turn(self, ends: LinkEnds, partners: Int16Factor) -> Int16Factor:
        """Add to each word's fitted direction what its partners' directions suggest."""
        pulls = self._pulls(ends)
        rule = self.links.rule[ends.link]
        turned = Int16Factor(self.fitted.codes.copy(), self.fitted.units.copy())
        for words, places in equal_groups(ends.word):
            start = directions(self.fitted, words)
            pulled = start + weighted_sums(pulls[places], directions(partners, ends.partner[places]))
            pulled += weighted_sums(
                pulls[places] * ends.side[places], self.offsets.take(rule[places], axis=0)
            )

            rounded = Int16Factor.of(pulled)
            cosine = dots(start, pulled) / (rounded.units * CODE_LENGTH**2)
            units = self.fitted.units[words] * _share_of_length(cosine, self.evidence.total_weight[words])
            turned.put(words, Int16Factor(rounded.codes, units))
        return turned

    def _pulls(self, ends: LinkEnds) -> np.ndarray:
        """The weight of each end's suggestion. Many forms pull no harder than one good one."""
        pulls = self.links.plausibility[ends.link] * trust_in(self.evidence.counts[ends.partner])
        pulls /= np.maximum(np.bincount(ends.word, pulls), 1)[ends.word]
        lightness = PULL_AT_WEIGHT / self.evidence.total_weight[ends.word]
        return pulls * self.strength * PULL * lightness**PULL_POWER


def _share_of_length(cosine: np.ndarray, total_weight: np.ndarray) -> np.ndarray:
    """As far as spelling overrules the counts, the model is less sure of what a word occurs with."""
    power = SHORTENING_POWER * SHORTENED_WEIGHT / (SHORTENED_WEIGHT + total_weight)
    return np.clip(cosine, MIN_TURN_COSINE, 1) ** power
