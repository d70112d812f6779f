"""The words past the core: a round's solution, and a warm start's old vectors among the new ones."""

import numpy as np
import pyarrow as pa
import pytest
from small_fits import DEFAULT, blocks_of, fit, planted_counts, unseen_weight_of

from pmivec_spark.fitting import exact_solver, rounds, warm_start
from pmivec_spark.fitting.factors import FixedSummary, Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernels.numpy_kernel import numpy_kernel
from pmivec_spark.fitting.rounds import Round, VectorParts, solve_block
from pmivec_spark.fitting.warm_start import MatchedStart, WarmStart


def test_a_round_goes_part_of_the_way_to_the_exact_half_sweep(monkeypatch):
    monkeypatch.setattr(rounds, "_ENTRIES_AT_ONCE", 1000)
    counts = planted_counts(signs=[1, 1, -1])
    model = fit(counts, 3, plain=False)
    old = model.vectors / 2
    parts = [lambda: Int16Factor.of(old[:50]), lambda: Int16Factor.of(old[50:])]
    summary = FixedSummary.of(Moments.of(Int16Factor.of(old), unseen_weight_of(counts, DEFAULT)))
    vectors = VectorParts(parts, np.array([0, 50, len(old)]), summary, model.signs, seed=0)
    _, odd_words = blocks_of(counts, DEFAULT, block_count=2)

    new = solve_block(odd_words, vectors, Round(steps=20, relaxation=0.75), DEFAULT, numpy_kernel)
    exact = exact_solver.half_sweep(counts, (old * model.signs).astype(float), DEFAULT)
    assert new == pytest.approx((0.25 * old + 0.75 * exact)[1::2], abs=1e-3)


def test_solved_vectors_take_their_places_among_the_old_ones_however_both_are_cut(monkeypatch):
    monkeypatch.setattr(warm_start, "_ROWS_AT_ONCE", 3)
    old_vectors = np.arange(9, dtype=np.float32)[:, None]
    old = WarmStart(pa.table({"word": list("abcdefghi")}), old_vectors, signs=np.ones(1))
    # Past the core of a and b, the word x is new and i has moved up.
    start = MatchedStart(old, pa.table({"word": list("abicxdefgh")}), core_size=2)
    solved_ids = np.array([3, 4, 5, 9])
    solved_parts = [np.array([[-3.0]]), np.array([[-4.0], [-5.0], [-9.0]])]

    tail = np.vstack(list(start.updated_tail_parts(0, solved_ids, solved_parts)))
    assert tail[:, 0].tolist() == [8, -3, -4, -5, 4, 5, 6, -9]
