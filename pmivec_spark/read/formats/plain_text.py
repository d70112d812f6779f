"""Plain text, with a row on each line."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import batch_of, strings, trues
from pmivec_spark.config import InputSettings, Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read.columns import Roles
from pmivec_spark.read.formats.lines import InputFile, Lines
from pmivec_spark.read.formats.table_records import Layout

_LINES_CHECKED_FOR_JSON = 20
_JSON_OBJECT = r'^\{\s*"[^"]*"\s*:.*\}$'


def parse_roles(file: InputFile, settings: Settings) -> Iterator[pa.RecordBatch]:
    """A part of an endless line is a batch of one row, whose metadata tells `pieces.cut` what adjoins it."""
    for lines in file.read_lines(settings.input.encoding, may_be_endless=True):
        yield from lines.report_unreadable(settings.input)
        metadata = None
        if lines.continues or lines.ahead:
            metadata = {"continues": "1" if lines.continues else "", "ahead": lines.ahead}
        yield batch_of({"value": _readable_rows(lines, settings.input)}, metadata)


def _readable_rows(lines: Lines, reading: InputSettings) -> pa.Array:
    rows = lines.rows
    if lines.has_unreadable:
        rows = rows.take(np.delete(np.arange(len(rows)), lines.unreadable_places()))
    if not reading.input_format:
        _refuse_json(rows, lines.source)
    return rows


def _refuse_json(rows: pa.Array, source: str) -> None:
    """A file of any unknown name is taken for text, and the keys of JSON would then become words."""
    first_rows = pc.utf8_trim_whitespace(rows[:_LINES_CHECKED_FOR_JSON])
    object_count = trues(pc.match_substring_regex(first_rows, _JSON_OBJECT))
    filled_count = trues(pc.not_equal(first_rows, ""))
    if object_count and object_count >= 0.9 * filled_count:
        raise InputError(f"{source} looks like JSON Lines. Add --input-format jsonl, or --input-format text.")


def list_columns(file: InputFile, reading: InputSettings) -> list[str]:
    """Plain text has no column that a setting could name."""
    return []


class TextSurvey:
    """As a table, text always has the one column `text`, so there is nothing to find out."""

    def merge(self, other: "TextSurvey") -> None:
        pass

    def settle(self, choose_roles: Callable[[list[str]], Roles]) -> Layout:
        return Layout(pa.schema([("text", pa.string())]), {"value": "text"})


class TextRecords(NamedTuple):
    """Whole lines, without their line feeds."""

    texts: pa.Array

    @property
    def row_count(self) -> int:
        return len(self.texts)

    def survey(self) -> TextSurvey:
        return TextSurvey()

    def to_columns(self, schema: pa.Schema) -> list[pa.Array]:
        return [self.texts.cast(field.type) for field in schema]


def parse_records(
    file: InputFile, settings: Settings, every_column: bool
) -> Iterator[TextRecords | pa.RecordBatch]:
    for lines in _rejoin_endless_lines(file.read_lines(settings.input.encoding, may_be_endless=True)):
        yield from lines.report_unreadable(settings.input)
        yield TextRecords(pc.utf8_rtrim(_readable_rows(lines, settings.input), "\n"))


def _rejoin_endless_lines(blocks: Iterable[Lines]) -> Iterator[Lines]:
    """A row of a table must be whole, however long it is."""
    parts: list[Lines] = []
    for lines in blocks:
        if not (lines.continues or lines.ahead):
            yield lines
            continue
        parts.append(lines)
        if not lines.ahead:
            row = strings(["".join(part.rows[0].as_py() for part in parts)])
            has_unreadable = any(part.has_unreadable for part in parts)
            parts = []
            yield Lines(row, lines.source, lines.first_number, has_unreadable)
