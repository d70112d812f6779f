"""JSON Lines. Arrow reads a batch at once; one that it refuses is read by the line, to name the fault."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from pmivec_spark.arrays import batch_of, string_bytes
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read import columns
from pmivec_spark.read.columns import Leaf
from pmivec_spark.read.formats.lines import Lines, skipping

_ROWS_FOR_A_GUESS = 1000


class _MissingColumn(Exception):
    pass


def json_rows(lines: Lines, settings: Settings) -> Iterator[pa.RecordBatch]:
    """Rows that lack a column have nulls. If all of them lack it, the batch's metadata complains."""
    trimmed = pc.utf8_trim(lines.rows, " \t\r\n\ufeff")
    objects = pc.if_else(pc.equal(trimmed, ""), pa.scalar("{}", pa.large_string()), trimmed)
    complaint = None
    try:
        chosen = _columns(objects, lines.source, settings)
    except _MissingColumn as missing:
        chosen, complaint = {}, str(missing)
    with suppress(pa.ArrowInvalid):
        if chosen and not lines.has_unreadable:
            data, schema = string_bytes(objects)[1], columns.nested(chosen.values())
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
            )
            if len(table) == len(objects):
                found = {role: leaf.of(table).combine_chunks() for role, leaf in chosen.items()}
                yield columns.conform(found, lines.source)
                return
    yield from _one_by_one(objects, lines, chosen, complaint, settings)


def _one_by_one(
    objects: pa.Array, lines: Lines, chosen: dict[str, Leaf], complaint: str | None, settings: Settings
) -> Iterator[pa.RecordBatch]:
    unreadable, rows, bad = set(lines.unreadable(settings)[0].tolist()), [], []
    for place, line in enumerate(objects.to_pylist()):
        try:
            if place not in unreadable:
                row = _object(line)
                rows.append([_value(row, role, leaf, lines.source) for role, leaf in chosen.items()])
        except ValueError as error:
            bad.append((place, getattr(error, "msg", str(error))))
    if bad:
        example = f"{lines.name(bad[0][0])} is not JSON Lines of one shape ({bad[0][1]})"
        yield skipping(len(bad), example, "Make each line one object, with the same types", settings)
    if complaint:
        roles = (
            columns.event_roles(settings)
            if settings.input.is_event_log
            else ["a", "b"]
            if settings.kind.is_ready_pairs
            else ["value"]
        )
        nulls = {role: pa.nulls(len(rows), pa.large_string()) for role in roles}
        nulls |= (
            {"weight": pa.repeat(1.0, len(rows))}
            if settings.kind.is_ready_pairs or settings.input.weight_column
            else {}
        )
        yield batch_of(nulls, metadata={"complaint": complaint})
        return
    found = enumerate(chosen.items())
    yield batch_of({role: pa.array([row[k] for row in rows], _kind(role, leaf)) for k, (role, leaf) in found})


def _kind(role: str, leaf: Leaf) -> pa.DataType:
    if role == "weight":
        return pa.float64()
    return pa.large_list(pa.large_string()) if pa.types.is_list(leaf.kind) else pa.large_string()


def _object(line: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(row, dict):
        raise ValueError("it is not an object")
    return row


def _value(row: Any, role: str, leaf: Leaf, source: str) -> Any:
    for name in leaf.path:
        row = row.get(name) if isinstance(row, dict) else None
    if row is None or row != row:  # pandas writes a missing value as NaN
        return None
    if role == "weight" and type(row) in (int, float):
        return float(row)
    if role != "weight" and pa.types.is_list(leaf.kind) == isinstance(row, list):
        if isinstance(row, list):
            return [None if item is None or item != item else _text(item, True) for item in row]
        if role != "value" or isinstance(row, str):
            return _text(row, role in ("item", "a", "b"))
    raise ValueError(f"{'.'.join(leaf.path)} is {str(row)[:30]}")


def _text(value: Any, is_id: bool) -> str:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # half of an emoji, as a cut tweet has
    if isinstance(value, float) and value % 1 == 0 and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, list | dict) or (is_id and type(value) is not int):
        raise ValueError(f"{str(value)[:30]} is no string or whole number")
    return str(value).lower()


def _leaves(row: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*path, name))
        elif isinstance(value, list):
            yield (*path, name), [item for item in value if item is not None and item == item][:1] or None
        else:
            yield (*path, name), None if value != value else value


def _columns(objects: pa.Array, source: str, settings: Settings) -> dict[str, Leaf]:
    """Each column's place and type, from the first rows that show them."""
    samples: dict[str, Any] = {}
    paths: dict[str, tuple[str, ...]] = {}
    chosen: dict[str, str] = {}
    complaint = f"{source} has no columns."
    for number, line in enumerate(objects, 1):
        known = len(samples)
        with suppress(ValueError):
            for path, value in _leaves(_object(line.as_py())):
                if samples.get(name := ".".join(path)) is None:
                    samples[name], paths[name] = value, path
        if len(samples) > known:
            try:
                chosen = columns.choose(list(samples), settings, source)
            except InputError as error:
                chosen, complaint = {}, str(error)
        # A column that is taken for being the only one may not stay so: a row can leave out its text.
        guessed = not settings.input.column and chosen.get("value", "text").lower() != "text"
        sure = not guessed or number >= min(len(objects), _ROWS_FOR_A_GUESS)
        if chosen and sure and all(samples[name] is not None for name in chosen.values()):
            break
    if not chosen or any(samples[name] is None for role, name in chosen.items() if role != "label"):
        raise _MissingColumn(
            f"{source} has only nulls in {', '.join(chosen.values())}." if chosen else complaint
        )
    leaves = {}
    for role, name in chosen.items():
        kind = pa.string() if samples[name] is None else pa.infer_type([samples[name]])
        columns.check_type(role, name, kind, source)
        leaves[role] = Leaf(paths[name], pa.float64() if role == "weight" else kind)
    return leaves
