"""How a file's bytes reach our parsers on the executors, and how local files are shared among tasks."""

from enum import Enum
from heapq import heapreplace
from typing import NamedTuple, TypeVar

from pmivec_spark.arrays import strides
from pmivec_spark.config import InputSettings
from pmivec_spark.read.files import HADOOP_CODECS, compression_of
from pmivec_spark.read.formats import parsing
from pmivec_spark.read.formats.parquet_rows import RowGroups
from pmivec_spark.spark import sizing
from pmivec_spark.storage.locations import Entry, LocalLocation

# A file that can be split is read in parts of at most this size.
PART_BYTES = sizing.INPUT_BYTES[1]


class Route(Enum):
    # This spares the seconds that Spark SQL takes to warm up, but needs a path that every executor sees.
    TASK_OPENS = "the task opens the path itself"
    # Spark has the connectors for other file systems and Hadoop's codecs, and only it can split a bz2 file.
    SPARK_CUTS_LINES = "Spark hands over lines, as bytes"
    # This is for a remote file whose lines Spark cannot cut.
    SPARK_LOADS_FILE = "Spark hands over the whole file"


class FilePart(NamedTuple):
    size: int
    path: str
    byte_range: range | None = None  # It is None for a whole file.


Part = TypeVar("Part", FilePart, RowGroups)


def tasks_can_open(file: Entry) -> bool:
    return isinstance(file.location, LocalLocation)


def choose_route(file: Entry, format_name: str, reading: InputSettings, part_bytes: int) -> Route:
    is_local = tasks_can_open(file)
    if parsing.is_splittable(format_name) and not reading.encoding and _spark_can_unpack(file):
        codec = compression_of(file.location.name)
        is_large_bz2 = codec == "bz2" and file.size > part_bytes
        if is_large_bz2 or codec in HADOOP_CODECS or not is_local:
            return Route.SPARK_CUTS_LINES
    return Route.TASK_OPENS if is_local else Route.SPARK_LOADS_FILE


def _spark_can_unpack(file: Entry) -> bool:
    """Spark knows fewer codecs than we do, and only by their usual suffixes in lower case."""
    codec = compression_of(file.location.name)
    if codec is None:
        return True
    return codec in ("gz", "bz2", *HADOOP_CODECS) and file.location.name.endswith(f".{codec}")


def can_split(file: Entry, format_name: str, reading: InputSettings) -> bool:
    """Whether several tasks can share the file. In an encoding such as UTF-16, no one byte ends a line."""
    if reading.encoding or not (format_name == "parquet" or parsing.is_splittable(format_name)):
        return False
    return compression_of(file.location.name) in (None, "bz2") and _spark_can_unpack(file)


def split_files(
    files: list[Entry], format_name: str, reading: InputSettings, part_bytes: int
) -> list[FilePart]:
    """Cut the large ones among files that tasks open themselves."""
    parts = []
    for file in files:
        if file.size > part_bytes and can_split(file, format_name, reading):
            for span in strides(file.size, part_bytes):
                byte_range = range(span.start, span.stop)
                parts.append(FilePart(len(byte_range), file.location.uri, byte_range))
        else:
            parts.append(FilePart(file.size, file.location.uri))
    return parts


def assign_to_tasks(parts: list[Part], slots: int) -> list[list[Part]]:
    """Even out the tasks' bytes, by giving each part, from the largest down, to the task that has least."""
    most_tasks = sizing.task_count(sum(part.size for part in parts), sizing.INPUT_BYTES, slots)
    # A slot without a part gets an empty task, and so starts its Python worker before a stage waits for it.
    task_count = min(max(len(parts), slots), most_tasks)
    parts_of_task: list[list[Part]] = [[] for _ in range(task_count)]
    loads = [(0, task) for task in range(task_count)]
    for part in sorted(parts, key=lambda part: -part.size):
        load, lightest = loads[0]
        parts_of_task[lightest].append(part)
        heapreplace(loads, (load + part.size + 1, lightest))  # The 1 spreads empty files too.
    return parts_of_task
