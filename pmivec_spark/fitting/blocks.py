"""The loss, and blocks: some words' rows of it, packed for the solver.

With c a pair's count, r_i = Σ_j c_ij, N = Σ r_i and E_ij = r_i r_j / N, the loss is

    Σ_ij w_ij (⟨u_i, v_j⟩ − t_ij)²

    seen pair:    w = (1/c + 1/(k (E + e)))^−α     t = log((c + s) / (E + s))
    unseen pair:  w = E^0.9α = a_i a_j             t = t₀

The weight of a seen pair is c^α until c passes k times its chance count, so that a few fixed
phrases cannot dictate a word's vector. The unseen weight is a product, so the solver treats all
V² pairs as unseen through one d × d matrix, and a block holds the corrections for the seen ones.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import offsets_of, route, spans, strides
from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs import Pairs

SATURATION = 1300.0  # k
LEAST_EXPECTED = 0.12  # e
UNSEEN_POWER = 0.9  # of α
LEVELLING = 0.35
PRIOR_WEIGHT = 2200.0
REFERENCE_COUNT = 100.0
PROBES = 192
_STRIDE = 1 << 15  # entries worked on at once, so that the temporaries stay in cache
# An entry travels as 64 bits: its row in the block, its column, and the leading bits of its count.
_COUNT_BITS, _PLACE_BITS = 26, 38
_DROPPED_BITS = 31 - _COUNT_BITS  # of a float that is not negative, which leaves over five digits


@dataclass(frozen=True)
class Objective:
    weight_power: float
    smoothing: float
    unseen_pmi: float
    ridge: float
    seen_only: bool = False

    @classmethod
    def of(cls, settings: Settings) -> "Objective":
        seen_only = settings.fit.preset == "reference"
        return cls(
            settings.fit.weight_power,
            settings.fit.smoothing,
            settings.fit.unseen_pmi,
            settings.fit.ridge,
            seen_only,
        )

    @property
    def levelling(self) -> float:
        """γ in `solver.py`."""
        return 0.0 if self.seen_only else LEVELLING

    @property
    def prior_weight(self) -> float:
        """W₁ in `solver.py`."""
        return 0.0 if self.seen_only else PRIOR_WEIGHT

    def unseen_weight(self, sqrt_expected: np.ndarray) -> np.ndarray:
        """a_i, from r_i / √N."""
        return np.where(sqrt_expected > 0, sqrt_expected ** (UNSEEN_POWER * self.weight_power), 0).astype(
            np.float32
        )

    def seen(self, count: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight and the target of pairs that were seen."""
        target = np.log((count + self.smoothing) / (expected + self.smoothing))
        brake = REFERENCE_COUNT if self.seen_only else 1 + count / (SATURATION * (expected + LEAST_EXPECTED))
        return (count / brake) ** self.weight_power, target


def most_rows(columns: int) -> int:
    """That an entry has bits for, in one block."""
    return 1 << (_PLACE_BITS - columns.bit_length())


class Layout(NamedTuple):
    """Where each word's entries go. A block's rows are its words in order of id."""

    block_of: np.ndarray  # by word id, or -1
    row_of: np.ndarray
    column_of: np.ndarray  # its row in the fixed factor, or -1
    sqrt_expected: np.ndarray  # r_i / √N
    column_chance: np.ndarray
    words: np.ndarray  # by block and row
    block_offsets: np.ndarray
    roles: np.ndarray  # by word id: 2 if it is a row, plus 1 if it is a column

    @classmethod
    def of(
        cls, rows: np.ndarray, blocks: np.ndarray, columns: np.ndarray, sqrt_expected: np.ndarray
    ) -> "Layout":
        """`rows` are ascending word ids, each with one of `blocks`. `columns` are the fixed factor's."""
        block_of, row_of, column_of = np.full((3, len(sqrt_expected)), -1, np.int32)
        block_of[rows], column_of[columns] = blocks, np.arange(len(columns))
        words, offsets = rows[np.argsort(blocks, kind="stable")], offsets_of(np.bincount(blocks))
        row_of[words] = np.arange(len(words)) - offsets[block_of[words]]
        roles = (2 * (block_of >= 0) + (column_of >= 0)).astype(np.uint8)
        return cls(
            block_of,
            row_of,
            column_of,
            sqrt_expected,
            sqrt_expected[columns],
            words.astype(np.int32),
            offsets,
            roles,
        )

    @property
    def blocks(self) -> int:
        return len(self.block_offsets) - 1

    @property
    def row_shift(self) -> int:
        return len(self.column_chance).bit_length() + _COUNT_BITS


class Probes(NamedTuple):
    """The entries by which a row's curvature is judged: all those of a short row, and a sample of a long one.

    The curvature only sets the length of a step, so a sample changes the path and not the goal.
    """

    offsets: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


class Block(NamedTuple):
    """Rows in compressed sparse form, shortest first, so that rows of one length lie together."""

    words: np.ndarray
    offsets: np.ndarray
    columns: np.ndarray
    weights: np.ndarray  # w − a_i a_j
    weighted_targets: np.ndarray  # w t − a_i a_j t₀
    probes: Probes
    unseen_weight: np.ndarray  # a_i
    total_weight: np.ndarray  # W_i, seen and unseen
    loss_at_zero: np.ndarray  # Σ_j w t², seen and unseen


def entries(pairs: Pairs, layout: Layout, unit: int) -> Iterator[tuple[int, np.ndarray]]:
    """Both directions of each pair, each addressed to its word's block."""
    if (
        len(layout.words) < len(layout.sqrt_expected) / 2
    ):  # most pairs may be of no use, which is quick to see
        pairs = _wanted(pairs, layout)
    found, block = np.empty((2, len(pairs.a)), np.int64), np.empty((2, len(pairs.a)), np.int32)
    for span in strides(len(pairs.a), _STRIDE):
        a, b, weight = pairs.a[span].astype(np.intp), pairs.b[span].astype(np.intp), pairs.weight[span]
        count = (weight * (1 / unit)).astype(np.float32).view(np.int32)
        count = (count + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS
        for side, (word, partner) in enumerate(((a, b), (b, a))):
            column = layout.column_of.take(partner)
            block[side, span] = layout.block_of.take(word) | column >> 31  # -1 if either is
            row = layout.row_of.take(word).astype(np.int64) << layout.row_shift
            found[side, span] = row | column.astype(np.int64) << _COUNT_BITS | count
    return (
        (number, found.take(kept).view(np.uint64)) for number, kept in route(block.ravel(), layout.blocks)
    )


def _wanted(pairs: Pairs, layout: Layout) -> Pairs:
    a, b = (layout.roles.take(ids) for ids in pairs[:2])
    kept = np.flatnonzero(a >> 1 & b | b >> 1 & a)
    return pairs if len(kept) == len(a) else Pairs(*(column.take(kept) for column in pairs))


def pack(number: int, parts: Iterable[np.ndarray], layout: Layout, objective: Objective) -> Block:
    """The block is the same, to the bit, in whatever order its entries arrive."""
    words, column_chance = (
        layout.words[slice(*layout.block_offsets[number : number + 2])],
        layout.column_chance,
    )
    found = np.concatenate([np.empty(0, np.uint64), *parts])
    found.sort()
    firsts = np.searchsorted(found, np.arange(len(words), dtype=np.uint64) << np.uint64(layout.row_shift))
    lengths = np.diff(firsts, append=len(found))
    order = np.argsort(lengths, kind="stable")
    words, firsts, lengths = words[order], firsts[order], lengths[order]

    sqrt_expected, column_presence = layout.sqrt_expected[words], objective.unseen_weight(column_chance)
    unseen_weight = objective.unseen_weight(sqrt_expected)
    unseen_presence = unseen_weight * (not objective.seen_only)
    total_weight = unseen_presence * column_presence.sum(dtype=np.float64)
    loss_at_zero = total_weight * objective.unseen_pmi**2
    offsets = offsets_of(lengths)
    columns, weights, weighted_targets = (
        np.empty(len(found), kind) for kind in (np.int32, np.float32, np.float32)
    )
    for rows in _runs(np.flatnonzero(lengths), offsets):
        span, own = slice(offsets[rows[0]], offsets[rows[-1] + 1]), lengths[rows]
        packed = found.take(spans(firsts[rows], own)).view(np.int64) & (1 << layout.row_shift) - 1
        columns[span] = column = packed >> _COUNT_BITS
        count = ((packed.astype(np.int32) & (1 << _COUNT_BITS) - 1) << _DROPPED_BITS).view(np.float32)
        weight, target = objective.seen(count, sqrt_expected[rows].repeat(own) * column_chance.take(column))
        weight_if_unseen = unseen_presence[rows].repeat(own) * column_presence.take(column)
        weights[span] = weight - weight_if_unseen
        weighted_targets[span] = weight * target - weight_if_unseen * objective.unseen_pmi
        starts = offsets[rows] - span.start
        total_weight[rows] += np.add.reduceat(weights[span], starts, dtype=np.float64)
        squares = weight * target**2 - weight_if_unseen * objective.unseen_pmi**2
        loss_at_zero[rows] += np.add.reduceat(squares, starts, dtype=np.float64)
    probes = _probes(offsets, columns, weights)
    return Block(
        words,
        offsets,
        columns,
        weights,
        weighted_targets,
        probes,
        unseen_weight,
        total_weight.astype(np.float32),
        loss_at_zero,
    )


def counts_at(
    block: Block, words: np.ndarray, columns: np.ndarray, sqrt_expected: np.ndarray, column_chance: np.ndarray,
    objective: Objective,
) -> np.ndarray:  # fmt: skip
    """The counts of pairs of the block's words with columns, worked back from their targets."""
    by_word, counts = np.argsort(block.words), np.zeros(len(words), np.float32)
    rows = by_word[np.searchsorted(block.words, words, sorter=by_word)]
    place, end = block.offsets[rows], block.offsets[rows + 1]
    for bit in reversed(range(int((end - place).max(initial=0)).bit_length())):  # a binary search in each row
        ahead = place + (1 << bit)
        place = np.where((ahead < end) & (block.columns.take(ahead, mode="clip") <= columns), ahead, place)
    seen = np.flatnonzero(place < end)
    seen = seen[block.columns[place[seen]] == columns[seen]]
    place, own, other = place[seen], sqrt_expected[words[seen]], column_chance[columns[seen]]
    unseen = objective.unseen_weight(own) * objective.unseen_weight(other) * (not objective.seen_only)
    target = (block.weighted_targets[place] + unseen * objective.unseen_pmi) / (block.weights[place] + unseen)
    counts[seen] = np.maximum(np.exp(target) * (own * other + objective.smoothing) - objective.smoothing, 0)
    return counts


def _probes(offsets: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> Probes:
    """A long row is sampled at even steps of its running weight, so that no heavy entry is missed."""
    lengths = np.diff(offsets)
    own = offsets_of(np.minimum(lengths, PROBES))
    probes = Probes(own, np.empty(own[-1], np.int32), np.empty(own[-1], np.float32))
    long = np.flatnonzero(lengths > PROBES)
    exact = slice(own[len(lengths) - len(long)])
    probes.columns[exact], probes.weights[exact] = columns[exact], weights[exact]
    for rows in _runs(long, offsets):
        first, end = offsets[rows[0]], offsets[rows[-1] + 1]
        running = np.cumsum(np.abs(weights[first:end]), dtype=np.float64)
        after = running[offsets[rows + 1] - first - 1]
        step = np.diff(after, prepend=0)[:, None] / PROBES
        drawn = np.searchsorted(running, after[:, None] - step * np.arange(PROBES - 0.5, 0, -1)) + first
        span = slice(own[rows[0]], own[rows[-1] + 1])
        probes.columns[span], probes.weights[span] = (
            columns[drawn].ravel(),
            (np.sign(weights[drawn]) * step).ravel(),
        )
    return probes


def _runs(rows: np.ndarray, offsets: np.ndarray) -> Iterator[np.ndarray]:
    """Neighbouring rows, with about a stride's worth of entries."""
    return filter(len, np.split(rows, np.flatnonzero(np.diff(offsets[rows] // _STRIDE)) + 1))
