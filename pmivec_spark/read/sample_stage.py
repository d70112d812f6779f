"""Draw a random sample of the input's rows into a local Parquet file.

`plan` and `evaluate` need no Spark for files, but only Spark reads a table or applies --where. This stage
reads the input twice, to measure it and to draw from it. It shuffles nothing, and streams the sample to the
driver.
"""

from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from pmivec_spark.arrays import batch_of, columns_of
from pmivec_spark.config import Settings
from pmivec_spark.read.corpus_stage import Corpus, select_file_roles, select_table_roles
from pmivec_spark.read.pieces import BYTES_PER_TOKEN
from pmivec_spark.read.sql import frames
from pmivec_spark.spark.flows import Engine

# The file's columns are named for their roles, except these, which take the names that are read by default.
_STORED_NAMES = {"value": "text", "weight": "count"}
_HASH_BUCKETS = 2**30


class DrawnSample(NamedTuple):
    settings: Settings  # with which to read the file
    row_count: int
    input_row_count: int


def draw_sample(
    engine: Engine, corpus: Corpus, settings: Settings, most_bytes: int, file: Path
) -> DrawnSample:
    """Write up to about `most_bytes` of the rows that meet --where. If none is drawn, there is no file."""
    frame = _read_roles(engine, corpus, settings)
    input_bytes, input_row_count = _measure(frame)
    share = min(1.0, most_bytes / max(input_bytes, 1))

    group_roles = [role for role in frame.columns if role.startswith("group")]
    if group_roles:  # An event log's groups are drawn whole.
        bucket = sql.pmod(sql.xxhash64(*group_roles), sql.lit(_HASH_BUCKETS))
        sample = frame.where(bucket < share * _HASH_BUCKETS)
    else:
        sample = frame.sample(fraction=share, seed=0)
    row_count = _write(engine.read(sample, iter).keep().stream(), file)

    weight_column = _STORED_NAMES["weight"] if settings.input.weight_column else None
    file_settings = settings.changed(
        column=None,
        weight_column=weight_column,
        where=None,
        input_format=None,
        encoding=None,
        separator=None,
    )
    if group_roles:
        order_by = ",".join(role for role in frame.columns if role.startswith("order")) or None
        file_settings = file_settings.changed(group_by=",".join(group_roles), order_by=order_by, label=None)
        if order_by is None:
            file_settings = file_settings.changed(date_order=None, time_unit=None, time_zone=None)
    return DrawnSample(file_settings, row_count, input_row_count)


def _read_roles(engine: Engine, corpus: Corpus, settings: Settings) -> DataFrame:
    parts = [select_table_roles(frame, name, settings) for name, frame in corpus.frames.items()]
    for format_name, files in corpus.plain_files.items():
        role_frames, _ = select_file_roles(engine, files, format_name, settings)
        parts += [frame.drop(frames.SOURCE) for frame in role_frames]
    return reduce(lambda left, right: left.unionByName(right), parts)


def _measure(frame: DataFrame) -> tuple[int, int]:
    """The bytes of the first role, which holds the text or the items, and the number of rows."""
    role, type_name = frame.dtypes[0]
    if type_name.startswith("array"):
        row_bytes = sql.size(role) * BYTES_PER_TOKEN
    else:
        row_bytes = sql.octet_length(frame[role].cast("string"))
    total_bytes, row_count = frame.agg(sql.sum(row_bytes + 1), sql.count("*")).collect()[0]
    return total_bytes or 0, row_count


def _write(batches: Iterator[pa.RecordBatch], file: Path) -> int:
    first = next(batches, None)
    if first is None:
        return 0
    first = _with_stored_names(first)
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(_with_stored_names(batch))
    return pq.read_metadata(file).num_rows


def _with_stored_names(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch_of({_STORED_NAMES.get(role, role): column for role, column in columns_of(batch).items()})
