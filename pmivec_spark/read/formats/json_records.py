"""JSON Lines with every column. See `table_records.py` for the steps, and `json_types.py` for the types."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strides, strings
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read.columns import Roles
from pmivec_spark.read.formats import json_lines, json_types
from pmivec_spark.read.formats.json_lines import BadLine
from pmivec_spark.read.formats.lines import InputFile, Lines
from pmivec_spark.read.formats.table_records import Layout
from pmivec_spark.read.leaves import leaves_of

# Arrow gives every key a slot in every row. Where ids are used as keys, that grows with the square of this.
_LINES_INFERRED_AT_ONCE = 2000


@dataclass
class JsonSurvey:
    row_type: pa.DataType  # a struct with a field for each column
    filled_columns: dict[str, set[str]]  # for each file, the dotted names that are not always null

    def merge(self, other: "JsonSurvey") -> None:
        self.row_type = json_types.merge_types(self.row_type, other.row_type)
        for source, names in other.filled_columns.items():
            self.filled_columns.setdefault(source, set()).update(names)

    def settle(self, choose_roles: Callable[[list[str]], Roles]) -> Layout:
        schema = pa.schema(list(json_types.settle_type(self.row_type) or []))
        names = list(leaves_of(schema))
        roles = choose_roles(names)
        main_column = next(iter(roles.values()))
        if main_column in names:  # Otherwise it comes from the partition folders.
            self._check_every_file_has(main_column)
        return Layout(schema, roles)

    def _check_every_file_has(self, name: str) -> None:
        for source in sorted(self.filled_columns):
            if name not in self.filled_columns[source]:
                raise InputError(f"{source} has no column {name!r}, or only nulls in it. Leave it out.")


class JsonRecords(NamedTuple):
    """Objects that are known to be valid. They stay as text, since their columns' types may yet widen."""

    objects: pa.Array
    row_type: pa.DataType
    source: str

    @property
    def row_count(self) -> int:
        return len(self.objects)

    def survey(self) -> JsonSurvey:
        leaves = leaves_of(self.row_type)
        filled = {name for name, leaf in leaves.items() if not pa.types.is_null(leaf.type)}
        return JsonSurvey(self.row_type, {self.source: filled})

    def to_columns(self, schema: pa.Schema) -> list[pa.Array]:
        table = json_lines.read_with_arrow(self.objects, schema)
        if table is not None:
            return [column.combine_chunks() for column in table.columns]
        rows = [json.loads(line) for line in self.objects.to_pylist()]
        return [json_types.to_array([row.get(field.name) for row in rows], field.type) for field in schema]


def parse_records(
    file: InputFile, settings: Settings, every_column: bool
) -> Iterator[JsonRecords | pa.RecordBatch]:
    """Blank lines are no rows."""
    for lines in file.read_lines(settings.input.encoding):
        yield from lines.report_unreadable(settings.input)
        objects = json_lines.trim(lines.rows)
        is_row = pc.not_equal(objects, "").to_numpy(zero_copy_only=False).copy()
        is_row[lines.unreadable_places()] = False
        if settings.input.skip_bad_rows:
            # The same rows are dropped as without --where, so one stray value does not make a role a string.
            _, bad_lines = json_lines.parse_block(lines, settings)
            yield from json_lines.report_bad_lines(bad_lines, lines, settings.input)
            is_row[[bad_line.place for bad_line in bad_lines]] = False

        records, bad_lines = _infer_types(objects, np.flatnonzero(is_row), lines)
        yield from json_lines.report_bad_lines(bad_lines, lines, settings.input)
        if records.row_count:
            yield records


def _infer_types(objects: pa.Array, places: np.ndarray, lines: Lines) -> tuple[JsonRecords, list[BadLine]]:
    """Check the objects at these places of a block, and find the type that holds them all."""
    valid_parts = [strings([])]
    row_type = pa.struct([])
    bad_lines: list[BadLine] = []
    for span in strides(len(places), _LINES_INFERRED_AT_ONCE):
        part = objects.take(places[span])
        part_type = _infer_with_arrow(part)
        if part_type is None:
            rows = _parse_each_line(part, places[span], bad_lines)
            part = strings([json.dumps(row) for row in rows])
            part_type = json_types.infer_type(rows)
        valid_parts.append(part)
        row_type = json_types.merge_types(row_type, part_type)
    return JsonRecords(pa.concat_arrays(valid_parts), row_type, lines.source), bad_lines


def _infer_with_arrow(objects: pa.Array) -> pa.DataType | None:
    """The result is None where Arrow refuses the lines, as it does if a field has two types."""
    if not pc.all(pc.starts_with(objects, "{")).as_py():
        return None
    table = json_lines.read_with_arrow(objects)
    if table is None:
        return None
    if any(json_types.may_have_rounded(chunk) for column in table.columns for chunk in column.chunks):
        return None
    return json_types.from_arrow_inference(pa.struct(list(table.schema)))


def _parse_each_line(objects: pa.Array, places: np.ndarray, bad_lines: list[BadLine]) -> list[dict]:
    """The rows of the good lines. As in Spark, a line that is an array of objects gives a row for each."""
    rows = []
    for place, line in zip(places.tolist(), objects.to_pylist(), strict=True):
        try:
            value = json_lines.parse_line(line)
            elements = value if isinstance(value, list) else [value]
            rows += [json_lines.require_object(element) for element in elements]
        except ValueError as error:
            bad_lines.append(BadLine.of(place, error))
    return rows
