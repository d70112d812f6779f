"""The few things that we ask of Spark, on RDDs for classic sessions and DataFrames for Connect.

RDDs come first because Spark SQL takes seconds to warm up, and plans each job anew.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from .cells import Cell

CELL_COLUMNS = "shard int, payload binary"
Dataset = Any  # an RDD or a DataFrame of cells
CellWork = Callable[[Iterator[Cell]], Iterable[Cell]]


def batches_of(cells: Iterable[Cell]) -> Iterator[pa.RecordBatch]:
    for shard, payload in cells:
        yield pa.record_batch(
            {"shard": pa.array([shard], pa.int32()), "payload": pa.array([payload], pa.binary())}
        )


def cells_of(batches: Iterable[pa.RecordBatch]) -> Iterator[Cell]:
    for batch in batches:
        for shard, payload in zip(batch["shard"], batch["payload"], strict=True):
            yield shard.as_py(), payload.as_py()


class FrameBackend:
    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    def cores(self) -> int:
        """Connect does not say, but it cuts a range into one partition for each."""
        return self.spark.range(1 << 20).select(sql.spark_partition_id()).distinct().count()

    def seed(self, groups: list[list[Cell]]) -> Dataset:
        """One partition for each group."""

        def own_cells(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return batches_of(
                cell for batch in batches for i in batch["id"].to_pylist() for cell in groups[i]
            )

        return self.spark.range(0, len(groups), 1, len(groups)).mapInArrow(own_cells, CELL_COLUMNS)

    def from_frame(self, frame: DataFrame) -> Dataset:
        return frame

    def to_frame(self, dataset: Dataset) -> DataFrame:
        return dataset

    def transform(self, dataset: Dataset, work: CellWork) -> Dataset:
        return dataset.mapInArrow(lambda batches: batches_of(work(cells_of(batches))), CELL_COLUMNS)

    def union(self, datasets: list[Dataset]) -> Dataset:
        return reduce(lambda left, right: left.union(right), datasets)

    def place(self, dataset: Dataset, shards: int) -> Dataset:
        """Put shard s on partition s."""
        return dataset.repartitionById(shards, "shard")

    def cache(self, dataset: Dataset) -> Dataset:
        # On disk, where the page cache serves it without counting against the executor's heap.
        cached = dataset.persist(StorageLevel.DISK_ONLY)
        self._materialize(cached)
        return cached

    def _materialize(self, cached: Dataset) -> None:
        cached.count()

    def forget(self, dataset: Dataset) -> None:
        dataset.unpersist()

    def drop_shuffle(self, dataset: Dataset) -> None:
        """A Connect server removes its own shuffle files."""


class RddBackend(FrameBackend):
    def cores(self) -> int:
        return self.spark.sparkContext.defaultParallelism

    def seed(self, groups: list[list[Cell]]) -> Dataset:
        return self.spark.sparkContext.parallelize(groups, len(groups)).flatMap(iter)

    def from_frame(self, frame: DataFrame) -> Dataset:
        return frame.rdd.map(lambda row: (row[0], bytes(row[1])))

    def to_frame(self, dataset: Dataset) -> DataFrame:
        return self.spark.createDataFrame(dataset, CELL_COLUMNS, verifySchema=False)

    def transform(self, dataset: Dataset, work: CellWork) -> Dataset:
        transformed = dataset.mapPartitions(work)
        transformed._jrdd_deserializer = self.spark.sparkContext._unbatched_serializer  # a cell is a batch
        return transformed

    def place(self, dataset: Dataset, shards: int) -> Dataset:
        return dataset.partitionBy(shards, int)

    def _materialize(self, cached: Dataset) -> None:
        cached._jrdd.count()  # in the JVM: the cells need not cross to Python again

    def drop_shuffle(self, dataset: Dataset) -> None:
        with suppress(Exception):  # Spark's own cleaner gets there later
            dataset.cleanShuffleDependencies()
