"""Small count matrices, and the fast solver's blocks and passes on them without Spark."""

from dataclasses import dataclass

import numpy as np

from pmivec_spark.config import FitSettings
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.fitting.als_state import AlsState, random_vectors
from pmivec_spark.fitting.block_layout import Layout
from pmivec_spark.fitting.blocks import address_entries, assemble_block
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernels.compiled_kernel import compiled_kernel
from pmivec_spark.fitting.kernels.numpy_kernel import numpy_kernel
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.fitting.solver import half_sweep

KERNELS = [numpy_kernel, compiled_kernel]
DEFAULT = Objective.of(FitSettings())
SEEN_ONLY = Objective(weight_power=0.75, smoothing=0.0, unseen_pmi=-0.5, ridge=0.01, seen_only=True)
ALL_ZERO = Objective(weight_power=0.0, smoothing=0.0, unseen_pmi=0.0, ridge=0.0)
EXTREME = Objective(weight_power=1.0, smoothing=100.0, unseen_pmi=-10.0, ridge=10.0)


def random_counts(word_count, words_without_pairs=0):
    """Sparse counts by Zipf's law. The first word meets every other, and so has the longest row."""
    random = np.random.default_rng(0)
    share = 1 / np.arange(1, word_count + 1)
    affinity = random.lognormal(0, 1, (word_count, word_count))
    upper = np.triu(random.poisson(300 * np.outer(share, share) * affinity), 1)
    upper[0, 1:] += 1
    counts = (upper + upper.T).astype(float)
    return np.pad(counts, (0, words_without_pairs))


def planted_vectors(dim):
    return np.random.default_rng(0).normal(0, 0.45, (120, dim))


def planted_counts(signs):
    """Counts whose PMI is of low rank: that of the planted vectors, and a term that restores the marginals."""
    vectors = planted_vectors(len(signs))
    counts = np.rint(500 * np.exp(vectors * signs @ vectors.T))
    np.fill_diagonal(counts, 0)
    return counts


def sqrt_expected_of(counts):
    return (counts.sum(axis=1) / np.sqrt(counts.sum())).astype(np.float32)


def unseen_weight_of(counts, objective):
    return objective.unseen_weight(sqrt_expected_of(counts))


def blocks_of(counts, objective, block_count=1):
    a, b = np.nonzero(np.triu(counts))
    pairs = Pairs(a.astype(np.int32), b.astype(np.int32), counts[a, b])
    ids = np.arange(len(counts), dtype=np.int32)
    layout = Layout.of(ids, ids % block_count, ids, sqrt_expected_of(counts))
    addressed = list(address_entries(pairs, layout, unit=1))
    blocks = []
    for number in range(block_count):
        parts = [part for destination, part in addressed if destination == number]
        blocks.append(assemble_block(number, parts, layout, objective))
    return blocks


@dataclass
class SmallFit:
    state: AlsState
    vectors: np.ndarray
    signs: np.ndarray
    losses: list[float]

    @property
    def predicted_pmi(self):
        return self.vectors * self.signs @ self.vectors.T


def fit(counts, dim, objective=DEFAULT, block_count=1, passes=None, plain=True, kernel=compiled_kernel):
    blocks = blocks_of(counts, objective, block_count)
    unseen_weight = unseen_weight_of(counts, objective)
    start = Int16Factor.of(random_vectors(unseen_weight, dim, (0, 1)))
    schedule = Schedule.start(plain, warm=False, passes=passes)
    state = AlsState.start(start, Moments.of(start, unseen_weight), np.ones(dim), schedule)
    while not schedule.is_finished:
        step = state.next_step()
        factors = dict(enumerate(state.stored))
        state.absorb([half_sweep(block, factors, step, objective, kernel) for block in blocks])
    vectors, signs = state.result(unseen_weight)
    return SmallFit(state, vectors, signs, schedule.losses)
