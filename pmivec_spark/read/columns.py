"""Which columns of a table we read, and the types that they must have."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import batch_of, offsets_of, trues
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError, did_you_mean

_FLAGS = {"weight": "--weight-column", "group": "--group-by", "order": "--order-by", "label": "--label"}


class Leaf(NamedTuple):
    """A column, or a field of a struct at any depth."""

    path: tuple[str, ...]
    kind: pa.DataType

    def of(self, table: Any) -> Any:
        column = table[self.path[0]]
        return pc.struct_field(column, list(self.path[1:])) if self.path[1:] else column


def leaves(fields: Iterable[pa.Field], path: tuple[str, ...] = ()) -> dict[str, Leaf]:
    """By their paths with dots, as in doc.body."""
    found: dict[str, Leaf] = {}
    for field in fields:
        own = (*path, field.name)
        found |= (
            leaves(field.type, own)
            if pa.types.is_struct(field.type)
            else {".".join(own): Leaf(own, field.type)}
        )
    return found


def nested(wanted: Iterable[Leaf]) -> pa.Schema:
    groups: dict[str, list[Leaf]] = {}
    for path, kind in wanted:
        groups.setdefault(path[0], []).append(Leaf(path[1:], kind))
    return pa.schema(
        (name, pa.struct(list(nested(own))) if own[0].path else own[0].kind) for name, own in groups.items()
    )


def choose(names: Sequence[str], settings: Settings, source: str) -> dict[str, str]:
    """The column for each role: `value` and perhaps `weight`; `a`, `b` and `weight`; or an event's roles."""
    if settings.kind.is_ready_pairs:
        wanted = {"a": "a", "b": "b", "weight": "count"}
    elif settings.input.is_event_log:
        wanted = event_roles(settings)
    else:
        wanted = {"weight": settings.input.weight_column} if settings.input.weight_column else {}
        others = [name for name in names if name.lower() != (settings.input.weight_column or "").lower()]
        wanted = {"value": settings.input.column or (others[0] if len(others) == 1 else "text"), **wanted}
    return find_again(wanted, names, settings, source)


def event_roles(settings: Settings) -> dict[str, str]:
    timed = not settings.kind.is_unordered or settings.input.gap or settings.split.hold_out_after
    roles = {
        "item": settings.input.column or "item",
        **{f"group{place}": name for place, name in enumerate(settings.input.group_columns)},
        "order": settings.input.order_by if timed else None,
        "label": settings.input.label,
    }
    return {role: name for role, name in roles.items() if name is not None}


def find_again(
    chosen: dict[str, str], names: Sequence[str], settings: Settings, source: str
) -> dict[str, str]:
    """The columns that were chosen in one file, as another spells them."""
    return {role: _spelled(role, name, names, settings, source) for role, name in chosen.items()}


def _spelled(role: str, wanted: str, names: Sequence[str], settings: Settings, source: str) -> str:
    matches = [n for n in names if n == wanted] or [n for n in names if n.strip().lower() == wanted.lower()]
    if len(matches) > 1:
        raise InputError(f"{source} has more than one column named {wanted!r}. Rename all but one.")
    if not matches:
        listed = ", ".join(repr(name[:40]) for name in names[:20]) or "none"
        cure = f"Name one with {_FLAGS.get(role.rstrip('0123456789'), '--column')}."
        if settings.kind.is_ready_pairs:
            cure = "Pair counts need the columns a, b and count."
        elif role == "value" and not (settings.input.column or settings.kind.has_items):
            cure += " For a row an event, add --group-by; for an edge list, see --pairs."
        raise InputError(
            f"{source} has no column {wanted!r}; it has {listed}.{did_you_mean(wanted, names) or ' ' + cure}"
        )
    return matches[0]


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _is_id(kind: pa.DataType) -> bool:
    return _is_text(kind) or _is_number(kind)


def as_ids(column: pa.Array, source: str, whole: bool = True) -> pa.Array:
    """Whole numbers that were stored as floats or decimals, as the integers that they were."""
    if pa.types.is_decimal(column.type):
        return pc.replace_substring_regex(column.cast(pa.large_string()), r"\.0*$|E-\d+$", "")
    if not pa.types.is_floating(column.type):
        return column
    exact, column = 2 ** (53 if column.type == pa.float64() else 24), column.cast(pa.float64())
    column = pc.if_else(pc.is_nan(column), None, column)
    broken = pc.not_equal(pc.floor(column), column)
    wrong = column.filter(pc.or_(pc.greater_equal(pc.abs(column), float(exact)), pc.and_(broken, whole)))
    if len(wrong):
        why = "too large for a float to hold exactly" if abs(wrong[0].as_py()) >= exact else "no whole number"
        raise InputError(
            f"{source} has the id {wrong[0].as_py()}, which is {why}. Store ids as strings or integers."
        )
    if not trues(broken):
        return column.cast(pa.int64())
    return pc.if_else(broken, column.cast(pa.string()), pc.floor(column).cast(pa.int64()).cast(pa.string()))


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Parquet stores dictionaries, views and lists of one size as plain values, and so Spark sees them."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if re.match(r"(large_|fixed_size_)?list", str(kind)):
        return pa.large_list(plain_type(kind.value_type))
    return pa.large_string() if _is_text(kind) or str(kind) == "string_view" else kind


def plain(column: pa.Array) -> pa.Array:
    if not pa.types.is_large_list(kind := plain_type(column.type)):
        return column.cast(kind)
    offsets = offsets_of(pc.list_value_length(column).fill_null(0).to_numpy())
    return pa.LargeListArray.from_arrays(offsets, plain(column.flatten()))


def check_type(role: str, name: str, kind: pa.DataType, source: str) -> None:
    kind, shown = plain_type(kind), kind
    if role == "weight":
        valid, wanted = _is_number(kind), "numbers"
    elif role == "order" or role.startswith("group"):
        dated = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
        valid = _is_id(kind) or dated or (role != "order" and pa.types.is_boolean(kind))
        wanted = "strings, numbers or times"
    elif role == "value":
        is_list = pa.types.is_large_list(kind)
        valid, wanted = (
            _is_id(kind.value_type) if is_list else _is_text(kind),
            "text, or arrays of strings or integers",
        )
    else:
        valid, wanted = _is_id(kind), "strings or integers"
    if not valid:
        cure = f"Cast it, or choose a column of {wanted}."
        if role == "value" and _is_number(kind):
            cure += " If each row is an event with one id, add --group-by."
        elif role == "item" and pa.types.is_large_list(kind):
            cure = "Its rows are groups already, so leave out --group-by."
        raise InputError(f"The column {name!r} of {source} has the type {shown}. {cure}")


def conform(columns: dict[str, pa.Array], source: str) -> pa.RecordBatch:
    """Columns by role, with checked text and 64-bit offsets."""
    for role, column in columns.items():
        try:
            column.validate(full=True)  # Spark hands over whatever bytes it read
        except pa.ArrowInvalid as error:
            raise not_utf8(source) from error
        if _is_text(column.type):
            columns[role] = column.cast(pa.large_string())
        elif role in ("a", "b"):
            columns[role] = as_ids(column, source)
        elif role == "value" and (items := column.flatten()) is not (ids := as_ids(items, source)):
            lengths = pc.list_value_length(column).fill_null(0).to_numpy()
            columns[role] = pa.LargeListArray.from_arrays(offsets_of(lengths), ids)
    return batch_of(columns)


def not_utf8(source: str) -> InputError:
    return InputError(f"{source} has bytes that are not UTF-8. Save it as UTF-8, or leave it out.")
