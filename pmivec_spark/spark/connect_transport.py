"""The transport for Spark Connect, which has DataFrames but no RDDs or broadcasts."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from pmivec_spark.spark import cells
from pmivec_spark.spark.hadoop import locate_on
from pmivec_spark.spark.resources import Resources
from pmivec_spark.spark.transports import (
    CELL_COLUMNS,
    Probe,
    Work,
    batches_of,
    cells_of,
    partition_number,
    quietly,
    share_in_cells,
)
from pmivec_spark.storage.locations import Location, PathLike

PLAN_VALUE_BYTES = 16 << 20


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
        return 0, 0

    def locate(self, path: PathLike) -> Location:
        return locate_on(self.spark, path)

    def probe_executors(self, probe: Probe) -> list[str]:
        def probe_batches(batches: Any) -> Any:
            import pyarrow

            faults = pyarrow.array(list(probe(batches)), pyarrow.string())
            yield pyarrow.record_batch([faults], ["fault"])

        rows = self.spark.range(0, 2, 1, 2).mapInArrow(probe_batches, "fault string").collect()
        return [row.fault for row in rows]

    def common_folder(self, owner: ExitStack) -> str | None:
        return None

    def executor_folder(self, owner: ExitStack) -> str | None:
        return None

    def share(self, value: Any, owner: ExitStack) -> Callable[[], Any]:
        """A plan is one message, of limited size. An artifact goes in parts, and stays for the session."""
        described, arrays = cells.describe(value)
        if sum(map(len, arrays)) <= PLAN_VALUE_BYTES:
            return share_in_cells(value, None)
        with tempfile.NamedTemporaryFile(prefix=f"pmivec-{uuid.uuid4().hex}") as file:
            cells.write(arrays, file)
            self.spark.addArtifact(file.name, file=True)
        name = os.path.basename(file.name)

        def load() -> Any:
            from pyspark import SparkFiles

            return described.load_file(SparkFiles.get(name))

        return load

    def seed(self, groups: list[list[bytes]]) -> DataFrame:

        def own(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return batches_of(
                (0, cell) for batch in batches for i in batch["id"].to_pylist() for cell in groups[i]
            )

        return self.spark.range(0, len(groups), 1, len(groups)).mapInArrow(own, CELL_COLUMNS)

    def from_frame(self, frame: DataFrame) -> tuple[DataFrame, int]:
        return frame, self.resources().slots

    def to_frame(self, dataset: DataFrame) -> DataFrame:
        return dataset

    def transform(self, dataset: DataFrame, work: Work) -> DataFrame:
        return dataset.mapInArrow(
            lambda own: batches_of(work(partition_number(), cells_of(own))), CELL_COLUMNS
        )

    def union(self, datasets: list[DataFrame]) -> DataFrame:
        return reduce(lambda left, right: left.union(right), datasets)

    def shuffle(self, senders: list[tuple[DataFrame, Work]], shards: int, owner: ExitStack) -> DataFrame:
        """Put shard s on partition s. SQL places rows by a hash, so each gets a key that lands there."""
        tried = self.spark.range(40 * shards).groupBy(sql.pmod(sql.hash("id"), sql.lit(shards))).min("id")
        keys = sql.split(sql.lit(",".join(str(key) for _, key in sorted(tried.collect()))), ",")
        sent = self.union([self.transform(*each) for each in senders])
        return sent.repartition(shards, keys[sql.col("shard")].cast("long"))

    def cache(self, dataset: DataFrame, owner: ExitStack) -> DataFrame:
        owner.callback(quietly, dataset.unpersist)
        dataset.persist(StorageLevel.DISK_ONLY).count()
        return dataset

    def collect(self, dataset: DataFrame, partitions: list[int] | None = None) -> Iterable[bytes]:
        return (bytes(row.cell) for row in dataset.collect())

    def stream(self, dataset: DataFrame) -> Iterable[bytes]:
        return (bytes(row.cell) for row in dataset.toLocalIterator())
