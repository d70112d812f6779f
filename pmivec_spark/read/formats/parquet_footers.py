"""The schemas and sizes of Parquet files, from their footers. The driver reads them with no Spark job."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pmivec_spark.errors import retryable_or
from pmivec_spark.read.formats.opening import damage_error
from pmivec_spark.read.formats.parquet_rows import MAGIC
from pmivec_spark.storage.locations import Entry, LocalLocation

_ENCRYPTED_MAGIC = b"PARE"
_USUAL_FOOTER_BYTES = 1 << 16
_REMOTE_READERS = 16


class Footer(NamedTuple):
    schema: pa.Schema
    row_count: int
    # Spark cannot read timestamps in nanoseconds, which is how pandas writes them.
    nanosecond_columns: tuple[str, ...] = ()


def read_footers(files: list[Entry]) -> list[Footer | None]:
    """Each file's footer, or None if it is encrypted, since only Spark has the keys."""
    is_local = isinstance(files[0].location, LocalLocation)
    with ThreadPoolExecutor(1 if is_local else _REMOTE_READERS) as readers:
        return list(readers.map(_read_footer, files))


def _read_footer(file: Entry) -> Footer | None:
    try:
        tail = _read_tail(file)
        if tail.endswith(_ENCRYPTED_MAGIC):
            return None
        metadata = pq.read_metadata(pa.BufferReader(tail))
    except (OSError, pa.ArrowException) as error:
        raise retryable_or(error, file.location, damage_error(str(file.location))) from error

    stored_columns = map(metadata.schema.column, range(metadata.num_columns))
    nanosecond_columns = tuple(
        column.path
        for column in stored_columns
        if re.match(r"Timestamp.*nanoseconds", str(column.logical_type))
    )
    return Footer(metadata.schema.to_arrow_schema().remove_metadata(), metadata.num_rows, nanosecond_columns)


def _read_tail(file: Entry) -> bytes:
    """Read enough of the file's end to hold its footer. A file is laid out like this:

    PAR1 | row groups | footer | the footer's length, in 4 bytes | PAR1
    """
    tail = file.location.last_bytes(file.size, _USUAL_FOOTER_BYTES)
    if not tail.endswith(MAGIC):
        return tail
    needed = int.from_bytes(tail[-8:-4], "little") + 12
    return file.location.last_bytes(file.size, needed) if needed > len(tail) else tail
