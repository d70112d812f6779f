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
    run_pass,
    starting_state,
    unseen_weight_of,
)

from pmivec_spark.fitting import exact_solver, probes
from pmivec_spark.fitting.kernels.compiled_kernel import compiled_kernel
from pmivec_spark.fitting.kernels.numpy_kernel import numpy_kernel
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.fitting.starting_vectors import Noise


def noisy_state(counts, objective, signs):
    return starting_state(counts, objective, Noise(len(signs), 1)(slice(0, len(counts))), signs, Schedule())


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("signs", [[1, 1, 1, 1, 1], [1, 1, 1, -1, -1]])
@pytest.mark.parametrize(("word_count", "objective"), [(40, DEFAULT), (40, SEEN_ONLY), (400, DEFAULT)])
def test_a_pass_reports_the_exact_loss_and_moments(kernel, signs, word_count, objective):
    counts = random_counts(word_count)
    blocks = blocks_of(counts, objective, block_count=2)
    total_weight = exact_solver.weights_and_targets(counts, objective)[0].sum()
    state = noisy_state(counts, objective, signs)
    for _ in range(4):
        before = state.core_vectors()
        run_pass(state, blocks, objective, kernel)
        exact_loss = exact_solver.loss(counts, before, before * signs, objective)
        assert state.schedule.losses[-1] == pytest.approx(exact_loss / total_weight, rel=1e-3)

        after = state.core_vectors()
        exact_gram = (after.T * unseen_weight_of(counts, objective)) @ after
        assert state.moments.gram == pytest.approx(exact_gram, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("signs", [[1, 1, 1], [1, 1, -1]])
@pytest.mark.parametrize(("word_count", "objective"), [(40, DEFAULT), (40, SEEN_ONLY), (400, DEFAULT)])
def test_passes_come_to_rest_at_the_exact_solver_s_vectors(kernel, signs, word_count, objective):
    counts = random_counts(word_count)
    [block] = blocks_of(counts, objective)
    has_sampled_rows = len(block.probes.columns) < len(block.columns)
    assert has_sampled_rows == (word_count == 400)

    vectors = fit(counts, 3, objective, passes=400, signs=signs, kernel=kernel).vectors.astype(float)
    assert np.abs(vectors).max() > 0.3
    assert vectors == pytest.approx(exact_solver.best_vectors(counts, vectors * signs, objective), abs=3e-3)


def test_held_words_stay_and_the_others_reach_their_best_vectors():
    counts = planted_counts(signs=[1, 1, -1])
    is_held = np.arange(len(counts)) % 3 > 0
    blocks = blocks_of(counts, DEFAULT, block_count=2, is_held=is_held)
    state = noisy_state(counts, DEFAULT, [1, 1, -1])
    start = state.core_vectors()
    for _ in range(40):
        run_pass(state, blocks, DEFAULT, numpy_kernel)

    vectors = state.core_vectors().astype(float)
    best = exact_solver.best_vectors(counts, vectors * state.signs, DEFAULT)
    assert vectors[is_held] == pytest.approx(start[is_held], abs=1e-4)
    assert vectors[~is_held] == pytest.approx(best[~is_held], abs=1e-3)


@pytest.mark.parametrize("dim", [1, 3, 8, 15, 20, 100, 131])
def test_the_compiled_kernel_equals_numpy_s(dim):
    counts = random_counts(250, words_without_pairs=2)
    by_compiled = fit(counts, dim, passes=2, kernel=compiled_kernel)
    by_numpy = fit(counts, dim, passes=2, kernel=numpy_kernel)
    np.testing.assert_allclose(by_compiled.vectors, by_numpy.vectors, rtol=1e-3, atol=1e-3)
    assert by_compiled.losses == pytest.approx(by_numpy.losses, rel=1e-4)


@pytest.mark.parametrize("objective", [DEFAULT, SEEN_ONLY, Objective(1.0, 0.0, -0.7, 0.002)])
def test_sampled_curvature_reaches_the_loss_of_the_exact_one_under_wild_counts(objective, monkeypatch):
    upper = np.triu(np.rint(np.random.default_rng(0).lognormal(0, 3, (500, 500))), 1)
    counts = upper + upper.T
    sampled = fit(counts, 16, objective, passes=16)
    monkeypatch.setattr(probes, "MAX_PROBES", 1000)
    unsampled = fit(counts, 16, objective, passes=16)
    assert sampled.losses != unsampled.losses
    assert sampled.losses[-1] == pytest.approx(unsampled.losses[-1], rel=0.02)
