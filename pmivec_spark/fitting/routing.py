"""Routing: how the tail's rows reach the tasks that need them, without the driver.

Every task needs most of the core, which is broadcast. But a word of the tail has few partners, so its row
goes only to the partitions whose blocks name it, as with the out-blocks of Spark's ALS. A block of the tail
is a run of consecutive ids, and block k lies in partition k modulo their number.

    once          each partition sends a `Route` to every block of which it needs rows
    in each pass  each block answers every route with a `Delivery`

A task puts its deliveries behind the core, in a table of its own. With a core of 3 words, a task that needs
the words 4, 8 and 9 has the table 0, 1, 2, 4, 8, 9.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import strides
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.probes import ENTRIES_AT_ONCE
from pmivec_spark.fitting.solver import BlockRows

# A task that needs this share of all the rows leaves room for the rest too, and so need not renumber its
# blocks.
_SHARE_FOR_A_WHOLE_TABLE = 0.6


class Route(NamedTuple):
    """One partition's standing request for some words of the block that begins at `first_id`."""

    first_id: int
    ids: np.ndarray
    destination: int
    # The rows go into the destination's table from this place on. That table has `table_size` rows.
    place: int
    table_size: int


class Delivery(NamedTuple):
    ids: np.ndarray
    stored: Int16Factor
    place: int
    table_size: int


class TailBlocks(NamedTuple):
    """Where the tail's blocks are. They are numbered from `first_block` on, after those of the core."""

    # These are the ids at which the blocks begin, followed by the size of the vocabulary.
    bounds: np.ndarray
    first_block: int
    partitions: int

    def request_rows(self, partition: int, blocks: Iterable[Block]) -> Iterator[tuple[int, Route]]:
        """The routes for all that a partition's blocks name, each with the partition that is to serve it."""
        is_needed = np.zeros(self.bounds[-1], bool)
        for block in blocks:
            is_needed[block.words] = True
            is_needed[block.columns] = True
        core_size = self.bounds[0]
        is_needed[:core_size] = True
        table_ids = np.flatnonzero(is_needed).astype(np.int32)

        places = np.searchsorted(table_ids, self.bounds).tolist()
        for number, (start, stop) in enumerate(pairwise(places)):
            if start < stop:
                route = Route(
                    int(self.bounds[number]), table_ids[start:stop], partition, start, len(table_ids)
                )
                yield (self.first_block + number) % self.partitions, route


def deliver(rows: BlockRows, routes: Iterable[Route]) -> Iterator[tuple[int, Delivery]]:
    """Answer the routes to one block. Each delivery comes with its destination."""
    first_id = rows.words.min()
    place_of = np.empty(len(rows.words), np.int32)
    place_of[rows.words - first_id] = np.arange(len(rows.words))
    for route in routes:
        stored = rows.stored.take(place_of[route.ids - first_id])
        yield route.destination, Delivery(route.ids, stored, route.place, route.table_size)


class TaskTable:
    """The stored rows that one task solves its blocks against."""

    def __init__(self, core: Int16Factor, word_count: int) -> None:
        self.stored = core
        self._word_count = word_count
        self._has_tail = False
        # Unless every row lies at its word's id, this has the row of each id that the task needs.
        self._row_of: np.ndarray | None = None

    def receive(self, delivery: Delivery) -> None:
        if not self._has_tail:
            self._make_room(delivery.table_size)
        if self._row_of is None:
            self.stored.put(delivery.ids, delivery.stored)
        else:
            end = delivery.place + len(delivery.ids)
            self.stored.put(slice(delivery.place, end), delivery.stored)
            self._row_of[delivery.ids] = np.arange(delivery.place, end)

    def _make_room(self, needed_rows: int) -> None:
        core = self.stored
        self._has_tail = True
        if needed_rows >= _SHARE_FOR_A_WHOLE_TABLE * self._word_count:
            self.stored = Int16Factor.empty(self._word_count, core.width)
        else:
            self.stored = Int16Factor.empty(needed_rows, core.width)
            self._row_of = np.empty(self._word_count, np.int32)
            self._row_of[: core.row_count] = np.arange(core.row_count)
        self.stored.put(slice(0, core.row_count), core)

    def renumbered(self, block: Block) -> Block:
        """The block, with rows of this table in place of word ids."""
        if self._row_of is None:
            return block
        columns = self._rows_for(block.columns)
        has_own_probes = block.probes.columns is not block.columns
        probe_columns = self._rows_for(block.probes.columns) if has_own_probes else columns
        probes = block.probes._replace(columns=probe_columns)
        return block._replace(words=self._rows_for(block.words), columns=columns, probes=probes)

    def _rows_for(self, ids: np.ndarray) -> np.ndarray:
        assert self._row_of is not None
        rows = np.empty(len(ids), np.int32)
        for span in strides(len(ids), ENTRIES_AT_ONCE):
            # No id is out of range, and "clip" spares numpy checking that.
            self._row_of.take(ids[span], out=rows[span], mode="clip")
        return rows
