"""Bring files to our own parsers on the executors, each by the route that `routes.py` chooses.

It reads each file once, and shuffles nothing. The result is a flow of whatever the caller makes of the files.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import pyarrow as pa
from pyspark.sql import functions as sql

from pmivec_spark.config import InputSettings
from pmivec_spark.errors import InputError, NotSharedError
from pmivec_spark.read import parquet_files, routes
from pmivec_spark.read.formats import parquet_rows
from pmivec_spark.read.formats.lines import InputFile
from pmivec_spark.read.formats.parsing import Rows
from pmivec_spark.read.parquet_files import CheckedFile
from pmivec_spark.read.routes import FilePart, Route
from pmivec_spark.read.sql import frames
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.storage.locations import Entry, locate

T = TypeVar("T")
FileWork = Callable[[Iterator[InputFile]], Iterable[T]]  # what a task makes of its files

# Spark holds a whole file in one Java array.
_MOST_LOADED_BYTES = 2**31 - 2**20


def read_files(
    engine: Engine,
    files: list[Entry],
    format_name: str,
    reading: InputSettings,
    work: FileWork[T],
    part_bytes: int | None = None,
) -> Flow[T]:
    """Run `work` over files of one format. Those that can be split are read in parts of `part_bytes`."""
    part_bytes = part_bytes or routes.PART_BYTES
    files_by_route: dict[Route, list[Entry]] = {route: [] for route in Route}
    for file in files:
        files_by_route[routes.choose_route(file, format_name, reading, part_bytes)].append(file)

    flows = []
    if local_files := files_by_route[Route.TASK_OPENS]:
        parts = routes.split_files(local_files, format_name, reading, part_bytes)
        flows.append(
            engine.parallelize(routes.assign_to_tasks(parts, engine.slots())).map(_open_part).pipe(work)
        )
    if cut_files := files_by_route[Route.SPARK_CUTS_LINES]:
        flows.append(_read_cut_lines(engine, cut_files, work))
    if loaded_files := files_by_route[Route.SPARK_LOADS_FILE]:
        flows.append(_read_loaded_files(engine, loaded_files, work))
    return engine.union(flows)


def read_parquet(engine: Engine, files: list[CheckedFile]) -> Flow[Rows]:
    """Read the roles of Parquet files that tasks open themselves, a few row groups at a time."""
    slots = engine.slots()
    parts = parquet_files.split_by_row_groups(files, slots)
    return engine.parallelize(routes.assign_to_tasks(parts, slots)).flat_map(_read_row_groups)


def _read_row_groups(part: parquet_rows.RowGroups) -> Iterator[Rows]:
    _check_shared(part.path)
    return ((batch, part.path) for batch in parquet_rows.read_row_groups(part))


def _open_part(part: FilePart) -> InputFile:
    _check_shared(part.path)
    return InputFile(part.path, byte_range=part.byte_range)


def _check_shared(path: str) -> None:
    if locate(path).entry() is None:
        raise NotSharedError(f"The executors do not see {path}. Put the input on a shared file system.")


def _read_cut_lines(engine: Engine, files: list[Entry], work: FileWork[T]) -> Flow[T]:
    def as_files(batches: Iterator[pa.RecordBatch]) -> Iterator[InputFile]:
        for lines, source in frames.rows_by_source(batches):
            yield InputFile(source, cut_lines=lines["bytes"])

    frame = engine.spark.read.text(frames.spark_paths(files))
    frame = frame.select(sql.col("value").cast("binary").alias("bytes"), frames.source_column())
    return engine.read(frame, lambda batches: work(as_files(batches)))


def _read_loaded_files(engine: Engine, files: list[Entry], work: FileWork[T]) -> Flow[T]:
    def as_files(batches: Iterator[pa.RecordBatch]) -> Iterator[InputFile]:
        for batch in batches:
            for row in batch.to_pylist():
                yield InputFile(frames.path_of(row["path"]), row["content"])

    for file in files:
        if file.size >= _MOST_LOADED_BYTES:
            raise InputError(
                f"{file.location} is remote and must be read whole, which ends at 2 GB. Split it."
            )
    frame = engine.spark.read.format("binaryFile").load(frames.spark_paths(files))
    return engine.read(frame.select("path", "content"), lambda batches: work(as_files(batches)))
