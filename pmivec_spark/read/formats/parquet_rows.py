"""Parquet's rows, read with pyarrow: in tasks, for a sample, for held-out files and inside archives.

`read/parquet_files.py` says which files are left to Spark SQL instead.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from packaging.version import Version

from pmivec_spark.arrays import in_groups, joined_batches
from pmivec_spark.config import InputSettings, Settings
from pmivec_spark.errors import retryable_or
from pmivec_spark.read import columns
from pmivec_spark.read.columns import Roles
from pmivec_spark.read.formats.lines import InputFile
from pmivec_spark.read.formats.opening import damage_error
from pmivec_spark.read.leaves import leaf_names, leaves_of
from pmivec_spark.read.pieces import PIECE_BYTES

MAGIC = b"PAR1"  # A Parquet file starts and ends with this.
# A row is taken to have at least this many bytes, since one that is stored in a dictionary seems to have few.
_TYPICAL_ROW_BYTES = 160
# Without a buffer, pyarrow would load each column of a row group whole, however large it is.
_BUFFER_BYTES = 1 << 20
# Spark writes a checksum for each page, which pyarrow can verify from version 15 on.
_CHECKSUM_OPTIONS = {"page_checksum_verification": True} if Version(pa.__version__).major >= 15 else {}


class RowGroups(NamedTuple):
    """The part of a local file that one task reads, and about how many bytes of the file that is."""

    size: int
    path: str
    numbers: list[int]
    roles: Roles


def read_row_groups(part: RowGroups) -> Iterator[pa.RecordBatch]:
    """Give the part's roles in batches of a few megabytes."""
    file = InputFile(part.path)
    with _open_parquet(file) as parquet:
        batches = _read_roles(parquet, part.numbers, part.roles, file)
        for small_batches in in_groups(batches, lambda batch: batch.nbytes, PIECE_BYTES):
            yield joined_batches(small_batches)


def parse_roles(file: InputFile, settings: Settings) -> Iterator[pa.RecordBatch]:
    with _open_parquet(file) as parquet:
        leaves = leaves_of(parquet.schema_arrow)
        roles = columns.choose(leaf_names(parquet.schema_arrow), settings, file.name)
        for role, name in roles.items():
            columns.check_type(role, name, leaves[name].type, file.name)
        yield from _read_roles(parquet, range(parquet.num_row_groups), roles, file)


def list_columns(file: InputFile, reading: InputSettings) -> list[str]:
    with _open_parquet(file) as parquet:
        return list(leaves_of(parquet.schema_arrow))


def _read_roles(
    parquet: pq.ParquetFile, row_groups: Iterable[int], roles: Roles, file: InputFile
) -> Iterator[pa.RecordBatch]:
    leaves = leaves_of(parquet.schema_arrow)
    distinct_names = list(dict.fromkeys(leaves[name].outer_name for name in roles.values()))
    for number in row_groups:
        row_group = parquet.metadata.row_group(number)
        row_bytes = max(row_group.total_byte_size // max(row_group.num_rows, 1), _TYPICAL_ROW_BYTES)
        rows_at_once = max(file.block_size // row_bytes, 1)
        rows_read = 0
        for batch in parquet.iter_batches(rows_at_once, [number], distinct_names, use_threads=False):
            by_role = {role: _as_spark_reads(leaves[name].take_from(batch)) for role, name in roles.items()}
            yield columns.conform(by_role, file.name)
            rows_read += len(batch)
        # pyarrow passes over a page whose header it does not understand.
        if rows_read != row_group.num_rows:
            raise damage_error(file.name)


def _as_spark_reads(column: pa.Array) -> pa.Array:
    """Spark has only plain types, and its timestamps end at microseconds."""
    column = columns.to_plain(column)
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":
        return column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return column


@contextmanager
def _open_parquet(file: InputFile) -> Iterator[pq.ParquetFile]:
    try:
        with ExitStack() as opened:
            if file.content is None:
                stream = opened.enter_context(pa.OSFile(file.name))
            elif isinstance(file.content, bytes):
                stream = pa.BufferReader(file.content)
            else:
                stream = file.content
            yield pq.ParquetFile(
                stream,
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
                # Spark writes timestamps as INT96. As nanoseconds, those after 2262 would wrap around.
                coerce_int96_timestamp_unit="us",
                **_CHECKSUM_OPTIONS,
            )
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise retryable_or(error, file.name, damage_error(file.name)) from error
