"""Small steps on numpy and Arrow arrays that several subjects share.

Rows of different lengths are held as one flat array and their *offsets*. Row i is
`values[offsets[i]:offsets[i + 1]]`, as in a CSR matrix or an Arrow list.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

T = TypeVar("T")

_FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Up to this many parts, one scan for each part is quicker than a sort.
_FEW_PARTS = 4

# This gives the inner products along the last axis. numpy 1 lacks `vecdot`.
dots: Callable[..., np.ndarray] = getattr(np, "vecdot", partial(np.einsum, "...i,...i->..."))


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """The offsets of rows with these lengths: [2, 0, 3] gives [0, 2, 2, 5]."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every position in each span, end to end. Starts [10, 4] and lengths [2, 3] give [10, 11, 4, 5, 6]."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def pack_pair(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """One int64 key for each pair of 32-bit numbers from 0 up. The keys sort by `high`, and then by `low`."""
    return high.astype(np.int64, copy=False) << 32 | low


def unpack_pair(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `high` and `low` numbers of keys from `pack_pair`, as int64."""
    return keys >> 32, keys & 0xFFFFFFFF


def find_keys(keys: np.ndarray, sorted_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the keys that are in both arrays, their places in `keys` and their places in `sorted_keys`."""
    places = np.searchsorted(sorted_keys, keys)
    # A key above all the sorted ones lands past their end, where it meets -1, which is no key.
    is_match = np.append(sorted_keys, -1)[places] == keys
    matches = np.flatnonzero(is_match)
    return matches, places[matches]


def last_places(keys: np.ndarray) -> np.ndarray:
    """The position of each distinct key's last occurrence, in the order of the keys' values."""
    places_from_end = np.unique(keys[::-1], return_index=True)[1]
    return len(keys) - 1 - places_from_end


def strides(size: int, step: int) -> Iterator[slice]:
    """Slices that cover an array of this size. Work on one at a time keeps its temporaries in the cache."""
    for start in range(0, size, step):
        yield slice(start, min(start + step, size))


def mixed(numbers: np.ndarray) -> np.ndarray:
    """A 32-bit hash of each 64-bit number, by Fibonacci hashing."""
    return (numbers.astype(np.uint64) * _FIBONACCI_MULTIPLIER >> np.uint64(32)).astype(np.int64)


def sum_by(index: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """The exact sum of the values at each index. `np.bincount` would add them in floating point."""
    totals = np.zeros(size, np.int64)
    np.add.at(totals, index, values)
    return totals


def route(destination: np.ndarray, parts: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each part that is the destination of something, with the positions that go there, in order.

    A destination of -1 goes nowhere.
    """
    if parts <= _FEW_PARTS:
        positions_by_part = (np.flatnonzero(destination == part) for part in range(parts))
    else:
        # numpy sorts small unsigned integers by radix, in linear time.
        shifted = (destination + 1).astype(np.min_scalar_type(parts))
        order = np.argsort(shifted, kind="stable")
        offsets = offsets_of(np.bincount(shifted, minlength=parts + 1))
        positions_by_part = (order[offsets[part + 1] : offsets[part + 2]] for part in range(parts))
    return ((part, positions) for part, positions in enumerate(positions_by_part) if len(positions))


def trues(mask: pa.Array) -> int:
    """How many values are true. Arrow's own `true_count` can crash the process in pyarrow 14."""
    return len(mask.filter(mask))


def strings(values: pa.Array | pa.ChunkedArray | list[str]) -> pa.Array:
    """One array of large strings, the type that words have everywhere."""
    if isinstance(values, list):
        return pa.array(values, pa.large_string())
    values = values.cast(pa.large_string())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def batch_of(columns: Mapping[str, pa.Array], metadata: dict[str, str] | None = None) -> pa.RecordBatch:
    return pa.RecordBatch.from_pydict(columns, metadata=metadata)


def columns_of(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def joined_batches(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    table = pa.Table.from_batches(batches)
    return batch_of({name: pa.concat_arrays(table[name].chunks) for name in table.schema.names})


def string_bytes(values: pa.Array) -> tuple[np.ndarray, memoryview]:
    """The offsets and the UTF-8 bytes of an array of large strings. The bytes are not copied."""
    _, offset_buffer, data = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[values.offset : values.offset + len(values) + 1]
    return offsets - offsets[0], memoryview(data or b"")[offsets[0] : offsets[-1]]


def in_groups(items: Iterable[T], size: Callable[[T], float], enough: float) -> Iterator[list[T]]:
    """Consecutive items, in lists that end as soon as their sizes add up to `enough`."""
    group: list[T] = []
    total = 0.0
    for item in items:
        group.append(item)
        total += size(item)
        if total >= enough:
            yield group
            group = []
            total = 0.0
    if group:
        yield group
