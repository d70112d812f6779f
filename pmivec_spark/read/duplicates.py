"""Equal rows, whatever their line ends."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import mixed, offsets_of, route, strings
from pmivec_spark.read.spreading import byte_sums

_ITEMS, _COLUMNS = (pa.scalar(each, pa.large_string()) for each in ("\x1f", "\x1e"))


def keys_of(rows: pa.RecordBatch) -> pa.Array:
    parts = []
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if pa.types.is_nested(column.type):
            offsets = offsets_of(pc.list_value_length(column).fill_null(0).to_numpy())
            column = pc.binary_join(
                pa.LargeListArray.from_arrays(offsets, strings(column.flatten()).fill_null("")), _ITEMS
            )
        column = column.cast(pa.float64(), False) if name == "weight" else column
        parts.append(pc.utf8_trim(strings(column).fill_null(""), "\r\n\ufeff"))
    return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, _COLUMNS)


def firsts(keys: pa.Array) -> np.ndarray:
    """A mask of the rows that no earlier one equals. Empty rows stay, to be counted as such."""
    codes = keys.dictionary_encode().indices.to_numpy()
    return (np.diff(np.maximum.accumulate(codes), prepend=-1) > 0) | pc.equal(keys, "").to_numpy(
        zero_copy_only=False
    )


def sharded(rows: pa.RecordBatch, shards: int) -> Iterator[tuple[int, pa.RecordBatch, int]]:
    """Each shard's distinct rows, and how many more there were."""
    keys = keys_of(rows)
    first = firsts(keys)
    for shard, own in route(mixed(byte_sums(keys)) % shards, shards):
        yield shard, rows.take(own[first[own]]), int((~first[own]).sum())
