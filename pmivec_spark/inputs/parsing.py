"""Files as batches of rows, without Spark: plain text, JSON Lines, CSV and Parquet."""

import json
import mmap
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from ..config import Settings
from ..errors import InputError, unless_passing
from ..kernels.arrays import batch_of, string_bytes, strings
from ..kernels.text.pieces import PIECE_BYTES
from . import columns
from .delimited import csv_rows
from .opening import damaged, opened

_ROWS_FOR_A_GUESS = 1000
_LINE_END = re.compile(rb"\r\n?|\n")


def lines_of(path: str, part: range | None = None) -> Iterator[pa.Array]:
    """Of a file, or of the lines that start in a `part` of a plain file's bytes."""
    with opened(path, _whole_lines(path, part) if part else None) as text:
        while lines := text.readlines(2 * PIECE_BYTES):
            yield strings(lines)


def _whole_lines(path: str, part: range) -> bytes:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:

        def next_line(place: int) -> int:
            found = _LINE_END.search(content, place - 1)
            return found.end() if found else len(content)

        return content[part.start and next_line(part.start) : next_line(part.stop)]


def text_rows(lines: pa.Array, source: str) -> pa.RecordBatch:
    start = bytes(string_bytes(lines)[1][:4096])
    if (
        start.count(0) > len(start) / 8
    ):  # UTF-16 without a BOM is valid UTF-8, and would give one-letter words
        raise columns.not_utf8(source)
    return batch_of({"value": lines})


def json_rows(lines: pa.Array, source: str, settings: Settings) -> pa.RecordBatch:
    """Rows that lack a column have nulls. If all of them lack it, the batch's metadata complains."""
    trimmed = pc.utf8_trim(lines, " \t\r\n\ufeff")
    objects = pc.if_else(pc.equal(trimmed, ""), pa.scalar("{}", pa.large_string()), trimmed)
    try:
        try:
            chosen = _json_columns(objects, source, settings)
        except _MissingColumn as missing:
            roles = ["a", "b"] if settings.pairs else ["value"]
            roles = list(columns.event_roles(settings)) if settings.group_by else roles
            nulls = {role: pa.nulls(len(lines), pa.large_string()) for role in roles}
            nulls |= (
                {"weight": pa.repeat(1.0, len(lines))} if settings.pairs or settings.weight_column else {}
            )
            return batch_of(nulls, metadata={"complaint": str(missing)})
        data = string_bytes(objects)[1]
        try:
            table = _read_json(data, list(dict.fromkeys(chosen.values())))
            found = {role: table[field.name].combine_chunks() for role, field in chosen.items()}
        except pa.ArrowInvalid:
            found = {role: _read_widely(data, field) for role, field in chosen.items()}
    except (json.JSONDecodeError, pa.ArrowInvalid) as error:
        reason = getattr(
            error, "msg", str(error).removeprefix("JSON parse error: ").rpartition(" in row")[0] or error
        )
        raise InputError(
            f"{source} is not JSON Lines of one shape ({reason}). Each line must be one object, "
            "with the same types."
        ) from error
    return columns.conform(found, source)


def _read_json(data: memoryview, fields: list[pa.Field]) -> pa.Table:
    return pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(pa.schema(fields), unexpected_field_behavior="ignore"),
    )


def _read_widely(data: memoryview, field: pa.Field) -> pa.Array:
    """JSON has one kind of number, so the first rows' integers may be followed by larger ones, or by 7.0."""
    kinds, listed = [field.type], pa.types.is_list(field.type)
    if pa.types.is_integer(field.type.value_type if listed else field.type):
        kinds += [pa.list_(kind) if listed else kind for kind in (pa.uint64(), pa.float64())]
    for kind in kinds[:-1]:
        with suppress(pa.ArrowInvalid):
            return _read_json(data, [field.with_type(kind)]).column(0).combine_chunks()
    return _read_json(data, [field.with_type(kinds[-1])]).column(0).combine_chunks()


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
        if "label" not in chosen or any(samples[n] is None for role, n in chosen.items() if role != "label"):
            raise _MissingColumn(
                f"{source} has only nulls in {', '.join(chosen.values())}." if chosen else complaint
            )
        samples[chosen["label"]] = ""
    fields = {}
    for role, name in chosen.items():
        kind = pa.infer_type([samples[name]])
        columns.check_type(role, name, kind, source)
        fields[role] = pa.field(name, pa.float64() if role == "weight" else kind)
    return fields


def parquet_rows(file: Any, source: str, settings: Settings, rows: int = 50_000) -> Iterator[pa.RecordBatch]:
    try:
        parquet = pq.ParquetFile(file)
        chosen = columns.choose(parquet.schema_arrow.names, settings, source)
        for role, name in chosen.items():
            columns.check_type(role, name, parquet.schema_arrow.field(name).type, source)
        for batch in parquet.iter_batches(rows, columns=list(dict.fromkeys(chosen.values()))):
            yield columns.conform({role: columns.plain(batch[name]) for role, name in chosen.items()}, source)
    except (pa.ArrowException, OSError) as error:
        raise unless_passing(error, source, damaged(source)) from error


# Each gives the rows of a local file.
READERS: dict[str, Callable[[str, Settings], Iterable[pa.RecordBatch]]] = {
    "text": lambda path, _: (text_rows(lines, path) for lines in lines_of(path)),
    "jsonl": lambda path, settings: (json_rows(lines, path, settings) for lines in lines_of(path)),
    "parquet": lambda path, settings: parquet_rows(path, path, settings),
    "csv": lambda path, settings: csv_rows(path, None, settings),
}
