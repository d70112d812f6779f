"""The leaves of a schema: its columns, and the fields of its structs at any depth, by their dotted names.

A field of the structs in an array is read as an array. If `events` is [{"aid": 1}, {"aid": 2}], then
`events.aid` is [1, 2]. Arrays within arrays are joined into one, in their order.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import offsets_of


class Leaf(NamedTuple):
    """A column or a field that holds no struct."""

    path: tuple[str, ...]
    field_type: pa.DataType
    # The names at these places of the path are arrays of structs.
    array_places: tuple[int, ...] = ()

    @property
    def type(self) -> pa.DataType:
        """The type of what `take_from` gives."""
        if not self.array_places or is_array(self.field_type):
            return self.field_type
        return pa.list_(self.field_type)

    @property
    def outer_name(self) -> str:
        """The dotted name of the outermost array that holds the leaf, or else of the leaf itself."""
        return ".".join(self.path[: self.array_places[0] + 1] if self.array_places else self.path)

    def take_from(self, table: pa.Table | pa.RecordBatch) -> pa.Array | pa.ChunkedArray:
        column_name, *field_names = self.path
        column = table[column_name]
        if not self.array_places:
            return pc.struct_field(column, field_names) if field_names else column

        values = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        offsets = np.arange(len(values) + 1)
        for name in field_names:
            values, offsets = _elements(values, offsets)
            values = pc.struct_field(values, [name])
        values, offsets = _elements(values, offsets)
        return pa.LargeListArray.from_arrays(offsets, values)


def _elements(values: pa.Array, offsets: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """If the values are arrays, give their elements instead, and where each row's begin among those."""
    if not is_array(values.type):
        return values, offsets
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    return values.flatten(), offsets_of(lengths)[offsets]


def is_array(column_type: pa.DataType) -> bool:
    # Views are known by their names, because pyarrow 14 has no tests for them.
    return str(column_type).startswith(("list", "large_list", "fixed_size_list"))


def leaves_of(
    fields: Iterable[pa.Field], parent: tuple[str, ...] = (), array_places: tuple[int, ...] = ()
) -> dict[str, Leaf]:
    """The leaves of a schema by their dotted names, as in doc.body."""
    leaves: dict[str, Leaf] = {}
    for field in fields:
        path = (*parent, field.name)
        if pa.types.is_struct(field.type):
            leaves |= leaves_of(field.type, path, array_places)
        elif is_array(field.type) and pa.types.is_struct(field.type.value_type):
            leaves |= leaves_of(field.type.value_type, path, (*array_places, len(parent)))
        else:
            leaves[".".join(path)] = Leaf(path, field.type, array_places)
    return leaves


def leaf_names(schema: pa.Schema) -> list[str]:
    """The dotted names of the leaves. A name that two columns have appears twice."""
    return [name for field in schema for name in leaves_of([field])]


def schema_of(leaves: Iterable[Leaf], depth: int = 0) -> pa.Schema:
    """The nested schema that has these leaves and no others, from this depth of their paths on."""
    leaves_by_name: dict[str, list[Leaf]] = {}
    for leaf in leaves:
        leaves_by_name.setdefault(leaf.path[depth], []).append(leaf)

    fields = []
    for name, inner_leaves in leaves_by_name.items():
        first = inner_leaves[0]
        field_type = first.field_type
        if len(first.path) > depth + 1:
            field_type = pa.struct(list(schema_of(inner_leaves, depth + 1)))
        fields.append((name, pa.list_(field_type) if depth in first.array_places else field_type))
    return pa.schema(fields)
