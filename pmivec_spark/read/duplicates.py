"""Finding equal rows, for --dedupe. Rows that differ only in their line ends are equal."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import columns_of, mixed, offsets_of, route, strings
from pmivec_spark.read.spreading import weak_hashes

# ASCII's unit and record separators join a row's parts into its key, since data hardly ever has them.
_BETWEEN_ITEMS = pa.scalar("\x1f", pa.large_string())
_BETWEEN_COLUMNS = pa.scalar("\x1e", pa.large_string())
_LINE_ENDS_AND_BOM = "\r\n\ufeff"


class DistinctRows(NamedTuple):
    """Rows of which no two are equal, and the number of repeats that were dropped to make them so."""

    rows: pa.RecordBatch
    dropped: int


def row_keys(rows: pa.RecordBatch) -> pa.Array:
    """One string for each row, which is the same for equal rows."""
    parts = [_as_key_part(name, column) for name, column in columns_of(rows).items()]
    if len(parts) == 1:
        return parts[0]
    return pc.binary_join_element_wise(*parts, _BETWEEN_COLUMNS)


def _as_key_part(name: str, column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        offsets = offsets_of(pc.list_value_length(column).fill_null(0).to_numpy())
        items = strings(column.flatten()).fill_null("")
        column = pc.binary_join(pa.LargeListArray.from_arrays(offsets, items), _BETWEEN_ITEMS)
    if name == "weight":  # One file may store a weight as 2 and another as 2.0.
        column = column.cast(pa.float64(), safe=False)
    return pc.utf8_trim(strings(column).fill_null(""), _LINE_ENDS_AND_BOM)


def is_first_occurrence(keys: pa.Array) -> np.ndarray:
    """A mask of the rows that no earlier row equals. Empty rows all stay, to be counted as empty."""
    # Codes are numbered in order of first appearance, so a new key raises the highest code so far.
    codes = keys.dictionary_encode().indices.to_numpy()
    is_new = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    is_empty = pc.equal(keys, "").to_numpy(zero_copy_only=False)
    return is_new | is_empty


def distinct_rows_by_shard(rows: pa.RecordBatch, shard_count: int) -> Iterator[tuple[int, DistinctRows]]:
    """Drop the repeats within a batch, and divide the rest so that equal rows of other batches meet them."""
    keys = row_keys(rows)
    is_first = is_first_occurrence(keys)
    shard_of_row = mixed(weak_hashes(keys)) % shard_count
    for shard, positions in route(shard_of_row, shard_count):
        firsts = positions[is_first[positions]]
        yield shard, DistinctRows(rows.take(firsts), dropped=len(positions) - len(firsts))
