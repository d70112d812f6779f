"""The loss, and blocks: some words' rows of it, packed for the solver.

With c a pair's count, r_i = Σ_j c_ij, N = Σ r_i and E_ij = r_i r_j / N, the loss is

    Σ_ij w_ij (⟨u_i, v_j⟩ − t_ij)²

    seen pair:    w = (1/c + 1/(k (E + e)))^−α     t = log((c + s) / (E + s))
    unseen pair:  w = E^α = a_i a_j                t = t₀

The weight of a seen pair is c^α until c passes k times its chance count, so that a few fixed
phrases cannot dictate a word's vector. The unseen weight is a product, so the solver treats all
V² pairs as unseen through one d × d matrix, and a block holds the corrections for the seen ones.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..config import Settings
from .arrays import offsets_of, route
from .pairs import Pairs

SATURATION = 120.0  # k
LEAST_EXPECTED = 0.02  # e
LEVELLING = 1.3
RIDGE_POWER = 1.6
REFERENCE_COUNT = 100.0
_STRIDE = 1 << 16  # entries worked on at once, so that the temporaries stay in cache


@dataclass(frozen=True)
class Objective:
    weight_power: float
    smoothing: float
    unseen_pmi: float
    ridge: float
    seen_only: bool = False

    @classmethod
    def of(cls, settings: Settings) -> "Objective":
        seen_only = settings.preset == "reference"
        # More dimensions can fit more noise, which the ridge must hold back.
        ridge = settings.ridge * (1 if seen_only else (min(settings.dim, 300) / 100) ** RIDGE_POWER)
        return cls(settings.weight_power, settings.smoothing, settings.unseen_pmi, ridge, seen_only)

    @property
    def levelling(self) -> float:
        """γ in `solver.py`."""
        return 0.0 if self.seen_only else LEVELLING

    def presence(self, chance: np.ndarray) -> np.ndarray:
        """a_i, from r_i / √N."""
        return np.where(chance > 0, chance**self.weight_power, 0).astype(np.float32)

    def seen(self, count: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight and the target of pairs that were seen."""
        target = np.log((count + self.smoothing) / (expected + self.smoothing))
        brake = REFERENCE_COUNT if self.seen_only else 1 + count / (SATURATION * (expected + LEAST_EXPECTED))
        return (count / brake) ** self.weight_power, target


class Entries(NamedTuple):
    """Directed pairs: a word id, a row of the fixed factor, and the count c."""

    word: np.ndarray
    column: np.ndarray
    count_: np.ndarray


class Layout(NamedTuple):
    """By word id: its block and its row of the fixed factor (-1 for none), and r_i / √N."""

    block_of: np.ndarray
    column_of: np.ndarray
    chance: np.ndarray

    @property
    def column_chance(self) -> np.ndarray:
        words = np.flatnonzero(self.column_of >= 0)
        return self.chance[words[np.argsort(self.column_of[words])]]


class Block(NamedTuple):
    """Rows in compressed sparse form, shortest first, so that rows of one length lie together."""

    words: np.ndarray
    offsets: np.ndarray
    columns: np.ndarray
    weights: np.ndarray  # w − a_i a_j
    pulls: np.ndarray  # w t − a_i a_j t₀
    presence: np.ndarray  # a_i
    total_weight: np.ndarray  # W_i, seen and unseen
    loss_at_zero: np.ndarray  # Σ_j w t², seen and unseen


def entries(pairs: Pairs, layout: Layout, blocks: int, unit: int) -> Iterator[tuple[int, Entries]]:
    """Both directions of each pair, each addressed to its word's block."""
    count = (pairs.weight / unit).astype(np.float32)
    for word, partner in ((pairs.b, pairs.a), (pairs.a, pairs.b)):
        column = layout.column_of[partner]
        for block, kept in route(np.where(column >= 0, layout.block_of[word], -1), blocks):
            yield block, Entries(word[kept], column[kept], count[kept])


def pack(number: int, parts: Iterable[Entries], layout: Layout, objective: Objective) -> Block:
    """The block is the same, to the bit, in whatever order its entries arrive."""
    words, column_chance = np.flatnonzero(layout.block_of == number), layout.column_chance
    nothing = Entries(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))
    word, column, count = map(np.concatenate, zip(nothing, *parts, strict=True))
    words = words[np.argsort(np.bincount(word, minlength=len(layout.chance))[words], kind="stable")]
    row_of = np.zeros(len(layout.chance), np.int32)
    row_of[words] = np.arange(len(words))
    matrix = sparse.csr_array((count, (row_of[word], column)), shape=(len(words), len(column_chance)))
    del word, column, count
    lengths = np.diff(matrix.indptr)

    chance, presence = layout.chance[words], objective.presence(layout.chance[words])
    column_presence = objective.presence(column_chance)
    if objective.seen_only:
        presence = np.zeros_like(presence)
    total_weight = presence * column_presence.sum(dtype=np.float64)
    loss_at_zero = total_weight * objective.unseen_pmi**2
    offsets, weights, pulls = offsets_of(lengths), matrix.data, np.empty_like(matrix.data)
    filled = np.flatnonzero(lengths)
    for rows in (
        np.split(filled, np.flatnonzero(np.diff(offsets[filled] // _STRIDE)) + 1) if len(filled) else ()
    ):
        span = slice(offsets[rows[0]], offsets[rows[-1] + 1])
        columns, starts = matrix.indices[span], offsets[rows] - span.start
        weight, target = objective.seen(
            weights[span], chance[rows].repeat(lengths[rows]) * column_chance[columns]
        )
        unseen_weight = presence[rows].repeat(lengths[rows]) * column_presence[columns]
        weights[span] = weight - unseen_weight
        pulls[span] = weight * target - unseen_weight * objective.unseen_pmi
        total_weight[rows] += np.add.reduceat(weights[span], starts, dtype=np.float64)
        squares = weight * target**2 - unseen_weight * objective.unseen_pmi**2
        loss_at_zero[rows] += np.add.reduceat(squares, starts, dtype=np.float64)
    columns = matrix.indices.astype(np.int32, copy=False)
    return Block(
        words, offsets, columns, weights, pulls, presence, total_weight.astype(np.float32), loss_at_zero
    )
