"""Parquet files of a few large rows, which is how a lake holds counts.

Tasks open a plain path themselves. Other file systems go through Spark SQL, which has their credentials.
What a task runs names nothing of this package, not even `T`, or each worker would import the whole pipeline.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import functions as sql

from pmivec_spark.counting.pmi_stage import not_shared
from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.spark import sizing
from pmivec_spark.spark.compat import from_arrow_schema
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.spark.transports import partition_number
from pmivec_spark.spark.writing import write_parquet
from pmivec_spark.storage.locations import Entry, LocalLocation, Location
from pmivec_spark.storage.records import parquet_files

T = TypeVar("T")
_TASK_BYTES = (2 << 20, 32 << 20)


def write(rows: Flow[pa.RecordBatch], schema: pa.Schema, folder: Location) -> list[Entry]:
    """Returns the files, whose names no other folder has."""
    options = {"use_dictionary": False, "write_statistics": False, "compression": "none"}

    def put(own: Iterator[pa.RecordBatch]) -> Iterator[int]:
        if (first := next(own, None)) is not None:  # a task that is run again replaces its file
            file = folder / f"part-{partition_number():05d}-{folder.name[-12:]}.parquet"
            with file.writing() as path, pq.ParquetWriter(path, schema, **options) as writer:
                for row in chain([first], own):
                    writer.write_batch(row)
            yield 1

    if not isinstance(folder, LocalLocation):
        write_parquet(rows.to_frame(lambda row: row, schema), folder)
    elif len(rows.pipe(put).collect()) > len(parquet_files(folder)):
        raise not_shared(folder)
    return parquet_files(folder)


def read(
    engine: Engine, files: Mapping[str, list[Entry]], schema: pa.Schema, damaged: Mapping[str, InputError],
    work: Callable[[str, pa.RecordBatch], Iterable[T]],
) -> Flow[T]:  # fmt: skip
    """`files` are in named groups. `work` gets each row with its group. `damaged` has their errors."""
    found = [(group, entry) for group, entries in files.items() for entry in entries]
    groups = {entry.location.name: group for group, entry in found}

    def each(batches: Iterable[pa.RecordBatch], name: str | None = None) -> Iterator[Any]:
        for row in (batch[index : index + 1] for batch in batches for index in range(len(batch))):
            group = groups[name or row["file"][0].as_py().rpartition("/")[2]]
            try:
                yield from work(group, row)
            except (OSError, IndexError, ValueError, pa.ArrowException) as error:
                raise retryable_or(error, "the lake's counts", damaged[group]) from error

    def in_file(file: Location, part: int, parts: int) -> Iterator[Any]:
        try:
            with pq.ParquetFile(file.uri) as parquet:
                own = range(part, parquet.num_row_groups, parts)
                for table in (parquet.read_row_group(n, schema.names, use_threads=False) for n in own):
                    yield from each(table.to_batches(), file.name)
        except FileNotFoundError as error:
            raise not_shared(file) from error
        except (OSError, UnicodeError, pa.ArrowException) as error:
            raise retryable_or(error, file, damaged[groups[file.name]]) from error

    if not found:
        return engine.spread([])
    if not isinstance(found[0][1].location, LocalLocation):
        reader = engine.spark.read.schema(from_arrow_schema(schema))
        frame = reader.parquet(*(entry.location.spark_pattern for _, entry in found))
        return engine.read(frame.withColumn("file", sql.input_file_name()), each)
    tasks = sizing.tasks(size := sum(entry.size for _, entry in found), _TASK_BYTES, engine.slots())
    cuts = [(entry.location, max(round(entry.size * tasks / size), 1)) for _, entry in found]
    parts = [(file, part, count) for file, count in cuts for part in range(count)]
    dealt = [parts[task::tasks] for task in range(min(tasks, len(parts)))]
    return engine.spread(dealt).flat_map(lambda part: in_file(*part))
