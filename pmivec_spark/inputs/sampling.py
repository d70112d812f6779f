"""The first rows of a file, read without Spark, and what share of the file they are."""

import tempfile
import zlib
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..config import Settings
from ..errors import InputError, unless_passing
from ..kernels.arrays import in_groups
from ..storage.locations import Entry
from . import parsing
from .delimited import csv_rows
from .opening import damaged, decompressed


def first_rows(file: Entry, kind: str, settings: Settings, wanted: int) -> tuple[list[pa.RecordBatch], float]:
    """About `wanted` bytes of rows, as they are once decompressed."""
    system, path = file.location.arrow()
    with system.open_input_file(path) as stream:
        if kind == "parquet":
            rows = next(
                in_groups(
                    parsing.parquet_rows(stream, str(file.location), settings, 2000),
                    lambda b: b.nbytes,
                    wanted,
                ),
                [],
            )
            total = pq.ParquetFile(stream).metadata.num_rows
            return rows, sum(map(len, rows)) / total if total else 1.0
        start, share = _first_bytes(stream, file, wanted)
    with tempfile.TemporaryDirectory(prefix="pmivec-") as folder:
        sample = Path(folder, "sample")
        sample.write_bytes(start)
        try:
            if kind == "csv":
                return list(csv_rows(str(sample), None, settings, whole=share == 1)), share
            return list(parsing.READERS[kind](str(sample), settings)), share
        except InputError as error:
            raise InputError(str(error).replace(str(sample), str(file.location))) from error


def _first_bytes(stream: Any, file: Entry, wanted: int) -> tuple[bytes, float]:
    try:
        start = decompressed(stream, file.location.name).read(wanted)
    except (EOFError, OSError, zlib.error) as error:
        raise unless_passing(error, file.location, damaged(str(file.location))) from error
    if len(start) < wanted:
        return start, 1.0
    # End with a whole row; or in one endless row, with a whole character.
    end = start.rfind(b"\n") + 1 or len(start.decode(errors="ignore").encode())
    return start[:end], stream.tell() / file.size * end / len(start)
