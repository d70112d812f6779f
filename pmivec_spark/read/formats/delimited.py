"""The rows of a CSV file. `csv_layout.py` finds its header and its separator.

Python's `csv` module cuts the rows. Arrow's reader is faster, but it lets a quote that is never closed
swallow the rows after it without a word.
"""

import csv
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import batch_of, in_groups, string_bytes, strings, trues
from pmivec_spark.config import InputSettings, Settings, names_in_list
from pmivec_spark.errors import InputError
from pmivec_spark.read.formats import csv_layout
from pmivec_spark.read.formats.csv_layout import BLANK, HEADER_WITHIN_LINES, STAND_IN
from pmivec_spark.read.formats.lines import ENCODING_CURE, LONGEST_ROW, UNREADABLE, InputFile
from pmivec_spark.read.notices import is_notice, skip_or_refuse
from pmivec_spark.read.nulls import NULL_SPELLINGS

_ROWS_AT_ONCE = 500  # Rows become Arrow arrays this often, so that few Python objects are alive at a time.
_ROW_TYPE = pa.large_list(pa.large_string())
_QUOTE_CURE = (
    "If the file does not quote its fields, add --unquoted. If it does, double the quotes inside them."
)


class CsvFile:
    """A CSV file whose header has been found: the first line that has the columns for the roles."""

    def __init__(self, file: InputFile, settings: Settings) -> None:
        csv.field_size_limit(LONGEST_ROW)
        self.source = file.name
        self._block_size = file.block_size
        self._reading = settings.input
        self._unreadable_example: str | None = None

        lines = chain.from_iterable(self._decode(file))
        first_lines = list(islice(lines, HEADER_WITHIN_LINES))
        self.header, self.roles = csv_layout.find_header(first_lines, file.name, settings)
        body = chain(first_lines[self.header.line_count :], lines)
        self._reader = self.header.dialect.reader(body)

    def _decode(self, file: InputFile) -> Iterator[list[str]]:
        # Lines take several times their size as Python strings, so the blocks are smaller.
        for lines in file._replace(block_size=file.block_size // 4).read_lines(self._reading.encoding):
            if lines.has_unreadable and self._unreadable_example is None:
                self._unreadable_example = lines.describe_unreadable(self._reading.encoding)
                # This refuses at once. Skipped rows are counted later, since a row may span several lines.
                skip_or_refuse(0, self._unreadable_example, ENCODING_CURE, self._reading)
            yield lines.rows.to_pylist()

    def read_batches(self) -> Iterator[pa.RecordBatch]:
        """Give notices, and batches whose column `fields` has a list as long as the header in each row."""
        try:
            for parts in in_groups(self._read_parts(), lambda rows: rows.nbytes, 2 * self._block_size):
                yield from self._without_bad_rows(pa.concat_arrays(parts))
        except csv.Error as error:
            raise InputError(
                f"{self.source} has a field that starts with a quote and does not end with one, at or before "
                f"line {self._line_number():,} ({error}). {_QUOTE_CURE}"
            ) from error

    def _read_parts(self) -> Iterator[pa.Array]:
        lines_read = 0
        while rows := list(islice(self._reader, _ROWS_AT_ONCE)):
            part = pa.array(rows, _ROW_TYPE)
            has_line_breaks = self._reader.line_num - lines_read > len(rows)
            if has_line_breaks and self.header.dialect.separator not in ",; ":
                self._refuse_swallowed_rows(part.flatten())
            lines_read = self._reader.line_num
            yield part

    def _line_number(self) -> int:
        return self.header.line_count + self._reader.line_num

    def _refuse_swallowed_rows(self, fields: pa.Array) -> None:
        """A stray quote may be closed by a later row's, as in 12". The field between them is then whole rows.

        Prose could have just as many commas as those rows, but hardly as many tabs.
        """
        dialect = self.header.dialect
        line_breaks = pc.count_substring(fields, "\n").to_numpy()
        separators = pc.count_substring(fields, STAND_IN if dialect.uses_stand_in else dialect.separator)
        separators_of_rows = line_breaks * (len(self.header.names) - 1)
        is_rows = (separators_of_rows > 0) & (separators.to_numpy() == separators_of_rows)
        if is_rows.any():
            start = fields[int(is_rows.argmax())].as_py()[:40]
            raise InputError(
                f"{self.source} has a field that starts with a quote and swallows the rows after it, at or "
                f"before line {self._line_number():,}: {start!r}. {_QUOTE_CURE}"
            )

    def _without_bad_rows(self, rows: pa.Array) -> Iterator[pa.RecordBatch]:
        if self._unreadable_example:
            is_unreadable = pc.match_substring(_join_fields(rows), UNREADABLE)
            if count := trues(is_unreadable):
                yield skip_or_refuse(count, self._unreadable_example, ENCODING_CURE, self._reading)
                rows = rows.filter(pc.invert(is_unreadable))

        width = len(self.header.names)
        if width > 1:
            rows = _without_empty_rows(rows)
        is_complete = pc.equal(pc.list_value_length(rows), width)
        incomplete = _join_fields(rows.filter(pc.invert(is_complete)))
        ragged = incomplete.filter(pc.not_equal(pc.utf8_trim(incomplete, BLANK), ""))
        if len(ragged):
            shown = ragged[0].as_py()[:80]
            example = f"Cannot read {self.source} as CSV: the row {shown!r} does not have {width} fields"
            yield skip_or_refuse(len(ragged), example, "Correct it", self._reading)
        yield batch_of({"fields": rows.filter(is_complete)})

    def text_column(self, batch: pa.RecordBatch, place: int) -> pa.Array:
        """Ids keep their spaces, unless the header shows that the file has them around its separators."""
        values = pc.list_element(batch["fields"], place)
        if self.header.dialect.uses_stand_in:
            values = pc.replace_substring(values, STAND_IN, self.header.dialect.separator)
        name = self.header.names[place]
        return values if name == name.strip(" ") else pc.utf8_trim(values, " ")

    def role_column(self, batch: pa.RecordBatch, role: str) -> pa.Array:
        """A weight is a number, and every other role is text."""
        name = self.roles[role]
        values = self.text_column(batch, self.header.names.index(name))
        if role != "weight":
            return values
        try:
            return missing_as_null(pc.utf8_trim(values, " ")).cast(pa.float64())
        except pa.ArrowInvalid as error:
            raise InputError(
                f"The column {name!r} of {self.source} must hold numbers such as 1.5 ({str(error)[:120]}). "
                "Correct it."
            ) from error


def parse_roles(file: InputFile, settings: Settings) -> Iterator[pa.RecordBatch]:
    csv_file = CsvFile(file, settings)
    for batch in csv_file.read_batches():
        if is_notice(batch):
            yield batch
        else:
            yield batch_of({role: csv_file.role_column(batch, role) for role in csv_file.roles})


def list_columns(file: InputFile, reading: InputSettings) -> list[str]:
    """The fields of every line that could be the header, and any names that the user gave."""
    first_block = next(file.read_lines(reading.encoding), None)
    lines = first_block.rows[:HEADER_WITHIN_LINES].to_pylist() if first_block else []
    names = [name for header in csv_layout.possible_headers(lines, reading) for name in header.names]
    return names + names_in_list(reading.column_names)


def empty_as_null(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(values, ""), None, values)


def missing_as_null(values: pa.Array) -> pa.Array:
    """Make a null of an empty field, and of one such as NULL or NA. This is for a column of numbers."""
    return pc.if_else(pc.is_in(values, strings(["", *NULL_SPELLINGS])), None, values)


def _without_empty_rows(rows: pa.Array) -> pa.Array:
    """A spreadsheet saves an empty row as bare separators."""
    field_offsets, _ = string_bytes(rows.values)
    is_filled = np.diff(field_offsets[rows.offsets.to_numpy()]) > 0
    return rows if is_filled.all() else rows.filter(pa.array(is_filled))


def _join_fields(rows: pa.Array) -> pa.Array:
    return pc.binary_join(rows, pa.scalar(",", pa.large_string()))
