"""Files that Spark can read as one table: those with the same columns, under the same partition folders."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from pmivec_spark.errors import retryable_or
from pmivec_spark.read.formats.opening import damaged
from pmivec_spark.storage.locations import Entry, LocalLocation

_FIRST_READ = 1 << 16
_READERS = 16
_PARTITIONS = re.compile(r"(.*?)((?:/[^/=]+=[^/=]+)*)/[^/]*", re.DOTALL)


class Partitioning(NamedTuple):
    """`base` is the folder above the `key=value` folders that a file is in, if it is in any."""

    base: str | None = None
    keys: tuple[str, ...] = ()

    @classmethod
    def of(cls, file: Entry) -> "Partitioning":
        found = _PARTITIONS.fullmatch(file.location.hadoop_uri)
        keys = tuple(map(unquote, re.findall(r"/([^=]+)=", found[2]))) if found else ()
        return cls(found[1], keys) if found and keys else cls()


class Footer(NamedTuple):
    schema: pa.Schema
    rows: int
    in_nanoseconds: tuple[str, ...]  # timestamp columns as pandas writes them, which Spark cannot read


def footers(files: list[Entry]) -> list[Footer | None]:
    """Of Parquet files. None for an encrypted one, whose keys only Spark has."""
    with ThreadPoolExecutor(1 if isinstance(files[0].location, LocalLocation) else _READERS) as readers:
        return list(readers.map(_footer, files))


def _footer(file: Entry) -> Footer | None:
    try:
        end = file.location.last_bytes(file.size, _FIRST_READ)
        if end.endswith(b"PARE"):
            return None
        if end.endswith(b"PAR1") and (size := int.from_bytes(end[-8:-4], "little") + 12) > len(end):
            end = file.location.last_bytes(file.size, size)
        found = pq.read_metadata(pa.BufferReader(end))
    except (OSError, pa.ArrowException) as error:
        raise retryable_or(error, file.location, damaged(str(file.location))) from error
    in_nanoseconds = [
        column.path
        for column in map(found.schema.column, range(found.num_columns))
        if re.match(r"Timestamp.*nanoseconds", str(column.logical_type))
    ]
    return Footer(found.schema.to_arrow_schema().remove_metadata(), found.num_rows, tuple(in_nanoseconds))
