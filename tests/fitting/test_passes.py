"""Whole fits of small matrices: what they recover, when they stop, and that they stay finite."""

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
    fit,
    planted_counts,
    planted_vectors,
    random_counts,
)

from pmivec_spark.fitting.factors import alignment
from pmivec_spark.fitting.kernels.numpy_kernel import numpy_kernel
from pmivec_spark.fitting.solver import FIXED, MOVING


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


def test_the_signed_form_finds_negative_dimensions_that_the_plain_form_cannot():
    counts = planted_counts(signs=[1, 1, -1, -1])
    pairs = np.triu_indices(len(counts), 1)
    counted_pmi = np.log(counts[pairs] / reference.expected(counts)[pairs])
    plain = fit(counts, 4, plain=True)
    signed = fit(counts, 4, plain=False)
    assert signed.signs.tolist() == [1, 1, -1, -1]
    assert correlation(signed.predicted_pmi[pairs], counted_pmi) > 0.95
    assert correlation(plain.predicted_pmi[pairs], counted_pmi) < 0.85


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("plain", [True, False])
def test_blocks_do_not_change_the_vectors(kernel, plain):
    counts = random_counts(200)
    in_one_block = fit(counts, 12, block_count=1, plain=plain, kernel=kernel)
    in_many_blocks = fit(counts, 12, block_count=16, plain=plain, kernel=kernel)
    np.testing.assert_allclose(in_one_block.vectors, in_many_blocks.vectors, atol=2e-3)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("objective", [DEFAULT, SEEN_ONLY, ALL_ZERO, EXTREME])
@pytest.mark.parametrize("word_count", [2, 7])
def test_fewer_words_than_dimensions_stay_finite_for_200_passes(word_count, objective, plain):
    counts = random_counts(word_count, words_without_pairs=1)
    model = fit(counts, 16, objective, passes=200, plain=plain)
    assert len(model.losses) == 200
    assert np.isfinite(model.losses).all()
    assert np.abs(model.vectors).max() < 100
    assert not model.vectors[-1].any()


def test_the_fit_stops_by_itself_when_the_loss_settles():
    counts = planted_counts(np.ones(4))
    losses = fit(counts, 4).losses
    assert len(losses) < 34
    assert losses[-1] == pytest.approx(fit(counts, 4, passes=100).losses[-1], rel=0.02)


def test_the_levelling_does_not_drive_the_tied_factors_apart():
    counts = counts_of(topic_rows(2000), window=4)
    state = fit(counts, 4, passes=80, kernel=numpy_kernel).state
    gap = state.factor(MOVING) - state.factor(FIXED)
    assert np.linalg.norm(gap) < 0.02 * np.linalg.norm(state.factor(FIXED))


def test_a_tiny_corpus_is_not_shrunk_to_nothing():
    rows = topic_rows(12, topics=2, each=5)
    predicted_pmi = fit(counts_of(rows, window=6), 100, kernel=numpy_kernel).predicted_pmi
    topics = [int(word[1]) for word in reference.vocabulary(rows)]
    is_same_topic = np.equal.outer(topics, topics)
    assert predicted_pmi[is_same_topic].mean() > 0.25
    assert predicted_pmi[~is_same_topic].mean() < -0.25
