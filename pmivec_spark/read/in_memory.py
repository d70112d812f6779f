"""Input that Python holds: rows of tokens, or a table of pandas or Arrow. Each becomes an Arrow table."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strides, strings
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError, NoInputError
from pmivec_spark.read import columns, conditions
from pmivec_spark.read.leaves import leaf_names, leaves_of
from pmivec_spark.read.pieces import PIECE_BYTES
from pmivec_spark.read.row_shapes import find_events

SOURCE = "the data"
# pandas' own types are not named here, since pandas may be absent.
InMemory: TypeAlias = pa.Table | pa.RecordBatch | Iterable[Iterable[Any]]
_ROW_TYPES = (list, tuple, np.ndarray)
_ROWS_CHECKED = 200
_FIELDS_CHECKED = 20
WRONG_KIND = (
    "The input must be a path, a list of paths, a list of token lists, or a table of Spark, pandas or Arrow."
)


def is_in_memory(data: object) -> bool:
    """Whether this may be such input. It must be known not to be a path, or a list of them."""
    is_table = isinstance(data, pa.Table | pa.RecordBatch) or hasattr(data, "__arrow_c_stream__")
    return is_table or (isinstance(data, Iterable) and not isinstance(data, bytes | Mapping))


def as_table(data: Any, settings: Settings) -> pa.Table:
    """Rows with no column names, as in a list or a pandas Series, get the column that --column asks for."""
    try:
        table = _convert(data, settings.input.column or "text")
    except UnicodeEncodeError as error:
        raise InputError(
            f"The data has a string that is no valid text: {error.object[:40]!r}. Decode it rightly."
        ) from error
    if not len(table):
        raise NoInputError("The input is empty: the data has no rows. Give some.")
    return table


def _convert(data: Any, column_name: str) -> pa.Table:
    import pandas as pd

    if isinstance(data, pd.DataFrame):
        # A named index is a column that `set_index` or `groupby` put aside.
        levels = [name for name in data.index.names if name is not None and name not in data.columns]
        frame = data.reset_index(levels) if levels else data
        return pa.table([_as_array(values) for _, values in frame.items()], list(map(str, frame.columns)))
    if isinstance(data, pd.Series):
        return pa.table({column_name: _as_array(data)})
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return pa.table({column_name: data})
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    if isinstance(data, pa.Table) or hasattr(data, "__arrow_c_stream__"):
        return pa.table(data)

    rows = [list(row) if isinstance(row, set | frozenset) else row for row in data]
    if not all(row is None or isinstance(row, _ROW_TYPES) for row in rows):
        raise InputError(f"{WRONG_KIND} Split each text into tokens, or give the texts as a pandas Series.")
    if not any(row is not None and len(row) for row in rows):
        raise NoInputError("The input is empty: it has no tokens. Give some rows that have any.")
    _refuse_events(rows)
    return pa.table({column_name: _as_array(rows)})


def _refuse_events(rows: list[Any]) -> None:
    """Tuples such as (user, item, time) would be taken for rows of three tokens."""
    lines = ["\t".join(map(str, row[:_FIELDS_CHECKED])) for row in rows[:_ROWS_CHECKED] if row is not None]
    events = find_events(strings(lines))
    if events and "time" in events.column_names:
        raise InputError(
            f"The rows look like events, such as {lines[0][:60]!r}, and every field would become a token. "
            "Give a pandas DataFrame, and name its columns with column, group_by and order_by. "
            "If they are not events, give them as a pandas Series."
        )


def _as_array(values: Any) -> pa.Array:
    """Values of several types, such as the ids 7 and "7b", all become strings."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        converted = [_as_strings(value) for value in values]
    if any(isinstance(value, list) for value in converted):
        # In a column of lists, a lone value is a list of one.
        converted = [[value] if isinstance(value, str) else value for value in converted]
    return pa.array(converted)


def _as_strings(value: Any) -> Any:
    import pandas as pd

    if isinstance(value, (*_ROW_TYPES, set, frozenset)):
        return [None if pd.isna(token) is True else str(token) for token in value]
    return None if pd.isna(value) is True else str(value)


def role_batches(table: pa.Table, settings: Settings) -> Iterator[pa.RecordBatch]:
    """The table's roles, in batches of a few megabytes. Each is a copy, which can be sent alone."""
    leaves = leaves_of(table.schema)
    roles = columns.choose(leaf_names(table.schema), settings, SOURCE)
    for role, name in roles.items():
        columns.check_type(role, name, leaves[name].type, SOURCE)
    needed = table.select(list(dict.fromkeys(leaves[name].path[0] for name in roles.values())))
    for batch in batches_of(needed):
        by_role = {role: columns.to_plain(leaves[name].take_from(batch)) for role, name in roles.items()}
        yield columns.conform(by_role, SOURCE)


def for_spark_sql(table: pa.Table, settings: Settings) -> pa.Table:
    """The columns that hold a role or that --where may name, in types that Spark has."""
    leaves = leaves_of(table.schema)
    roles = columns.choose(leaf_names(table.schema), settings, SOURCE)
    with_roles = {leaves[name].path[0] for name in roles.values()}
    schema = pa.schema(
        (field.name, columns.spark_type(field.type))
        for field in table.schema
        if field.name in with_roles or conditions.may_name(settings.input.where, field.name)
    )
    return table.select(schema.names).cast(schema, safe=False)


def batches_of(table: pa.Table) -> Iterator[pa.RecordBatch]:
    rows_at_once = max(PIECE_BYTES * len(table) // max(table.nbytes, 1), 1)
    for span in strides(len(table), rows_at_once):
        chunked_columns = table[span].columns
        # A slice would be sent with all of its parent, and `concat_arrays` copies it out.
        yield pa.record_batch(
            [pa.concat_arrays(column.chunks) for column in chunked_columns], table.column_names
        )
