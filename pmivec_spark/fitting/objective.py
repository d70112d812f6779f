"""The objective: what the fit minimises. Both solvers take their weights, targets and ridge from here.

Let c_ij be the count of the pair of words i and j, r_i = Σ_j c_ij and N = Σ_i r_i. By chance alone, the
pair's count would be E_ij = r_i r_j / N. The fit looks for a vector for each word, whose inner products are
the pairs' PMI. Its loss is a weighted error over every pair, with x_ij = ⟨v_i, v_j⟩ − t_ij:

    loss = Σ_ij w_ij (x_ij² + ⅔ γ x₊_ij³)

                        weight w                target t
    a pair seen         c^α                     log((c + s) / (E + s))
    any other pair      E^0.9α = a_i a_j        t₀

The weight of an unseen pair is a product, with a_i = (r_i / √N)^0.9α. That is what lets the fast solver cover
all the unseen pairs with one d × d matrix, for vectors of d dimensions.

The *excess* x₊ is max(x, 0) for a seen pair, and 0 for any other. A predicted count grows exponentially with
the PMI, so too high a PMI is a worse error than too low a one. With γ = α / 2, the cubic term is the one that
a Poisson likelihood of the counts, tempered by the power α, adds to the squared error.

In a pass, word i takes the other vectors as they are, and lowers its row of the loss plus a ridge. With its
total weight W_i = Σ_j w_ij, that ridge shortens a word with little evidence, and hardly any other:

    λ (W_i / 20 + min(W₁, 30 W_i)) ‖v_i‖²
"""

from dataclasses import dataclass

import numpy as np

from pmivec_spark.config import FitSettings

# An unseen pair weighs its expected count to this share of the power α.
UNSEEN_POWER = 0.9
# W₁: the ridge is a prior that is worth this much weight.
PRIOR_WEIGHT = 2200.0
# That prior is at most this many times the word's weight, or a tiny corpus would give only zeros.
MAX_PRIOR_RATIO = 30.0
# The ridge also has this share of a word's own weight, so that it never vanishes beside the loss.
RIDGE_SHARE = 0.05
# With --preset reference, a pair of this count has the weight 1.
REFERENCE_COUNT = 100.0


@dataclass(frozen=True)
class Objective:
    """The formulas above, with the numbers that a user can set."""

    weight_power: float  # α
    smoothing: float  # s
    unseen_pmi: float  # t₀
    ridge: float  # λ
    # This is --preset reference: a seen pair weighs (c / 100)^α, an unseen one nothing, γ is 0, and the
    # ridge is λ W_i.
    seen_only: bool = False
    # The search for signs takes whole steps, and looks for the axes that flip. So that no others do, it has
    # no cubic term, and a ridge of λ (W_i + min(W₁, 30 W_i)).
    finds_signs: bool = False

    @classmethod
    def of(cls, fit: FitSettings) -> "Objective":
        seen_only = fit.preset == "reference"
        return cls(fit.weight_power, fit.smoothing, fit.unseen_pmi, fit.ridge, seen_only)

    @property
    def excess_penalty(self) -> float:
        """γ: a seen pair that is predicted x above its target weighs 1 + γ x times as much."""
        return 0.0 if self.seen_only or self.finds_signs else self.weight_power / 2

    def seen_weight(self, count: np.ndarray) -> np.ndarray:
        """The weight w of pairs that were seen."""
        if self.seen_only:
            return (count / REFERENCE_COUNT) ** self.weight_power
        return count**self.weight_power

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

        An objective of seen pairs only has zeros here. It still needs a_i to weigh the vectors' axes.
        """
        return np.zeros_like(unseen_weight) if self.seen_only else unseen_weight

    def ridge_coefficient(self, total_weight: np.ndarray) -> np.ndarray:
        """What multiplies ‖v_i‖², for words of these total weights W_i."""
        if self.seen_only:
            return self.ridge * total_weight
        prior = np.minimum(MAX_PRIOR_RATIO * total_weight, PRIOR_WEIGHT)
        share = 1.0 if self.finds_signs else RIDGE_SHARE
        return self.ridge * (share * total_weight + prior)
