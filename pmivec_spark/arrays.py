"""Array steps that several kernels share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa

T = TypeVar("T")

# Inner products along the last axis. numpy 1 lacks `vecdot`.
dots: Callable[..., np.ndarray] = getattr(np, "vecdot", partial(np.einsum, "...i,...i->..."))


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The positions in each span, end to end."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def pack_pair(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """One int64 key for each pair of 32-bit numbers from 0 up. The keys sort by `high`, and then by `low`."""
    return high.astype(np.int64, copy=False) << 32 | low


def unpack_pair(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `high` and `low` numbers of keys from `pack_pair`, as int64."""
    return keys >> 32, keys & 0xFFFFFFFF


def last_places(keys: np.ndarray) -> np.ndarray:
    """The position of each distinct key's last occurrence, in the order of the keys' values."""
    places_from_end = np.unique(keys[::-1], return_index=True)[1]
    return len(keys) - 1 - places_from_end


def strides(size: int, step: int) -> Iterator[slice]:
    """For work on a little at a time, so that the temporaries stay in cache."""
    return (slice(top, min(top + step, size)) for top in range(0, size, step))


def runs_of(keys: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
    """Sorted keys, in spans of about `size` that part no equal ones: the keys, the span, and bounds in it."""
    bounds = np.append(np.flatnonzero(np.diff(keys, prepend=-1)), len(keys))
    cuts = np.append(np.flatnonzero(np.diff(bounds[:-1] // size, prepend=-1)), len(bounds) - 1)
    for first, end in pairwise(cuts.tolist()):
        own = bounds[first : end + 1]
        yield keys[own[:-1]], slice(own[0], own[-1]), own - own[0]


def mixed(numbers: np.ndarray) -> np.ndarray:
    """A 32-bit hash of each 64-bit number."""
    return (numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)).astype(np.int64)


def sum_by(index: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Exact integer sums; `bincount` would add in floating point."""
    totals = np.zeros(size, np.int64)
    np.add.at(totals, index, values)
    return totals


def route(destination: np.ndarray, parts: int) -> Iterator[tuple[int, np.ndarray]]:
    """For each part that gets any, the positions bound for it, in order. Negative ones go nowhere."""
    if parts <= 4:
        found = (np.flatnonzero(destination == part) for part in range(parts))
    else:
        shifted = (destination + 1).astype(np.min_scalar_type(parts))  # small integers get a radix sort
        order = np.argsort(shifted, kind="stable")
        bounds = offsets_of(np.bincount(shifted, minlength=parts + 1))
        found = (order[bounds[part + 1] : bounds[part + 2]] for part in range(parts))
    return ((part, positions) for part, positions in enumerate(found) if len(positions))


def trues(mask: pa.Array) -> int:
    """Its own `true_count` can crash the process in pyarrow 14."""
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
    whole = pa.Table.from_batches(batches)
    return batch_of({name: pa.concat_arrays(whole[name].chunks) for name in whole.schema.names})


def string_bytes(values: pa.Array) -> tuple[np.ndarray, memoryview]:
    """The UTF-8 of large strings, end to end, and the offset at which each starts."""
    _, offset_buffer, data = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[values.offset : values.offset + len(values) + 1]
    return offsets - offsets[0], memoryview(data or b"")[offsets[0] : offsets[-1]]


def in_groups(items: Iterable[T], size: Callable[[T], float], enough: float) -> Iterator[list[T]]:
    """Consecutive items, in lists that end as soon as their sizes add up to `enough`."""
    group: list[T] = []
    total = 0.0
    for item in items:
        group.append(item)
        if (total := total + size(item)) >= enough:
            yield group
            group, total = [], 0.0
    if group:
        yield group
