"""CSV with its other columns. See `table_records.py` for the steps.

A column is taken as numbers if all its values in all the files are numbers or spell a null, as NULL does. An
empty field is always null. The roles are never converted like that, because an id must keep its spelling.
Names match whatever their case.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import trues
from pmivec_spark.config import Settings
from pmivec_spark.read import conditions, text_dates
from pmivec_spark.read.columns import Roles
from pmivec_spark.read.formats.delimited import CsvFile, empty_as_null, missing_as_null
from pmivec_spark.read.formats.lines import InputFile
from pmivec_spark.read.formats.table_records import INTERNAL, Layout
from pmivec_spark.read.notices import is_notice

# A number with a leading zero is an id, and so is one with more digits than the type holds exactly.
_NUMBER_PATTERNS = {
    "int64": r"^(0|-?[1-9]\d{0,17})$",
    "double": r"^[-+]?(0|[1-9]\d{0,14}|(0|[1-9]\d*)?\.\d+)([eE][-+]?\d+)?$",
}
_NARROWEST_FIRST = ("int64", "double", "string")


@dataclass
class CsvSurvey:
    """Both dictionaries are keyed by a column's name in lower case."""

    spellings: dict[str, str]
    fitting_types: dict[str, set[str]]
    roles: Roles

    def merge(self, other: "CsvSurvey") -> None:
        for key, spelling in other.spellings.items():
            self.spellings.setdefault(key, spelling)
        for key, types in other.fitting_types.items():
            self.fitting_types[key] = self.fitting_types.get(key, types) & types

    def settle(self, choose_roles: Callable[[list[str]], Roles]) -> Layout:
        fields = []
        for key, spelling in self.spellings.items():
            fitting = self.fitting_types.get(key, {"string"})
            narrowest = min(fitting, key=_NARROWEST_FIRST.index)
            fields.append((spelling, pa.type_for_alias(narrowest)))
        roles = {role: self.spellings[key] for role, key in self.roles.items()}
        return Layout(pa.schema(fields), roles, dates_are_checked=True, hides_partition_columns=True)


class CsvRecords(NamedTuple):
    names: list[str]  # of all the file's columns, even those that were left out
    columns: dict[str, pa.Array]  # by name in lower case
    roles: Roles  # each role's key in `columns`

    @property
    def row_count(self) -> int:
        return len(next(iter(self.columns.values())))

    def survey(self) -> CsvSurvey:
        fitting_types = {}
        for key, column in self.columns.items():
            if key not in self.roles.values():
                fitting_types[key] = _fitting_types(missing_as_null(column.unique()))
            elif pa.types.is_floating(column.type):
                fitting_types[key] = {"double"}
        return CsvSurvey({name.lower(): name for name in self.names}, fitting_types, self.roles)

    def to_columns(self, schema: pa.Schema) -> list[pa.Array]:
        nulls = pa.nulls(self.row_count)
        return [_convert(self.columns.get(field.name.lower(), nulls), field.type) for field in schema]


def _convert(column: pa.Array, column_type: pa.DataType) -> pa.Array:
    if pa.types.is_large_string(column.type) and not pa.types.is_string(column_type):
        column = missing_as_null(column)
    return column.cast(column_type)


def _fitting_types(values: pa.Array) -> set[str]:
    types = {"string"}
    for name, pattern in _NUMBER_PATTERNS.items():
        if not trues(pc.invert(pc.match_substring_regex(values, pattern))):
            types.add(name)
    return types


def parse_records(
    file: InputFile, settings: Settings, every_column: bool
) -> Iterator[CsvRecords | pa.RecordBatch]:
    """Keep the columns that --where may name, or `every_column`.

    A filter may need as numbers the very column that a role needs as text, so the roles get internal columns
    of their own. Where every column is kept for the output, each appears once, and a role's stays text.
    """
    csv_file = CsvFile(file, settings)
    where = settings.input.where
    names = _distinct_names(csv_file.header.names)
    wanted_places = [
        place for place, name in enumerate(names) if every_column or conditions.may_name(where, name)
    ]
    if every_column:
        role_places = {role: csv_file.header.names.index(name) for role, name in csv_file.roles.items()}
        roles = {role: names[place].lower() for role, place in role_places.items()}
    else:
        roles = {role: INTERNAL + role for role in csv_file.roles}
        names += roles.values()

    for batch in csv_file.read_batches():
        if is_notice(batch):
            yield batch
            continue
        columns = {
            names[place].lower(): empty_as_null(csv_file.text_column(batch, place)) for place in wanted_places
        }
        if where:
            _check_dates(columns, where, file.name)
        columns |= {key: csv_file.role_column(batch, role) for role, key in roles.items()}
        yield CsvRecords(names, columns, roles)


def _distinct_names(header: list[str]) -> list[str]:
    """Name every column differently: by its place if it has no name, and with its place if it repeats one."""
    names: dict[str, str] = {}
    for place, field in enumerate(header):
        name = field.strip() or f"_c{place}"
        while name.lower() in names:
            name += str(place)
        names[name.lower()] = name
    return list(names.values())


def _check_dates(columns: dict[str, pa.Array], where: str, source: str) -> None:
    for name, column in columns.items():
        if text_dates.compares_as_text(where, name):
            text_dates.check_dates(column.unique(), where, name, source)
