"""The transport for classic Spark.

It uses RDDs, since Spark SQL takes seconds to warm up and then spends time on planning each job.
"""

import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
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

# The driver waits this long for executors to delete a folder, since there may be none left to do it.
_CLEANING_SECONDS = 10


class RddTransport:
    """A `Transport` whose datasets are RDDs of raw bytes.

    Arrays stay in files on the executors that use them. If the site has Spark encrypt its disks, our own
    files would get around that, so there the cells hold everything.
    """

    can_join = True

    def __init__(self, handle: SparkContext | SparkSession) -> None:
        self._handle = handle
        self._context = compat.context_of(handle)
        if isinstance(handle, SparkSession):
            self.spark = handle
        self._conf = _read_conf(self._context)
        self.may_write = not self.resources().flag("spark.io.encryption.enabled")

    @cached_property
    def one_host(self) -> bool:
        """Whether every task runs on the driver's machine."""
        return self.resources().is_local

    @cached_property
    def spark(self) -> SparkSession:
        return SparkSession.builder.getOrCreate()

    def resources(self) -> Resources:
        return Resources(str(self._context.master), self._context.defaultParallelism, self._conf)

    def task_counts(self) -> tuple[int, int]:
        tracker = self._context.statusTracker()
        # The tracker gives None for a job or a stage that it has forgotten.
        jobs = [tracker.getJobInfo(job_id) for job_id in tracker.getActiveJobsIds()]
        stage_ids = [stage_id for job in jobs if job for stage_id in job.stageIds]
        stages = [stage for stage in map(tracker.getStageInfo, stage_ids) if stage]
        finished = sum(stage.numCompletedTasks for stage in stages)
        total = sum(stage.numTasks for stage in stages)
        return finished, total

    def locate(self, path: PathLike) -> Location:
        return locate_on(self._handle, path)

    def probe_executors(self, probe: Probe) -> list[str]:
        return self._empty_tasks(per_core=1).mapPartitions(probe).collect()

    def _empty_tasks(self, per_core: int) -> RDD:
        return self._context.parallelize([], per_core * self._context.defaultParallelism)

    def common_folder(self, owner: ExitStack) -> str | None:
        if not (self.one_host and self.may_write):
            return None
        folder = tempfile.mkdtemp(prefix="pmivec-", dir=compat.temporary_folder(self._context))
        owner.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def executor_folder(self, owner: ExitStack) -> str | None:
        if not self.may_write:
            return None
        if self.one_host:
            return self.common_folder(owner)
        name = f"pmivec-{uuid.uuid4().hex}"
        owner.callback(quietly, self._delete_everywhere, name)
        return name

    def _delete_everywhere(self, name: str) -> None:
        """Run enough small tasks that each executor is likely to get one, and to delete its folder.

        Spark deals tasks out to idle executors in turn. One that gets none keeps the files until it ends.
        """

        def delete(no_rows: Iterable[Any]) -> None:
            # Spark ends a Python worker that leaves its input unread.
            list(no_rows)
            for folder in worker.folders_on_every_disk(name):
                shutil.rmtree(folder, ignore_errors=True)

        tasks = self._empty_tasks(per_core=2)
        job = Thread(target=quietly, args=(tasks.foreachPartition, worker.task(delete)), daemon=True)
        job.start()
        job.join(_CLEANING_SECONDS)

    def share(self, value: Any, owner: ExitStack) -> Callable[[], Any]:
        if not self.may_write:
            broadcast = self._context.broadcast(value)
            owner.callback(quietly, broadcast.destroy)
            return lambda: broadcast.value
        if self.one_host:
            return share_in_cells(value, self.common_folder(owner))
        # Each task would unpickle its own copy of a plain broadcast. Here they all map the executor's file.
        skeleton, arrays = cells.split_off_arrays(value)
        broadcast = compat.broadcast_file(self._context, partial(cells.write_arrays, arrays))
        owner.callback(quietly, broadcast.destroy)
        return lambda: skeleton.load_file(compat.broadcast_path(broadcast))

    def seed(self, groups: list[list[bytes]]) -> RDD:
        return self._context.parallelize(groups, len(groups)).flatMap(iter)

    def from_frame(self, frame: DataFrame) -> tuple[RDD, int]:
        dataset = frame.rdd.map(lambda row: bytes(row.cell))
        return dataset, dataset.getNumPartitions()

    def to_frame(self, dataset: RDD) -> DataFrame:
        rows = dataset.map(lambda cell: (0, cell))
        return self.spark.createDataFrame(rows, CELL_COLUMNS, verifySchema=False)

    def transform(self, dataset: RDD, work: Work) -> RDD:
        def work_without_shards(partition: int, input_cells: Iterator[bytes]) -> Iterator[bytes]:
            return (cell for _, cell in work(partition, input_cells))

        return compat.map_bytes(dataset, worker.task(work_without_shards), keep_partitioner=True)

    def shuffle(self, senders: list[tuple[RDD, Work]], shards: int, owner: ExitStack) -> RDD:
        prepared_senders = [(dataset, worker.task(work)) for dataset, work in senders]
        shuffled, delete_files = compat.shuffle_bytes(prepared_senders, shards)
        # If this fails, Spark's own cleaner gets to the files later.
        owner.callback(quietly, delete_files)
        return shuffled

    def union(self, datasets: list[RDD]) -> RDD:
        # Spark would put RDDs with one partitioner side by side, so they lose it here.
        return reduce(RDD.union, [compat.map_bytes(dataset, lambda _, cells: cells) for dataset in datasets])

    def side_by_side(self, datasets: list[RDD]) -> RDD:
        return compat.union_by_partition(datasets)

    def cache(self, dataset: RDD, owner: ExitStack, now: bool = True) -> RDD:
        owner.callback(quietly, dataset.unpersist)
        dataset.persist(StorageLevel.DISK_ONLY)
        if now:
            compat.fill_cache(dataset)
        return dataset

    def collect(self, dataset: RDD, partitions: list[int] | None = None) -> Iterable[bytes]:
        if partitions:
            return self._context.runJob(dataset, iter, partitions)
        return dataset.collect()

    def stream(self, dataset: RDD) -> Iterable[bytes]:
        return dataset.toLocalIterator()


def _read_conf(context: SparkContext) -> dict[str, str]:
    """Fetch all the settings as one string, since `getAll` takes round trips to the JVM for each."""
    conf = {}
    for line in context.getConf().toDebugString().split("\n"):
        name, _, value = line.partition("=")
        conf[name] = value
    return conf
