"""The few things that flows ask of Spark, and the helpers that the two transports share.

`rdd_transport.py` does these things on RDDs, for classic Spark. `connect_transport.py` does them on
DataFrames, for Spark Connect. A transport moves cells and never unpacks one.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import Any, Protocol, TypeVar

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession

from pmivec_spark.spark import cells
from pmivec_spark.spark.resources import Resources
from pmivec_spark.storage.locations import Location, PathLike

# In a DataFrame, each row is one cell and the shard that it is for.
CELL_COLUMNS = "shard int, cell binary"

# A dataset is an RDD or a DataFrame of cells.
Dataset = TypeVar("Dataset")
# Work turns a partition's number and cells into new cells, each with the shard that it is for.
Work = Callable[[int, Iterator[bytes]], Iterable[tuple[int, bytes]]]
# A probe takes a task's rows, and gives a line for each fault of the executor that it runs on.
Probe = Callable[[Iterable[Any]], Iterator[str]]


class Transport(Protocol[Dataset]):
    """A way to run work on cells and to move them. What a method creates is freed when its `owner` closes."""

    @property
    def may_write(self) -> bool:
        """Whether tasks may keep arrays in files of their own on the executors' disks."""

    @property
    def can_join(self) -> bool:
        """Whether `side_by_side` works."""

    @property
    def spark(self) -> SparkSession:
        """The SQL session. It may be started only now, which takes seconds."""

    def resources(self) -> Resources:
        """Give the cores and the settings that the application has at this moment."""

    def task_counts(self) -> tuple[int, int]:
        """Count the finished tasks, and all the tasks, of the jobs that are running."""

    def locate(self, path: PathLike) -> Location:
        """Give a path the meaning and the credentials that it has to Spark."""

    def probe_executors(self, probe: Probe) -> list[str]:
        """Run a probe on the executors, and return its lines. It must work where this package is missing."""

    def common_folder(self, owner: ExitStack) -> str | None:
        """Make a folder that the driver and every task can reach, or return None if there can be none."""

    def executor_folder(self, owner: ExitStack) -> str | None:
        """Name a new folder on each executor (see `worker.task_folder`), or return None if none can be."""

    def share(self, value: Any, owner: ExitStack) -> Callable[[], Any]:
        """Send a value to the executors, and return the function by which any task gets it."""

    def seed(self, groups: list[list[bytes]]) -> Dataset:
        """Make a dataset of cells from the driver, with one partition for each group."""

    def from_frame(self, frame: DataFrame) -> tuple[Dataset, int]:
        """Give the cells of a DataFrame of `CELL_COLUMNS`, and its number of partitions or a guess at it."""

    def to_frame(self, dataset: Dataset) -> DataFrame:
        """Give the cells as a DataFrame of `CELL_COLUMNS`."""

    def transform(self, dataset: Dataset, work: Work) -> Dataset:
        """Apply the work to each partition. The cells stay where they are."""

    def union(self, datasets: list[Dataset]) -> Dataset:
        """Make one dataset of the partitions of all the datasets, in order."""

    def side_by_side(self, datasets: list[Dataset]) -> Dataset:
        """Make a dataset whose partition p has the cells of each dataset's partition p, in turn."""

    def shuffle(self, senders: list[tuple[Dataset, Work]], shards: int, owner: ExitStack) -> Dataset:
        """Apply each dataset's work, and bring the cells for shard s to partition s."""

    def cache(self, dataset: Dataset, owner: ExitStack, now: bool = True) -> Dataset:
        """Keep the dataset on disk, where it takes none of an executor's heap. With `now`, compute it too."""

    def collect(self, dataset: Dataset, partitions: list[int] | None = None) -> Iterable[bytes]:
        """Bring the cells of every partition, or of at least those named, to the driver in order."""

    def stream(self, dataset: Dataset) -> Iterable[bytes]:
        """Bring the cells to the driver in order, one partition at a time."""


def cells_to_batches(addressed_cells: Iterable[tuple[int, bytes]]) -> Iterator[pa.RecordBatch]:
    """Turn each (shard, cell) into a batch of `CELL_COLUMNS` with one row, so that no batch is large."""
    for shard, cell in addressed_cells:
        columns = [pa.array([shard], pa.int32()), pa.array([cell], pa.binary())]
        yield pa.record_batch(columns, ["shard", "cell"])


def batches_to_cells(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    return (cell.as_py() for batch in batches for cell in batch["cell"])


def partition_number() -> int:
    """Give the partition of the task that calls this, or 0 outside a task."""
    context = TaskContext.get()
    return context.partitionId() if context else 0


def quietly(clean_up: Callable[..., Any], *arguments: Any) -> None:
    """Run a clean-up and ignore its failure. If Spark has died, the reason for that is what users need."""
    with suppress(Exception):
        clean_up(*arguments)


def share_in_cells(value: Any, folder: str | None) -> Callable[[], Any]:
    """Share a value by putting its cells in each task's closure. With a folder, they only name a file."""
    value_cells = cells.pack_one(value, folder)
    return lambda: next(cells.unpack(value_cells))
