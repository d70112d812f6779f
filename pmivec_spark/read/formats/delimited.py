"""CSV files, with any of the usual separators and perhaps a title above the header.

Python's `csv` module cuts the rows. Arrow's reader is faster, but it lets a quote that is never closed
swallow the rows after it without a word.
"""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import batch_of, in_groups, trues
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read import columns
from pmivec_spark.read.columns import Roles
from pmivec_spark.read.formats.lines import ENCODING_CURE, LONGEST_ROW, UNREADABLE, InputFile
from pmivec_spark.read.notices import is_notice, skip_or_refuse

_SEPARATORS = ",\t;|"
_BLANK = " \t,;|\n"  # A line of only these characters is no row.
_HEADER_WITHIN_LINES = 20
_LONGEST_HEADER = 100_000
_ROWS_AT_ONCE = 500  # Rows become Arrow arrays this often, so that few Python objects are alive at a time.
_ROW_TYPE = pa.large_list(pa.large_string())


class Header(NamedTuple):
    line_index: int
    separator: str
    names: list[str]


class CsvFile:
    """A CSV file whose header has been found: the first line that has the columns for the roles."""

    def __init__(self, file: InputFile, settings: Settings) -> None:
        csv.field_size_limit(LONGEST_ROW)
        self.source = file.name
        self._block_size = file.block_size
        self._reading = settings.input
        self._unreadable_example: str | None = None

        lines = chain.from_iterable(self._decode(file))
        first_lines = list(islice(lines, _HEADER_WITHIN_LINES))
        self.header, self.roles = _find_header(first_lines, file.name, settings)
        body = chain(first_lines[self.header.line_index + 1 :], lines)
        self._reader = csv.reader(body, delimiter=self.header.separator, strict=True)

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
            line_number = self.header.line_index + 1 + self._reader.line_num
            raise InputError(
                f"{self.source} has a field that starts with a quote and does not end with one, at or before "
                f"line {line_number:,} ({error}). Put such fields in quotes and double the quotes inside, "
                "or use JSON Lines."
            ) from error

    def _read_parts(self) -> Iterator[pa.Array]:
        while rows := list(islice(self._reader, _ROWS_AT_ONCE)):
            yield pa.array(rows, _ROW_TYPE)

    def _without_bad_rows(self, rows: pa.Array) -> Iterator[pa.RecordBatch]:
        if self._unreadable_example:
            is_unreadable = pc.match_substring(_join_fields(rows), UNREADABLE)
            if count := trues(is_unreadable):
                yield skip_or_refuse(count, self._unreadable_example, ENCODING_CURE, self._reading)
                rows = rows.filter(pc.invert(is_unreadable))

        width = len(self.header.names)
        is_complete = pc.equal(pc.list_value_length(rows), width)
        incomplete = _join_fields(rows.filter(pc.invert(is_complete)))
        ragged = incomplete.filter(pc.not_equal(pc.utf8_trim(incomplete, _BLANK), ""))
        if len(ragged):
            shown = ragged[0].as_py()[:80]
            example = f"Cannot read {self.source} as CSV: the row {shown!r} does not have {width} fields"
            yield skip_or_refuse(len(ragged), example, "Correct it", self._reading)
        yield batch_of({"fields": rows.filter(is_complete)})

    def text_column(self, batch: pa.RecordBatch, place: int) -> pa.Array:
        """Ids keep their spaces, unless the header shows that the file has them around its separators."""
        values = pc.list_element(batch["fields"], place)
        name = self.header.names[place]
        return values if name == name.strip(" ") else pc.utf8_trim(values, " ")

    def role_column(self, batch: pa.RecordBatch, role: str) -> pa.Array:
        """A weight is a number, and every other role is text."""
        name = self.roles[role]
        values = self.text_column(batch, self.header.names.index(name))
        if role != "weight":
            return values
        try:
            return empty_as_null(pc.utf8_trim(values, " ")).cast(pa.float64())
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


def list_columns(file: InputFile, encoding: str | None) -> list[str]:
    """The fields of every line that could be the header."""
    first_block = next(file.read_lines(encoding), None)
    lines = first_block.rows[:_HEADER_WITHIN_LINES].to_pylist() if first_block else []
    return [name for header in _possible_headers(lines) for name in header.names]


def empty_as_null(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(values, ""), None, values)


def _join_fields(rows: pa.Array) -> pa.Array:
    return pc.binary_join(rows, pa.scalar(",", pa.large_string()))


def _find_header(lines: list[str], source: str, settings: Settings) -> tuple[Header, Roles]:
    headers = _possible_headers(lines)
    if not headers:
        raise InputError(f"{source} is empty. A CSV file needs a header line; leave it out.")
    # Other formats take a lone column of any name for the text. Here it might be a title, or a row.
    if not (settings.kind.is_ready_pairs or settings.input.column or settings.input.is_event_log):
        settings = Settings.of(column="text", weight_column=settings.input.weight_column)

    complaints = []
    for title_count, header in enumerate(headers):
        if not _may_follow(header, lines[: header.line_index], title_count):
            continue
        try:
            return header, columns.choose(header.names, settings, source)
        except InputError as error:
            complaints.append(error)
    raise InputError(f"{complaints[0]} A file with no header needs one, or --input-format text.")


def _possible_headers(lines: list[str]) -> list[Header]:
    """Each line that is not blank, cut at the separator that gives it the most fields."""
    headers = []
    for index, line in enumerate(lines):
        if line.strip(_BLANK):
            options = (Header(index, separator, _split_fields(line, separator)) for separator in _SEPARATORS)
            headers.append(max(options, key=lambda header: len(header.names)))
    return headers


def _may_follow(header: Header, lines_above: list[str], title_count: int) -> bool:
    """Whether the lines above can be titles, which are narrower than their table.

    Nothing is narrower than a single column, so that may have only one title.
    """
    if len(header.names) == 1:
        return title_count <= 1
    for line in lines_above:
        filled_fields = [field for field in _split_fields(line, header.separator) if field]
        if len(filled_fields) >= len(header.names):
            return False
    return True


def _split_fields(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:_LONGEST_HEADER]], delimiter=separator))
