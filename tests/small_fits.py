"""Small count matrices, and the fast solver's blocks and passes on them without Spark."""

from dataclasses import dataclass

import numpy as np

from pmivec_spark.config import FitSettings
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.fitting.als_state import AlsState
from pmivec_spark.fitting.block_layout import Layout
from pmivec_spark.fitting.blocks import address_entries, assemble_block
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.kernels.compiled_kernel import compiled_kernel
from pmivec_spark.fitting.kernels.numpy_kernel import numpy_kernel
from pmivec_spark.fitting.objective import Objective
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.fitting.solver import BlockRows, PassSums, solve_block
from pmivec_spark.fitting.starting_vectors import Noise, starting_rows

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


def pairs_of(counts):
    a, b = np.nonzero(np.triu(counts))
    return Pairs(a.astype(np.int32), b.astype(np.int32), counts[a, b])


def blocks_of(counts, objective, block_count=1, is_held=None):
    layout = Layout.of(np.arange(len(counts)) % block_count, sqrt_expected_of(counts), objective, is_held)
    addressed = list(address_entries(pairs_of(counts), layout, unit=1))
    blocks = []
    for number in range(block_count):
        parts = [part for destination, part in addressed if destination == number]
        blocks.append(assemble_block(number, parts, layout))
    return blocks


def starting_state(counts, objective, vectors, signs, schedule):
    unseen_weight = unseen_weight_of(counts, objective)
    rows = starting_rows(vectors.astype(np.float32), unseen_weight)
    return AlsState.start(rows, Moments.of_factor(rows, unseen_weight), np.float32(signs), schedule)


def run_pass(state, blocks, objective, kernel):
    plan = state.next_plan(objective, state.core.row_count)
    rows, sums = [], []
    for block in blocks:
        previous = state.previous_core.take(block.words)
        stored, block_sums = solve_block(block, state.core, previous, plan, kernel)
        rows.append(BlockRows(block.words, stored))
        sums.append(block_sums)
    state.absorb(rows, PassSums.total(sums, state.core.width), objective.unseen_pmi)


@dataclass
class SmallFit:
    state: AlsState
    vectors: np.ndarray
    signs: np.ndarray
    losses: list[float]

    @property
    def predicted_pmi(self):
        return self.vectors * self.signs @ self.vectors.T


def fit(counts, dim, objective=DEFAULT, block_count=1, passes=None, signs=None, kernel=compiled_kernel):
    blocks = blocks_of(counts, objective, block_count)
    signs = np.ones(dim) if signs is None else signs
    state = starting_state(counts, objective, Noise(dim, 0)(slice(0, len(counts))), signs, Schedule(passes))
    while not state.schedule.is_finished:
        run_pass(state, blocks, objective, kernel)
    return SmallFit(state, state.core_vectors(), state.signs, state.schedule.losses)
