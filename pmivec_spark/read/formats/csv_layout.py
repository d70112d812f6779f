"""How a CSV file is laid out: its separator, the names of its columns, and where its rows begin.

The first lines show that, unless --separator or --column-names says it. The header is the first line that
has a column for each role, and only titles may stand above it.
"""

import csv
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pmivec_spark.arrays import strings
from pmivec_spark.config import InputSettings, Settings, names_in_list, separator_name, separator_text
from pmivec_spark.errors import InputError
from pmivec_spark.read import columns, row_shapes
from pmivec_spark.read.columns import Roles

HEADER_WITHIN_LINES = 20
BLANK = " \t,;|\n"  # A line of only these characters is no row.
# Hive writes the control character \x01 between fields, and MovieLens two colons.
_SEPARATORS = (",", "\t", ";", "|", "::", "\x01")
_LONGEST_HEADER = 100_000
# Python's `csv` module cuts at one character, so this control character stands in for a longer separator.
STAND_IN = "\x1f"


class Dialect(NamedTuple):
    """How a line is cut into fields."""

    separator: str
    unquoted: bool = False

    @property
    def uses_stand_in(self) -> bool:
        return len(self.separator) > 1

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        """A `csv.reader`. If it `uses_stand_in`, a quoted field has that in place of the separator."""
        delimiter = self.separator
        if self.uses_stand_in:
            delimiter = STAND_IN
            lines = (line.replace(self.separator, STAND_IN) for line in lines)
        is_spaced = self.separator == " "
        if is_spaced:
            lines = (line.strip(" \n") + "\n" for line in lines)
        quoting: Any = csv.QUOTE_NONE if self.unquoted else csv.QUOTE_MINIMAL
        return csv.reader(
            lines, delimiter=delimiter, quoting=quoting, skipinitialspace=is_spaced, strict=strict
        )

    def fields_of(self, line: str) -> list[str]:
        return next(self.reader([line[:_LONGEST_HEADER]], strict=False))


class Header(NamedTuple):
    # This is the number of lines above the first row, with the header's own if the file has one.
    line_count: int
    dialect: Dialect
    names: list[str]


def find_header(lines: list[str], source: str, settings: Settings) -> tuple[Header, Roles]:
    """`lines` are the file's first. A file that has a header is read by it, even with --column-names."""
    headers = list(possible_headers(lines, settings.input))
    if not headers:
        raise InputError(f"{source} is empty. A CSV file needs a header line; leave it out.")
    # Other formats take a lone column of any name for the text. Here it might be a title, or a row.
    wanted = settings
    if not (settings.kind.is_ready_pairs or settings.input.column or settings.input.is_event_log):
        wanted = Settings.of(column="text", weight_column=settings.input.weight_column)

    complaints = []
    for title_count, header in enumerate(headers):
        if not _may_follow(header, lines[: header.line_count - 1], title_count):
            continue
        try:
            return header, columns.choose(header.names, wanted, source)
        except InputError as error:
            complaints.append(error)

    if settings.input.column_names:
        header = _given_header(headers[0], source, settings.input)
        return header, columns.choose(header.names, wanted, source)
    raise InputError(_explain_missing_header(str(complaints[0]), headers[0], lines, source, settings))


def possible_headers(lines: list[str], reading: InputSettings) -> Iterator[Header]:
    """Each line that is not blank, as if it were the header."""
    for number, line in enumerate(lines, 1):
        if line.strip(BLANK):
            dialect = _dialect_of(line, reading)
            yield Header(number, dialect, dialect.fields_of(line))


def _dialect_of(line: str, reading: InputSettings) -> Dialect:
    """The user's separator if the line has it, since a model's may be inherited by files of another kind.

    Otherwise it is the separator that gives as many fields as --column-names has, or else the most.
    """
    separators = list(_SEPARATORS)
    if reading.separator:
        separators.insert(0, separator_text(reading.separator))
        if separators[0] in line:
            return Dialect(separators[0], reading.unquoted)
    dialects = [Dialect(separator, reading.unquoted) for separator in separators]
    widths = [len(dialect.fields_of(line)) for dialect in dialects]
    named_width = len(names_in_list(reading.column_names))
    is_named_width_possible = named_width > 1 and named_width in widths
    return dialects[widths.index(named_width if is_named_width_possible else max(widths))]


def _may_follow(header: Header, lines_above: list[str], title_count: int) -> bool:
    """Whether the lines above can be titles, which are narrower than their table.

    Nothing is narrower than a single column, so that may have only one title.
    """
    if len(header.names) == 1:
        return title_count <= 1
    for line in lines_above:
        filled_fields = [field for field in header.dialect.fields_of(line) if field]
        if len(filled_fields) >= len(header.names):
            return False
    return True


def _given_header(first_row: Header, source: str, reading: InputSettings) -> Header:
    """The header that --column-names gives to a file whose first line is a row."""
    names = names_in_list(reading.column_names)
    if len(names) != len(first_row.names):
        raise InputError(
            f"--column-names has {len(names)} names, and the first line of {source} has "
            f"{len(first_row.names)} fields: {_listed(first_row.names)}. "
            "Give a name to each field, or say what parts them with --separator, such as --separator space."
        )
    return Header(first_row.line_count - 1, first_row.dialect, names)


def _explain_missing_header(
    complaint: str, first_row: Header, lines: list[str], source: str, settings: Settings
) -> str:
    """Say how to read the file, by what its first lines look like."""
    events = row_shapes.find_events(strings(lines))
    if events and not events.has_header:
        return f"{source} has no header, and its rows look like events. {events.advice(settings)}"
    if events and settings.kind.has_items and not settings.names_columns:
        return f"{complaint} Its rows look like events, so add --group-by, and --order-by or --baskets."
    if settings.kind.has_items and not settings.names_columns:
        separator = separator_name(first_row.dialect.separator)
        return (
            f"{source} has no column 'text'; its first line has {_listed(first_row.names)}. If each line is "
            f"a basket or a sequence, add --item-separator '{separator}'. If that is a header, add --column."
        )
    cure = "If that is no header, name the columns with --column-names"
    if len(first_row.names) == 1:
        cure += "; if it has several, say what parts them with --separator"
    if not settings.names_columns:
        cure += ". For plain text, add --input-format text"
    return f"{complaint} {cure}."


def _listed(fields: list[str]) -> str:
    return ", ".join(repr(field[:40]) for field in fields[:20])
