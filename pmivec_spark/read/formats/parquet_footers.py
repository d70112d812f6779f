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
# A file whose columns are encrypted, and whose footer is not, has a signature of this size in the footer.
_SIGNATURE_BYTES = 28
_USUAL_FOOTER_BYTES = 1 << 16
_REMOTE_READERS = 16


class Footer(NamedTuple):
    schema: pa.Schema
    row_group_sizes: list[int]  # the number of rows in each
    # Spark cannot read timestamps in nanoseconds, which is how pandas writes them.
    nanosecond_columns: tuple[str, ...] = ()
    # This is false for encrypted columns and for the codec LZO.
    pyarrow_can_decode: bool = False
    # Spark 2 wrote early dates by the Julian calendar, as later ones do if asked. Only Spark converts them.
    has_julian_dates: bool = False

    @property
    def row_count(self) -> int:
        return sum(self.row_group_sizes)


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
        return _parse_footer(tail)
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise retryable_or(error, file.location, damage_error(str(file.location))) from error


def _parse_footer(tail: bytes) -> Footer:
    metadata = pq.read_metadata(pa.BufferReader(tail))
    stored_columns = map(metadata.schema.column, range(metadata.num_columns))
    nanosecond_columns = tuple(
        column.path
        for column in stored_columns
        if re.match(r"Timestamp.*nanoseconds", str(column.logical_type))
    )
    is_signed = _footer_length(tail) - metadata.serialized_size == _SIGNATURE_BYTES
    return Footer(
        schema=metadata.schema.to_arrow_schema().remove_metadata(),
        row_group_sizes=[metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)],
        nanosecond_columns=nanosecond_columns,
        pyarrow_can_decode=not is_signed and not _is_packed_with_lzo(metadata),
        has_julian_dates=_has_julian_dates(metadata.metadata or {}),
    )


def _is_packed_with_lzo(metadata: pq.FileMetaData) -> bool:
    """Hadoop's writers, which alone have that codec, use one codec for a whole file."""
    if not metadata.num_row_groups or not metadata.num_columns:
        return False
    return metadata.row_group(0).column(0).compression == "LZO"


def _has_julian_dates(properties: dict[bytes, bytes]) -> bool:
    if b"org.apache.spark.legacyDateTime" in properties or b"org.apache.spark.legacyINT96" in properties:
        return True
    # Spark 3.0 still wrote INT96 timestamps by that calendar.
    return properties.get(b"org.apache.spark.version", b"").startswith((b"2.", b"3.0."))


def _read_tail(file: Entry) -> bytes:
    """Read enough of the file's end to hold its footer. A file is laid out like this:

    PAR1 | row groups | footer | the footer's length, in 4 bytes | PAR1
    """
    tail = file.location.last_bytes(file.size, _USUAL_FOOTER_BYTES)
    if not tail.endswith(MAGIC):
        return tail
    needed = _footer_length(tail) + 12
    return file.location.last_bytes(file.size, needed) if needed > len(tail) else tail


def _footer_length(tail: bytes) -> int:
    return int.from_bytes(tail[-8:-4], "little")
