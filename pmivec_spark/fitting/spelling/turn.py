"""The turn: a word's direction moves towards what its other forms suggest.

A rule's offset is the mean difference between the directions of its links' ends, such as walked − walk.
So each end of a link suggests that the other is one offset away. A word turns towards those suggestions,
and it turns the less the more its own counts weigh.

Spelling only proposes. A link counts as far as the vectors from the counts alone put its two ends, and those
of its rule's other links, near each other. So ear → early counts for nothing.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import runs_of
from pmivec_spark.fitting.int16_factor import CODE_LENGTH, Int16Factor
from pmivec_spark.fitting.spelling.link_ends import (
    ENDS_AT_ONCE,
    LinkEnds,
    WordEvidence,
    code_products,
    directions,
    weighted_sums,
)
from pmivec_spark.text.lookalikes import Links

# A rule with fewer links than this is ignored.
MIN_LINKS = 8
# The vector of a word that was seen this often is trusted by half.
HALF_TRUSTED_COUNT = 10
# Every mean over a rule's links is shrunk towards zero, as if by this many more links that say nothing.
RULE_PRIOR_LINKS = 3.0

# A link's plausibility is the product of three ramps.
# The first rises from 0 to 1 over this range of a blend of the link's cosine and its rule's mean cosine.
BLENDED_COSINE_RANGE = (0.11, 0.33)
LINK_SHARE_OF_BLEND = 0.35
# The second rises over this range of the link's cosine alone, since even a good rule has accidents.
LINK_COSINE_RANGE = (0.0, 0.25)
# The third falls over this range of the logarithm of how much commoner the base is, since a common word
# begins many rare ones by chance, as war does wari.
LOG_RATIO_RANGE = (3.0, 7.0)

# For a word of the total weight PULL_AT_WEIGHT, the suggestions count PULL times its own direction.
# That falls with its weight, to the power PULL_POWER.
PULL = 1.7
PULL_AT_WEIGHT = 1000
PULL_POWER = 0.41
# The turn is made this many times, each with offsets and suggestions from the last one's directions.
TURNS = 2

# A word far lighter than SHORTENED_WEIGHT keeps, of its length, the cosine of its turn to this power.
SHORTENING_POWER = 2.0
SHORTENED_WEIGHT = 500.0
# A larger turn shortens a word no more than one of this cosine does.
MIN_TURN_COSINE = 0.1


class _PlausibleLinks(NamedTuple):
    """The links that the counts bear out. Their rules are numbered from 0, and they come in that order."""

    base: np.ndarray
    derived: np.ndarray
    rule: np.ndarray
    plausibility: np.ndarray
    # This is the link's weight in its rule's offset.
    offset_weight: np.ndarray
    rule_count: int


def turn_towards_forms(
    fitted: Int16Factor, evidence: WordEvidence, links: Links, strength: float
) -> Int16Factor:
    """`fitted` comes from the counts alone, `links` are sorted by rule, and `strength` is --spelling."""
    trust = evidence.counts / (evidence.counts + HALF_TRUSTED_COUNT)
    plausible = _plausible_links(fitted, evidence, links, trust)
    ends = LinkEnds.of(plausible.base, plausible.derived, evidence.total_weight)

    # A word with many forms is pulled no harder than a word with one good one.
    pulls = plausible.plausibility[ends.link] * trust[ends.partner]
    pulls /= np.maximum(np.bincount(ends.word, pulls), 1)[ends.word]
    pulls *= strength * PULL * (PULL_AT_WEIGHT / evidence.total_weight[ends.word]) ** PULL_POWER

    turned = fitted
    for _ in range(TURNS):
        turned = _turn_once(fitted, turned, plausible, ends, pulls)
    return _shorten(fitted, turned, evidence.total_weight)


def _plausible_links(
    fitted: Int16Factor, evidence: WordEvidence, links: Links, trust: np.ndarray
) -> _PlausibleLinks:
    link_trust = trust[links.base] * trust[links.derived]
    _, rule = np.unique(links.rule, return_inverse=True)
    trusted_links_by_rule = np.bincount(rule, link_trust > 0)
    has_common_rule = trusted_links_by_rule[rule] >= MIN_LINKS
    links = Links(links.base, links.derived, rule).take(has_common_rule)
    link_trust = link_trust[has_common_rule]

    plausibility = _plausibility(fitted, evidence, links, link_trust)
    is_plausible = plausibility > 0
    links = links.take(is_plausible)
    plausibility = plausibility[is_plausible]

    rules, rule = np.unique(links.rule, return_inverse=True)
    weight = link_trust[is_plausible] * plausibility
    offset_weight = weight / (np.bincount(rule, weight) + RULE_PRIOR_LINKS)[rule]
    return _PlausibleLinks(links.base, links.derived, rule, plausibility, offset_weight, len(rules))


def _plausibility(
    fitted: Int16Factor, evidence: WordEvidence, links: Links, link_trust: np.ndarray
) -> np.ndarray:
    """How far each link is believed to be more than an accident of spelling, from 0 to 1."""
    cosine = code_products(fitted, links.base, fitted, links.derived) / CODE_LENGTH**2
    rule_trust = np.bincount(links.rule, link_trust) + RULE_PRIOR_LINKS
    rule_cosine = np.bincount(links.rule, link_trust * cosine) / rule_trust
    blended_cosine = LINK_SHARE_OF_BLEND * cosine + (1 - LINK_SHARE_OF_BLEND) * rule_cosine[links.rule]
    log_ratio = np.log(evidence.sqrt_expected[links.base] / evidence.sqrt_expected[links.derived])

    plausibility = np.interp(blended_cosine, BLENDED_COSINE_RANGE, (0, 1))
    plausibility *= np.interp(cosine, LINK_COSINE_RANGE, (0, 1))
    plausibility *= np.interp(log_ratio, LOG_RATIO_RANGE, (1, 0))
    return plausibility


def _turn_once(
    fitted: Int16Factor, latest: Int16Factor, links: _PlausibleLinks, ends: LinkEnds, pulls: np.ndarray
) -> Int16Factor:
    """Add to each word's fitted direction what its partners' latest directions suggest."""
    offsets = _rule_offsets(latest, links)
    turned = Int16Factor(fitted.codes.copy(), fitted.units)
    for words, span, bounds in runs_of(ends.word, ENDS_AT_ONCE):
        offset_from_partner = ends.side[span, None] * offsets[links.rule[ends.link[span]]]
        suggestions = directions(latest, ends.partner[span]) + offset_from_partner
        pulled = directions(fitted, words) + weighted_sums(bounds, pulls[span], suggestions)
        turned.codes[words] = Int16Factor.of(pulled).codes
    return turned


def _rule_offsets(vectors: Int16Factor, links: _PlausibleLinks) -> np.ndarray:
    offsets = np.zeros((links.rule_count, vectors.codes.shape[1]), np.float32)
    for rules, span, bounds in runs_of(links.rule, ENDS_AT_ONCE):
        differences = directions(vectors, links.derived[span]) - directions(vectors, links.base[span])
        offsets[rules] = weighted_sums(bounds, links.offset_weight[span], differences)
    return offsets


def _shorten(fitted: Int16Factor, turned: Int16Factor, total_weight: np.ndarray) -> Int16Factor:
    """As far as spelling overrules the counts, the model is less sure of what a word occurs with."""
    words = np.arange(fitted.row_count)
    cosine = code_products(fitted, words, turned, words) / CODE_LENGTH**2
    power = SHORTENING_POWER * SHORTENED_WEIGHT / (SHORTENED_WEIGHT + total_weight)
    share_of_length = np.clip(cosine, MIN_TURN_COSINE, 1) ** power
    return Int16Factor(turned.codes, (fitted.units * share_of_length).astype(np.float32))
