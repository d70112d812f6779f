"""Both steps of spelling, on vectors that are all in memory: the turn, and then the veto."""

from typing import NamedTuple

import numpy as np

from pmivec_spark.fitting.int16_factor import CODE_LENGTH, MIN_LENGTH, Int16Factor
from pmivec_spark.fitting.spelling.link_ends import WordEvidence
from pmivec_spark.fitting.spelling.turn import turn_towards_forms
from pmivec_spark.fitting.spelling.veto import LookalikeCounts, veto_excess_pmi
from pmivec_spark.text.lookalikes import Links

# A row of zeros has half of this unit.
_MIN_UNIT_WITH_DIRECTION = 2 * MIN_LENGTH / CODE_LENGTH


class CountedLinks(NamedTuple):
    """Links, and how often the two words of each were seen together."""

    links: Links
    counts: np.ndarray

    def take(self, places: np.ndarray) -> "CountedLinks":
        return CountedLinks(self.links.take(places), self.counts[places])


def respell(
    fitted: Int16Factor, signs: np.ndarray, evidence: WordEvidence, counted: CountedLinks, strength: float
) -> Int16Factor:
    """`fitted` are the vectors from the counts alone, and `strength` is --spelling."""
    counted = _usable_links(counted, fitted, evidence)
    turned = turn_towards_forms(fitted, evidence, counted.links, strength)
    return veto_excess_pmi(turned, fitted, signs, evidence, _movable_pairs(counted, evidence))


def _usable_links(counted: CountedLinks, fitted: Int16Factor, evidence: WordEvidence) -> CountedLinks:
    """The links between words that have a direction, sorted by rule and so the same from any blocks."""
    links = counted.links
    has_direction = (fitted.units > _MIN_UNIT_WITH_DIRECTION) & (evidence.total_weight > 0)
    is_usable = has_direction[links.base] & has_direction[links.derived]
    order = np.lexsort((links.base, links.derived, links.rule))
    return counted.take(order[is_usable[order]])


def _movable_pairs(counted: CountedLinks, evidence: WordEvidence) -> LookalikeCounts:
    """Each linked pair once, if at least one of its words may move."""
    links, counts = counted.take(counted.links.distinct_positions())
    may_move = np.isfinite(evidence.total_weight)
    is_movable = may_move[links.base] | may_move[links.derived]
    return LookalikeCounts(links.base[is_movable], links.derived[is_movable], counts[is_movable])
