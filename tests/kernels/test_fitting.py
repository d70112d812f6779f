import numpy as np
import pytest
import reference
from helpers import topic_rows

from pmivec_spark.config import Settings
from pmivec_spark.kernels import blocks, factors, folding
from pmivec_spark.kernels.alternation import Alternation, Factors, Schedule, random_vectors
from pmivec_spark.kernels.arrays import Rounded, strings
from pmivec_spark.kernels.blocks import Layout, Objective
from pmivec_spark.kernels.compiled import compiled_sweep
from pmivec_spark.kernels.pairs import Pairs
from pmivec_spark.kernels.solver import Step, half_sweep
from pmivec_spark.kernels.spelling import Spelling
from pmivec_spark.kernels.sweeps import numpy_sweep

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
    ids, chance = (
        np.arange(len(counts), dtype=np.int32),
        (counts.sum(axis=1) / np.sqrt(counts.sum())).astype(np.float32),
    )
    layout = Layout(ids % count, ids, chance)
    sent = list(blocks.entries(Pairs(a.astype(np.int32), b.astype(np.int32), counts[a, b]), layout, count, 1))
    return [
        blocks.pack(n, [part for to, part in sent[::-1] if to == n], layout, objective) for n in range(count)
    ], objective.presence(chance)


def fitted(counts, dim, objective=DEFAULT, count=1, passes=None, plain=True, sweep=compiled_sweep):
    parts, presence = packed(counts, objective, count)
    start = Factors.start(*(random_vectors(presence, dim, (0, side)) for side in (0, 1)), presence)
    fit = Alternation(start, Schedule.start(plain, False, passes), presence, None, 0.0)
    while not fit.schedule.finished:
        step = fit.next_step()
        fit.absorb([half_sweep(block, step, objective, sweep) for block in parts])
    return *fit.result(), fit.schedule.losses


@SWEEPS
@pytest.mark.parametrize(("objective", "tie"), [(DEFAULT, 0.0), (DEFAULT, 0.1), (SEEN_ONLY, 0.0)])
def test_steps_report_the_dense_loss_and_reach_the_exact_half_sweep(sweep, objective, tie):
    counts = random_counts(40)
    [block], presence = packed(counts, objective)
    fixed, _ = factors.diagonalized(100 * random_vectors(presence, 5, (1, 1)), presence)
    u = random_vectors(presence, 5, (1, 0))
    for number in range(1500 if objective.seen_only else 150):
        solved = half_sweep(block, Step(fixed, u, tie), objective, sweep)
        u[solved.words] = solved.vectors
        if number < 3:
            assert solved.loss == pytest.approx(
                reference.loss(counts, u, fixed.vectors.rows(), objective)[solved.words], rel=1e-3, abs=1e-3
            )
    assert u == pytest.approx(
        reference.half_sweep(counts, fixed.vectors.rows().astype(float), objective, tie), abs=2e-3
    )


@pytest.mark.parametrize("dim", [1, 3, 8, 20, 100, 131])
def test_the_compiled_sweep_equals_numpy_s(dim):
    counts = np.pad(random_counts(150), (0, 2))  # two words have no pairs
    [block], presence = packed(counts, DEFAULT)
    step = Step(
        factors.diagonalized(10 * random_vectors(presence, dim, (0, 1)), presence)[0],
        10 * random_vectors(presence, dim, (0, 0)),
    )
    for ours, numpy_s in zip(
        *(half_sweep(block, step, DEFAULT, sweep) for sweep in (compiled_sweep, numpy_sweep)), strict=True
    ):
        np.testing.assert_allclose(ours, numpy_s, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("scale", [0.0, 1e-9, 1.0, 1e9])
def test_rounding_keeps_four_digits_at_any_scale(scale):
    matrix = np.random.default_rng(0).normal(0, scale, (1300, 7)).astype(np.float32)
    assert np.abs(Rounded.of(matrix).rows() - matrix).max() <= 2e-5 * np.abs(matrix).max()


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
    [block], presence = packed(counts, DEFAULT)
    start = Factors.start(*(random_vectors(presence, 4, (0, side)) for side in (0, 1)), presence)
    fit = Alternation(start, Schedule.start(True, False, 80), presence, None, 0.0)
    while not fit.schedule.finished:
        fit.absorb([half_sweep(block, fit.next_step(), DEFAULT, numpy_sweep)])
    assert np.linalg.norm(start.moving - start.fixed) < 0.02 * np.linalg.norm(start.fixed)


def test_fold_in_solves_each_word_against_the_finished_vectors():
    import pyarrow as pa

    _, counts = planted(np.array([1, 1, -1]))
    vectors, signs, _ = fitted(counts, 3, plain=False)
    [block], presence = packed(counts, DEFAULT)
    vocabulary = pa.table({"word": [f"w{n}" for n in range(120)], "count": np.full(120, 9)})
    core = folding.Core.of(vectors, signs, presence, vocabulary, 1.0)
    folded = folding.fold_in(block, strings(vocabulary["word"]), core, DEFAULT, numpy_sweep)
    assert folded == pytest.approx(
        reference.half_sweep(counts, (vectors * signs).astype(float), DEFAULT), abs=1e-3
    )


def test_spelling_hints_follow_only_the_rules_that_the_vectors_bear_out():
    random = np.random.default_rng(0)
    stems = ["".join(random.choice(list("abcdefghijk"), 6)) for _ in range(60)]
    meanings, past = random.normal(size=(60, 200)), random.normal(size=200) / 2
    noisy = meanings + past + random.normal(size=(60, 200))
    vectors = np.vstack([meanings, noisy, random.normal(size=(60, 200))]).astype(np.float32)
    words = [stem + ending for ending in ("", "ed", "x") for stem in stems]
    hints = Spelling(strings(words), np.full(180, 1000)).hints(vectors)
    assert np.corrcoef(hints[60:120].ravel(), (meanings + past).ravel())[0, 1] > 0.97
    assert not hints[120:].any()
