"""The transport for Spark Connect, which has DataFrames but no RDDs or broadcasts."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from pmivec_spark.spark import cells
from pmivec_spark.spark.hadoop import locate_on
from pmivec_spark.spark.resources import Resources
from pmivec_spark.spark.restrictions import cache_if_allowed
from pmivec_spark.spark.transports import (
    CELL_COLUMNS,
    Probe,
    Work,
    batches_to_cells,
    cells_to_batches,
    partition_number,
    share_in_cells,
)
from pmivec_spark.storage.locations import Location, PathLike

# A job's plan is one message of limited size, so a shared value larger than this is uploaded apart.
_MOST_BYTES_IN_A_PLAN = 16 << 20
# A range of this many rows has more rows than any cluster has cores.
_PROBE_ROWS = 1 << 16
# With this many candidate keys for each shard, the chance that none hashes to a given shard is e⁻⁴⁰.
_KEYS_TRIED_PER_SHARD = 40


class ConnectTransport:
    """A `Transport` whose datasets are DataFrames of `CELL_COLUMNS`.

    A client knows nothing of the executors' disks, so cells always hold their arrays.
    """

    may_write = False
    can_join = False

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    def resources(self) -> Resources:
        # Connect does not say how many cores it has, but it cuts a range into one partition for each.
        cores = self.spark.range(_PROBE_ROWS).select(sql.spark_partition_id()).distinct().count()
        return Resources("sc://", cores)

    def task_counts(self) -> tuple[int, int]:
        return 0, 0

    def locate(self, path: PathLike) -> Location:
        return locate_on(self.spark, path)

    def probe_executors(self, probe: Probe) -> list[str]:
        # This function is sent by value, and may use nothing of this package.
        def probe_batches(batches: Iterable[Any]) -> Iterator[Any]:
            import pyarrow

            faults = pyarrow.array(list(probe(batches)), pyarrow.string())
            yield pyarrow.record_batch([faults], ["fault"])

        rows = self._one_row_per_partition(2).mapInArrow(probe_batches, "fault string").collect()
        return [row.fault for row in rows]

    def common_folder(self, owner: ExitStack) -> str | None:
        return None

    def executor_folder(self, owner: ExitStack) -> str | None:
        return None

    def share(self, value: Any, owner: ExitStack) -> Callable[[], Any]:
        """Put a small value in the plan of each job that uses it, and upload a large one as an artifact.

        An artifact stays until the session ends, since Connect has no way to remove one.
        """
        skeleton, arrays = cells.split_off_arrays(value)
        if sum(len(array) for array in arrays) <= _MOST_BYTES_IN_A_PLAN:
            return share_in_cells(value, None)
        with tempfile.NamedTemporaryFile(prefix=f"pmivec-{uuid.uuid4().hex}") as file:
            cells.write_arrays(arrays, file)
            self.spark.addArtifact(file.name, file=True)
        artifact_name = os.path.basename(file.name)

        def load() -> Any:
            # A client that has only Connect has no SparkFiles, so it is imported in the task.
            from pyspark import SparkFiles

            return skeleton.load_file(SparkFiles.get(artifact_name))

        return load

    def seed(self, groups: list[list[bytes]]) -> DataFrame:
        def look_up_cells(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for partition in batch["id"].to_pylist():
                    yield from cells_to_batches((0, cell) for cell in groups[partition])

        return self._one_row_per_partition(len(groups)).mapInArrow(look_up_cells, CELL_COLUMNS)

    def _one_row_per_partition(self, partitions: int) -> DataFrame:
        """Make a frame in which each partition has one row, with the partition's number as its `id`."""
        return self.spark.range(0, partitions, step=1, numPartitions=partitions)

    def from_frame(self, frame: DataFrame) -> tuple[DataFrame, int]:
        return frame, self.resources().slots

    def to_frame(self, dataset: DataFrame) -> DataFrame:
        return dataset

    def transform(self, dataset: DataFrame, work: Work) -> DataFrame:
        def work_on_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return cells_to_batches(work(partition_number(), batches_to_cells(batches)))

        return dataset.mapInArrow(work_on_batches, CELL_COLUMNS)

    def union(self, datasets: list[DataFrame]) -> DataFrame:
        return reduce(lambda left, right: left.union(right), datasets)

    def side_by_side(self, datasets: list[DataFrame]) -> DataFrame:
        raise NotImplementedError("DataFrames cannot be joined partition by partition")

    def shuffle(self, senders: list[tuple[DataFrame, Work]], shards: int, owner: ExitStack) -> DataFrame:
        key = self._partitioning_key(shards)
        sent = self.union([self.transform(dataset, work) for dataset, work in senders])
        return sent.repartition(shards, key)

    def _partitioning_key(self, shards: int) -> Column:
        """Make the key that puts shard s on partition s.

        Spark SQL places a row by the hash of its key. So we ask it which number hashes to each partition,
        and each row then looks its key up in that list.
        """
        candidates = self.spark.range(_KEYS_TRIED_PER_SHARD * shards)
        partition = sql.pmod(sql.hash("id"), sql.lit(shards))
        key_by_partition = sorted(candidates.groupBy(partition).min("id").collect())
        # One string makes a far smaller plan than an array of thousands of literals.
        key_list = ",".join(str(key) for _, key in key_by_partition)
        return sql.split(sql.lit(key_list), ",")[sql.col("shard")].cast("long")

    def cache(self, dataset: DataFrame, owner: ExitStack, now: bool = True) -> DataFrame:
        is_cached = cache_if_allowed(dataset, owner)
        if is_cached and now:
            dataset.count()
        return dataset

    def collect(self, dataset: DataFrame, partitions: list[int] | None = None) -> Iterable[bytes]:
        return (bytes(row.cell) for row in dataset.collect())

    def stream(self, dataset: DataFrame) -> Iterable[bytes]:
        return (bytes(row.cell) for row in dataset.toLocalIterator())
