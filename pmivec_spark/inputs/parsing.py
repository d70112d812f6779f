"""Files as batches of rows, without Spark: plain text, JSON Lines, CSV and Parquet."""

import bz2
import csv
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

from ..config import Settings
from ..errors import InputError
from ..kernels.arrays import string_bytes, strings
from ..kernels.pieces import PIECE_BYTES
from . import columns
from .files import compression_of

_ROWS_FOR_A_GUESS = 1000
_TITLE_LINES = 20  # that may stand above a CSV header


def decompressed(file: Any, name: str) -> Any:
    opener: Any = {"gz": gzip.open, "bz2": bz2.open, None: lambda plain: plain}[compression_of(name)]
    return opener(file)


@contextmanager
def opened(source: str, content: bytes | None = None) -> Iterator[IO[str]]:
    """The text of the local file `source`, or of a file of that name whose content is given."""
    try:
        with open(source, "rb") if content is None else io.BytesIO(content) as file:
            yield io.TextIOWrapper(decompressed(file, source), encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise columns.not_utf8(source) from error
    except (EOFError, zlib.error) as error:
        raise damaged(source) from error
    except OSError as error:
        raise InputError(
            f"Cannot read {source}: {error.strerror or error}. Repair it, or leave it out."
        ) from error


def damaged(source: str) -> InputError:
    return InputError(f"{source} is truncated or damaged. Copy it again, or leave it out.")


def lines_of(path: str) -> Iterator[pa.Array]:
    with opened(path) as text:
        while lines := text.readlines(2 * PIECE_BYTES):
            yield strings(lines)


def text_rows(lines: pa.Array, source: str) -> pa.RecordBatch:
    start = bytes(string_bytes(lines)[1][:4096])
    if (
        start.count(0) > len(start) / 8
    ):  # UTF-16 without a BOM is valid UTF-8, and would give one-letter words
        raise columns.not_utf8(source)
    return pa.record_batch({"value": lines})


def json_rows(lines: pa.Array, source: str, settings: Settings) -> pa.RecordBatch:
    """Rows that lack a column have nulls. If all of them lack it, the batch's metadata complains."""
    trimmed = pc.utf8_trim(lines, " \t\r\n\ufeff")
    objects = pc.if_else(pc.equal(trimmed, ""), pa.scalar("{}", pa.large_string()), trimmed)
    try:
        try:
            chosen = _json_columns(objects, source, settings)
        except _MissingColumn as missing:
            roles = ("a", "b") if settings.pairs else ("value",)
            nulls = {role: pa.nulls(len(lines), pa.large_string()) for role in roles}
            nulls |= {"weight": pa.repeat(1.0, len(lines))} if settings.resolution > 1 else {}
            return pa.record_batch(nulls, metadata={"complaint": str(missing)})
        data = string_bytes(objects)[1]
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(pa.schema(chosen.values()), unexpected_field_behavior="ignore"),
        )
    except (json.JSONDecodeError, pa.ArrowInvalid) as error:
        reason = getattr(
            error, "msg", str(error).removeprefix("JSON parse error: ").rpartition(" in row")[0] or error
        )
        raise InputError(
            f"{source} is not JSON Lines of one shape ({reason}). Each line must be one object, "
            "with the same types."
        ) from error
    return columns.conform({role: table[f.name].combine_chunks() for role, f in chosen.items()}, source)


class _MissingColumn(Exception):
    pass


def _json_columns(objects: pa.Array, source: str, settings: Settings) -> dict[str, pa.Field]:
    """Each column's name and type, from the first rows that show them."""
    samples: dict[str, Any] = {}
    chosen: dict[str, str] = {}
    complaint = f"{source} has no columns."
    for number, line in enumerate(objects, 1):
        row = json.loads(line.as_py())
        if not isinstance(row, dict):
            raise json.JSONDecodeError("a line is not an object", "", 0)
        known = len(samples)
        for name, value in row.items():
            if samples.get(name) is None:
                samples[name] = (
                    ([item for item in value if item is not None][:1] or None)
                    if isinstance(value, list)
                    else value
                )
        if len(samples) > known:
            try:
                chosen = columns.choose(list(samples), settings, source)
            except InputError as error:
                chosen, complaint = {}, str(error)
        # A column that is taken for being the only one may not stay so: a row can leave out its text.
        guessed = not settings.column and chosen.get("value", "text").lower() != "text"
        sure = not guessed or number >= min(len(objects), _ROWS_FOR_A_GUESS)
        if chosen and sure and all(samples[name] is not None for name in chosen.values()):
            break
    else:
        raise _MissingColumn(
            f"{source} has only nulls in {', '.join(chosen.values())}." if chosen else complaint
        )
    fields = {}
    for role, name in chosen.items():
        kind = pa.infer_type([samples[name]])
        columns.check_type(role, name, kind, source)
        fields[role] = pa.field(name, pa.float64() if role == "weight" else kind)
    return fields


def csv_rows(source: str, content: bytes | None, settings: Settings) -> Iterator[pa.RecordBatch]:
    """The header is the first line that has the wanted columns, and it shows the separator."""
    with opened(source, content) as text:
        skipped, separator, names, chosen = _csv_header(list(islice(text, _TITLE_LINES)), source, settings)
    kinds = {name: pa.float64() if role == "weight" else pa.string() for role, name in chosen.items()}
    with opened(source, content) as text:
        try:
            for batch in pyarrow.csv.open_csv(
                text.buffer,  # type: ignore[attr-defined]
                pyarrow.csv.ReadOptions(
                    skip_rows=skipped + 1, column_names=names, block_size=4 * PIECE_BYTES
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=True, invalid_row_handler=_blank_row
                ),
                pyarrow.csv.ConvertOptions(column_types=kinds, include_columns=list(kinds), null_values=[""]),
            ):
                yield columns.conform({role: _unpadded(batch, name) for role, name in chosen.items()}, source)
        except pa.ArrowInvalid as error:
            reason = " ".join(str(error).split())[:200]
            raise InputError(
                f"Cannot read {source} as CSV ({reason}). Correct that row, or use Parquet."
            ) from error


def _unpadded(batch: pa.RecordBatch, name: str) -> pa.Array:
    """Ids keep their spaces, unless the header shows that the file has them around its separators."""
    padded = name != name.strip(" ") and pa.types.is_string(batch[name].type)
    return pc.utf8_trim(batch[name], " ") if padded else batch[name]


def _blank_row(row: Any) -> str:
    return "error" if row.text.strip(" \t,;|") else "skip"


def _csv_header(
    lines: list[str], source: str, settings: Settings
) -> tuple[int, str, list[str], dict[str, str]]:
    headers = []
    for number, line in enumerate(lines):
        if line.strip(" \t,;|\n"):
            options = {
                separator: next(csv.reader([line[:100_000]], delimiter=separator)) for separator in ",\t;|"
            }
            headers.append((number, *max(options.items(), key=lambda option: len(option[1]))))
    if not headers:
        raise InputError(f"{source} is empty. A CSV file needs a header line; leave it out.")
    if not (
        settings.pairs or settings.column
    ):  # a lone column of any name would be a title, or a row of text
        settings = Settings(column="text", weight_column=settings.weight_column)
    complaints = []
    for number, separator, names in headers:
        try:
            return number, separator, names, columns.choose(names, settings, source)
        except InputError as error:
            complaints.append(error)
    raise InputError(f"{complaints[0]} A file with no header needs one, or --input-format text.")


def parquet_rows(file: Any, source: str, settings: Settings, rows: int = 50_000) -> Iterator[pa.RecordBatch]:
    try:
        parquet = pq.ParquetFile(file)
        chosen = columns.choose(parquet.schema_arrow.names, settings, source)
        for role, name in chosen.items():
            columns.check_type(role, name, parquet.schema_arrow.field(name).type, source)
        for batch in parquet.iter_batches(rows, columns=list(chosen.values())):
            yield columns.conform({role: batch[name] for role, name in chosen.items()}, source)
    except pa.ArrowException as error:
        raise damaged(source) from error


# Each gives the rows of a local file.
READERS: dict[str, Callable[[str, Settings], Iterable[pa.RecordBatch]]] = {
    "text": lambda path, _: (text_rows(lines, path) for lines in lines_of(path)),
    "jsonl": lambda path, settings: (json_rows(lines, path, settings) for lines in lines_of(path)),
    "parquet": lambda path, settings: parquet_rows(path, path, settings),
    "csv": lambda path, settings: csv_rows(path, None, settings),
}
