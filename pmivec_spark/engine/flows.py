"""Flows: lazy, partitioned streams of Python objects, and the engine that runs them on Spark."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any, Generic, TypeVar

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession

from .backends import CELL_COLUMNS, Dataset, FrameBackend, RddBackend, batches_of, cells_of
from .cells import Cell, packed, unpacked

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")
_FAN_IN = 32


class Engine(ExitStack):
    """A Spark session for the length of one run. Leaving it frees whatever the run still holds."""

    def __init__(self, spark: SparkSession, shared_disk: bool | None = None) -> None:
        super().__init__()
        self.spark = spark
        self.connect = type(spark).__module__.startswith("pyspark.sql.connect")
        self.backend = (FrameBackend if self.connect else RddBackend)(spark)
        self.cores = self.backend.cores()
        self.local = not self.connect and str(spark.sparkContext.master).partition("[")[0] == "local"
        self.shared_disk = self.local if shared_disk is None else shared_disk

    def scratch(self, owner: ExitStack, use: str = "cells") -> str | None:
        if not self.shared_disk:
            return None
        # Under Spark's own folder, which follows spark.local.dir and goes when the JVM does.
        folder = tempfile.mkdtemp(prefix=f"pmivec-{use}-", dir=self.spark.sparkContext._temp_dir)
        owner.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def resources(self) -> ExitStack:
        return self.enter_context(ExitStack())

    def spread(self, groups: list[list[T]]) -> "Flow[T]":
        """Small objects from the driver, one partition for each group."""
        cells = [list(packed(((0, item) for item in group), None)) for group in groups or [[]]]
        return Flow(self, self.backend.seed(cells), len(cells), unpacked, self.resources())

    def read(self, frame: DataFrame, work: Callable[[Iterator[pa.RecordBatch]], Iterable[T]]) -> "Flow[T]":
        held = self.resources()
        scratch = self.scratch(held)

        def to_cells(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return batches_of(packed(((0, item) for item in work(iter(batches))), scratch))

        dataset = self.backend.from_frame(frame.mapInArrow(to_cells, CELL_COLUMNS))
        return Flow(self, dataset, self.cores if self.connect else dataset.getNumPartitions(), unpacked, held)

    def union(self, flows: "list[Flow[T]]") -> "Flow[T]":
        if len(flows) == 1:
            return flows[0]
        held = self.resources()
        datasets = [flow.cells(held) for flow in flows]
        for flow in flows:
            held.callback(flow.release)
        return Flow(self, self.backend.union(datasets), sum(f.partitions for f in flows), unpacked, held)

    @contextmanager
    def share(self, value: T) -> Iterator[Callable[[], T]]:
        """A function by which tasks get a large value, for as long as the block lasts."""
        with ExitStack() as held:
            if self.shared_disk or self.connect:  # Connect has no broadcast: the value rides in the plan
                cells = list(packed([(0, value)], self.scratch(held)))
                yield lambda: next(unpacked(cells))
            else:
                broadcast = self.spark.sparkContext.broadcast(value)
                held.callback(quietly, broadcast.destroy)
                yield lambda: broadcast.value

    def task_counts(self) -> tuple[int, int]:
        """Finished and all tasks of the Spark jobs that are running."""
        if self.connect:
            return 0, 0
        tracker = self.spark.sparkContext.statusTracker()
        jobs = filter(None, map(tracker.getJobInfo, tracker.getActiveJobsIds()))
        stages = list(filter(None, (tracker.getStageInfo(stage) for job in jobs for stage in job.stageIds)))
        return sum(stage.numCompletedTasks for stage in stages), sum(stage.numTasks for stage in stages)


def quietly(clean_up: Callable[..., Any], *arguments: Any) -> None:
    with suppress(Exception):  # when Spark has died, the reason matters more than this
        clean_up(*arguments)


@dataclass(frozen=True)
class Flow(Generic[T_co]):
    """Cells in Spark, and the work that turns a partition's cells into its objects."""

    engine: Engine
    dataset: Dataset
    partitions: int
    work: Callable[[Iterator[Cell]], Iterable[T_co]]
    held: ExitStack

    def pipe(self, step: Callable[[Iterator[T_co]], Iterable[U]]) -> "Flow[U]":
        """Add a step that takes a partition's objects. Steps run in one task, with no copying."""
        work = self.work
        return Flow(
            self.engine, self.dataset, self.partitions, lambda cells: step(iter(work(cells))), self.held
        )

    def map(self, step: Callable[[T_co], U]) -> "Flow[U]":
        return self.pipe(lambda items: map(step, items))

    def flat_map(self, step: Callable[[T_co], Iterable[U]]) -> "Flow[U]":
        return self.pipe(lambda items: (result for item in items for result in step(item)))

    def shuffle(
        self: "Flow[tuple[int, Any]]", shards: int, gather: Callable[[int, Iterator[Any]], Iterable[U]]
    ) -> "Flow[U]":
        """Send each (shard, object) to its shard. `gather` is called for every shard, even an empty one."""
        held, work, backend = self.engine.resources(), self.work, self.engine.backend
        scratch = self.engine.scratch(held, "shuffle")

        def send(cells: Iterator[Cell]) -> Iterator[Cell]:
            untouched = set(range(shards))
            for cell in packed(work(cells), scratch):
                untouched.discard(cell[0])
                yield cell
            yield from ((shard, b"") for shard in untouched)

        def receive(cells: Iterator[Cell]) -> Iterator[U]:
            for shard, group in groupby(cells, itemgetter(0)):
                yield from gather(shard, unpacked(group))

        placed = backend.place(backend.transform(self.dataset, send), shards)
        if scratch is None:
            held.callback(backend.drop_shuffle, placed)
        return Flow(self.engine, placed, shards, receive, held)

    def rebalance(self, partitions: int) -> "Flow[T_co]":
        """Deal the objects out in turn."""

        def deal(items: Iterator[T_co]) -> Iterator[tuple[int, T_co]]:
            first = context.partitionId() if (context := TaskContext.get()) else 0
            return ((turn % partitions, item) for turn, item in enumerate(items, first))

        dealt = self.pipe(deal).shuffle(partitions, lambda _, items: items)
        dealt.held.callback(self.release)
        return dealt

    def keep(self) -> "Flow[T_co]":
        """Compute the flow now and hold it until `release`. This flow is used up."""
        held, backend = self.engine.resources(), self.engine.backend
        cells = self.cells(held)
        if self.engine.shared_disk:  # the cells only name scratch files, which cannot be lost
            kept = backend.seed(cells.glom().collect())
            self.release()
        else:  # a lost executor's share is computed again, so what it came from must stay
            held.callback(self.release)
            held.callback(quietly, backend.forget, cells)
            kept = backend.cache(cells)
        return replace(self, dataset=kept, work=unpacked, held=held)

    def in_one_wave(self) -> "Flow[T_co]":
        """A kept flow with one task for each core, where the cores are certain and alike: in local mode."""
        cores = self.engine.cores
        if not self.engine.shared_disk or self.partitions <= cores:
            return self
        groups = self.dataset.glom().collect()
        joined = [[cell for group in groups[task::cores] for cell in group] for task in range(cores)]
        return replace(self, dataset=self.engine.backend.seed(joined), partitions=cores)

    def release(self) -> None:
        self.held.close()

    def collect(self) -> list[T_co]:
        with ExitStack() as held:
            return list(unpacked(self.cells(held).collect()))

    def stream(self) -> Iterator[T_co]:
        """The objects of a kept flow, in order, with one partition on the driver at a time."""
        return unpacked(self.dataset.toLocalIterator())

    def total(self, add: Callable[[Iterator[T_co]], T_co]) -> T_co:
        """Add every object up. Executors do it, but for the last few sums."""
        flow = replace(self, held=ExitStack()).pipe(lambda items: [add(items)])
        while flow.partitions > 4:
            flow = flow.rebalance(-(-flow.partitions // _FAN_IN)).pipe(lambda items: [add(items)])
        with flow.held:
            return add(iter(flow.collect()))

    def to_frame(self, batches: Callable[[T_co], pa.RecordBatch], columns: Any) -> DataFrame:
        work = self.work
        frame = self.engine.backend.to_frame(self.dataset)
        return frame.mapInArrow(lambda cells: map(batches, work(cells_of(cells))), columns)

    def cells(self, owner: ExitStack) -> Dataset:
        work, scratch = self.work, self.engine.scratch(owner)
        return self.engine.backend.transform(
            self.dataset, lambda cells: packed(((0, x) for x in work(cells)), scratch)
        )
