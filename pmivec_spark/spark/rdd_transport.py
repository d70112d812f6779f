"""The transport for classic Spark. It uses RDDs, since Spark SQL takes seconds to warm up and plans each job."""

import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property, partial, reduce
from threading import Thread
from typing import Any

from pyspark import RDD, SparkContext, StorageLevel
from pyspark.sql import DataFrame, SparkSession

from pmivec_spark.spark import cells, compat, worker
from pmivec_spark.spark.hadoop import locate_on
from pmivec_spark.spark.resources import Resources
from pmivec_spark.spark.transports import CELL_COLUMNS, Probe, Work, quietly, share_in_cells
from pmivec_spark.storage.locations import Location, PathLike

_CLEANING_SECONDS = 10


class RddTransport:
    """Arrays stay in files on the executors that use them, unless the site has Spark encrypt its disks."""

    def __init__(self, handle: SparkContext | SparkSession) -> None:
        self._handle = handle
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
    def spark(self) -> SparkSession:
        return SparkSession.builder.getOrCreate()

    def resources(self) -> Resources:
        return Resources(str(self.context.master), self.context.defaultParallelism, self.conf)

    def task_counts(self) -> tuple[int, int]:
        tracker = self.context.statusTracker()
        jobs = filter(None, map(tracker.getJobInfo, tracker.getActiveJobsIds()))
        stages = list(filter(None, (tracker.getStageInfo(stage) for job in jobs for stage in job.stageIds)))
        return sum(stage.numCompletedTasks for stage in stages), sum(stage.numTasks for stage in stages)

    def locate(self, path: PathLike) -> Location:
        return locate_on(self._handle, path)

    def probe_executors(self, probe: Probe) -> list[str]:
        return self.context.parallelize([], self.context.defaultParallelism).mapPartitions(probe).collect()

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

        tasks: RDD = self.context.parallelize([], 2 * self.context.defaultParallelism)
        job = Thread(target=quietly, args=(tasks.foreachPartition, worker.task(delete)), daemon=True)
        job.start()
        job.join(_CLEANING_SECONDS)  # there may be no executor left to run it

    def share(self, value: Any, owner: ExitStack) -> Callable[[], Any]:
        if not self.may_write:
            broadcast = self.context.broadcast(value)
            owner.callback(quietly, broadcast.destroy)
            return lambda: broadcast.value
        if self.one_host:
            return share_in_cells(value, self.common_folder(owner))
        described, arrays = cells.describe(value)
        broadcast = compat.broadcast_file(self.context, partial(cells.write, arrays))
        owner.callback(quietly, broadcast.destroy)
        return lambda: described.load_file(compat.broadcast_path(broadcast))

    def seed(self, groups: list[list[bytes]]) -> RDD:
        return self.context.parallelize(groups, len(groups)).flatMap(iter)

    def from_frame(self, frame: DataFrame) -> tuple[RDD, int]:
        dataset = frame.rdd.map(lambda row: bytes(row[1]))
        return dataset, dataset.getNumPartitions()

    def to_frame(self, dataset: RDD) -> DataFrame:
        return self.spark.createDataFrame(
            dataset.map(lambda cell: (0, cell)), CELL_COLUMNS, verifySchema=False
        )

    def transform(self, dataset: RDD, work: Work) -> RDD:
        return compat.map_bytes(dataset, worker.task(lambda *own: (cell for _, cell in work(*own))))

    def shuffle(self, senders: list[tuple[RDD, Work]], shards: int, owner: ExitStack) -> RDD:
        placed, delete = compat.shuffle_bytes([(own, worker.task(work)) for own, work in senders], shards)
        owner.callback(quietly, delete)  # or Spark's own cleaner gets there later
        return placed

    def union(self, datasets: list[RDD]) -> RDD:
        return reduce(RDD.union, datasets)

    def cache(self, dataset: RDD, owner: ExitStack) -> RDD:
        owner.callback(quietly, dataset.unpersist)
        compat.compute(dataset.persist(StorageLevel.DISK_ONLY))
        return dataset

    def collect(self, dataset: RDD, partitions: list[int] | None = None) -> Iterable[bytes]:
        return self.context.runJob(dataset, iter, partitions) if partitions else dataset.collect()

    def stream(self, dataset: RDD) -> Iterable[bytes]:
        return dataset.toLocalIterator()
