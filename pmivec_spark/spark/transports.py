"""The few things that we ask of Spark, on RDDs for classic sessions and DataFrames for Connect.

RDDs come first because Spark SQL takes seconds to warm up, and plans each job anew.
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property, partial, reduce
from threading import Thread
from typing import Any

import pyarrow as pa
from pyspark import SparkContext, StorageLevel, TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from ..cluster.resources import Resources
from . import cells, compat, worker

CELL_COLUMNS = "shard int, cell binary"
PLAN_VALUE_BYTES = 16 << 20
_CLEANING_SECONDS = 10
Dataset = Any  # an RDD or a DataFrame of cells
Work = Callable[[int, Iterator[bytes]], Iterable[tuple[int, bytes]]]  # a partition's, to addressed cells


def batches_of(addressed: Iterable[tuple[int, bytes]]) -> Iterator[pa.RecordBatch]:
    for shard, cell in addressed:
        yield pa.record_batch(
            [pa.array([shard], pa.int32()), pa.array([cell], pa.binary())], ["shard", "cell"]
        )


def cells_of(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    return (cell.as_py() for batch in batches for cell in batch["cell"])


def partition_number() -> int:
    return context.partitionId() if (context := TaskContext.get()) else 0


def quietly(clean_up: Callable[..., Any], *arguments: Any) -> None:
    with suppress(Exception):  # when Spark has died, the reason matters more than this
        clean_up(*arguments)


class ConnectTransport:
    """Cells always hold their arrays, and a small shared value rides in the plan of each job that uses it."""

    may_write = False  # to the executors' disks

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    def resources(self) -> Resources:
        """Connect does not say how many cores it has, but it cuts a range into one partition for each."""
        return Resources(
            "sc://", self.spark.range(1 << 16).select(sql.spark_partition_id()).distinct().count()
        )

    def task_counts(self) -> tuple[int, int]:
        """Finished and all tasks of the jobs that are running."""
        return 0, 0

    def common_folder(self, owner: ExitStack) -> str | None:
        """A new folder that the driver and every task can reach, if there can be one."""
        return None

    def executor_folder(self, owner: ExitStack) -> str | None:
        """A name for a new folder on each executor, if there can be one."""
        return None

    def share(self, value: Any, owner: ExitStack) -> Callable[[], Any]:
        """A plan is one message, of limited size. An artifact goes in parts, and stays for the session."""
        described, arrays = cells.describe(value)
        if sum(map(len, arrays)) <= PLAN_VALUE_BYTES:
            return self._in_cells(value, owner)
        with tempfile.NamedTemporaryFile(prefix=f"pmivec-{uuid.uuid4().hex}") as file:
            cells.write(arrays, file)
            self.spark.addArtifact(file.name, file=True)
        name = os.path.basename(file.name)

        def load() -> Any:
            from pyspark import SparkFiles

            return described.load_file(SparkFiles.get(name))

        return load

    def _in_cells(self, value: Any, owner: ExitStack) -> Callable[[], Any]:
        held = [cell for _, cell in cells.packed([(0, value)], self.common_folder(owner))]
        return lambda: next(cells.unpacked(held))

    def seed(self, groups: list[list[bytes]]) -> Dataset:
        """One partition for each group."""

        def own(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return batches_of(
                (0, cell) for batch in batches for i in batch["id"].to_pylist() for cell in groups[i]
            )

        return self.spark.range(0, len(groups), 1, len(groups)).mapInArrow(own, CELL_COLUMNS)

    def from_frame(self, frame: DataFrame) -> tuple[Dataset, int]:
        """With its number of partitions, or a guess."""
        return frame, self.resources().slots

    def to_frame(self, dataset: Dataset) -> DataFrame:
        return dataset

    def transform(self, dataset: Dataset, work: Work) -> Dataset:
        return dataset.mapInArrow(
            lambda own: batches_of(work(partition_number(), cells_of(own))), CELL_COLUMNS
        )

    def union(self, datasets: list[Dataset]) -> Dataset:
        return reduce(lambda left, right: left.union(right), datasets)

    def shuffle(self, senders: list[tuple[Dataset, Work]], shards: int, owner: ExitStack) -> Dataset:
        """Put shard s on partition s. SQL places rows by a hash, so each gets a key that lands there."""
        tried = self.spark.range(40 * shards).groupBy(sql.pmod(sql.hash("id"), sql.lit(shards))).min("id")
        keys = sql.split(sql.lit(",".join(str(key) for _, key in sorted(tried.collect()))), ",")
        sent = self.union([self.transform(*each) for each in senders])
        return sent.repartition(shards, keys[sql.col("shard")].cast("long"))

    def cache(self, dataset: Dataset, owner: ExitStack) -> Dataset:
        # On disk, where the page cache serves it without counting against the executor's heap.
        owner.callback(quietly, dataset.unpersist)
        self._compute(dataset.persist(StorageLevel.DISK_ONLY))
        return dataset

    def _compute(self, cached: Dataset) -> None:
        cached.count()

    def collect(self, dataset: Dataset) -> Iterable[bytes]:
        return (bytes(row.cell) for row in dataset.collect())

    def stream(self, dataset: Dataset) -> Iterable[bytes]:
        return (bytes(row.cell) for row in dataset.toLocalIterator())


class RddTransport(ConnectTransport):
    """Arrays stay in files on the executors that use them, unless the site has Spark encrypt its disks."""

    def __init__(self, handle: SparkContext | SparkSession) -> None:
        self.context = compat.context_of(handle)
        if isinstance(handle, SparkSession):
            self.spark = handle
        self.conf = dict(
            line.partition("=")[::2] for line in self.context.getConf().toDebugString().split("\n")
        )
        self.may_write = self.conf.get("spark.io.encryption.enabled", "").lower() != "true"

    @cached_property
    def one_host(self) -> bool:
        return self.resources().local

    @cached_property
    def spark(self) -> SparkSession:  # type: ignore[override]
        return SparkSession.builder.getOrCreate()

    def resources(self) -> Resources:
        return Resources(str(self.context.master), self.context.defaultParallelism, self.conf)

    def task_counts(self) -> tuple[int, int]:
        tracker = self.context.statusTracker()
        jobs = filter(None, map(tracker.getJobInfo, tracker.getActiveJobsIds()))
        stages = list(filter(None, (tracker.getStageInfo(stage) for job in jobs for stage in job.stageIds)))
        return sum(stage.numCompletedTasks for stage in stages), sum(stage.numTasks for stage in stages)

    def common_folder(self, owner: ExitStack) -> str | None:
        if not (self.one_host and self.may_write):
            return None
        folder = tempfile.mkdtemp(prefix="pmivec-", dir=compat.temporary_folder(self.context))
        owner.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def executor_folder(self, owner: ExitStack) -> str | None:
        if self.one_host or not self.may_write:
            return self.common_folder(owner)
        name = f"pmivec-{uuid.uuid4().hex}"
        owner.callback(quietly, self._delete_everywhere, name)
        return name

    def _delete_everywhere(self, name: str) -> None:
        """Spark deals tasks out to idle executors in turn. One that gets none keeps the files to its end."""

        def delete(nothing: Iterable[Any]) -> None:
            list(nothing)  # Spark ends a worker that leaves its input unread
            for folder in worker.own_folders(name):
                shutil.rmtree(folder, ignore_errors=True)

        tasks: Dataset = self.context.parallelize([], 2 * self.context.defaultParallelism)
        job = Thread(target=quietly, args=(tasks.foreachPartition, worker.task(delete)), daemon=True)
        job.start()
        job.join(_CLEANING_SECONDS)  # there may be no executor left to run it

    def share(self, value: Any, owner: ExitStack) -> Callable[[], Any]:
        if not self.may_write:
            broadcast = self.context.broadcast(value)
            owner.callback(quietly, broadcast.destroy)
            return lambda: broadcast.value
        if self.one_host:
            return self._in_cells(value, owner)
        described, arrays = cells.describe(value)
        broadcast = compat.broadcast_file(self.context, partial(cells.write, arrays))
        owner.callback(quietly, broadcast.destroy)
        return lambda: described.load_file(compat.broadcast_path(broadcast))

    def seed(self, groups: list[list[bytes]]) -> Dataset:
        return self.context.parallelize(groups, len(groups)).flatMap(iter)

    def from_frame(self, frame: DataFrame) -> tuple[Dataset, int]:
        dataset = frame.rdd.map(lambda row: bytes(row[1]))
        return dataset, dataset.getNumPartitions()

    def to_frame(self, dataset: Dataset) -> DataFrame:
        return self.spark.createDataFrame(
            dataset.map(lambda cell: (0, cell)), CELL_COLUMNS, verifySchema=False
        )

    def transform(self, dataset: Dataset, work: Work) -> Dataset:
        return compat.map_bytes(dataset, worker.task(lambda *own: (cell for _, cell in work(*own))))

    def shuffle(self, senders: list[tuple[Dataset, Work]], shards: int, owner: ExitStack) -> Dataset:
        placed, delete = compat.shuffle_bytes([(own, worker.task(work)) for own, work in senders], shards)
        owner.callback(quietly, delete)  # or Spark's own cleaner gets there later
        return placed

    def _compute(self, cached: Dataset) -> None:
        compat.compute(cached)

    def collect(self, dataset: Dataset, partitions: list[int] | None = None) -> Iterable[bytes]:
        return self.context.runJob(dataset, iter, partitions) if partitions else dataset.collect()

    def stream(self, dataset: Dataset) -> Iterable[bytes]:
        return dataset.toLocalIterator()
