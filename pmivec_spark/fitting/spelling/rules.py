"""What each rule does to a vector, and how far each link is believed to follow its rule.

A rule's offset is the mean difference between the directions of its links' ends, such as walked − walk.

Spelling only proposes. A link counts as far as the vectors from the counts alone put its two ends, and those
of its rule's other links, near each other. So ear → early counts for nothing.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.spelling.link_ends import WordEvidence, directions, equal_groups, weighted_sums
from pmivec_spark.fitting.spelling.measured_links import MeasuredLinks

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


class PlausibleLinks(NamedTuple):
    """The links that the counts bear out."""

    base: np.ndarray
    derived: np.ndarray
    # This is the place of the link's rule in `Rules`.
    rule: np.ndarray
    # This is how far the link is believed to be more than an accident of spelling, from 0 to 1.
    plausibility: np.ndarray


class Rules(NamedTuple):
    """The rules that have enough links to learn from."""

    # These are the values of `Links.rule`, in order.
    keys: np.ndarray
    mean_cosine: np.ndarray
    offsets: np.ndarray

    def plausible_links(self, measured: MeasuredLinks, evidence: WordEvidence) -> PlausibleLinks:
        has_rule = np.flatnonzero(np.isin(measured.links.rule, self.keys))
        rule = np.searchsorted(self.keys, measured.links.rule[has_rule])
        return _plausible_links(measured, has_rule, rule, self.mean_cosine, evidence)


def trust_in(counts: np.ndarray) -> np.ndarray:
    """How far the vectors of words with these counts are trusted, from 0 to 1."""
    return counts / (counts + HALF_TRUSTED_COUNT)


def learn_rules(
    measured: MeasuredLinks, fitted: Int16Factor, evidence: WordEvidence
) -> tuple[Rules, PlausibleLinks]:
    """The rules of these links, and the links that those rules make plausible."""
    links = measured.links
    trust = trust_in(evidence.counts)
    link_trust = trust[links.base] * trust[links.derived]
    keys, rule = np.unique(links.rule, return_inverse=True)
    is_common = np.bincount(rule, link_trust > 0) >= MIN_LINKS
    mean_cosine = np.bincount(rule, _shares(link_trust, rule) * measured.cosine)[is_common]

    has_rule = np.flatnonzero(is_common[rule])
    place_among_common = np.cumsum(is_common) - 1
    plausible = _plausible_links(
        measured, has_rule, place_among_common[rule[has_rule]], mean_cosine, evidence
    )

    weights = trust[plausible.base] * trust[plausible.derived] * plausible.plausibility
    shares = _shares(weights, plausible.rule)
    offsets = np.zeros((len(mean_cosine), fitted.codes.shape[1]), np.float32)
    for rules, places in equal_groups(plausible.rule):
        differences = directions(fitted, plausible.derived[places])
        differences -= directions(fitted, plausible.base[places])
        offsets[rules] = weighted_sums(shares[places], differences)
    return Rules(keys[is_common], mean_cosine, offsets), plausible


def _shares(weights: np.ndarray, rule: np.ndarray) -> np.ndarray:
    """Each link's share of a mean over its rule's links."""
    return weights / (np.bincount(rule, weights) + RULE_PRIOR_LINKS)[rule]


def _plausible_links(
    measured: MeasuredLinks,
    places: np.ndarray,
    rule: np.ndarray,
    mean_cosine: np.ndarray,
    evidence: WordEvidence,
) -> PlausibleLinks:
    """Judge the links at these places. `rule` gives each one's place in `mean_cosine`."""
    base = measured.links.base[places]
    derived = measured.links.derived[places]
    cosine = measured.cosine[places]
    blended_cosine = LINK_SHARE_OF_BLEND * cosine + (1 - LINK_SHARE_OF_BLEND) * mean_cosine[rule]
    log_ratio = np.log(evidence.sqrt_expected[base] / evidence.sqrt_expected[derived])

    plausibility = np.interp(blended_cosine, BLENDED_COSINE_RANGE, (0, 1))
    plausibility *= np.interp(cosine, LINK_COSINE_RANGE, (0, 1))
    plausibility *= np.interp(log_ratio, LOG_RATIO_RANGE, (1, 0))
    kept = np.flatnonzero(plausibility > 0)
    return PlausibleLinks(base[kept], derived[kept], rule[kept], plausibility[kept])
