"""Which columns of the input are read, and the types that they must have.

Each column that is read plays a *role*, and goes by the role's name from then on:

    text or token arrays   value, and perhaps weight
    ready pair counts      a, b, weight
    an event log           item, group0, group1, ..., and perhaps order, order1, ..., weight and label
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import batch_of, offsets_of, trues
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError, did_you_mean
from pmivec_spark.read.leaves import is_array

Roles = dict[str, str]  # the name of the column that plays each role

_FLAG_OF_ROLE = {
    "weight": "--weight-column",
    "group": "--group-by",
    "order": "--order-by",
    "label": "--label",
}
_MOST_LISTED_NAMES = 20
# Spark has no unsigned or large types, and reads these as the next that holds them.
_SPARK_TYPES = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    pa.large_string(): pa.string(),
    pa.null(): pa.string(),
}


def choose(names: Sequence[str], settings: Settings, source: str) -> Roles:
    """Find each role's column among those that `source` has, or refuse it."""
    return find_roles(wanted_roles(names, settings), names, settings, source)


def has_roles(names: Sequence[str], settings: Settings) -> bool:
    """Whether there is a column for each role."""
    return all(_matches(wanted, names) for wanted in wanted_roles(names, settings).values())


def wanted_roles(names: Sequence[str], settings: Settings) -> Roles:
    """The column that is asked for in each role. The default is `text`, or the only one of `names`."""
    if settings.kind.is_ready_pairs:
        return {"a": "a", "b": "b", "weight": "count"}
    if settings.input.is_event_log:
        return event_roles(settings)

    weight_column = settings.input.weight_column
    candidates = [name for name in names if name.lower() != (weight_column or "").lower()]
    default = candidates[0] if len(candidates) == 1 else "text"
    roles = {"value": settings.input.column or default}
    if weight_column:
        roles["weight"] = weight_column
    return roles


def named_columns(settings: Settings) -> list[str]:
    """The columns that the settings ask for by name. Plain text can be read only if there are none."""
    if settings.kind.is_ready_pairs or settings.input.is_event_log:
        return list(wanted_roles([], settings).values())
    return [name for name in (settings.input.column, settings.input.weight_column) if name]


def event_roles(settings: Settings) -> Roles:
    """An event log's columns."""
    roles = {"item": settings.input.column or "item"}
    for place, name in enumerate(settings.input.group_columns):
        roles[f"group{place}"] = name
    for place, name in enumerate(settings.input.order_columns):
        roles[f"order{place or ''}"] = name
    if settings.input.weight_column:
        roles["weight"] = settings.input.weight_column
    if settings.input.label:
        roles["label"] = settings.input.label
    return roles


def find_roles(wanted: Roles, names: Sequence[str], settings: Settings, source: str) -> Roles:
    """The wanted columns as `source` spells them, which may differ in case and in surrounding spaces."""
    roles = {}
    for role, name in wanted.items():
        matches = _matches(name, names)
        if len(matches) > 1:
            raise InputError(f"{source} has more than one column named {name!r}. Rename all but one.")
        if not matches:
            listed = ", ".join(repr(other[:40]) for other in names[:_MOST_LISTED_NAMES]) or "none"
            cure = did_you_mean(name, names) or " " + _cure_for_missing(role, settings)
            raise InputError(f"{source} has no column {name!r}; it has {listed}.{cure}")
        roles[role] = matches[0]
    return roles


def _matches(wanted: str, names: Sequence[str]) -> list[str]:
    exact = [name for name in names if name == wanted]
    return exact or [name for name in names if name.strip().lower() == wanted.strip().lower()]


def _cure_for_missing(role: str, settings: Settings) -> str:
    if settings.kind.is_ready_pairs:
        return "Pair counts need the columns a, b and count."
    flag = _FLAG_OF_ROLE.get(role.rstrip("0123456789"), "--column")
    cure = f"Name one with {flag}."
    if role == "value" and not (settings.input.column or settings.kind.has_items):
        cure += " For a row an event, add --group-by; for an edge list, see --pairs."
    return cure


def check_type(role: str, name: str, stored_type: pa.DataType, source: str) -> None:
    """Refuse a column whose type cannot play its role."""
    column_type = plain_type(stored_type)
    is_list = pa.types.is_large_list(column_type)
    if role == "weight":
        is_valid = _is_number(column_type)
        wanted = "numbers"
    elif role.startswith(("order", "group")):
        is_time = pa.types.is_timestamp(column_type) or pa.types.is_date(column_type)
        is_group_flag = role.startswith("group") and pa.types.is_boolean(column_type)
        is_valid = _is_id(column_type) or is_time or is_group_flag
        wanted = "strings, numbers or times"
    elif role == "value":
        is_valid = _is_id(column_type.value_type) if is_list else _is_text(column_type)
        wanted = "text, or arrays of strings or integers"
    else:
        is_valid = _is_id(column_type)
        wanted = "strings or integers"
    if is_valid:
        return

    cure = f"Cast it, or choose a column of {wanted}."
    if role == "value" and _is_number(column_type):
        cure += " If each row is an event with one id, add --group-by."
    elif role == "item" and is_list:
        cure = "Its rows are groups already, so leave out --group-by and --order-by, and add --preset items."
    raise InputError(f"The column {name!r} of {source} has the type {stored_type}. {cure}")


def _is_text(column_type: pa.DataType) -> bool:
    return pa.types.is_string(column_type) or pa.types.is_large_string(column_type)


def _is_number(column_type: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(column_type) for test in tests)


def _is_id(column_type: pa.DataType) -> bool:
    return _is_text(column_type) or _is_number(column_type)


def plain_type(column_type: pa.DataType) -> pa.DataType:
    """The type without Arrow's dictionaries, views and fixed sizes, which Parquet and Spark do not have."""
    if pa.types.is_dictionary(column_type):
        return plain_type(column_type.value_type)
    if is_array(column_type):
        return pa.large_list(plain_type(column_type.value_type))
    # A view is known by its name, because pyarrow 14 has no test for it.
    if _is_text(column_type) or str(column_type) == "string_view":
        return pa.large_string()
    return column_type


def spark_type(stored_type: pa.DataType) -> pa.DataType:
    """The type that Spark gives such a column."""
    column_type = plain_type(stored_type)
    if pa.types.is_large_list(column_type):
        return pa.list_(spark_type(column_type.value_type))
    if pa.types.is_timestamp(column_type):
        return pa.timestamp("us", "UTC")
    return _SPARK_TYPES.get(column_type, column_type)


def to_plain(column: pa.Array) -> pa.Array:
    """Convert a column to its `plain_type`."""
    column_type = plain_type(column.type)
    if pa.types.is_large_list(column_type):
        return _with_elements(column, to_plain(column.flatten()))
    return column.cast(column_type)


def _with_elements(lists: pa.Array, elements: pa.Array) -> pa.Array:
    """Lists of the same lengths that hold other elements. A null list becomes an empty one."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return pa.LargeListArray.from_arrays(offsets_of(lengths), elements)


def as_ids(column: pa.Array, source: str, whole: bool = True) -> pa.Array:
    """Turn ids that were stored as floats or decimals back into integers, so that 501.0 is 501.

    A float with a fraction is refused if ids must be `whole`, and otherwise becomes text.
    """
    if pa.types.is_decimal(column.type):
        # Arrow spells a zero with many decimal places as 0E-10, and its older versions as 0.E-10.
        spelled = pc.replace_substring(column.cast(pa.large_string()), ".E", "E")
        return pc.replace_substring_regex(spelled, r"\.0*$|^(0)E-\d+$", r"\1")
    if not pa.types.is_floating(column.type):
        return column

    exact_below = 2.0**53 if column.type == pa.float64() else 2.0**24
    column = column.cast(pa.float64())
    column = pc.if_else(pc.is_nan(column), None, column)
    has_fraction = pc.not_equal(pc.floor(column), column)
    is_wrong = pc.greater_equal(pc.abs(column), exact_below)
    if whole:
        is_wrong = pc.or_(is_wrong, has_fraction)
    if trues(is_wrong):
        example = column.filter(is_wrong)[0].as_py()
        why = "too large for a float to hold exactly" if abs(example) >= exact_below else "no whole number"
        raise InputError(f"{source} has the id {example}, which is {why}. Store ids as strings or integers.")

    if not trues(has_fraction):
        return column.cast(pa.int64())
    integers = pc.floor(column).cast(pa.int64())
    return pc.if_else(has_fraction, column.cast(pa.string()), integers.cast(pa.string()))


def conform(by_role: dict[str, pa.Array], source: str) -> pa.RecordBatch:
    """Make the batch that later steps expect: valid UTF-8 with 64-bit offsets, and no ids held as floats."""
    return batch_of({role: _conform_column(role, column, source) for role, column in by_role.items()})


def _conform_column(role: str, column: pa.Array, source: str) -> pa.Array:
    try:
        column.validate(full=True)  # Spark hands over whatever bytes it read.
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{source} has bytes that are not UTF-8. Save it as UTF-8, or leave it out."
        ) from error

    if _is_text(column.type):
        return column.cast(pa.large_string())
    if role in ("a", "b"):
        return as_ids(column, source)
    if role == "value":
        tokens = column.flatten()
        ids = as_ids(tokens, source)
        return column if ids is tokens else _with_elements(column, ids)
    return column
