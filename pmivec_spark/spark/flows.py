"""Flows: lazy, partitioned streams of Python objects, and the engine that runs them on Spark.

A flow is used much as an RDD is. This one sums arrays by shard:

    chunks = engine.parallelize(files_by_task).flat_map(read_chunks)       # nothing runs yet
    sums = chunks.flat_map(split_by_shard).shuffle(8, add_up).keep()  # one job, with one shuffle
    results = sums.collect()
    sums.release()

Inside, a flow is a dataset of cells (see `cells.py`) and one function, `work`, which a task applies to the
objects in its partition's cells. `map` and its like only wrap that function. Objects are packed into cells
again only where they must leave the task: to be shuffled, kept or collected. The package's docstring lists
what each operation sends over the network.

Shuffle files, caches and shared values are freed explicitly, since Spark's own cleaner would get to them
too late. Each belongs to an `ExitStack`, and the engine closes any that are still open when the run ends.

A task's function must never refer to a Flow or an Engine, which cannot be pickled. That is why the methods
here copy `self.work` into a local name before they wrap it.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby, islice
from math import ceil
from operator import itemgetter
from typing import Any, Generic, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from pmivec_spark.spark import compat, worker
from pmivec_spark.spark.cells import MissingFile, pack, pack_one, sort_by_shard, tag_with_shard, unpack
from pmivec_spark.spark.transports import (
    CELL_COLUMNS,
    Transport,
    Work,
    batches_to_cells,
    cells_to_batches,
    partition_number,
)
from pmivec_spark.storage.locations import Location, PathLike

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")
# Flows pass their transport's RDDs or DataFrames back to it, and never look inside them.
Dataset = Any
# After a shuffle, this is called with a shard's number and the objects that were sent to that shard.
Gather = Callable[[int, Iterator[Any]], Iterable[U]]

# In `total`, one task or the driver adds up at most this many partial sums.
_FAN_IN = 32
# A pinned flow gives up on its files after this many jobs in which a task did not find its file.
_MOST_MISSES = 2


def _as_they_are(_partition: int, items: Iterator[T]) -> Iterator[T]:
    return items


class Engine(ExitStack):
    """Spark for the length of one run. Leaving it frees whatever the run still holds."""

    def __init__(self, transport: Transport[Any]) -> None:
        super().__init__()
        self.transport = transport

    @property
    def spark(self) -> SparkSession:
        return self.transport.spark

    def slots(self) -> int:
        """Say how many tasks can run at once. Ask again for each stage, since executors come and go."""
        return self.transport.resources().slots

    @property
    def can_join(self) -> bool:
        """Whether flows can be put `side_by_side`."""
        return self.transport.can_join

    def locate(self, path: PathLike) -> Location:
        """Give a path the meaning and the credentials that it has to Spark."""
        return self.transport.locate(path)

    def new_owner(self) -> ExitStack:
        """Make an owner for things to be freed together. The engine closes it, if nothing does sooner."""
        return self.enter_context(ExitStack())

    def share(self, value: T, owner: ExitStack) -> Callable[[], T]:
        """Broadcast a large value until `owner` closes. A task gets it by calling the returned function."""
        return self.transport.share(value, owner)

    def parallelize(self, groups: list[list[T]]) -> "Flow[T]":
        """Make a flow of small objects from the driver, with one partition for each group."""
        # A flow has at least one partition.
        partitions = [pack_one(group) for group in groups or [[]]]
        flow_of_groups = Flow[Any](self, self.transport.seed(partitions), len(partitions), self.new_owner())
        return flow_of_groups.flat_map(iter)

    def read(self, frame: DataFrame, work: Callable[[Iterator[pa.RecordBatch]], Iterable[T]]) -> "Flow[T]":
        """Make a flow of the objects that `work` makes from each partition of a DataFrame."""
        owner = self.new_owner()
        folder = self.transport.common_folder(owner)

        def to_cells(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return cells_to_batches(_pack_in_place(work(iter(batches)), folder))

        dataset, partitions = self.transport.from_frame(frame.mapInArrow(to_cells, CELL_COLUMNS))
        if partitions == 0:
            return self.parallelize([])
        return Flow(self, dataset, partitions, owner)

    def union(self, flows: "list[Flow[T]]") -> "Flow[T]":
        """Make one flow of the partitions of several, which are released with it."""
        if len(flows) == 1:
            return flows[0]
        owner = self.new_owner()
        for flow in flows:
            owner.callback(flow.release)
        datasets = [flow._to_cells(self.transport.common_folder(owner)) for flow in flows]
        partitions = sum(flow.partitions for flow in flows)
        return Flow(self, self.transport.union(datasets), partitions, owner)

    def shuffle_together(
        self, flows: "list[Flow[tuple[int, Any]]]", shards: int, gather: Gather[U]
    ) -> "Flow[U]":
        """Shuffle several flows as one, without the copy that their union would make first."""
        owner = self.new_owner()
        folder = self.transport.common_folder(owner)

        def make_sender(work: Callable[[int, Iterator[Any]], Iterable[tuple[int, Any]]]) -> Work:
            return lambda partition, cells: pack(work(partition, unpack(cells)), folder)

        senders = [(flow.dataset, make_sender(flow.work)) for flow in flows]
        return Flow(self, self.transport.shuffle(senders, shards, owner), shards, owner, gather)


@dataclass
class _Pin:
    """What a pinned flow falls back on when a task does not find its file."""

    # This flow gives the same objects without the files.
    source: "Flow[Any]"
    # This counts the jobs in which a task did not find its file.
    misses: int = 0


@dataclass(frozen=True)
class Flow(Generic[T_co]):
    """Cells in Spark, and the work that turns each partition's objects into the flow's own."""

    engine: Engine
    dataset: Dataset
    partitions: int
    # This owns whatever `release` frees. Flows that are mapped from one another share it.
    owner: ExitStack
    # A task calls this with its partition's number and the objects in that partition's cells.
    work: Callable[[int, Iterator[Any]], Iterable[T_co]] = _as_they_are
    pinned: _Pin | None = None

    # Steps that run within a task.

    def map(self, step: Callable[[T_co], U]) -> "Flow[U]":
        return self.pipe(lambda items: map(step, items))

    def flat_map(self, step: Callable[[T_co], Iterable[U]]) -> "Flow[U]":
        return self.pipe(lambda items: (result for item in items for result in step(item)))

    def pipe(self, step: Callable[[Iterator[T_co]], Iterable[U]]) -> "Flow[U]":
        """Add a step that takes all of a partition's objects, as an RDD's `mapPartitions` does."""
        return self.pipe_with_number(lambda _, items: step(items))

    def pipe_with_number(self, step: Callable[[int, Iterator[T_co]], Iterable[U]]) -> "Flow[U]":
        """Do as `pipe` does, with the partition's number before its objects."""
        earlier_work = self.work

        def work(partition: int, items: Iterator[Any]) -> Iterable[U]:
            return step(partition, iter(earlier_work(partition, items)))

        return Flow(self.engine, self.dataset, self.partitions, self.owner, work, self.pinned)

    # Shuffles.

    def shuffle(self: "Flow[tuple[int, Any]]", shards: int, gather: Gather[U] = _as_they_are) -> "Flow[U]":
        """Send each (shard, object) to its shard. `gather` is called for every shard, even an empty one.

        A datum's shard must follow from the datum, and never from the order in which it came. Spark
        may run a sender again for some shards only, and rows can then come in another order.
        """
        return self.engine.shuffle_together([self._unpinned()], shards, gather)

    def shuffle_to_slots(
        self: "Flow[tuple[int, Any]]", shards: int, gather: Gather[U], tasks: int | None = None
    ) -> "Flow[U]":
        """Shuffle as `shuffle` does, but into one partition for each slot, or into `tasks` partitions.

        With 2 slots and 5 shards, one task gathers shards 0, 2 and 4 in turn, and the other 1 and 3. So a
        shard can be small enough for memory, while each later job on the result has only one wave of tasks.
        """
        tasks = tasks or self.engine.slots()
        transport = self.engine.transport
        if shards <= tasks or not transport.may_write:
            return self.shuffle(shards, gather)

        # Each (shard, object) travels whole, so that the receiver can see where one shard ends.
        senders = self._unpinned().map(lambda addressed: (addressed[0], addressed))
        work = senders.work
        owner = self.engine.new_owner()
        folder = transport.common_folder(owner)

        def send(partition: int, cells: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
            for shard, cell in pack(work(partition, unpack(cells)), folder):
                yield shard % tasks, tag_with_shard(shard, cell)

        def sort(partition: int, cells: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
            return sort_by_shard(cells, range(partition, shards, tasks), worker.task_folder("", partition))

        def gather_in_turn(_: int, addressed_items: Iterator[tuple[int, Any]]) -> Iterator[U]:
            for shard, group in groupby(addressed_items, key=itemgetter(0)):
                # The first object of a group is only the marker with which `sort_by_shard` opens a shard.
                items = map(itemgetter(1), islice(group, 1, None))
                yield from gather(shard, items)

        shuffled = transport.shuffle([(senders.dataset, send)], tasks, owner)
        return Flow(self.engine, transport.transform(shuffled, sort), tasks, owner, gather_in_turn)

    def regroup(self: "Flow[tuple[int, T]]", partitions: int) -> "Flow[T]":
        """Send each (key, object) to partition `key % partitions`. This flow is released with the new one."""
        addressed = self.map(lambda keyed: (keyed[0] % partitions, keyed[1]))
        regrouped: Flow[T] = addressed.shuffle(partitions)
        regrouped.owner.callback(self.release)
        return regrouped

    def side_by_side(self, *others: "Flow[Any]") -> "Flow[Any]":
        """Give each partition its own objects, and then those of the same partition of each other flow.

        Nothing moves. All the flows must descend from shuffles into as many partitions, and each must come
        straight from `keep`, or from a `shuffle` without a `gather`. Releasing the result frees none of them.
        """
        flows = [self, *others]
        assert all(flow.work is _as_they_are and flow.pinned is None for flow in flows)
        dataset = self.engine.transport.side_by_side([flow.dataset for flow in flows])
        return Flow(self.engine, dataset, self.partitions, ExitStack())

    # Keeping results on the executors.

    def keep(self) -> "Flow[T_co]":
        """Compute the flow now, and have Spark cache it. Releasing the result releases this flow too."""
        owner = self._successor_owner()
        return self._cache(self.engine.transport.common_folder(owner), owner)

    def keep_when_used(self) -> "Flow[T_co]":
        """Keep the flow as `keep` does, but leave it to the first job that uses it to compute it."""
        owner = self._successor_owner()
        cached = self.engine.transport.cache(
            self._to_cells(self.engine.transport.common_folder(owner)), owner, now=False
        )
        return Flow(self.engine, cached, self.partitions, owner)

    def pin(self) -> "Flow[T_co]":
        """Keep a flow that will be collected from again and again, as the fit's blocks are in every pass.

        Its arrays stay in files on the executors, and Spark caches only the cells that name them, which
        draws each later task to its data. A task that runs elsewhere computes its share anew, and if that
        recurs, the flow is kept instead.
        """
        owner = self._successor_owner()
        folder = self.engine.transport.executor_folder(owner)
        cached = self._cache(folder, owner)
        if folder is None:
            return cached
        return replace(cached, pinned=_Pin(self._unpinned()))

    def release(self) -> None:
        """Free the flow's cache, shuffle files and shared values. It must not be used afterwards."""
        self.owner.close()

    def _successor_owner(self) -> ExitStack:
        """Make the owner for a cached copy of this flow.

        This flow is released with the copy and no sooner, since a lost executor's share is computed again.
        """
        owner = self.engine.new_owner()
        owner.callback(self.release)
        return owner

    def _cache(self, folder: str | None, owner: ExitStack) -> "Flow[T_co]":
        cached = self.engine.transport.cache(self._to_cells(folder), owner)
        return Flow(self.engine, cached, self.partitions, owner)

    def _borrowed(self) -> "Flow[T_co]":
        """Give the same flow with an owner of its own, so that releasing it frees nothing of this one."""
        return replace(self, owner=ExitStack())

    def _unpinned(self) -> "Flow[T_co]":
        """Give the same objects in a way that works on any executor, and needs no pinned file."""
        if self.pinned is None:
            return self
        return self.pinned.source.pipe_with_number(self.work)

    def _to_cells(self, folder: str | None) -> Dataset:
        """Make the dataset in which each task does the flow's work and packs the results into cells."""
        flow = self._unpinned()
        work = flow.work

        def to_cells(partition: int, cells: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
            task_folder = worker.task_folder(folder, partition) if folder else None
            return _pack_in_place(work(partition, unpack(cells)), task_folder)

        return self.engine.transport.transform(flow.dataset, to_cells)

    # Bringing results to the driver, or to Spark SQL.

    def collect(self) -> list[T_co]:
        """Bring all the objects to the driver, in the order of the partitions."""
        if self.pinned is not None and self.pinned.misses < _MOST_MISSES:
            by_partition = self._collect_pinned(self.pinned)
        else:
            by_partition = self._unpinned()._collect_partitions()
        return [item for items in by_partition.values() for item in items]

    def _collect_pinned(self, pin: _Pin) -> dict[int, Any]:
        """Collect from the pinned files, and compute anew the partitions whose tasks did not find theirs."""
        by_partition = self._collect_partitions(tolerated=(MissingFile,))
        missed = [partition for partition, items in by_partition.items() if items is None]
        if not missed:
            return by_partition
        pin.misses += 1
        if pin.misses == _MOST_MISSES:
            pin.source = pin.source.keep()
            self.owner.callback(pin.source.release)
        return by_partition | self._unpinned()._collect_partitions(missed)

    def _collect_partitions(
        self, chosen: list[int] | None = None, tolerated: tuple[type[Exception], ...] = ()
    ) -> dict[int, Any]:
        """Map each partition, or at least each chosen one, to the list of its objects.

        A partition whose task met a `tolerated` error is mapped to None.
        """
        work = self.work
        transport = self.engine.transport

        def list_objects(partition: int, items: Iterator[Any]) -> Iterator[tuple[int, Any]]:
            try:
                yield partition, list(work(partition, items))
            except tolerated:
                yield partition, None

        with ExitStack() as owner:
            lists = Flow(self.engine, self.dataset, self.partitions, owner, list_objects)
            dataset = lists._to_cells(transport.common_folder(owner))
            return dict(unpack(transport.collect(dataset, chosen)))

    def stream(self) -> Iterator[T_co]:
        """Give the objects of a flow that `keep` returned, in order, one partition at a time."""
        return unpack(self.engine.transport.stream(self.dataset))

    def total(self, add: Callable[[Iterator[T_co]], T_co]) -> T_co:
        """Add small objects up, as `treeAggregate` does. The driver adds only the last few sums."""

        def add_partition(items: Iterator[T_co]) -> list[T_co]:
            return [add(items)]

        def key_by_partition(partition: int, items: Iterator[T_co]) -> Iterator[tuple[int, T_co]]:
            return ((partition, item) for item in items)

        sums = self._borrowed().pipe(add_partition)
        while sums.partitions > _FAN_IN:
            keyed_sums: Flow[Any] = sums.pipe_with_number(key_by_partition)
            sums = keyed_sums.regroup(ceil(sums.partitions / _FAN_IN)).pipe(add_partition)
        with sums.owner:
            return add(iter(sums.collect()))

    def to_frame(self, batches: Callable[[T_co], pa.RecordBatch], schema: pa.Schema) -> DataFrame:
        """Make a DataFrame of the rows that `batches` makes from each object."""
        flow = self._unpinned()
        work = flow.work

        def to_rows(cell_batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            items = unpack(batches_to_cells(cell_batches))
            return map(batches, work(partition_number(), items))

        cell_frame = self.engine.transport.to_frame(flow.dataset)
        return cell_frame.mapInArrow(to_rows, compat.from_arrow_schema(schema))


def _pack_in_place(items: Iterable[Any], folder: str | None) -> Iterator[tuple[int, bytes]]:
    """Pack objects that stay in their partition, and whose shard is therefore never read."""
    return pack(((0, item) for item in items), folder)
