"""Our own Parquet tables, written and read by the executors.

On a plain path each task opens its files itself, which spares the JVM a row for every pair. Any other
file system goes through Spark SQL, which has its connector and credentials. Stages need not know which.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import functions as sql

from pmivec_spark.errors import InputError, NotSharedError, retryable_or
from pmivec_spark.spark.compat import from_arrow_schema
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.spark.transports import partition_number
from pmivec_spark.spark.writing import write_parquet
from pmivec_spark.storage.locations import Entry, LocalLocation, Location
from pmivec_spark.storage.records import parquet_files

# `read_batches` can add a column of this name, with the name of each row's file.
FILE_NAME = "file"


def _not_shared(path: Location) -> NotSharedError:
    return NotSharedError(f"The executors do not see the driver's {path}. Use a shared file system.")


def write_batches(
    batches: Flow[pa.RecordBatch],
    schema: pa.Schema,
    folder: Location,
    options: Mapping[str, Any],
    suffix: str = "",
) -> list[Entry]:
    """Write a file for each partition that has rows, and return the files. `options` are pyarrow's."""
    if not isinstance(folder, LocalLocation):
        write_parquet(batches.to_frame(lambda batch: batch, schema), folder)
        return parquet_files(folder)

    def write_partition(partition: Iterator[pa.RecordBatch]) -> Iterator[str]:
        first_batch = next(partition, None)
        if first_batch is None:
            return
        # The partition names the file, so a task that is run again replaces it.
        file = folder / f"part-{partition_number():05d}{suffix}.parquet"
        with file.writing() as path, pq.ParquetWriter(path, schema, **options) as writer:
            for batch in chain([first_batch], partition):
                writer.write_batch(batch)
        yield file.name

    written_names = batches.pipe(write_partition).collect()
    files = parquet_files(folder)
    # If the path is not on a shared disk, the executors have written to disks of their own.
    if len(written_names) > len(files):
        raise _not_shared(folder)
    return files


class _FilePart(NamedTuple):
    """One task's share of a file: every `step`-th row group, starting from the one numbered `first`."""

    file: Location
    first: int
    step: int


def read_batches(
    engine: Engine,
    files: list[Entry],
    schema: pa.Schema,
    tasks: int,
    work: Callable[[Iterator[pa.RecordBatch]], Iterable[Any]],
    if_damaged: Callable[[Location], InputError],
    with_file_names: bool = False,
) -> Flow[Any]:
    """Read the columns of `schema` in about `tasks` tasks, each of which gives its batches to `work`.

    `if_damaged` makes the error for a file that cannot be parsed. With `with_file_names`, each row also has
    its file's name in the column `FILE_NAME`.
    """
    if not files:
        return engine.parallelize([])
    if not isinstance(files[0].location, LocalLocation):
        reader = engine.spark.read.schema(from_arrow_schema(schema))
        frame = reader.parquet(*(entry.location.spark_pattern for entry in files))
        if with_file_names:
            frame = frame.withColumn(FILE_NAME, sql.col("_metadata.file_name"))
        return engine.read(frame, work)

    def read_part(part: _FilePart) -> Iterator[pa.RecordBatch]:
        try:
            with pq.ParquetFile(part.file.uri) as parquet:
                for number in range(part.first, parquet.num_row_groups, part.step):
                    table = parquet.read_row_group(number, schema.names, use_threads=False)
                    if with_file_names:
                        table = table.append_column(FILE_NAME, pa.repeat(part.file.name, len(table)))
                    yield from table.to_batches()
        except FileNotFoundError as error:
            raise _not_shared(part.file) from error
        except (OSError, UnicodeError, pa.ArrowException) as error:
            raise retryable_or(error, part.file, if_damaged(part.file)) from error

    return engine.parallelize(_deal_out(files, tasks)).flat_map(read_part).pipe(work)


def _deal_out(files: list[Entry], tasks: int) -> list[list[_FilePart]]:
    """Share the files among the tasks.

    A large file is cut into parts, so that a table that a small cluster wrote keeps all of a large one busy.
    """
    total_size = max(sum(entry.size for entry in files), 1)
    parts = []
    for entry in files:
        part_count = max(round(entry.size * tasks / total_size), 1)
        parts += [_FilePart(entry.location, first, part_count) for first in range(part_count)]
    return [parts[task::tasks] for task in range(min(tasks, len(parts)))]
