"""Parquet without Spark: for a sample, for held-out files and inside archives.

On a cluster Spark reads Parquet files itself, as `read/sql/parquet_frames.py` arranges.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from pmivec_spark.config import Settings
from pmivec_spark.errors import retryable_or
from pmivec_spark.read import columns
from pmivec_spark.read.formats.lines import InputFile
from pmivec_spark.read.formats.opening import damage_error

MAGIC = b"PAR1"  # A Parquet file starts and ends with this.
_TYPICAL_ROW_BYTES = 160


def parse_roles(file: InputFile, settings: Settings) -> Iterator[pa.RecordBatch]:
    with _open_parquet(file) as parquet:
        leaves = columns.leaves_of(parquet.schema_arrow)
        roles = columns.choose(list(leaves), settings, file.name)
        for role, name in roles.items():
            columns.check_type(role, name, leaves[name].type, file.name)

        rows_at_once = max(file.block_size // _TYPICAL_ROW_BYTES, 1)
        distinct_names = list(dict.fromkeys(roles.values()))
        for batch in parquet.iter_batches(rows_at_once, columns=distinct_names):
            by_role = {role: columns.to_plain(leaves[name].take_from(batch)) for role, name in roles.items()}
            yield columns.conform(by_role, file.name)


def list_columns(file: InputFile, encoding: str | None) -> list[str]:
    with _open_parquet(file) as parquet:
        return list(columns.leaves_of(parquet.schema_arrow))


@contextmanager
def _open_parquet(file: InputFile) -> Iterator[pq.ParquetFile]:
    try:
        if file.content is None:
            yield pq.ParquetFile(file.name)
        elif isinstance(file.content, bytes):
            yield pq.ParquetFile(pa.BufferReader(file.content))
        else:
            yield pq.ParquetFile(file.content)
    except (pa.ArrowException, OSError) as error:
        raise retryable_or(error, file.name, damage_error(file.name)) from error
