"""Files as batches of rows, without Spark. A batch may be a notice: see `read/notices.py`."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pmivec_spark.arrays import batch_of, trues
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.read import columns
from pmivec_spark.read.files import format_of
from pmivec_spark.read.formats.delimited import csv_rows
from pmivec_spark.read.formats.json_lines import json_rows
from pmivec_spark.read.formats.lines import BLOCK, ENCODING_CURE, Lines, lines_of, skipping
from pmivec_spark.read.formats.opening import Content, damaged, members, raw, unpacked
from pmivec_spark.read.notices import notice

Rows = tuple[pa.RecordBatch, str]  # columns by role, and the name of their source
MOST_PACKED_PARQUET = 1 << 30


def rows_of(
    source: str,
    kind: str,
    settings: Settings,
    content: Content = None,
    part: range | None = None,
    size: int = BLOCK,
) -> Iterator[Rows]:
    """Of the local file `source`, or of the given content of that name, about `size` bytes at a time."""
    if kind == "archive":
        yield from _in_archive(source, content, settings, size)
        return
    if kind == "parquet":
        batches = parquet_rows(source if content is None else content, source, settings, max(size // 160, 1))
    elif kind == "csv":
        batches = csv_rows(source, content, settings, size)
    else:
        found = lines_of(source, content, settings.input.encoding, part, size, endless=kind == "text")
        batches = (rows for lines in found for rows in line_rows(lines, kind, settings))
    yield from ((rows, source) for rows in batches)


def _in_archive(source: str, content: Content, settings: Settings, size: int) -> Iterator[Rows]:
    hidden: list[str] = []
    for name, stream in members(source, content, hidden):
        if (kind := format_of(name, settings)) == "archive":
            raise InputError(f"{name} is an archive inside another. Unpack the outer one.")
        if kind == "parquet":  # which is read from its end
            with raw(name, stream):
                stream = io.BytesIO(unpacked(stream, name).read(MOST_PACKED_PARQUET))
            if len(stream.getbuffer()) == MOST_PACKED_PARQUET:
                raise InputError(
                    f"{name} is Parquet of over {MOST_PACKED_PARQUET >> 30} GB in an archive. Unpack it."
                )
        yield from rows_of(name, kind, settings, stream, size=size)
    yield notice({"hidden_files": len(hidden)}), source


def line_rows(lines: Lines, kind: str, settings: Settings) -> Iterator[pa.RecordBatch]:
    places, example = lines.unreadable(settings)
    if len(places):
        yield skipping(len(places), example, ENCODING_CURE, settings)
    if kind == "jsonl":
        yield from json_rows(lines, settings)
        return
    rows = lines.rows.take(np.delete(np.arange(len(lines.rows)), places)) if len(places) else lines.rows
    if not settings.input.input_format:
        refuse_json(rows, lines.source)
    endless = {"continues": "1" * lines.continues, "ahead": lines.ahead}
    yield batch_of({"value": rows}, endless if any(endless.values()) else None)


def refuse_json(lines: pa.Array, source: str) -> None:
    first = pc.utf8_trim_whitespace(lines[:20])
    objects = trues(pc.match_substring_regex(first, r'^\{\s*"[^"]*"\s*:.*\}$'))
    if objects and objects >= 0.9 * trues(pc.not_equal(first, "")):
        raise InputError(f"{source} looks like JSON Lines. Add --input-format jsonl, or --input-format text.")


def parquet_rows(file: Any, source: str, settings: Settings, rows: int = 50_000) -> Iterator[pa.RecordBatch]:
    try:
        parquet = pq.ParquetFile(pa.BufferReader(file) if isinstance(file, bytes) else file)
        leaves = columns.leaves(parquet.schema_arrow)
        chosen = columns.choose(list(leaves), settings, source)
        for role, name in chosen.items():
            columns.check_type(role, name, leaves[name].kind, source)
        for batch in parquet.iter_batches(rows, columns=list(dict.fromkeys(chosen.values()))):
            yield columns.conform(
                {role: columns.plain(leaves[name].of(batch)) for role, name in chosen.items()}, source
            )
    except (pa.ArrowException, OSError) as error:
        raise retryable_or(error, source, damaged(source)) from error
