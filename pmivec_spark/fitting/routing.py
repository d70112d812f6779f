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

from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.solver import BlockRows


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
        # Once a delivery has come, this has the row of each id that the task needs.
        self._row_of: np.ndarray | None = None

    def receive(self, delivery: Delivery) -> None:
        if self._row_of is None:
            self._row_of = np.arange(self._word_count, dtype=np.int32)
            core = self.stored
            self.stored = Int16Factor.empty(delivery.table_size, core.width)
            self.stored.put(slice(0, core.row_count), core)
        end = delivery.place + len(delivery.ids)
        self.stored.put(slice(delivery.place, end), delivery.stored)
        self._row_of[delivery.ids] = np.arange(delivery.place, end)

    def renumbered(self, block: Block) -> Block:
        """The block, with rows of this table in place of word ids."""
        row_of = self._row_of
        if row_of is None or self.stored.row_count == self._word_count:
            return block
        probes = block.probes._replace(columns=row_of.take(block.probes.columns))
        return block._replace(
            words=row_of.take(block.words), columns=row_of.take(block.columns), probes=probes
        )
