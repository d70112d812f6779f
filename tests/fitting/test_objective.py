"""The objective and the exact solver, against values that are worked out by hand from docs/model.md.

Both solvers take their formulas from one place, so holding them equal cannot show that a formula is right.
"""

from math import log, sqrt

import numpy as np
import pytest

from pmivec_spark.config import FitSettings
from pmivec_spark.fitting import exact_solver
from pmivec_spark.fitting.objective import Objective, excess_strength

# The marginals are 6, 10 and 4, and N = 20. So the words 0 and 2 never meet, and the expected counts are:
#     1.8  3.0  1.2
#     3.0  5.0  2.0
#     1.2  2.0  0.8
COUNTS = np.array([[0.0, 6, 0], [6, 0, 4], [0, 4, 0]])
DEFAULT = Objective.of(FitSettings())
# With α = 0 every pair weighs 1, so W_i = 3 and a_j = 1. Both seen pairs have the target log 2.
UNWEIGHTED = Objective(weight_power=0.0, smoothing=0.0, unseen_pmi=-1.0, ridge=0.1)
# That ridge is 0.1 × (3 + min(2200, 30 × 3)).
UNWEIGHTED_RIDGE = 9.3


def test_every_pair_has_the_documented_weight_and_target():
    weights, targets = exact_solver.weights_and_targets(COUNTS, DEFAULT)
    weight_01 = (1 / 6 + 1 / (1300 * 3.12)) ** -0.8
    weight_12 = (1 / 4 + 1 / (1300 * 2.12)) ** -0.8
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


def test_a_fixed_phrase_weighs_no_more_than_a_pair_seen_1300_times_as_often_as_chance():
    weight = DEFAULT.seen_weight(count=np.array([1e12]), expected=np.array([0.88]))
    assert weight == pytest.approx([1300**0.8])


def test_the_reference_preset_weighs_only_seen_pairs_and_has_a_bare_ridge():
    objective = Objective.of(FitSettings(preset="reference", weight_power=0.5, smoothing=0.0, ridge=0.01))
    weights, targets = exact_solver.weights_and_targets(COUNTS, objective)
    np.testing.assert_allclose(weights, [[0, sqrt(0.06), 0], [sqrt(0.06), 0, 0.2], [0, 0.2, 0]])
    assert targets[COUNTS > 0] == pytest.approx(log(2))
    assert objective.ridge_coefficient(np.array([500.0])) == pytest.approx([5.0])
    assert objective.levelling_coefficient(np.array([500.0])) == [0.0]


def test_the_ridge_adds_a_prior_of_2200_or_of_30_times_a_light_word_s_weight():
    coefficients = DEFAULT.ridge_coefficient(np.array([10.0, 800.0]))
    assert coefficients == pytest.approx([0.009 * 310, 0.009 * 3000])


def test_the_levelling_is_at_half_strength_for_a_word_of_weight_3500():
    coefficients = DEFAULT.levelling_coefficient(np.array([500.0, 3500.0]))
    assert coefficients == pytest.approx([0.35 * 500 / 8, 0.35 * 3500 / 2])


def test_an_axis_is_levelled_by_its_excess_over_the_median_up_to_three_medians():
    assert excess_strength(np.array([0.5, 1, 2, 5, 100])).tolist() == [0, 0, 0, 3, 6]


def test_the_loss_sums_the_squared_errors_of_seen_and_unseen_pairs():
    ones = np.ones((3, 1))
    # Every prediction is 1. Four cells have the target log 2, and five have −1.
    assert exact_solver.loss(COUNTS, ones, ones, UNWEIGHTED) == pytest.approx(
        4 * (1 - log(2)) ** 2 + 5 * 2**2
    )


@pytest.mark.parametrize("tie", [0.0, 0.5])
def test_a_half_sweep_in_one_dimension_is_a_ratio(tie):
    v = np.array([[1.0], [2.0], [3.0]])
    sums_of_t_v = np.array([-1 + 2 * log(2) - 3, log(2) - 2 + 3 * log(2), -1 + 2 * log(2) - 3])
    b = sums_of_t_v + tie * 3 * v[:, 0]
    a = (1 + 4 + 9) + UNWEIGHTED_RIDGE + tie * 3
    assert exact_solver.half_sweep(COUNTS, v, UNWEIGHTED, tie)[:, 0] == pytest.approx(b / a)


def test_a_half_sweep_levels_only_the_axis_that_is_stronger_than_the_median():
    v = np.diag([1.0, 3.0, 6.0])
    # The strengths are 1/3, 3 and 12, so the last axis has an excess of 9.
    levelling = 0.35 * 3**2 / (3 + 3500) * 9
    expected_first_row = [
        -1 / (1 + UNWEIGHTED_RIDGE),
        3 * log(2) / (9 + UNWEIGHTED_RIDGE),
        -6 / (36 + UNWEIGHTED_RIDGE + levelling),
    ]
    assert exact_solver.half_sweep(COUNTS, v, UNWEIGHTED)[0] == pytest.approx(expected_first_row)
