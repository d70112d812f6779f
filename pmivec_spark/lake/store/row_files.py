"""Parquet files of a few large rows, which is how a lake holds its counts and its totals.

Each row is a whole chunk of packed words and pairs, as lake/counts/packing.py lays it out.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import pyarrow as pa

from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.spark import parquet_io, sizing
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.storage.locations import Entry, Location

T = TypeVar("T")
# Packed counts and vectors gain little from Parquet's own encodings, and nothing filters on their values.
PLAIN_PARQUET = {"use_dictionary": False, "write_statistics": False, "compression": "none"}
# A task reads from 2 MB to 32 MB of files.
_TASK_BYTES = (2 << 20, 32 << 20)


def file_tag(folder_name: str) -> str:
    """The random end of a write's or a folder's name. The names of the files that we write there have it."""
    return folder_name[-12:]


def write(rows: Flow[pa.RecordBatch], schema: pa.Schema, folder: Location) -> list[Entry]:
    """Write the rows from the executors. Returns the files, whose names are unique in the whole lake."""
    suffix = f"-{file_tag(folder.name)}"
    return parquet_io.write_batches(rows, schema, folder, PLAIN_PARQUET, suffix=suffix)


def read(
    engine: Engine,
    files: Mapping[str, list[Entry]],
    schema: pa.Schema,
    damaged: Mapping[str, InputError],
    work: Callable[[str, pa.RecordBatch], Iterable[T]],
) -> Flow[T]:
    """Run `work` on each row, on the executors.

    The `files` come in named groups, such as writes. `work` gets a row's group and the row. If a row
    cannot be read or unpacked, the group's error in `damaged` is raised.
    """
    entries = [entry for group_entries in files.values() for entry in group_entries]
    group_of = {entry.location.name: group for group in files for entry in files[group]}

    # A task's functions name nothing of this module, not even `T`, or each worker would import the lake.
    def work_on_rows(batches: Iterator[pa.RecordBatch]) -> Iterator[Any]:
        for batch in batches:
            for index in range(len(batch)):
                row = batch[index : index + 1]
                group = group_of[row[parquet_io.FILE_NAME][0].as_py()]
                try:
                    yield from work(group, row)
                except (OSError, IndexError, ValueError, pa.ArrowException) as error:
                    raise retryable_or(error, "the lake's counts", damaged[group]) from error

    def error_for(file: Location) -> InputError:
        return damaged[group_of[file.name]]

    total_bytes = sum(entry.size for entry in entries)
    tasks = sizing.task_count(total_bytes, _TASK_BYTES, engine.slots())
    return parquet_io.read_batches(
        engine, entries, schema, tasks, work_on_rows, error_for, with_file_names=True
    )
