"""The few things that flows ask of Spark. Classic sessions do them on RDDs, and Spark Connect on DataFrames."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import Any, Protocol, TypeVar

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession

from pmivec_spark.spark import cells
from pmivec_spark.spark.resources import Resources
from pmivec_spark.storage.locations import Location, PathLike

CELL_COLUMNS = "shard int, cell binary"

# A dataset is an RDD or a DataFrame of cells.
Dataset = TypeVar("Dataset")
# Work turns a partition's number and cells into new cells, each with the shard that it is for.
Work = Callable[[int, Iterator[bytes]], Iterable[tuple[int, bytes]]]
# A probe takes a task's rows, and gives a line for each fault of the executor that it runs on.
Probe = Callable[[Iterable[Any]], Iterator[str]]


class Transport(Protocol[Dataset]):
    """Whatever a method creates is freed when its `owner` closes."""

    @property
    def may_write(self) -> bool:
        """Whether tasks may keep arrays in files of their own on the executors' disks."""

    @property
    def spark(self) -> SparkSession:
        """The SQL session. It may be started only now, which takes seconds."""

    def resources(self) -> Resources:
        """The cores and the settings that the application has now."""

    def task_counts(self) -> tuple[int, int]:
        """The finished tasks, and all the tasks, of the jobs that are running."""

    def locate(self, path: PathLike) -> Location:
        """A path, with the meaning and the credentials that Spark gives it."""

    def probe_executors(self, probe: Probe) -> list[str]:
        """Run a function that needs nothing of this package, which the executors may lack."""

    def common_folder(self, owner: ExitStack) -> str | None:
        """A new folder that the driver and every task can reach, if there can be one."""

    def executor_folder(self, owner: ExitStack) -> str | None:
        """The name of a new folder on each executor, if there can be one."""

    def share(self, value: Any, owner: ExitStack) -> Callable[[], Any]:
        """A function by which any task gets the value."""

    def seed(self, groups: list[list[bytes]]) -> Dataset:
        """Cells from the driver, with one partition for each group."""

    def from_frame(self, frame: DataFrame) -> tuple[Dataset, int]:
        """The cells of a DataFrame of `CELL_COLUMNS`, and its number of partitions or a guess at it."""

    def to_frame(self, dataset: Dataset) -> DataFrame:
        """The cells as a DataFrame of `CELL_COLUMNS`."""

    def transform(self, dataset: Dataset, work: Work) -> Dataset:
        """Apply the work to each partition. The cells stay where they are."""

    def union(self, datasets: list[Dataset]) -> Dataset:
        """The partitions of all the datasets, in order."""

    def shuffle(self, senders: list[tuple[Dataset, Work]], shards: int, owner: ExitStack) -> Dataset:
        """Apply each dataset's work, and bring the cells for shard s to partition s."""

    def cache(self, dataset: Dataset, owner: ExitStack) -> Dataset:
        """Compute the dataset now, and keep it on disk, where it takes none of an executor's heap."""

    def collect(self, dataset: Dataset, partitions: list[int] | None = None) -> Iterable[bytes]:
        """The cells of every partition, or of at least those named, in order."""

    def stream(self, dataset: Dataset) -> Iterable[bytes]:
        """The cells in order, with one partition on the driver at a time."""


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


def share_in_cells(value: Any, folder: str | None) -> Callable[[], Any]:
    """Share a value by putting its cells in each task's closure. With a folder, they only name a file."""
    packed_cells = [cell for _, cell in cells.packed([(0, value)], folder)]
    return lambda: next(cells.unpacked(packed_cells))
