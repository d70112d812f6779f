"""The veto: a pair's own count overrules the PMI that spelling would give it.

Forms of one word have near vectors, and so a high inner product, yet they seldom occur together. So each
pair of look-alike words gets an upper bound on its PMI, from its count. Where the vectors predict more, the
pair pushes its two words apart. That holds for every link, whether or not it turned anything.

Each such pair moves a word in proportion to a number, its force. A few damped steps solve

    force = the pair's weight × max(0, its PMI after the move − its bound)

Each word solves this alone, for all its pairs. It estimates each partner's move from their own pair's force,
and so need not wait for the partner.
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
from pmivec_spark.fitting.spelling.measured_links import MeasuredLinks

# In a pair's bound, the prediction from the counts alone is worth this many meetings of the pair.
PRIOR_COUNT = 0.25
# No bound is lower than this PMI. In a large corpus, an unseen pair's bound would otherwise have no floor.
MIN_BOUND = -1.0
# A veto comes into full force over this much excess PMI. Rounding could fall on either side of a jump.
ONSET = 0.25
# A vetoed pair weighs VETO_WEIGHT times its count to the power VETO_POWER.
VETO_WEIGHT = 16.0
VETO_POWER = 0.55
# This share of a push shortens a word's vector, and the rest moves it away from its partner.
SHORTENING_SHARE = 0.25
# Shortening leaves at least this share of a vector's length.
MIN_LENGTH_SHARE = 0.1
# Where n pairs push one word at once, each expects n to this power times its own effect.
CROWDING_POWER = 0.75
STEPS = 6
# Predictions are clipped to this PMI either way, so that their exponentials stay finite.
_MAX_PMI = 30


class Veto(NamedTuple):
    """All that the veto needs but the turned vectors."""

    measured: MeasuredLinks
    signs: np.ndarray
    evidence: WordEvidence
    # This is the square of a coordinate in a typical vector of the core.
    mean_square: float

    def apply(self, turned: Int16Factor, ends: LinkEnds) -> Int16Factor:
        """Every word's vector, with the words of these ends moved. No word may have a partner twice."""
        total_weight = self.evidence.total_weight
        squared_length = np.square(turned.units.astype(float) * CODE_LENGTH)
        expected, bound = self._expected_and_bound(ends)

        moved = Int16Factor(turned.codes.copy(), turned.units.copy())
        for words, places in equal_groups(ends.word):
            partners = ends.partner[places]
            batch = _Batch(
                # With the signs on one side, a plain inner product is a PMI.
                start=turned.rows(words) * self.signs,
                partner_directions=directions(turned, partners),
                partner_units=turned.units[partners],
                expected=expected[places],
                bound=bound[places],
                word=_Body(self._mobility(total_weight[words, None]), squared_length[words, None]),
                partner=_Body(self._mobility(total_weight[partners]), squared_length[partners]),
            )
            moved.put(words, Int16Factor.of(batch.solve() * self.signs))
        return moved

    def _expected_and_bound(self, ends: LinkEnds) -> tuple[np.ndarray, np.ndarray]:
        """A pair's bound is its counted PMI, smoothed towards what the fitted vectors predict."""
        sqrt_expected = self.evidence.sqrt_expected
        expected = sqrt_expected[ends.word].astype(float) * sqrt_expected[ends.partner]
        fitted_pmi = np.clip(self.measured.fitted_pmi[ends.link], -_MAX_PMI, _MAX_PMI)
        prior_expected = PRIOR_COUNT * np.exp(-fitted_pmi)
        bound = np.log((self.measured.counts[ends.link] + PRIOR_COUNT) / (expected + prior_expected))
        return expected, np.maximum(bound, MIN_BOUND)

    def _mobility(self, total_weight: np.ndarray) -> np.ndarray:
        """A word resists as its row of the loss does: by its weight, times the square of a coordinate."""
        return 1 / (total_weight.astype(float) * self.mean_square)


def typical_mean_square(vectors: Int16Factor) -> float:
    """The mean square of a coordinate, in the vector of median length."""
    squared_lengths = np.square(vectors.units.astype(float) * CODE_LENGTH)
    return float(np.median(squared_lengths)) / vectors.codes.shape[1]


class _Body(NamedTuple):
    """One word of each pair, and what a unit of force does to it."""

    mobility: np.ndarray
    squared_length: np.ndarray

    def shortening(self, predicted: np.ndarray) -> np.ndarray:
        """The share of its own vector that it loses."""
        return SHORTENING_SHARE * self.mobility * predicted / self.squared_length

    def repulsion(self) -> np.ndarray:
        """The share of the other word's vector that it loses."""
        return (1 - SHORTENING_SHARE) * self.mobility

    def pmi_drop(self, predicted: np.ndarray, other: "_Body") -> np.ndarray:
        return self.shortening(predicted) * predicted + self.repulsion() * other.squared_length


class _Batch(NamedTuple):
    """Words that have equally many pairs. Every array has a row for each word."""

    start: np.ndarray
    # These have a column for each pair.
    partner_directions: np.ndarray
    partner_units: np.ndarray
    expected: np.ndarray
    bound: np.ndarray
    word: _Body
    partner: _Body

    def solve(self) -> np.ndarray:
        """The words' vectors after the veto."""
        predicted = self._pmi_of(self.start)
        # A pair that starts within its bound has a severity of 0, and never gets a force.
        severity = np.clip((predicted - self.bound) / ONSET, 0, 1)
        shortening = self.word.shortening(predicted)
        crowding = np.maximum(severity.sum(axis=1, keepdims=True), 1) ** CROWDING_POWER
        partner_drop = self.partner.pmi_drop(predicted, self.word)
        pmi_drop = crowding * self.word.pmi_drop(predicted, self.partner) + partner_drop

        forces = np.zeros_like(self.bound)
        vectors = self.start
        for step in range(STEPS):
            if step > 0:
                predicted = self._pmi_of(vectors) - forces * partner_drop
            # The count that sets a pair's weight lies halfway, in PMI, between the prediction and the bound.
            count = self.expected * np.exp((predicted + self.bound) / 2)
            weight = VETO_WEIGHT * severity * count**VETO_POWER
            imbalance = weight * (predicted - self.bound) - forces
            forces = np.maximum(forces + imbalance / (weight * pmi_drop + 1), 0)
            vectors = self._pushed(forces, shortening)
        return vectors

    def _pmi_of(self, vectors: np.ndarray) -> np.ndarray:
        products = (self.partner_directions @ vectors[:, :, None])[:, :, 0]
        return np.clip(products * self.partner_units, -_MAX_PMI, _MAX_PMI)

    def _pushed(self, forces: np.ndarray, shortening: np.ndarray) -> np.ndarray:
        """The vectors that these forces give. They are always moved from where they started."""
        length_share = np.clip(1 - dots(forces, shortening), MIN_LENGTH_SHARE, 1)
        vectors = self.start * length_share.astype(np.float32)[:, None]
        vectors -= weighted_sums(forces * self.word.repulsion() * self.partner_units, self.partner_directions)
        # A veto never lengthens a vector.
        growth = np.sqrt(dots(vectors, vectors) / self.word.squared_length[:, 0])
        vectors *= (1 / np.maximum(growth, 1)).astype(np.float32)[:, None]
        return vectors
