"""The types of JSON values in a table. They follow Spark's own inference, which is what users of SQL expect.

true, false           boolean
1, 2                  int64, or a decimal if a number is too large for that
1, 2.5                float64
objects, arrays       structs with their fields in alphabetical order, and lists
any other mixture     string, in which a value that is not a string is its JSON text, without spaces
only nulls            string
"""

import json
from collections import defaultdict
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.read.formats.json_lines import is_missing, without_surrogates

_INT64_LIMIT = 2**63
_INT64_DIGITS = 20  # Spark's width for a decimal that must also hold any int64
_MOST_DECIMAL_DIGITS = 38


def infer_type(values: list[Any]) -> pa.DataType:
    """The narrowest type that holds all these parsed values. It is the null type if they show none."""
    values = [value for value in values if value is not None]
    classes = set(map(type, values))
    if not classes:
        return pa.null()
    if classes == {dict}:
        values_of_field = defaultdict(list)
        for row in values:
            for name, value in row.items():
                values_of_field[name].append(value)
        return pa.struct([(name, infer_type(column)) for name, column in values_of_field.items()])
    if classes == {list}:
        return pa.list_(infer_type([element for elements in values for element in elements]))
    if classes == {bool}:
        return pa.bool_()
    if classes == {int}:
        return _integer_type(min(values), max(values))
    return pa.float64() if classes <= {int, float} else pa.string()


def _integer_type(lowest: int, highest: int) -> pa.DataType:
    if lowest >= -_INT64_LIMIT and highest < _INT64_LIMIT:
        return pa.int64()
    digits = len(str(max(-lowest, highest)))
    return pa.decimal128(max(digits, _INT64_DIGITS)) if digits <= _MOST_DECIMAL_DIGITS else pa.float64()


def from_arrow_inference(inferred: pa.DataType) -> pa.DataType:
    """What `infer_type` gives where Arrow's reader inferred this. Only Arrow takes some strings for times."""
    if pa.types.is_struct(inferred):
        return pa.struct([(field.name, from_arrow_inference(field.type)) for field in inferred])
    if pa.types.is_list(inferred):
        return pa.list_(from_arrow_inference(inferred.value_type))
    return pa.string() if pa.types.is_timestamp(inferred) else inferred


def may_have_rounded(column: pa.Array) -> bool:
    """Whether Arrow's reader may have made a float of an integer beyond int64, which would spoil an id."""
    if not _has_floats(column.type):
        return False
    if pa.types.is_struct(column.type):
        return any(map(may_have_rounded, column.flatten()))
    if pa.types.is_list(column.type):
        return may_have_rounded(column.flatten())
    return (pc.max(pc.abs(column)).as_py() or 0) >= _INT64_LIMIT


def _has_floats(column_type: pa.DataType) -> bool:
    children = (column_type.field(place).type for place in range(column_type.num_fields))
    return pa.types.is_floating(column_type) or any(map(_has_floats, children))


def merge_types(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """The narrowest type that holds the values of both."""
    if one == other or pa.types.is_null(other):
        return one
    if pa.types.is_null(one):
        return other
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        fields = {field.name: field.type for field in one}
        for field in other:
            fields[field.name] = merge_types(fields.get(field.name, pa.null()), field.type)
        return pa.struct(fields.items())
    if pa.types.is_list(one) and pa.types.is_list(other):
        return pa.list_(merge_types(one.value_type, other.value_type))
    if _is_number(one) and _is_number(other):
        if pa.float64() in (one, other):
            return pa.float64()
        return pa.decimal128(max(number.precision for number in (one, other) if pa.types.is_decimal(number)))
    return pa.string()


def _is_number(column_type: pa.DataType) -> bool:
    return column_type in (pa.int64(), pa.float64()) or pa.types.is_decimal(column_type)


def settle_type(merged: pa.DataType) -> pa.DataType | None:
    """The type in the table, once every row has been seen. Objects that never have a field get no column."""
    if pa.types.is_struct(merged):
        settled = {field.name: settle_type(field.type) for field in merged}
        fields = [(name, settled[name]) for name in sorted(settled) if settled[name] is not None]
        return pa.struct(fields) if fields else None
    if pa.types.is_list(merged):
        element_type = settle_type(merged.value_type)
        return None if element_type is None else pa.list_(element_type)
    return pa.string() if pa.types.is_null(merged) else merged


def to_array(values: list[Any], column_type: pa.DataType) -> pa.Array:
    """Convert parsed values to a settled type, which must hold them all."""
    return pa.array([_convert(value, column_type) for value in values], column_type)


def _convert(value: Any, column_type: pa.DataType) -> Any:
    if value is None:
        return None
    if pa.types.is_struct(column_type):
        return {field.name: _convert(value.get(field.name), field.type) for field in column_type}
    if pa.types.is_list(column_type):
        return [_convert(element, column_type.value_type) for element in value]
    if pa.types.is_floating(column_type):
        return float(Decimal(value))  # `float` itself raises an error for a huge integer.
    if pa.types.is_decimal(column_type):
        return Decimal(value)
    if not pa.types.is_string(column_type):
        return value
    if is_missing(value):
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return without_surrogates(text)
