"""The tail's rows between passes: Spark keeps them where they were solved, and shuffles them by `routing.py`.

It shuffles the routes once, which are 4 bytes for each row that a partition needs. In each pass it shuffles
those rows, and the driver sees none of them.

Spark can compute any of this again, from the blocks and the core's rows of the earlier passes. So the loss of
an executor costs time, and changes no result.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.blocks_stage import Blocks
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.routing import Route, deliver
from pmivec_spark.fitting.solver import BlockRows
from pmivec_spark.spark.flows import Flow

# This gives the stored rows of a block's words, in the block's order.
RowsOfBlock = Callable[[Block], Int16Factor]


class RoutedTail:
    """Call `start`, and then `run_pass` for each pass. Releasing the blocks frees everything here."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks.flow
        self._core_size = blocks.core_size
        self._routes = self._owned(
            blocks.flow.pipe_with_number(blocks.tail.request_rows).shuffle(blocks.flow.partitions)
        )
        # These have the `BlockRows` of the last pass and of the one before it, among what else those gave.
        self._kept: list[Flow[Any]] = []

    @property
    def newest(self) -> Flow[Any]:
        return self._kept[0]

    def start(self, rows_of: RowsOfBlock, previous_rows_of: RowsOfBlock | None = None) -> Moments:
        """Set the rows that the next pass starts from, and return their moments."""
        for flow in self._kept:
            flow.release()
        self._kept = [self._make_rows(rows_of)]
        if previous_rows_of is not None:
            self._kept.append(self._make_rows(previous_rows_of))
        moments = self.newest.pipe(
            lambda items: (item for item in items if isinstance(item, Moments))
        ).collect()
        return Moments.total(moments, len(moments[0].gram))

    def _make_rows(self, rows_of: RowsOfBlock) -> Flow[Any]:
        core_size = self._core_size

        def make(blocks: Iterator[Block]) -> Iterator[BlockRows | Moments]:
            moments = []
            for block in blocks:
                if block.words[0] >= core_size:
                    stored = rows_of(block)
                    moments.append(Moments.of_factor(stored, block.unseen_weight))
                    yield BlockRows(block.words, stored)
            if moments:
                yield Moments.total(moments, stored.width)

        # Put side by side with nothing, the blocks are only borrowed, so releasing these rows leaves them.
        borrowed_blocks = self._blocks.side_by_side()
        return self._owned(borrowed_blocks.pipe(make).keep_when_used())

    def run_pass(
        self,
        solve: Callable[[Iterator[Any]], Iterator[Any]],
        is_for_driver: Callable[[Any], bool],
        with_previous: bool,
    ) -> list[Any]:
        """Run `solve` on each partition, keep what it gives, and return the part of that for the driver.

        It gets the partition's deliveries and, `with_previous`, its own older `BlockRows`. Then come its
        blocks.
        """
        rows = self._kept if with_previous else self._kept[:1]
        sent = self._routes.side_by_side(*rows).pipe_with_number(partial(_send_rows, self._core_size))
        received: Flow[Any] = sent.shuffle(self._blocks.partitions)
        solved = self._owned(received.side_by_side(self._blocks).pipe(solve).keep_when_used())
        results = solved.pipe(partial(filter, is_for_driver)).collect()

        received.release()
        for flow in self._kept[1:]:
            flow.release()
        self._kept = [solved, self.newest]
        return results

    def last_two_rows(self) -> Flow[tuple[BlockRows, BlockRows]]:
        """Each block of the tail with its newest rows, and then with those one pass older."""
        core_size = self._core_size

        def pair_up(items: Iterator[Any]) -> Iterator[tuple[BlockRows, BlockRows]]:
            # Each block comes twice, and its newest rows come first.
            newest: dict[int, BlockRows] = {}
            for item in items:
                if isinstance(item, BlockRows) and item.words[0] >= core_size:
                    first_seen = newest.setdefault(item.words[0], item)
                    if first_seen is not item:
                        yield first_seen, item

        return self.newest.side_by_side(self._kept[1]).pipe(pair_up)

    def _owned(self, flow: Flow[Any]) -> Flow[Any]:
        self._blocks.owner.callback(flow.release)
        return flow


def _send_rows(core_size: int, partition: int, items: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """The items are a partition's routes, then its newest rows, and then any older ones."""
    routes_by_block = defaultdict(list)
    for item in items:
        if isinstance(item, Route):
            routes_by_block[item.first_id].append(item)
        elif isinstance(item, BlockRows) and item.words[0] >= core_size:
            # The newest rows come first and use the routes up. A block always has a route to its own task.
            routes = routes_by_block.pop(item.words.min(), None)
            if routes:
                yield from deliver(item, routes)
            else:
                # Older rows are only for their own block's momentum. Passing through the shuffle spares each
                # task a lineage that would reach back through every pass.
                yield partition, item
