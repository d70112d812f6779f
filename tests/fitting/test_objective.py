"""The objective and the exact solver, against values that are worked out by hand from docs/model.md.

Both solvers take their formulas from one place, so holding them equal cannot show that a formula is right.
"""

from math import log, sqrt

import numpy as np
import pytest

from pmivec_spark.config import FitSettings
from pmivec_spark.fitting import exact_solver
from pmivec_spark.fitting.objective import Objective

# The marginals are 6, 10 and 4, and N = 20. So the words 0 and 2 never meet, and the expected counts are:
#     1.8  3.0  1.2
#     3.0  5.0  2.0
#     1.2  2.0  0.8
COUNTS = np.array([[0.0, 6, 0], [6, 0, 4], [0, 4, 0]])
WORKED = Objective.of(FitSettings(weight_power=0.8, unseen_pmi=-0.8))
# With α = 0 every pair weighs 1, so W_i = 3 and a_j = 1. Both seen pairs have the target log 2.
UNWEIGHTED = Objective(weight_power=0.0, smoothing=0.0, unseen_pmi=-1.0, ridge=0.1)
# That ridge is 0.1 × (3 / 20 + min(2200, 30 × 3)).
UNWEIGHTED_RIDGE = 9.015


def test_every_pair_has_the_documented_weight_and_target():
    weights, targets = exact_solver.weights_and_targets(COUNTS, WORKED)
    weight_01 = 6**0.8
    weight_12 = 4**0.8
    expected_weights = [
        [1.8**0.72, weight_01, 1.2**0.72],
        [weight_01, 5.0**0.72, weight_12],
        [1.2**0.72, weight_12, 0.8**0.72],
    ]
    np.testing.assert_allclose(weights, expected_weights, rtol=1e-6)

    target_01 = log(6.004 / 3.004)
    target_12 = log(4.004 / 2.004)
    expected_targets = [[-0.8, target_01, -0.8], [target_01, -0.8, target_12], [-0.8, target_12, -0.8]]
    np.testing.assert_allclose(targets, expected_targets)


def test_the_reference_preset_weighs_only_seen_pairs_and_has_a_bare_ridge():
    objective = Objective.of(FitSettings(preset="reference", weight_power=0.5, smoothing=0.0, ridge=0.01))
    weights, targets = exact_solver.weights_and_targets(COUNTS, objective)
    np.testing.assert_allclose(weights, [[0, sqrt(0.06), 0], [sqrt(0.06), 0, 0.2], [0, 0.2, 0]])
    assert targets[COUNTS > 0] == pytest.approx(log(2))
    assert objective.ridge_coefficient(np.array([500.0])) == pytest.approx([5.0])


def test_the_ridge_adds_a_prior_of_2200_or_of_30_times_a_light_word_s_weight():
    coefficients = WORKED.ridge_coefficient(np.array([10.0, 800.0]))
    assert coefficients == pytest.approx([0.009 * 300.5, 0.009 * 2240])


def test_the_loss_sums_the_squared_errors_of_seen_and_unseen_pairs():
    ones = np.ones((3, 1))
    # Every prediction is 1. Four cells have the target log 2, and five have −1.
    assert exact_solver.loss(COUNTS, ones, ones, UNWEIGHTED) == pytest.approx(
        4 * (1 - log(2)) ** 2 + 5 * 2**2
    )


def test_a_seen_pair_that_is_predicted_too_high_costs_more_than_one_as_far_too_low():
    counts = np.array([[0.0, 4], [4, 0]])
    # The pair has the weight 4 and the target log 2, and γ is ½. Each word with itself is predicted exactly.
    objective = Objective(weight_power=1.0, smoothing=0.0, unseen_pmi=0.0, ridge=0.0)

    def loss_at(error):
        return exact_solver.loss(counts, np.eye(2), (log(2) + error) * (1 - np.eye(2)), objective)

    assert loss_at(-3) == pytest.approx(2 * 4 * 9)
    assert loss_at(3) == pytest.approx(2 * 4 * (9 + 2 / 3 * 0.5 * 27))


def test_the_best_vector_in_one_dimension_is_a_ratio():
    partners = np.array([[1.0], [2.0], [3.0]])
    b = np.array([-1 + 2 * log(2) - 3, log(2) - 2 + 3 * log(2), -1 + 2 * log(2) - 3])
    a = (1 + 4 + 9) + UNWEIGHTED_RIDGE
    assert exact_solver.best_vectors(COUNTS, partners, UNWEIGHTED)[:, 0] == pytest.approx(b / a)
