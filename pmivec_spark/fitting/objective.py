"""The objective: what the fit minimises. Both solvers take their weights, targets and penalties from here.

Let c_ij be the count of the pair of words i and j, r_i = Σ_j c_ij and N = Σ_i r_i. By chance alone, the
pair's count would be E_ij = r_i r_j / N. The fit looks for two tables of vectors, the factors u and v,
whose inner products are the pairs' PMI. Its loss is a weighted squared error over every pair:

    loss = Σ_ij w_ij (⟨u_i, v_j⟩ − t_ij)²

                        weight w                        target t
    a pair seen         (1/c + 1/(κ (E + ε)))^−α        log((c + s) / (E + s))
    any other pair      E^0.9α = a_i a_j                t₀

A seen pair weighs about c^α until c nears κ times its expected count, so that a few fixed phrases cannot
dictate a word's vector. The weight of an unseen pair is a product, with a_i = (r_i / √N)^0.9α. That is what
lets the fast solver cover all the unseen pairs with one d × d matrix, for vectors of d dimensions.

A pass holds v fixed and improves u. Word i, whose total weight is W_i = Σ_j w_ij, minimises its row of the
loss plus three penalties:

    λ (W_i + min(W₁, 30 W_i)) ‖u_i‖²        the ridge, which shortens a word with little evidence most
    η W_i² / (W_i + W₀) Σ_k e_k u_ik²       the levelling, a further ridge on the strongest dimensions
    τ W_i ‖u_i − v_i‖²                      the tie, which draws the factors together in the last passes

In the levelling, k runs over the principal axes of v. The strength of an axis is the mean square of v along
it, weighted by a_j, and e_k is how far that exceeds the median strength. `als_state.py` sets τ for each pass.
"""

from dataclasses import dataclass

import numpy as np

from pmivec_spark.config import FitSettings

# κ: a pair's weight stops growing once it is seen about this many times as often as chance would have it.
SATURATION = 1300.0
# ε: without it, two rare words would reach that limit with their first meeting.
EXPECTED_FLOOR = 0.12
# An unseen pair weighs its expected count to this share of the power α.
UNSEEN_POWER = 0.9
# W₁: every word's ridge is as if the word had this much more weight.
PRIOR_WEIGHT = 2200.0
# That prior is at most this many times the word's weight, or a tiny corpus would give only zeros.
MAX_PRIOR_RATIO = 30.0
# η: without the levelling, a few broad topics dominate every cosine.
LEVELLING = 0.35
# W₀: words lighter than this are levelled little, since they know too little of the weak dimensions.
LEVELLED_WEIGHT = 3500.0
# The excess e_k is at most this many times the median strength.
MAX_EXCESS = 3.0
# With --preset reference, a pair of this count has the weight 1.
REFERENCE_COUNT = 100.0


@dataclass(frozen=True)
class Objective:
    """The formulas above, with the numbers that a user can set."""

    weight_power: float  # α
    smoothing: float  # s
    unseen_pmi: float  # t₀
    ridge: float  # λ
    # This is --preset reference: a seen pair weighs (c / 100)^α, an unseen one nothing, and η = W₁ = 0.
    seen_only: bool = False

    @classmethod
    def of(cls, fit: FitSettings) -> "Objective":
        seen_only = fit.preset == "reference"
        return cls(fit.weight_power, fit.smoothing, fit.unseen_pmi, fit.ridge, seen_only)

    def seen_weight(self, count: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """The weight w of pairs that were seen."""
        if self.seen_only:
            return (count / REFERENCE_COUNT) ** self.weight_power
        saturated_count = count / (1 + count / (SATURATION * (expected + EXPECTED_FLOOR)))
        return saturated_count**self.weight_power

    def seen_target(self, count: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """The target t of pairs that were seen, which is their smoothed PMI."""
        return np.log((count + self.smoothing) / (expected + self.smoothing))

    def count_for_target(self, target: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """The inverse of `seen_target`."""
        return np.exp(target) * (expected + self.smoothing) - self.smoothing

    def unseen_weight(self, sqrt_expected: np.ndarray) -> np.ndarray:
        """Each word's a_i, from its r_i / √N. It is 0 for a word that has no pairs."""
        weight = sqrt_expected ** (UNSEEN_POWER * self.weight_power)
        return np.where(sqrt_expected > 0, weight, 0).astype(np.float32)

    def unseen_weight_in_loss(self, unseen_weight: np.ndarray) -> np.ndarray:
        """The a_i by which a word's unseen pairs count in its row of the loss.

        An objective of seen pairs only has zeros here. It still needs a_i to weigh the factors' axes.
        """
        return np.zeros_like(unseen_weight) if self.seen_only else unseen_weight

    def ridge_coefficient(self, total_weight: np.ndarray) -> np.ndarray:
        """What multiplies ‖u_i‖², for words of these total weights W_i."""
        prior_weight = 0.0 if self.seen_only else PRIOR_WEIGHT
        prior = np.minimum(MAX_PRIOR_RATIO * total_weight, prior_weight)
        return self.ridge * (total_weight + prior)

    def levelling_coefficient(self, total_weight: np.ndarray) -> np.ndarray:
        """What multiplies Σ_k e_k u_ik², for words of these total weights W_i."""
        levelling = 0.0 if self.seen_only else LEVELLING
        return levelling * total_weight * total_weight / (total_weight + LEVELLED_WEIGHT)


def excess_strength(strengths: np.ndarray) -> np.ndarray:
    """The levelling's e_k, from the strength of each axis.

    It is measured from the median and bounded by it. So a factor whose axes are equally strong is not
    levelled, and nor is one of low rank, whose median is 0.
    """
    median = np.median(np.abs(strengths))
    return np.clip(strengths - median, 0, MAX_EXCESS * median)
