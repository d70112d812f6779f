import numpy as np
import pytest
import reference
from helpers import topic_rows

from pmivec_spark.arrays import strings
from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.fitting import blocks, factors, folding, solver
from pmivec_spark.fitting.als_state import AlsState, random_vectors
from pmivec_spark.fitting.blocks import Layout, Objective
from pmivec_spark.fitting.compiled import compiled_sweep
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.fitting.solver import Step, half_sweep
from pmivec_spark.fitting.sweeps import numpy_sweep

DEFAULT = Objective.of(Settings())
SEEN_ONLY = Objective(0.75, 0.0, -0.5, 0.01, seen_only=True)
SWEEPS = pytest.mark.parametrize("sweep", [numpy_sweep, compiled_sweep])


def random_counts(words, seed=0):
    random = np.random.default_rng(seed)
    share = 1 / np.arange(1, words + 1)
    upper = np.triu(random.poisson(300 * np.outer(share, share) * random.lognormal(0, 1, (words, words))), 1)
    upper[0, 1:] += 1
    return (upper + upper.T).astype(float)


def packed(counts, objective, count=1):
    a, b = np.nonzero(np.triu(counts))
    ids, sqrt_expected = (
        np.arange(len(counts), dtype=np.int32),
        (counts.sum(axis=1) / np.sqrt(counts.sum())).astype(np.float32),
    )
    layout = Layout.of(ids, ids % count, ids, sqrt_expected)
    sent = list(blocks.entries(Pairs(a.astype(np.int32), b.astype(np.int32), counts[a, b]), layout, 1))
    return [
        blocks.pack(n, [part for to, part in sent[::-1] if to == n], layout, objective) for n in range(count)
    ], objective.unseen_weight(sqrt_expected)


def alternated(counts, dim, objective=DEFAULT, count=1, passes=None, plain=True, sweep=compiled_sweep):
    parts, unseen_weight = packed(counts, objective, count)
    start = Int16Factor.of(random_vectors(unseen_weight, dim, (0, 1)))
    fit = AlsState.start(
        start, Moments.of(start, unseen_weight), np.ones(dim), Schedule.start(plain, False, passes)
    )
    while not fit.schedule.finished:
        step = fit.next_step()
        fit.absorb(
            [half_sweep(block, dict(enumerate(fit.stored)), step, objective, sweep) for block in parts]
        )
    return fit, unseen_weight


def fitted(*arguments, **settings):
    fit, unseen_weight = alternated(*arguments, **settings)
    return *fit.result(unseen_weight), fit.schedule.losses


def first_step(unseen_weight, dim, scale, tie=0.0):
    stored = {age: Int16Factor.of(scale * random_vectors(unseen_weight, dim, (1, age))) for age in (0, 1)}
    return stored, Step(
        factors.diagonalized(stored[0], unseen_weight), {1: np.eye(dim, dtype=np.float32)}, tie
    )


@SWEEPS
@pytest.mark.parametrize(("words", "objective", "tie"), [(40, DEFAULT, 0.0), (40, DEFAULT, 0.1), (40, SEEN_ONLY, 0.0), (400, DEFAULT, 0.0)])  # fmt: skip
def test_steps_report_the_dense_loss_and_reach_the_exact_half_sweep(sweep, words, objective, tie):
    counts = random_counts(words)
    [block], unseen_weight = packed(counts, objective)
    assert (len(block.probes.columns) < len(block.columns)) == (words > blocks.PROBES)
    stored, step = first_step(unseen_weight, 5, 100, tie)
    v = (stored[0].rows() @ step.fixed.basis).astype(float)
    for number in range(1500 if objective.seen_only else 150):
        solved = half_sweep(block, stored, step, objective, sweep)
        stored[1].put(solved.words, solved.vectors)
        if number < 3:
            wanted = reference.loss(counts, stored[1].rows(), v, objective).sum()
            assert solved.loss == pytest.approx(wanted, rel=3e-4 if words == 40 else 0.02)
    assert stored[1].rows() == pytest.approx(reference.half_sweep(counts, v, objective, tie), abs=2e-3)
    assert solved.moments.gram == pytest.approx(
        stored[1].rows().T * unseen_weight @ stored[1].rows(), rel=1e-3, abs=1e-3
    )


@pytest.mark.parametrize("dim", [1, 3, 8, 20, 100, 131])
def test_the_compiled_sweep_equals_numpy_s(dim):
    counts = np.pad(random_counts(250), (0, 2))  # two words have no pairs
    [block], unseen_weight = packed(counts, DEFAULT)
    ours, numpy_s = (
        half_sweep(block, *first_step(unseen_weight, dim, 10), DEFAULT, sweep)
        for sweep in (compiled_sweep, numpy_sweep)
    )
    np.testing.assert_allclose(ours.vectors.rows(), numpy_s.vectors.rows(), rtol=1e-3, atol=1e-3)
    assert ours.loss == pytest.approx(numpy_s.loss, rel=1e-4)


@pytest.mark.parametrize("objective", [DEFAULT, SEEN_ONLY, Objective(1.0, 0.0, -0.7, 0.002)])
def test_sampled_curvature_reaches_the_loss_of_the_exact_one_under_wild_counts(objective, monkeypatch):
    wild = np.triu(np.rint(np.random.default_rng(0).lognormal(0, 3, (500, 500))), 1)
    sampled = fitted(wild + wild.T, 16, objective, passes=16)[2]
    for module in (blocks, solver):
        monkeypatch.setattr(module, "PROBES", 1000)
    assert sampled[-1] == pytest.approx(fitted(wild + wild.T, 16, objective, passes=16)[2][-1], rel=0.02)


def test_entries_keep_their_place_among_the_most_columns_there_can_be():
    sqrt_expected, rows = np.ones(1 << 22, np.float32), np.arange(blocks.most_rows(1 << 22))
    layout = Layout.of(rows, 0 * rows, np.arange(len(sqrt_expected)), sqrt_expected)
    pair = Pairs(np.array([rows[-1]]), np.array([len(sqrt_expected) - 1]), np.array([3]))
    block = blocks.pack(0, [part for _, part in blocks.entries(pair, layout, 4)], layout, SEEN_ONLY)
    assert (block.words[-1], block.columns.tolist()) == (rows[-1], [len(sqrt_expected) - 1])
    assert block.weighted_targets / block.weights == pytest.approx([np.log(0.75)])


@pytest.mark.parametrize("scale", [0.0, 1e-9, 1.0, 1e9])
def test_rounding_keeps_four_digits_at_any_scale(scale):
    matrix = np.random.default_rng(0).normal(0, scale, (1300, 7)).astype(np.float32)
    assert np.abs(Int16Factor.of(matrix).rows() - matrix).max() <= 5e-5 * np.abs(matrix).max()


def planted(signs):
    """Counts whose PMI is of low rank: that of the vectors, and a term that restores the marginals."""
    vectors = np.random.default_rng(0).normal(0, 0.45, (120, len(signs)))
    counts = np.rint(500 * np.exp(vectors * signs @ vectors.T))
    np.fill_diagonal(counts, 0)
    return vectors, counts


@pytest.mark.parametrize("count", [1, 5])
def test_planted_vectors_are_recovered(count):
    truth, counts = planted(np.ones(4))
    vectors, _, _ = fitted(counts, 4, count=count)
    turned = vectors @ factors.alignment(vectors, truth - truth.mean(axis=0), np.ones(4))
    assert np.corrcoef(turned.ravel(), truth.ravel())[0, 1] > 0.97


def test_the_signed_form_finds_negative_dimensions_that_the_plain_form_cannot():
    _, counts = planted(np.array([1, 1, -1, -1]))
    pairs, agreement = np.triu_indices(len(counts), 1), {}
    counted = np.log(counts[pairs] / reference.expected(counts)[pairs])
    for plain in (True, False):
        vectors, signs, _ = fitted(counts, 4, plain=plain)
        agreement[plain] = np.corrcoef((vectors * signs @ vectors.T)[pairs], counted)[0, 1]
    assert signs.tolist() == [1, 1, -1, -1]
    assert agreement[False] > 0.95 > 0.85 > agreement[True]


@SWEEPS
@pytest.mark.parametrize("plain", [True, False])
def test_blocks_do_not_change_the_vectors(sweep, plain):
    one, many = (
        fitted(random_counts(200), 12, count=count, plain=plain, sweep=sweep)[0] for count in (1, 16)
    )
    np.testing.assert_allclose(one, many, atol=2e-3)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(
    "objective", [DEFAULT, SEEN_ONLY, Objective(0.0, 0.0, 0.0, 0.0), Objective(1.0, 100.0, -10.0, 10.0)]
)
@pytest.mark.parametrize("words", [2, 7])
def test_fewer_words_than_dimensions_stay_finite_for_200_passes(words, objective, plain):
    vectors, _, losses = fitted(np.pad(random_counts(words), (0, 1)), 16, objective, passes=200, plain=plain)
    assert len(losses) == 200 and np.isfinite(losses).all()
    assert np.abs(vectors).max() < 100 and not vectors[-1].any()


def test_the_fit_stops_by_itself_when_the_loss_settles():
    *_, losses = fitted(planted(np.ones(4))[1], 4)
    assert len(losses) < 34 and losses[-1] == pytest.approx(
        fitted(planted(np.ones(4))[1], 4, passes=100)[2][-1], rel=0.02
    )


def test_the_levelling_does_not_drive_the_tied_factors_apart():
    rows = topic_rows(2000)
    counts = reference.matrix(reference.pair_weights(rows, 4), reference.vocabulary(rows), 4)
    fit, _ = alternated(counts, 4, passes=80, sweep=numpy_sweep)
    fixed, moving = (factor.rows() @ basis for factor, basis in zip(fit.stored, fit.bases, strict=True))
    assert np.linalg.norm(moving - fixed) < 0.02 * np.linalg.norm(fixed)


def test_fold_in_solves_each_word_against_the_finished_vectors():
    import pyarrow as pa

    _, counts = planted(np.array([1, 1, -1]))
    vectors, signs, _ = fitted(counts, 3, plain=False)
    [block], _ = packed(counts, DEFAULT)
    vocabulary = pa.table({"word": [f"w{n}" for n in range(120)], "count": np.full(120, 9)})
    sqrt_expected = (counts.sum(axis=1) / np.sqrt(counts.sum())).astype(np.float32)
    core = folding.Core.of(vectors, signs, sqrt_expected, vocabulary, DEFAULT)
    folded = folding.fold_in(
        block, strings(vocabulary["word"]), sqrt_expected, core, DEFAULT, numpy_sweep, 1.0
    )
    assert folded == pytest.approx(
        reference.half_sweep(counts, (vectors * signs).astype(float), DEFAULT), abs=1e-3
    )


@pytest.mark.parametrize("objective", [DEFAULT, SEEN_ONLY, Objective(0.0, 0.0, 0.0, 0.0), Objective(1.0, 100.0, -10.0, 10.0)])  # fmt: skip
def test_a_block_gives_back_its_counts(objective):
    counts = np.pad(random_counts(90), (0, 2))
    sqrt_expected = (counts.sum(axis=1) / np.sqrt(counts.sum())).astype(np.float32)
    for block in packed(counts, objective, 3)[0]:
        words, columns = block.words.repeat(92), np.tile(np.arange(92), len(block.words))
        found = blocks.counts_at(block, words, columns, sqrt_expected, sqrt_expected, objective)
        assert found == pytest.approx(counts[words, columns], rel=2e-3, abs=2e-3)


def test_a_tiny_corpus_is_not_shrunk_to_nothing():
    rows = topic_rows(12, topics=2, each=5)
    counts = reference.matrix(reference.pair_weights(rows, 6), words := reference.vocabulary(rows), 6)
    vectors, same = (
        fitted(counts, 100, sweep=numpy_sweep)[0],
        np.equal.outer(*[[ord(word[1]) for word in words]] * 2),
    )
    assert (vectors @ vectors.T)[same].mean() > 0.25 > -0.25 > (vectors @ vectors.T)[~same].mean()
