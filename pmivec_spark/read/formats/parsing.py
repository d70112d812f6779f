"""The table of file formats, and the functions that parse a file or an archive of any of them.

To add a format:

1. Write a module like `plain_text.py`, with `parse_roles` and `list_columns`. With `parse_records` as well,
   --where and `embed-table` work on it. That one gives `Records`, as `table_records.py` describes.
2. Add a row to `FORMATS` below.
3. Name its suffixes in `read/files.py`, and add it to the choices of `input_format` in `config/stages.py`.
4. If a file of it can be cut off or added to and still be read, name it in `lake/ingest/file_edges.py`, so
   that a lake's gate checks for that.

Compression, archives, remote files, `preview`, `plan` and `evaluate` then work with no further change.
"""

import io
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import pyarrow as pa

from pmivec_spark.config import InputSettings, Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read.files import format_of
from pmivec_spark.read.formats import (
    csv_records,
    delimited,
    json_lines,
    json_records,
    parquet_rows,
    plain_text,
)
from pmivec_spark.read.formats.lines import InputFile
from pmivec_spark.read.formats.opening import archive_members, decompress, explaining_failures
from pmivec_spark.read.formats.table_records import Records
from pmivec_spark.read.notices import make_notice

# A batch with a column for each role, or a notice; and the name of the file or table that it came from.
Rows = tuple[pa.RecordBatch, str]
# The same, but with the rows' other columns too.
WideRows = tuple[Records | pa.RecordBatch, str]


class Format(NamedTuple):
    """How to read one format. Either parser may put notices of bad rows among its batches."""

    # It gives only the columns that training needs, named for their roles.
    parse_roles: Callable[[InputFile, Settings], Iterator[pa.RecordBatch]]
    # It gives the columns that --where names too or, if its last argument is true, every column.
    parse_records: Callable[[InputFile, Settings, bool], Iterator[Records | pa.RecordBatch]] | None
    # It gives the names of a file's columns, from the file's start.
    list_columns: Callable[[InputFile, InputSettings], list[str]]
    # Whether any line can be parsed without those before it, so that several tasks can share a file.
    is_splittable: bool


FORMATS = {
    "text":    Format(plain_text.parse_roles,   plain_text.parse_records,   plain_text.list_columns,   True),
    "jsonl":   Format(json_lines.parse_roles,   json_records.parse_records, json_lines.list_columns,   True),
    "csv":     Format(delimited.parse_roles,    csv_records.parse_records,  delimited.list_columns,    False),
    # Parquet is split by its row groups, in `read/parquet_files.py`, and filtered by Spark SQL.
    "parquet": Format(parquet_rows.parse_roles, None,                       parquet_rows.list_columns, False),
}  # fmt: skip
# `files.find` also gives this name, to files whose members each have a format of their own.
ARCHIVE = "archive"

_MOST_ARCHIVED_PARQUET_BYTES = 1 << 30


def is_splittable(format_name: str) -> bool:
    return format_name != ARCHIVE and FORMATS[format_name].is_splittable


def read_rows(file: InputFile, format_name: str, settings: Settings) -> Iterator[Rows]:
    """Parse the columns that play the roles."""
    hidden: list[str] = []
    for member, member_format in unpack(file, format_name, settings, hidden):
        for batch in FORMATS[member_format].parse_roles(member, settings):
            yield batch, member.name
    if format_name == ARCHIVE:
        yield make_notice({"hidden_files": len(hidden)}), file.name


def read_records(
    file: InputFile, format_name: str, settings: Settings, every_column: bool
) -> Iterator[WideRows]:
    """Parse the roles and the columns that --where names, or `every_column`."""
    hidden: list[str] = []
    for member, member_format in unpack(file, format_name, settings, hidden):
        parse_records = FORMATS[member_format].parse_records
        if parse_records is None:
            raise InputError(
                f"{member.name} is in an archive, where its other columns cannot be read. Unpack it."
            )
        for records in parse_records(member, settings, every_column):
            yield records, member.name
    if hidden:
        yield make_notice({"hidden_files": len(hidden)}), file.name


def unpack(
    file: InputFile, format_name: str, settings: Settings, hidden: list[str]
) -> Iterator[tuple[InputFile, str]]:
    """Give an archive's members with their formats, or any other file itself. `hidden` gets skipped names."""
    if format_name != ARCHIVE:
        yield file, format_name
        return
    for name, stream in archive_members(file.name, file.content, hidden):
        member_format = format_of(name, settings)
        if member_format == ARCHIVE:
            raise InputError(f"{name} is an archive inside another. Unpack the outer one.")
        if member_format == "parquet":
            stream = _load_parquet(name, stream)
        yield InputFile(name, stream, block_size=file.block_size), member_format


def _load_parquet(name: str, stream: IO[bytes]) -> IO[bytes]:
    """Parquet is read from its end, and an archive only forwards, so the member must be held in memory."""
    with explaining_failures(name):
        content = decompress(stream, name).read(_MOST_ARCHIVED_PARQUET_BYTES)
    if len(content) == _MOST_ARCHIVED_PARQUET_BYTES:
        gigabytes = _MOST_ARCHIVED_PARQUET_BYTES >> 30
        raise InputError(f"{name} is Parquet of over {gigabytes} GB in an archive. Unpack it.")
    return io.BytesIO(content)
