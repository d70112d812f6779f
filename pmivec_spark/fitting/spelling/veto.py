"""The veto: a pair's own count overrules the PMI that spelling would give it.

Forms of one word have near vectors, and so a high inner product, yet they seldom occur together. So each
pair of look-alike words gets an upper bound on its PMI, from its count. Where the vectors predict more, the
pair pushes its two words apart. That holds for every link, whether or not it turned anything.

Each such pair moves its words in proportion to a number, its force. A few damped steps solve

    force = the pair's weight × max(0, its PMI after the move − its bound)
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

# In a pair's bound, the prediction from the counts alone is worth this many meetings of the pair.
PRIOR_COUNT = 0.25
# No bound is lower than this PMI. In a large corpus, an unseen pair's bound would otherwise have no floor.
MIN_BOUND = -1.0
# A veto comes into full force over this much excess PMI. Rounding could fall on either side of a jump.
ONSET = 0.25
# A vetoed pair weighs VETO_WEIGHT times its count to the power VETO_POWER.
VETO_WEIGHT = 25.0
VETO_POWER = 0.75
# This share of a push shortens a word's vector, and the rest moves it away from its partner.
SHORTENING_SHARE = 0.5
# Shortening leaves at least this share of a vector's length.
MIN_LENGTH_SHARE = 0.1
# Where n pairs push one word at once, each expects n to this power times its own effect.
CROWDING_POWER = 0.75
STEPS = 6
# Predictions are clipped to this PMI either way, so that their exponentials stay finite.
_MAX_PMI = 30


class LookalikeCounts(NamedTuple):
    """Distinct pairs of look-alike words, and how often each was seen together."""

    a: np.ndarray
    b: np.ndarray
    counts: np.ndarray


class _Violations(NamedTuple):
    """The pairs whose predicted PMI, before any push, is above their bound."""

    a: np.ndarray
    b: np.ndarray
    expected: np.ndarray
    bound: np.ndarray
    predicted: np.ndarray
    # This rises from 0 to 1 over the first `ONSET` of excess.
    severity: np.ndarray


def veto_excess_pmi(
    turned: Int16Factor,
    fitted: Int16Factor,
    signs: np.ndarray,
    evidence: WordEvidence,
    pairs: LookalikeCounts,
) -> Int16Factor:
    """The turned vectors after the veto. `fitted` are those from the counts alone."""
    violations = _find_violations(turned, fitted, signs, evidence, pairs)
    pushes = _Pushes(turned, signs, evidence, violations)
    vectors = Int16Factor(turned.codes.copy(), turned.units.copy())
    forces = np.zeros(len(violations.a))
    predicted = violations.predicted
    for step in range(STEPS):
        if step > 0:
            predicted = _predicted_pmi(vectors, signs, violations.a, violations.b)
        # The count that sets a pair's weight lies halfway, in PMI, between the prediction and the bound.
        count = violations.expected * np.exp((predicted + violations.bound) / 2)
        weight = VETO_WEIGHT * violations.severity * count**VETO_POWER
        imbalance = weight * (predicted - violations.bound) - forces
        forces = np.maximum(forces + imbalance / (weight * pushes.pmi_drop + 1), 0)
        pushes.apply(forces, out=vectors)
    return vectors


def _predicted_pmi(vectors: Int16Factor, signs: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    products = code_products(vectors, a, vectors, b, signs) * vectors.units[a] * vectors.units[b]
    return np.clip(products, -_MAX_PMI, _MAX_PMI)


def _find_violations(
    turned: Int16Factor,
    fitted: Int16Factor,
    signs: np.ndarray,
    evidence: WordEvidence,
    pairs: LookalikeCounts,
) -> _Violations:
    """A pair's bound is its counted PMI, smoothed towards what the fitted vectors predict."""
    expected = evidence.sqrt_expected[pairs.a].astype(float) * evidence.sqrt_expected[pairs.b]
    prior_expected = PRIOR_COUNT * np.exp(-_predicted_pmi(fitted, signs, pairs.a, pairs.b))
    bound = np.log((pairs.counts + PRIOR_COUNT) / (expected + prior_expected))
    bound = np.maximum(bound, MIN_BOUND)

    predicted = _predicted_pmi(turned, signs, pairs.a, pairs.b)
    severity = np.minimum((predicted - bound) / ONSET, 1)
    is_above = predicted > bound
    return _Violations(
        a=pairs.a[is_above],
        b=pairs.b[is_above],
        expected=expected[is_above],
        bound=bound[is_above],
        predicted=predicted[is_above],
        severity=severity[is_above],
    )


class _Pushes:
    """What a unit of force on each violating pair does to its two words, and so to its PMI."""

    def __init__(
        self, start: Int16Factor, signs: np.ndarray, evidence: WordEvidence, violations: _Violations
    ) -> None:
        self.start = start
        self.signs = signs
        ends = LinkEnds.of(violations.a, violations.b, evidence.total_weight)
        self.ends = ends

        # A word resists as its row of the loss does: by its weight, times the mean square of a coordinate.
        squared_length = np.square(start.units.astype(float) * CODE_LENGTH)
        typical_squared_length = np.median(squared_length[evidence.counts > 0])
        mobility = len(signs) / (evidence.total_weight[ends.word] * typical_squared_length)

        # For each end, these are the share of its own vector that it loses, and the share of its partner's.
        predicted = violations.predicted[ends.link]
        self.shortening = SHORTENING_SHARE * mobility * predicted / squared_length[ends.word]
        self.repulsion = (1 - SHORTENING_SHARE) * mobility

        pairs_on_word = np.maximum(np.bincount(ends.word, violations.severity[ends.link]), 1)
        crowding = pairs_on_word[ends.word] ** CROWDING_POWER
        drop_by_end = self.shortening * predicted + self.repulsion * squared_length[ends.partner]
        self.pmi_drop = np.bincount(ends.link, crowding * drop_by_end, len(violations.a))

    def apply(self, forces: np.ndarray, out: Int16Factor) -> None:
        """Write the vectors that these forces give. They are always moved from where they started."""
        start = self.start
        ends = self.ends
        end_forces = forces[ends.link]
        length_share = np.clip(1 - np.bincount(ends.word, end_forces * self.shortening), MIN_LENGTH_SHARE, 1)
        partner_share = end_forces * self.repulsion * start.units[ends.partner]
        for words, span, bounds in runs_of(ends.word, ENDS_AT_ONCE):
            units = (length_share[words] * start.units[words]).astype(np.float32)
            moved = directions(start, words) * units[:, None]
            partners = directions(start, ends.partner[span])
            moved -= weighted_sums(bounds, partner_share[span], partners) * self.signs
            out.put(words, Int16Factor.of(moved))
        # A veto never lengthens a vector.
        np.minimum(out.units, start.units, out=out.units)
