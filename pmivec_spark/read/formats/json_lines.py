"""JSON Lines: the columns that play the roles, from a file with an object on each line.

Arrow reads a block of lines at once. A block that it refuses is read again line by line, which is slower,
but names the faulty lines and accepts harmless differences, such as ids that are both 7 and "7".
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from pmivec_spark.arrays import batch_of, string_bytes
from pmivec_spark.config import InputSettings, Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read import columns
from pmivec_spark.read.columns import Roles
from pmivec_spark.read.formats.lines import InputFile, Lines
from pmivec_spark.read.leaves import Leaf, schema_of
from pmivec_spark.read.notices import skip_or_refuse

# A column that is not called `text` is taken for the text only if it is the only one in this many rows.
_ROWS_FOR_A_GUESS = 1000
_ID_ROLES = ("item", "a", "b")


class BadLine(NamedTuple):
    place: int  # in its block of lines
    reason: str

    @classmethod
    def of(cls, place: int, error: ValueError) -> "BadLine":
        return cls(place, error.msg if isinstance(error, json.JSONDecodeError) else str(error))


class _MissingColumnError(Exception):
    """No line of a block has a value for one of the roles. Other blocks may have, so it is no refusal yet."""


def parse_roles(file: InputFile, settings: Settings) -> Iterator[pa.RecordBatch]:
    for lines in file.read_lines(settings.input.encoding):
        yield from lines.report_unreadable(settings.input)
        yield from parse_lines(lines, settings)


def parse_lines(lines: Lines, settings: Settings) -> Iterator[pa.RecordBatch]:
    """Parse one block. A row that lacks a column has a null. If all do, the batch carries a complaint."""
    if settings.input.is_event_log:
        rows, bad_lines = _parse_filled_lines(lines, settings)
    else:
        rows, bad_lines = parse_block(lines, settings)
    yield from report_bad_lines(bad_lines, lines, settings.input)
    yield rows


def _parse_filled_lines(lines: Lines, settings: Settings) -> tuple[pa.RecordBatch, list[BadLine]]:
    """A blank line may be an empty text, but it is no event."""
    places = pc.indices_nonzero(pc.not_equal(trim(lines.rows), ""))
    if len(places) in (0, len(lines.rows)):
        return parse_block(lines, settings)
    rows, bad_lines = parse_block(lines._replace(rows=lines.rows.take(places)), settings)
    return rows, [bad_line._replace(place=places[bad_line.place].as_py()) for bad_line in bad_lines]


def report_bad_lines(
    bad_lines: list[BadLine], lines: Lines, reading: InputSettings
) -> Iterator[pa.RecordBatch]:
    """Refuse any bad lines or, with --skip-bad-rows, give a notice of them."""
    if bad_lines:
        first = bad_lines[0]
        example = f"{lines.describe(first.place)} is not JSON Lines of one shape ({first.reason})"
        yield skip_or_refuse(
            len(bad_lines), example, "Make each line one object, with the same types", reading
        )


def parse_block(lines: Lines, settings: Settings) -> tuple[pa.RecordBatch, list[BadLine]]:
    """The roles of the good lines, and the lines that are no object or have a role of the wrong type."""
    trimmed = trim(lines.rows)
    objects = pc.if_else(pc.equal(trimmed, ""), pa.scalar("{}", pa.large_string()), trimmed)
    try:
        leaves = _find_leaves(objects, lines.source, settings)
    except _MissingColumnError as missing:
        rows, bad_lines = _parse_each_line(objects, lines, {})
        return _null_rows(len(rows), settings, complaint=str(missing)), bad_lines

    if not lines.has_unreadable:
        table = read_with_arrow(objects, schema_of(leaves.values()))
        if table is not None:
            [batch] = table.combine_chunks().to_batches()
            by_role = {role: leaf.take_from(batch) for role, leaf in leaves.items()}
            return columns.conform(by_role, lines.source), []

    rows, bad_lines = _parse_each_line(objects, lines, leaves)
    by_role = {
        role: pa.array([row[place] for row in rows], _widest_type(role, leaf))
        for place, (role, leaf) in enumerate(leaves.items())
    }
    return batch_of(by_role), bad_lines


def trim(lines: pa.Array) -> pa.Array:
    """Files that were joined end to end may have a byte order mark on any line."""
    return pc.utf8_trim(lines, " \t\r\n\ufeff")


def read_with_arrow(objects: pa.Array, schema: pa.Schema | None = None) -> pa.Table | None:
    """Read the columns of `schema`, or infer them all. The result is None if Arrow cannot read every line."""
    _, data = string_bytes(objects)
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    other_fields = "infer" if schema is None else "ignore"
    parsing = pyarrow.json.ParseOptions(schema, unexpected_field_behavior=other_fields)
    try:
        table = pyarrow.json.read_json(pa.BufferReader(data), reading, parsing)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    # Arrow pays no heed to line ends, so it would accept two objects on one line.
    return table if len(table) == len(objects) else None


def parse_line(line: str) -> Any:
    """Raises ValueError for anything that is not JSON."""
    try:
        return json.loads(line)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def require_object(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("it is not an object")
    return value


def is_missing(value: Any) -> bool:
    """Whether a value is null, or the NaN that pandas writes in place of null."""
    return value is None or value != value


def without_surrogates(text: str) -> str:
    """Replace half an emoji, as a tweet that was cut short has, since UTF-8 cannot hold it."""
    return text.encode(errors="replace").decode()


def list_columns(file: InputFile, reading: InputSettings) -> list[str]:
    """The dotted names in the first block of lines. A file that is not JSON has none."""
    names: dict[str, None] = {}
    first_block = next(file.read_lines(reading.encoding), None)
    for line in trim(first_block.rows).to_pylist() if first_block else []:
        with suppress(ValueError):
            for sample in _sample_values(require_object(parse_line(line))):
                names[".".join(sample.path)] = None
    return list(names)


def _find_leaves(objects: pa.Array, source: str, settings: Settings) -> dict[str, Leaf]:
    """Find each role's column and type, from the first lines that show them."""
    samples: dict[str, _Sample] = {}
    roles: Roles = {}
    complaint = f"{source} has no columns."
    for lines_seen, line in enumerate(objects, 1):
        known_count = len(samples)
        _add_samples(samples, line.as_py())
        if len(samples) > known_count:
            try:
                roles = columns.choose(list(samples), settings, source)
            except InputError as error:
                roles = {}
                complaint = str(error)
        # A column that is taken for being the only one may not stay so, since a row can leave out its text.
        is_guess = not settings.input.column and roles.get("value", "text").lower() != "text"
        is_sure = not is_guess or lines_seen >= _ROWS_FOR_A_GUESS
        if roles and is_sure and all(samples[name].value is not None for name in roles.values()):
            break

    if not roles:
        raise _MissingColumnError(complaint)
    if any(samples[name].value is None for role, name in roles.items() if role != "label"):
        _refuse_array_of_objects(samples, roles, source)
        raise _MissingColumnError(f"{source} has only nulls in {', '.join(roles.values())}.")
    return {role: _leaf_of(role, samples[name], source) for role, name in roles.items()}


def _refuse_array_of_objects(names: Iterable[str], roles: Roles, source: str) -> None:
    """An array that is empty in one row looks like a column of nulls, though others have objects in it."""
    for name in roles.values():
        fields = [other for other in names if other.startswith(f"{name}.")]
        if fields:
            raise InputError(
                f"The column {name!r} of {source} holds objects. Name a field, such as {fields[0]}."
            )


class _Sample(NamedTuple):
    """A field's place in an object, and a value that shows its type. It is None until one does."""

    path: tuple[str, ...]
    value: Any
    # As in a `Leaf`, the names at these places of the path are arrays of objects.
    array_places: tuple[int, ...]


def _add_samples(samples: dict[str, _Sample], line: str) -> None:
    with suppress(ValueError):  # A bad line is reported when the block is parsed.
        for sample in _sample_values(require_object(parse_line(line))):
            name = ".".join(sample.path)
            if name not in samples or samples[name].value is None:
                samples[name] = sample


def _sample_values(
    row: dict[str, Any], parent: tuple[str, ...] = (), array_places: tuple[int, ...] = ()
) -> Iterator[_Sample]:
    for name, value in row.items():
        path = (*parent, name)
        if isinstance(value, dict):
            yield from _sample_values(value, path, array_places)
        elif isinstance(value, list):
            elements = [element for element in value if not is_missing(element)]
            objects = [element for element in elements if isinstance(element, dict)]
            for inner_row in objects:
                yield from _sample_values(inner_row, path, (*array_places, len(parent)))
            if not objects:
                yield _Sample(path, elements[:1] or None, array_places)
        else:
            yield _Sample(path, None if is_missing(value) else value, array_places)


def _leaf_of(role: str, sample: _Sample, source: str) -> Leaf:
    column_type = pa.string() if sample.value is None else pa.infer_type([sample.value])
    leaf = Leaf(sample.path, column_type, sample.array_places)
    columns.check_type(role, ".".join(sample.path), leaf.type, source)
    return leaf._replace(field_type=pa.float64()) if role == "weight" else leaf


def _parse_each_line(
    objects: pa.Array, lines: Lines, leaves: dict[str, Leaf]
) -> tuple[list[list[Any]], list[BadLine]]:
    """Each good line's values in the order of `leaves`, and the bad lines. Unreadable ones are in neither."""
    unreadable = set(lines.unreadable_places().tolist())
    rows = []
    bad_lines = []
    for place, line in enumerate(objects.to_pylist()):
        if place in unreadable:
            continue
        try:
            row = require_object(parse_line(line))
            rows.append([_role_value(row, role, leaf) for role, leaf in leaves.items()])
        except ValueError as error:
            bad_lines.append(BadLine.of(place, error))
    return rows, bad_lines


def _role_value(row: dict[str, Any], role: str, leaf: Leaf) -> Any:
    """The row's value for a role, in the role's `_widest_type`. Raises ValueError if it does not fit."""
    value = _value_at(row, leaf.path)
    if leaf.array_places and not (is_missing(value) or isinstance(value, list)):
        # A converter from XML writes an array of one object as that object.
        value = [value]
    if is_missing(value):
        return None

    if role == "weight":
        if type(value) in (int, float):
            return float(value)
    elif pa.types.is_list(leaf.type):
        if isinstance(value, list):
            return [None if is_missing(token) else _as_text(token, is_id=True) for token in value]
    elif isinstance(value, str) or (role != "value" and not isinstance(value, list)):
        return _as_text(value, is_id=role in _ID_ROLES)
    raise ValueError(f"{'.'.join(leaf.path)} is {str(value)[:30]}")


def _value_at(value: Any, path: tuple[str, ...]) -> Any:
    """The field at this path. Within an array of objects, it is the list of all their values for it."""
    if not path:
        return value
    if isinstance(value, dict):
        return _value_at(value.get(path[0]), path[1:])
    if not isinstance(value, list):
        return None
    values = []
    for element in value:
        inner = _value_at(element, path)
        values += inner if isinstance(inner, list) else [inner]
    return values


def _as_text(value: Any, is_id: bool) -> str:
    if isinstance(value, str):
        return without_surrogates(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, list | dict) or (is_id and type(value) is not int):
        raise ValueError(f"{str(value)[:30]} is no string or whole number")
    return str(value).lower()


def _widest_type(role: str, leaf: Leaf) -> pa.DataType:
    if role == "weight":
        return pa.float64()
    return pa.large_list(pa.large_string()) if pa.types.is_list(leaf.type) else pa.large_string()


def _null_rows(count: int, settings: Settings, complaint: str) -> pa.RecordBatch:
    """Rows that will be counted as empty. Their weight is 1, so that they are not blamed on their weights."""
    by_role = {
        role: pa.repeat(1.0, count) if role == "weight" else pa.nulls(count, pa.large_string())
        for role in columns.wanted_roles([], settings)
    }
    return batch_of(by_role, metadata={"complaint": complaint})
