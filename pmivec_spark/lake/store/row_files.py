"""Parquet files of a few large rows, which is how a lake holds counts."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import pyarrow as pa

from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.spark import parquet_io, sizing
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.storage.locations import Entry, Location

T = TypeVar("T")
_TASK_BYTES = (2 << 20, 32 << 20)
_WRITING = {"use_dictionary": False, "write_statistics": False, "compression": "none"}


def write(rows: Flow[pa.RecordBatch], schema: pa.Schema, folder: Location) -> list[Entry]:
    """Returns the files, whose names no other folder has."""
    return parquet_io.write_batches(rows, schema, folder, _WRITING, prefix=f"part-{folder.name[-12:]}")


def read(
    engine: Engine,
    files: Mapping[str, list[Entry]],
    schema: pa.Schema,
    damaged: Mapping[str, InputError],
    work: Callable[[str, pa.RecordBatch], Iterable[T]],
) -> Flow[T]:
    """`files` are in named groups. `work` gets each row with its group. `damaged` has each group's error."""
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

    def if_damaged(file: Location) -> InputError:
        return damaged[group_of[file.name]]

    tasks = sizing.tasks(sum(entry.size for entry in entries), _TASK_BYTES, engine.slots())
    return parquet_io.read_batches(
        engine, entries, schema, tasks, work_on_rows, if_damaged, with_file_names=True
    )
