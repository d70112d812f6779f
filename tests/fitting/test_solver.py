"""The fast solver arrives where the exact one does, with either kernel."""

import numpy as np
import pytest
from small_fits import (
    DEFAULT,
    KERNELS,
    SEEN_ONLY,
    blocks_of,
    fit,
    planted_counts,
    random_counts,
    unseen_weight_of,
)

from pmivec_spark.fitting import exact_solver, probes
from pmivec_spark.fitting.als_state import random_vectors
from pmivec_spark.fitting.factors import FixedSummary, Moments
from pmivec_spark.fitting.folding import fold_in_block
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernels.compiled_kernel import compiled_kernel
from pmivec_spark.fitting.kernels.numpy_kernel import numpy_kernel
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.solver import FIXED, MOVING, PassPlan, half_sweep
from pmivec_spark.fitting.spelling.block_speller import FinishedCore


def random_factors(unseen_weight, dim, scale):
    return {
        age: Int16Factor.of(scale * random_vectors(unseen_weight, dim, (1, age))) for age in (FIXED, MOVING)
    }


def step_against(fixed, unseen_weight):
    return PassPlan.repeated(FixedSummary.of(Moments.of(fixed, unseen_weight)))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("word_count", "objective", "tie"),
    [(40, DEFAULT, 0.0), (40, DEFAULT, 0.1), (40, SEEN_ONLY, 0.0), (400, DEFAULT, 0.0)],
)
def test_steps_report_the_exact_loss_and_reach_the_exact_half_sweep(kernel, word_count, objective, tie):
    counts = random_counts(word_count)
    [block] = blocks_of(counts, objective)
    has_sampled_rows = len(block.probes.columns) < len(block.columns)
    assert has_sampled_rows == (word_count == 400)
    loss_tolerance = 0.02 if has_sampled_rows else 3e-4

    unseen_weight = unseen_weight_of(counts, objective)
    factors = random_factors(unseen_weight, dim=5, scale=100)
    step = step_against(factors[FIXED], unseen_weight)._replace(tie=tie)
    v = (factors[FIXED].rows() @ step.fixed.basis).astype(float)
    for number in range(1500 if objective.seen_only else 150):
        solved = half_sweep(block, factors, step, objective, kernel)
        factors[MOVING].put(solved.words, solved.vectors)
        if number < 3:
            exact_loss = exact_solver.loss(counts, factors[MOVING].rows(), v, objective)
            assert solved.loss == pytest.approx(exact_loss, rel=loss_tolerance)

    u = factors[MOVING].rows()
    assert u == pytest.approx(exact_solver.half_sweep(counts, v, objective, tie), abs=2e-3)
    assert solved.moments.gram == pytest.approx((u.T * unseen_weight) @ u, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("dim", [1, 3, 8, 20, 100, 131])
def test_the_compiled_kernel_equals_numpy_s(dim):
    counts = random_counts(250, words_without_pairs=2)
    [block] = blocks_of(counts, DEFAULT)
    unseen_weight = unseen_weight_of(counts, DEFAULT)
    factors = random_factors(unseen_weight, dim, scale=10)
    step = step_against(factors[FIXED], unseen_weight)

    by_compiled = half_sweep(block, factors, step, DEFAULT, compiled_kernel)
    by_numpy = half_sweep(block, factors, step, DEFAULT, numpy_kernel)
    np.testing.assert_allclose(by_compiled.vectors.rows(), by_numpy.vectors.rows(), rtol=1e-3, atol=1e-3)
    assert by_compiled.loss == pytest.approx(by_numpy.loss, rel=1e-4)


@pytest.mark.parametrize("objective", [DEFAULT, SEEN_ONLY, Objective(1.0, 0.0, -0.7, 0.002)])
def test_sampled_curvature_reaches_the_loss_of_the_exact_one_under_wild_counts(objective, monkeypatch):
    upper = np.triu(np.rint(np.random.default_rng(0).lognormal(0, 3, (500, 500))), 1)
    counts = upper + upper.T
    sampled = fit(counts, 16, objective, passes=16)
    monkeypatch.setattr(probes, "MAX_PROBES", 1000)
    unsampled = fit(counts, 16, objective, passes=16)
    assert sampled.losses != unsampled.losses
    assert sampled.losses[-1] == pytest.approx(unsampled.losses[-1], rel=0.02)


def test_fold_in_is_the_exact_half_sweep_against_the_finished_vectors():
    counts = planted_counts(signs=[1, 1, -1])
    model = fit(counts, 3, plain=False)
    core = FinishedCore(np.arange(len(counts)), Int16Factor.of(model.vectors), model.signs)
    summary = FixedSummary.of(Moments.of(core.vectors, unseen_weight_of(counts, DEFAULT)))
    [block] = blocks_of(counts, DEFAULT)

    folded = fold_in_block(block, core, summary, DEFAULT, numpy_kernel)
    v = (model.vectors * model.signs).astype(float)
    assert folded == pytest.approx(exact_solver.half_sweep(counts, v, DEFAULT), abs=1e-3)
