"""CSV files, with any of the usual separators and perhaps a title above the header."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..config import Settings
from ..errors import InputError
from ..kernels.pieces import PIECE_BYTES
from . import columns
from .opening import opened

_TITLE_LINES = 20  # that may stand above a header


def csv_rows(
    source: str, content: bytes | None, settings: Settings, whole: bool = True
) -> Iterator[pa.RecordBatch]:
    """The header is the first line that has the wanted columns, and it shows the separator."""
    with opened(source, content) as text:
        first = list(islice(text, _TITLE_LINES))
        skipped, separator, names, chosen = _csv_header(first, source, settings)
        if whole:  # a sample may end inside quotes
            _check_quotes(chain(first[skipped:], text), separator, source, skipped)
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


def _check_quotes(lines: Iterable[str], separator: str, source: str, skipped: int) -> None:
    """Arrow lets a quote that is never closed swallow the rows after it."""
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(lines, delimiter=separator, strict=True)
    try:
        deque(reader, maxlen=0)
    except csv.Error as error:
        raise InputError(
            f"{source} has a field that starts with a quote and does not end with one, at or before line "
            f"{skipped + reader.line_num:,}. Put such fields in quotes and double the quotes inside, "
            "or use JSON Lines."
        ) from error


def _unpadded(batch: pa.RecordBatch, name: str) -> pa.Array:
    """Ids keep their spaces, unless the header shows that the file has them around its separators."""
    padded = name != name.strip(" ") and pa.types.is_string(batch[name].type)
    return pc.utf8_trim(batch[name], " ") if padded else batch[name]


def _blank_row(row: Any) -> str:
    return "error" if row.text.strip(" \t,;|") else "skip"


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=separator))


def _csv_header(
    lines: list[str], source: str, settings: Settings
) -> tuple[int, str, list[str], dict[str, str]]:
    headers = []
    for number, line in enumerate(lines):
        if line.strip(" \t,;|\n"):
            options = {separator: _cells(line, separator) for separator in ",\t;|"}
            headers.append((number, *max(options.items(), key=lambda option: len(option[1]))))
    if not headers:
        raise InputError(f"{source} is empty. A CSV file needs a header line; leave it out.")
    if not (settings.pairs or settings.column):  # a lone column of any name may be a title, or a row
        settings = Settings(column="text", weight_column=settings.weight_column)
    complaints = []
    for place, (number, separator, names) in enumerate(headers):
        # A title is narrower than its table. Above a single column, only the first line can be one.
        widest = max((sum(map(bool, _cells(line, separator))) for line in lines[:number]), default=0)
        if (place > 1) if len(names) == 1 else (widest >= len(names)):
            continue
        try:
            return number, separator, names, columns.choose(names, settings, source)
        except InputError as error:
            complaints.append(error)
    raise InputError(f"{complaints[0]} A file with no header needs one, or --input-format text.")
