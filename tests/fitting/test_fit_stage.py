"""Whole fits through the stages: however the rows travel, they are the vectors of one plain loop."""

import in_process
import numpy as np
import pyarrow as pa
import pytest
import reference
from small_fits import DEFAULT, fit, pairs_of, planted_counts, random_counts

from pmivec_spark.config import FitSettings, RunSettings, Settings
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.fitting import block_sizes, exact_solver, passes_stage
from pmivec_spark.fitting.fit_stage import fit_vectors
from pmivec_spark.fitting.fold_in_stage import fold_in
from pmivec_spark.fitting.warm_start import WarmStart
from pmivec_spark.progress import Progress


@pytest.fixture
def engine(monkeypatch):
    """The tail is cut into many blocks, and its starting rows into parts that do not line up with those."""
    monkeypatch.setattr(block_sizes, "TAIL_BLOCK_NUMBERS", 200)
    monkeypatch.setattr(passes_stage, "_ROWS_A_PART", 37)
    with in_process.running() as engine:
        yield engine


def vocabulary_of(matrix):
    words = [f"w{number}" for number in range(len(matrix))]
    marginals = matrix.sum(axis=1).astype(np.int64)
    return pa.table({"word": words, "count": marginals, "marginal": marginals})


def counts_on(engine, matrix):
    pairs = pairs_of(matrix.astype(np.int64))
    return Counts(vocabulary_of(matrix), engine.parallelize([[pairs]]), len(pairs.a), unit=1)


def settings_with(partitions=None, **fit_settings):
    return Settings(fit=FitSettings(spelling=0, **fit_settings), run=RunSettings(partitions=partitions))


def fitted_on(engine, matrix, warm_start=None, **settings):
    fitted = fit_vectors(counts_on(engine, matrix), settings_with(**settings), Progress(), None, warm_start)
    return np.vstack(list(fitted.parts())), fitted


@pytest.mark.parametrize("can_join", [True, False])
@pytest.mark.parametrize(
    ("core_words", "partitions"), [(1000, 3), (40, None), (40, 1), (40, 7), (5, 30), (201, 3)]
)
def test_the_core_s_size_and_the_partitions_do_not_change_the_vectors(
    engine, core_words, partitions, can_join, monkeypatch
):
    monkeypatch.setattr(engine.transport, "can_join", can_join)
    matrix = random_counts(200, words_without_pairs=2)
    # A rise in the core's loss shortens the later steps, and that of a core of five words rises in pass 5.
    vectors, _ = fitted_on(engine, matrix, dim=8, passes=5, core_words=core_words, partitions=partitions)
    np.testing.assert_allclose(vectors, fit(matrix, 8, passes=5).vectors, atol=2e-3)


def test_what_a_pass_sends_through_the_driver_does_not_grow_with_the_tail(engine, monkeypatch):
    collected = []
    collect = engine.transport.collect
    # Without a folder, the cells hold their arrays.
    monkeypatch.setattr(engine.transport, "common_folder", lambda owner: None)
    monkeypatch.setattr(
        engine.transport, "collect", lambda *given: collected.append(collect(*given)) or collected[-1]
    )
    shared = []
    share = engine.transport.share
    monkeypatch.setattr(engine.transport, "share", lambda *given: shared.append(given[0]) or share(*given))

    def bytes_of_last_pass(word_count):
        counts = counts_on(engine, random_counts(word_count))
        fit_vectors(counts, settings_with(dim=8, passes=4, core_words=50, partitions=2), Progress())
        return sum(map(len, collected[-1])), shared[-1].codes.nbytes

    assert bytes_of_last_pass(900) == pytest.approx(bytes_of_last_pass(200), rel=0.01)


@pytest.mark.parametrize("core_words", [1000, 60])
def test_the_signed_form_finds_negative_dimensions_that_the_plain_form_cannot(engine, core_words):
    matrix = planted_counts(signs=[1, 1, -1, -1])
    pairs = np.triu_indices(len(matrix), 1)
    counted_pmi = np.log(matrix[pairs] / reference.expected(matrix)[pairs])

    def correlation_with_counts(form):
        vectors, fitted = fitted_on(engine, matrix, dim=4, form=form, core_words=core_words)
        predicted_pmi = vectors * fitted.signs @ vectors.T
        return np.corrcoef(predicted_pmi[pairs], counted_pmi)[0, 1], fitted.signs.tolist()

    signed_correlation, signs = correlation_with_counts("signed")
    assert signs == [1, 1, -1, -1]
    assert signed_correlation > 0.95
    assert correlation_with_counts("plain")[0] < 0.85


@pytest.mark.parametrize("seed", range(4))
def test_the_signed_form_invents_no_negative_dimension(engine, seed):
    _, fitted = fitted_on(
        engine, planted_counts(signs=[1, 1, 1, 1]), dim=4, form="signed", passes=1, seed=seed
    )
    assert fitted.signs.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("can_join", [True, False])
@pytest.mark.parametrize("core_words", [1000, 30])
def test_fold_in_gives_new_words_their_best_vectors(engine, core_words, can_join, monkeypatch):
    monkeypatch.setattr(engine.transport, "can_join", can_join)
    matrix = planted_counts(signs=[1, 1, -1])
    model = fit(matrix, 3, signs=[1, 1, -1])
    is_new = np.arange(len(matrix)) % 10 == 3
    model_rows = np.where(is_new, -1, np.arange(len(matrix)))

    settings = settings_with(dim=3, core_words=core_words)
    vectors = model.vectors.astype(float)
    vectors[is_new] = fold_in(counts_on(engine, matrix), model.vectors, model_rows, model.signs, settings)
    best = exact_solver.best_vectors(matrix, vectors * model.signs, DEFAULT)
    assert vectors[is_new] == pytest.approx(best[is_new], abs=2e-3)


@pytest.mark.parametrize("can_join", [True, False])
def test_words_that_are_held_still_keep_their_vectors_exactly(engine, can_join, monkeypatch):
    monkeypatch.setattr(engine.transport, "can_join", can_join)
    matrix = random_counts(200)
    old_vectors = fit(matrix, 8, passes=60).vectors
    # The old model has the words in another order, and lacks the last one.
    old_ids = np.arange(199)[::-1]
    warm_start = WarmStart(
        vocabulary_of(matrix).take(old_ids),
        old_vectors[old_ids],
        signs=np.ones(8, np.float32),
        passes=3,
        choose_tail_words=lambda tail: tail.start_rows % 5 == 0,
    )
    vectors, fitted = fitted_on(engine, matrix, warm_start, dim=8, core_words=100)

    is_unchanged = (vectors == old_vectors).all(axis=1)
    assert np.flatnonzero(is_unchanged).tolist() == [n for n in range(100, 199) if (198 - n) % 5]
    assert fitted.figures["moved_words"] == 21
    assert vectors == pytest.approx(old_vectors, abs=0.1)
