"""Flows: lazy, partitioned streams of Python objects, and the engine that runs them on Spark."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, Generic, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from pmivec_spark.spark import compat, worker
from pmivec_spark.spark.cells import MissingFile, packed, sorted_on_disk, tagged, unpacked
from pmivec_spark.spark.transports import CELL_COLUMNS, Transport, batches_of, cells_of, partition_number
from pmivec_spark.storage.locations import Location, PathLike

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")
# Flows pass their transport's RDDs or DataFrames back to it, and never look inside them.
Dataset = Any
_FAN_IN = 32
_MOST_MISSES = 2


class Engine(ExitStack):
    """Spark for the length of one run. Leaving it frees whatever the run still holds."""

    def __init__(self, transport: Transport[Any]) -> None:
        super().__init__()
        self.transport = transport

    @property
    def spark(self) -> SparkSession:
        return self.transport.spark

    def slots(self) -> int:
        """How many tasks can run at once. Ask for each stage, since executors come and go."""
        return self.transport.resources().slots

    def locate(self, path: PathLike) -> Location:
        return self.transport.locate(path)

    def holder(self) -> ExitStack:
        return self.enter_context(ExitStack())

    def share(self, value: T, owner: ExitStack) -> Callable[[], T]:
        """A function by which tasks get a large value, until `owner` closes. It reaches an executor once."""
        return self.transport.share(value, owner)

    def spread(self, groups: list[list[T]]) -> "Flow[T]":
        """Small objects from the driver, one partition for each group."""
        cells = [[cell for _, cell in packed([(0, group)], None)] for group in groups or [[]]]
        return Flow[Any](self, self.transport.seed(cells), len(cells), self.holder()).flat_map(iter)

    def read(self, frame: DataFrame, work: Callable[[Iterator[pa.RecordBatch]], Iterable[T]]) -> "Flow[T]":
        held = self.holder()
        folder = self.transport.common_folder(held)

        def to_cells(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return batches_of(packed(((0, item) for item in work(iter(batches))), folder))

        dataset, partitions = self.transport.from_frame(frame.mapInArrow(to_cells, CELL_COLUMNS))
        return Flow(self, dataset, partitions, held) if partitions else self.spread([])

    def union(self, flows: "list[Flow[T]]") -> "Flow[T]":
        if len(flows) == 1:
            return flows[0]
        held = self.holder()
        for flow in flows:
            held.callback(flow.release)
        datasets = [flow.cells(self.transport.common_folder(held)) for flow in flows]
        return Flow(self, self.transport.union(datasets), sum(flow.partitions for flow in flows), held)

    def shuffled_together(
        self,
        flows: "list[Flow[tuple[int, Any]]]",
        shards: int,
        gather: Callable[[int, Iterator[Any]], Iterable[U]],
    ) -> "Flow[U]":
        """As `Flow.shuffle` of their union, without the copy that a union would make first."""
        held = self.holder()
        folder = self.transport.common_folder(held)

        def sender(work: Callable[[int, Iterator[Any]], Iterable[tuple[int, Any]]]) -> Any:
            return lambda number, cells: packed(work(number, unpacked(cells)), folder)

        sent = [(flow.dataset, sender(flow.work)) for flow in flows]
        return Flow(self, self.transport.shuffle(sent, shards, held), shards, held, gather)


@dataclass
class _Pin:
    source: "Flow[Any]"  # gives the pinned objects without their files
    misses: int = 0  # jobs in which a task did not find its file


@dataclass(frozen=True)
class Flow(Generic[T_co]):
    """Cells in Spark, and the work that turns a partition's number and objects into the flow's."""

    engine: Engine
    dataset: Dataset
    partitions: int
    held: ExitStack
    work: Callable[[int, Iterator[Any]], Iterable[T_co]] = lambda _, items: items
    pinned: _Pin | None = None

    def pipe(self, step: Callable[[Iterator[T_co]], Iterable[U]]) -> "Flow[U]":
        """Add a step that takes a partition's objects. Steps run in one task, with no copying."""
        return self._then(lambda _, items: step(items))

    def _then(self, step: Callable[[int, Iterator[T_co]], Iterable[U]]) -> "Flow[U]":
        work = self.work
        return Flow(
            self.engine, self.dataset, self.partitions, self.held,
            lambda number, items: step(number, iter(work(number, items))), self.pinned,
        )  # fmt: skip

    def _unpinned(self) -> "Flow[T_co]":
        return self.pinned.source._then(self.work) if self.pinned else self

    def map(self, step: Callable[[T_co], U]) -> "Flow[U]":
        return self.pipe(lambda items: map(step, items))

    def flat_map(self, step: Callable[[T_co], Iterable[U]]) -> "Flow[U]":
        return self.pipe(lambda items: (result for item in items for result in step(item)))

    def shuffle(
        self: "Flow[tuple[int, Any]]", shards: int, gather: Callable[[int, Iterator[Any]], Iterable[U]]
    ) -> "Flow[U]":
        """Send each (shard, object) to its shard. `gather` is called for every shard, even an empty one.

        A datum's shard must follow from the datum, and never from the order in which it came. Spark
        may run a sender again for some shards only, and rows can then come in another order.
        """
        return self.engine.shuffled_together([self._unpinned()], shards, gather)

    def shuffle_to_slots(
        self: "Flow[tuple[int, Any]]", shards: int, gather: Callable[[int, Iterator[Any]], Iterable[U]]
    ) -> "Flow[U]":
        """As `shuffle`, but with a partition for each slot, which gathers its shards one after another."""
        tasks, transport = self.engine.slots(), self.engine.transport
        if shards <= tasks or not transport.may_write:
            return self.shuffle(shards, gather)
        flow, held = self._unpinned().map(lambda sent: (sent[0], sent)), self.engine.holder()
        work, folder = flow.work, transport.common_folder(held)

        def send(number: int, cells: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
            for shard, cell in packed(work(number, unpacked(cells)), folder):
                yield shard % tasks, tagged(shard, cell)

        def sort(number: int, cells: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
            disks = worker.own_folders("")
            return sorted_on_disk(cells, range(number, shards, tasks), disks[number % len(disks)])

        def receive(_: int, items: Iterator[tuple[int, Any]]) -> Iterator[U]:
            for shard, own in groupby(items, itemgetter(0)):
                yield from gather(shard, map(itemgetter(1), islice(own, 1, None)))

        placed = transport.shuffle([(flow.dataset, send)], tasks, held)
        return Flow(self.engine, transport.transform(placed, sort), tasks, held, receive)

    def regroup(self: "Flow[tuple[int, T]]", partitions: int) -> "Flow[T]":
        """Spread (key, object) by the keys, as `shuffle` does. This flow is released with the new one."""
        flow = self.map(lambda keyed: (keyed[0] % partitions, keyed[1])).shuffle(
            partitions, lambda _, own: own
        )
        flow.held.callback(self.release)
        return flow

    def keep(self) -> "Flow[T_co]":
        """Compute the flow now, and have Spark hold it until `release`. This flow is used up."""
        return self._cached(self.engine.transport.common_folder)[0]

    def keep_only(self) -> "Flow[T_co]":
        """As `keep`, but releasing the result leaves what it was made from."""
        return replace(self, held=ExitStack()).keep()

    def pin(self) -> "Flow[T_co]":
        """As `keep`, for a flow that is collected from again and again.

        Its arrays stay in files on the executors, and Spark caches only the cells that name them,
        which draws each later task to its data. One that runs elsewhere computes its share anew,
        and if that recurs, the flow is kept instead.
        """
        flow, in_files = self._cached(self.engine.transport.executor_folder)
        if not in_files:
            return flow
        return replace(flow, pinned=_Pin(self._unpinned()))

    def _cached(self, new_folder: Callable[[ExitStack], str | None]) -> "tuple[Flow[T_co], bool]":
        held = self.engine.holder()
        held.callback(self.release)  # not sooner: a lost executor's share is computed again
        folder = new_folder(held)
        cached = self.engine.transport.cache(self.cells(folder), held)
        return Flow(self.engine, cached, self.partitions, held), folder is not None

    def release(self) -> None:
        self.held.close()

    def cells(self, folder: str | None) -> Dataset:
        flow = self._unpinned()
        work = flow.work

        def to_cells(number: int, cells: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
            disks = worker.own_folders(folder) if folder else [None]
            return packed(((0, item) for item in work(number, unpacked(cells))), disks[number % len(disks)])

        return self.engine.transport.transform(flow.dataset, to_cells)

    def collect(self) -> list[T_co]:
        """The objects, in the order of the partitions."""
        pin = self.pinned
        in_files = pin is not None and pin.misses < _MOST_MISSES
        found = self._by_partition(MissingFile) if in_files else self._unpinned()._by_partition()
        if pin and (missed := [number for number, items in found.items() if items is None]):
            pin.misses += 1
            if pin.misses == _MOST_MISSES:
                pin.source = pin.source.keep()
                self.held.callback(pin.source.release)
            found |= self._unpinned()._by_partition((), missed)
        return [item for items in found.values() for item in items]

    def _by_partition(self, tolerated: Any = (), *chosen: list[int]) -> dict[int, Any]:
        """The objects of each partition, or of those `chosen`. None for one that met a `tolerated` error."""
        work, transport = self.work, self.engine.transport

        def run(number: int, items: Iterator[Any]) -> Iterator[tuple[int, Any]]:
            try:
                yield number, list(work(number, items))
            except tolerated:
                yield number, None

        with ExitStack() as held:
            cells = Flow(self.engine, self.dataset, self.partitions, held, run).cells(
                transport.common_folder(held)
            )
            return dict(unpacked(transport.collect(cells, *chosen)))

    def stream(self) -> Iterator[T_co]:
        """The objects of a kept flow, in order, with one partition on the driver at a time."""
        return unpacked(self.engine.transport.stream(self.dataset))

    def total(self, add: Callable[[Iterator[T_co]], T_co]) -> T_co:
        """Add small objects up. Executors do it, but for the last few sums."""
        flow = replace(self, held=ExitStack()).pipe(lambda items: [add(items)])
        while flow.partitions > _FAN_IN:
            keyed: Flow[Any] = flow._then(lambda number, sums: ((number, each) for each in sums))
            flow = keyed.regroup(-(-flow.partitions // _FAN_IN)).pipe(lambda items: [add(items)])
        with flow.held:
            return add(iter(flow.collect()))

    def to_frame(self, batches: Callable[[T_co], pa.RecordBatch], schema: pa.Schema) -> DataFrame:
        flow = self._unpinned()
        work, frame = flow.work, self.engine.transport.to_frame(flow.dataset)
        return frame.mapInArrow(
            lambda own: map(batches, work(partition_number(), unpacked(cells_of(own)))),
            compat.from_arrow_schema(schema),
        )
