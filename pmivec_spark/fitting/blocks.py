"""Blocks: some words' rows of the loss, in the form that the solver reads. One task solves a block.

The solver first takes every pair to be unseen, with the weight a_i a_j and the target t₀ of `objective.py`.
So a block needs only an entry for each pair that was seen, which holds the difference that this makes.

Building the blocks takes one shuffle: `address_entries` sends the pairs, and `assemble_block` takes them in.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import offsets_of, route, spans, strides
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.fitting.block_layout import Layout
from pmivec_spark.fitting.entry_format import encode_counts
from pmivec_spark.fitting.probes import ENTRIES_AT_ONCE, Probes, choose_probes, entry_span, row_batches


class Block(NamedTuple):
    """A matrix in compressed sparse row form. Rows come shortest first, so equal lengths lie together.

    In this example the word 7 was seen with the column 2, and the word 4 with the columns 0, 2 and 5:

        words    7  4
        offsets  0  1        4
        columns  2  0  2  5
    """

    words: np.ndarray
    offsets: np.ndarray
    # These four have a value for each entry.
    columns: np.ndarray
    targets: np.ndarray  # t
    weights: np.ndarray  # w
    added_weights: np.ndarray  # w − a_i a_j
    probes: Probes
    # These two have a value for each row. The sum is over all its pairs, seen and unseen.
    unseen_weight: np.ndarray  # a_i
    total_weight: np.ndarray  # W_i = Σ_j w
    # This many rows, which come first and have no entries, are held still.
    held_count: int

    @property
    def id_span(self) -> slice:
        """The ids of a block of the tail, which are consecutive."""
        first_id = int(self.words.min())
        return slice(first_id, first_id + len(self.words))

    def lengths(self, rows: slice) -> np.ndarray:
        """The number of entries in each of these rows."""
        return np.diff(self.offsets[rows.start : rows.stop + 1])

    def of_rows(self, rows: slice) -> "Block":
        """A block of just these rows, which shares this one's memory."""
        offsets = self.offsets[rows.start : rows.stop + 1]
        span = slice(offsets[0], offsets[-1])
        return Block(
            words=self.words[rows],
            offsets=offsets - offsets[0],
            columns=self.columns[span],
            targets=self.targets[span],
            weights=self.weights[span],
            added_weights=self.added_weights[span],
            probes=self.probes.of_rows(rows),
            unseen_weight=self.unseen_weight[rows],
            total_weight=self.total_weight[rows],
            held_count=max(min(self.held_count, rows.stop) - rows.start, 0),
        )

    def moving_rows(self) -> "Block":
        return self.of_rows(slice(self.held_count, len(self.words)))


def address_entries(pairs: Pairs, layout: Layout, unit: int) -> Iterator[tuple[int, np.ndarray]]:
    """Both directions of each pair as packed entries, with the number of the block that they go to.

    A pair's count is its integer weight over `unit`.
    """
    pair_count = len(pairs.a)
    packed = np.empty((2, pair_count), np.uint64)
    destinations = np.empty((2, pair_count), np.int32)
    for span in strides(pair_count, ENTRIES_AT_ONCE):
        a = pairs.a[span].astype(np.intp)
        b = pairs.b[span].astype(np.intp)
        counts = encode_counts(pairs.weight[span] * (1 / unit))
        for direction, (words, partners) in enumerate([(a, b), (b, a)]):
            destinations[direction, span] = layout.destination.take(words)
            packed[direction, span] = layout.entry_format.pack(layout.row_of.take(words), partners, counts)
    routes = route(destinations.ravel(), layout.block_count)
    return ((block, packed.take(places)) for block, places in routes)


def assemble_block(number: int, parts: Iterable[np.ndarray], layout: Layout) -> Block:
    """The block of this number, from its packed entries. It is the same in whatever order they arrive."""
    packed = np.concatenate([np.empty(0, np.uint64), *parts])
    packed.sort()
    words = layout.words_in(number)
    starts = layout.entry_format.row_starts(packed, len(words))
    lengths = np.diff(starts, append=len(packed))

    is_held = layout.destination[words] < 0
    shortest_first = np.argsort(np.where(is_held, -1, lengths), kind="stable")
    words = words[shortest_first]
    starts = starts[shortest_first]
    lengths = lengths[shortest_first]

    builder = _BlockBuilder(words, lengths, layout)
    for rows in row_batches(np.flatnonzero(lengths), builder.offsets):
        batch = packed.take(spans(starts[rows], lengths[rows]))
        columns, counts = layout.entry_format.columns_and_counts(batch)
        builder.add_seen_pairs(rows, columns, counts)
    return builder.finish(held_count=int(is_held.sum()))


class _BlockBuilder:
    """A block that starts with every pair unseen, and is corrected for the seen ones a few rows at a time."""

    def __init__(self, words: np.ndarray, lengths: np.ndarray, layout: Layout) -> None:
        objective = layout.objective
        self.words = words
        self.lengths = lengths
        self.objective = objective
        self.row_sqrt_expected = layout.sqrt_expected[words]
        self.column_sqrt_expected = layout.sqrt_expected
        self.row_unseen_weight = layout.unseen_weight[words]
        self.column_unseen_weight = layout.unseen_weight

        weight_in_loss = objective.unseen_weight_in_loss(self.row_unseen_weight)
        self.total_weight = weight_in_loss.astype(np.float64) * layout.unseen_weight_sum

        self.offsets = offsets_of(lengths)
        entry_count = self.offsets[-1]
        self.columns = np.empty(entry_count, np.int32)
        self.targets = np.empty(entry_count, np.float32)
        self.weights = np.empty(entry_count, np.float32)
        self.added_weights = np.empty(entry_count, np.float32)

    def add_seen_pairs(self, rows: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> None:
        """`columns` and `counts` are those of all the entries of these neighbouring rows, in order."""
        objective = self.objective
        lengths = self.lengths[rows]
        expected = self.row_sqrt_expected[rows].repeat(lengths) * self.column_sqrt_expected.take(columns)
        weight = objective.seen_weight(counts)
        row_unseen_weight = objective.unseen_weight_in_loss(self.row_unseen_weight[rows])
        weight_if_unseen = row_unseen_weight.repeat(lengths) * self.column_unseen_weight.take(columns)

        span = entry_span(rows, self.offsets)
        self.columns[span] = columns
        self.targets[span] = objective.seen_target(counts, expected)
        self.weights[span] = weight
        self.added_weights[span] = weight - weight_if_unseen

        row_starts = self.offsets[rows] - span.start
        self.total_weight[rows] += np.add.reduceat(self.added_weights[span], row_starts, dtype=np.float64)

    def finish(self, held_count: int) -> Block:
        return Block(
            words=self.words,
            offsets=self.offsets,
            columns=self.columns,
            targets=self.targets,
            weights=self.weights,
            added_weights=self.added_weights,
            probes=choose_probes(self.offsets, self.columns, self.added_weights),
            unseen_weight=self.row_unseen_weight,
            total_weight=self.total_weight.astype(np.float32),
            held_count=held_count,
        )
