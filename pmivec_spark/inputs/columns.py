"""Which columns of a table we read, and the types that they must have."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ..config import Settings
from ..errors import InputError, did_you_mean
from ..kernels.arrays import batch_of, offsets_of


def choose(names: Sequence[str], settings: Settings, source: str) -> dict[str, str]:
    """The column for each role: `value` and perhaps `weight`; or `a`, `b` and `weight`."""
    if settings.pairs:
        wanted = {"a": "a", "b": "b", "weight": "count"}
    else:
        wanted = {"weight": settings.weight_column} if settings.weight_column else {}
        others = [name for name in names if name.lower() != (settings.weight_column or "").lower()]
        wanted = {"value": settings.column or (others[0] if len(others) == 1 else "text"), **wanted}
    return {role: _spelled(name, names, settings, source) for role, name in wanted.items()}


def find_again(
    chosen: dict[str, str], names: Sequence[str], settings: Settings, source: str
) -> dict[str, str]:
    """The columns that were chosen in one file, as another spells them."""
    return {role: _spelled(name, names, settings, source) for role, name in chosen.items()}


def _spelled(wanted: str, names: Sequence[str], settings: Settings, source: str) -> str:
    matches = [n for n in names if n == wanted] or [n for n in names if n.strip().lower() == wanted.lower()]
    if len(matches) > 1:
        raise InputError(f"{source} has more than one column named {wanted!r}. Rename all but one.")
    if not matches:
        listed = ", ".join(repr(name[:40]) for name in names[:20]) or "none"
        cure = "Pair counts need the columns a, b and count." if settings.pairs else "Name one with --column."
        if wanted == settings.weight_column:
            cure = "Name one with --weight-column."
        raise InputError(
            f"{source} has no column {wanted!r}; it has {listed}.{did_you_mean(wanted, names) or ' ' + cure}"
        )
    return matches[0]


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _is_id(kind: pa.DataType) -> bool:
    return _is_text(kind) or pa.types.is_integer(kind)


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
        valid = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        wanted = "numbers"
    elif role == "value":
        is_list = pa.types.is_large_list(kind)
        valid, wanted = (
            _is_id(kind.value_type) if is_list else _is_text(kind),
            "text, or arrays of strings or integers",
        )
    else:
        valid, wanted = _is_id(kind), "strings or integers"
    if not valid:
        raise InputError(
            f"The column {name!r} of {source} has the type {shown}. Cast it, or choose a column of {wanted}."
        )


def conform(columns: dict[str, pa.Array], source: str) -> pa.RecordBatch:
    """Columns by role, with checked text and 64-bit offsets."""
    for role, column in columns.items():
        try:
            column.validate(full=True)  # Spark hands over whatever bytes it read
        except pa.ArrowInvalid as error:
            raise not_utf8(source) from error
        if _is_text(column.type):
            columns[role] = column.cast(pa.large_string())
    return batch_of(columns)


def not_utf8(source: str) -> InputError:
    return InputError(
        f"{source} has bytes that are not UTF-8. Convert it (with iconv, say), or leave it out."
    )
