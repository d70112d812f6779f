"""CSV files, with any of the usual separators and perhaps a title above the header."""

import csv
import json
from collections.abc import Iterator
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import batch_of, in_groups, trues
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read import columns
from pmivec_spark.read.formats.lines import (
    BLOCK,
    ENCODING_CURE,
    LONGEST_ROW,
    UNREADABLE,
    Lines,
    lines_of,
    skipping,
)
from pmivec_spark.read.formats.opening import Content

FILTERED = "where "
_TITLE_LINES = 20  # that may stand above a header
_ROWS_AT_ONCE = 500
_ROW = pa.large_list(pa.large_string())
_BLANK = " \t,;|\n"


def csv_rows(
    source: str, content: Content, settings: Settings, size: int = BLOCK
) -> Iterator[pa.RecordBatch]:
    """The header is the first line that has the wanted columns, and it shows the separator.

    Columns that --where may name come too, under `FILTERED`, and the metadata then has every name.
    """
    csv.field_size_limit(LONGEST_ROW)
    unreadable: list[str] = []

    def decoded(lines: Lines) -> list[str]:
        if lines.has_unreadable and not unreadable:
            unreadable.append(lines.unreadable(settings)[1])
            skipping(0, unreadable[0], ENCODING_CURE, settings)
        return lines.rows.to_pylist()

    text = chain.from_iterable(
        map(decoded, lines_of(source, content, settings.input.encoding, size=size // 4))
    )
    first = list(islice(text, _TITLE_LINES))
    skipped, separator, names, chosen = _csv_header(first, source, settings)
    metadata = {"header": json.dumps([name.strip() for name in names])} if settings.input.where else None
    if condition := (settings.input.where or "").lower():
        chosen |= {
            FILTERED + key: name for name in names if (key := name.strip().lower()) and key in condition
        }
    # Not Arrow's reader, which lets a quote that is never closed swallow the rows after it.
    reader = csv.reader(chain(first[skipped + 1 :], text), delimiter=separator, strict=True)
    parts = (pa.array(rows, _ROW) for rows in iter(lambda: list(islice(reader, _ROWS_AT_ONCE)), []))
    try:
        for group in in_groups(parts, lambda rows: rows.nbytes, 2 * size):
            rows = pa.concat_arrays(group)
            if unreadable and trues(bad := pc.match_substring(_joined(rows), UNREADABLE)):
                yield skipping(trues(bad), unreadable[0], ENCODING_CURE, settings)
                rows = rows.filter(pc.invert(bad))
            full = pc.equal(pc.list_value_length(rows), len(names))
            others = _joined(rows.filter(pc.invert(full)))
            if len(ragged := others.filter(pc.not_equal(pc.utf8_trim(others, _BLANK), ""))):
                row = ragged[0].as_py()[:80]
                example = f"Cannot read {source} as CSV: the row {row!r} does not have {len(names)} fields"
                yield skipping(len(ragged), example, "Correct it", settings)
            rows = rows.filter(full)
            yield batch_of(
                {role: _column(rows, names, name, role, source) for role, name in chosen.items()}, metadata
            )
    except csv.Error as error:
        raise InputError(
            f"{source} has a field that starts with a quote and does not end with one, at or before line "
            f"{skipped + 1 + reader.line_num:,} ({error}). Put such fields in quotes and double the "
            "quotes inside, or use JSON Lines."
        ) from error


def _joined(rows: pa.Array) -> pa.Array:
    return pc.binary_join(rows, pa.scalar(",", pa.large_string()))


def _column(rows: pa.Array, names: list[str], name: str, role: str, source: str) -> pa.Array:
    values = pc.list_element(rows, names.index(name))
    # Ids keep their spaces, unless the header shows that the file has them around its separators.
    if role == "weight" or name != name.strip(" "):
        values = pc.utf8_trim(values, " ")
    if role != "weight":
        return values
    try:
        return pc.if_else(pc.equal(values, ""), None, values).cast(pa.float64())
    except pa.ArrowInvalid as error:
        raise InputError(
            f"The column {name!r} of {source} must hold numbers such as 1.5 ({str(error)[:120]}). Correct it."
        ) from error


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=separator))


def _csv_header(
    lines: list[str], source: str, settings: Settings
) -> tuple[int, str, list[str], dict[str, str]]:
    headers = []
    for number, line in enumerate(lines):
        if line.strip(_BLANK):
            options = {separator: _cells(line, separator) for separator in ",\t;|"}
            headers.append((number, *max(options.items(), key=lambda option: len(option[1]))))
    if not headers:
        raise InputError(f"{source} is empty. A CSV file needs a header line; leave it out.")
    # A lone column of any name may be a title, or a row.
    if not (settings.kind.is_ready_pairs or settings.input.column or settings.input.is_event_log):
        settings = Settings.of(column="text", weight_column=settings.input.weight_column)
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
