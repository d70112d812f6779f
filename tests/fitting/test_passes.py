"""Whole fits of small matrices: what they recover, when they stop, and that they stay finite."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from helpers import topic_rows
from small_fits import (
    ALL_ZERO,
    DEFAULT,
    EXTREME,
    KERNELS,
    SEEN_ONLY,
    blocks_of,
    fit,
    planted_counts,
    planted_vectors,
    random_counts,
    run_pass,
    starting_state,
)

from pmivec_spark.fitting.factors import alignment
from pmivec_spark.fitting.kernels.numpy_kernel import numpy_kernel
from pmivec_spark.fitting.schedule import Move, Schedule
from pmivec_spark.fitting.starting_vectors import Noise

BARE_RIDGE = replace(SEEN_ONLY, ridge=1e-4)


def correlation(x, y):
    return np.corrcoef(x.ravel(), y.ravel())[0, 1]


def counts_of(rows, window):
    return reference.matrix(reference.pair_weights(rows, window), reference.vocabulary(rows), window)


@pytest.mark.parametrize("block_count", [1, 5])
def test_planted_vectors_are_recovered(block_count):
    signs = np.ones(4)
    truth = planted_vectors(4)
    vectors = fit(planted_counts(signs), 4, block_count=block_count).vectors
    rotation = alignment(vectors, truth - truth.mean(axis=0), signs)
    assert correlation(vectors @ rotation, truth) > 0.97


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("signs", [None, [1] * 9 + [-1] * 3])
def test_blocks_do_not_change_the_vectors(kernel, signs):
    counts = random_counts(200)
    in_one_block = fit(counts, 12, block_count=1, signs=signs, kernel=kernel)
    in_many_blocks = fit(counts, 12, block_count=16, signs=signs, kernel=kernel)
    np.testing.assert_allclose(in_one_block.vectors, in_many_blocks.vectors, atol=2e-3)


@pytest.mark.parametrize("signs", [None, [1] * 12 + [-1] * 4])
@pytest.mark.parametrize("objective", [DEFAULT, SEEN_ONLY, ALL_ZERO, EXTREME])
@pytest.mark.parametrize("word_count", [2, 7])
def test_fewer_words_than_dimensions_stay_finite_for_200_passes(word_count, objective, signs):
    counts = random_counts(word_count, words_without_pairs=1)
    model = fit(counts, 16, objective, passes=200, signs=signs)
    assert len(model.losses) == 200
    assert np.isfinite(model.losses).all()
    assert np.abs(model.vectors).max() < 100
    assert not model.vectors[-1].any()


def test_the_fit_stops_by_itself_when_the_loss_settles():
    counts = planted_counts(np.ones(4))
    losses = fit(counts, 4).losses
    assert len(losses) < 34
    assert losses[-1] == pytest.approx(fit(counts, 4, passes=100).losses[-1], rel=0.02)


def test_the_opening_and_final_passes_are_short_and_a_rising_loss_shortens_all_later_ones():
    schedule = Schedule(end=7)
    moves = []
    for loss in [3.0, 9.0, 2.0, 1.5, 1.6, 1.4, 1.3]:
        moves.append(schedule.next_move())
        schedule.record(loss)
    short, full = Move(0.65), Move(1.0, 0.5)
    assert moves == [short, short, full, full, full, Move(0.7, 0.5), Move(0.4 * 0.7)]
    assert schedule.is_finished


def test_the_shift_keeps_the_mean_of_a_sparse_catalogue_from_swinging():
    random = np.random.default_rng(0)
    counts = np.zeros((1500, 1500))
    counts[random.integers(1500, size=30_000), random.integers(1500, size=30_000)] = 1
    counts = np.triu(counts, 1) + np.triu(counts, 1).T
    objective = replace(DEFAULT, unseen_pmi=-3.0, ridge=0.001)

    def largest_mean(shifts):
        blocks = blocks_of(counts, objective)
        noise = Noise(32, 0)(slice(0, len(counts)))
        state = starting_state(counts, objective, noise, np.ones(32), Schedule(shifts=shifts))
        lengths = []
        for _ in range(12):
            run_pass(state, blocks, objective, numpy_kernel)
            lengths.append(np.linalg.norm(state.core_vectors().mean(axis=0)))
        return max(lengths)

    assert largest_mean(shifts=True) < 0.1 * largest_mean(shifts=False)


@pytest.mark.parametrize(("word_count", "objective"), [(60, DEFAULT), (60, BARE_RIDGE), (900, BARE_RIDGE)])
def test_dimensions_with_nothing_to_fit_do_not_spoil_the_rest(word_count, objective):
    topics = np.arange(word_count) % 6
    is_same_topic = np.equal.outer(topics, topics)
    upper = np.triu(np.random.default_rng(0).poisson(np.where(is_same_topic, 2000, 0.02)), 1)
    predicted_pmi = fit((upper + upper.T).astype(float), 100, objective).predicted_pmi
    is_pair = is_same_topic & ~np.eye(word_count, dtype=bool)
    assert predicted_pmi[is_pair] == pytest.approx(np.log(6), abs=0.35)


def test_a_tiny_corpus_is_not_shrunk_to_nothing():
    rows = topic_rows(12, topics=2, each=5)
    predicted_pmi = fit(counts_of(rows, window=6), 100, kernel=numpy_kernel).predicted_pmi
    topics = [int(word[1]) for word in reference.vocabulary(rows)]
    is_same_topic = np.equal.outer(topics, topics)
    assert predicted_pmi[is_same_topic].mean() > 0.25
    assert predicted_pmi[~is_same_topic].mean() < -0.25


def test_an_alignment_of_few_words_leaves_the_other_directions_alone():
    vectors = np.random.default_rng(0).normal(size=(3, 10))
    assert alignment(vectors, vectors, np.ones(10)) == pytest.approx(np.eye(10), abs=1e-5)
