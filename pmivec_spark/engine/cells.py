"""Cells: the binary values in which whole arrays cross the JVM, so that it never sees a row per pair.

On a cluster a cell holds its arrays. In local mode every task shares one disk, so the arrays go to
a scratch file, the cell says where, and the reader maps them without a copy. A scratch file holds
raw array bytes only; the pickled description always travels through Spark.
"""

import os
import pickle
import struct
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

Cell = tuple[int, bytes]  # a shard and a payload
# The JVM copies a cell several times, so a large object is cut up, and its heap can stay small.
FRAGMENT_BYTES = 2 << 20
_HEADER = struct.Struct("16sqq")  # the object's name, the fragment's offset, and the object's size
_ALIGNMENT = 64


def packed(items: Iterable[tuple[int, Any]], scratch: str | None) -> Iterator[Cell]:
    for shard, whole in _pickled(items, scratch):
        name, starts = uuid.uuid4().bytes, range(0, len(whole), FRAGMENT_BYTES)
        for start in starts:
            yield shard, _HEADER.pack(name, start, len(whole)) + whole[start : start + FRAGMENT_BYTES]


def unpacked(cells: Iterable[Cell]) -> Iterator[Any]:
    """The objects in cells, whose fragments may come in any order. Their arrays may be read-only."""
    unfinished: dict[bytes, tuple[bytearray, int]] = {}
    for payload in (payload for _, payload in cells if payload):
        (name, start, size), fragment = _HEADER.unpack_from(payload), memoryview(payload)[_HEADER.size :]
        whole, filled = unfinished.pop(name) if name in unfinished else (bytearray(size), 0)
        whole[start : start + len(fragment)] = fragment
        if filled + len(fragment) < size:
            unfinished[name] = whole, filled + len(fragment)
        else:
            item, whole = _unpickled(whole), bytearray()
            yield item
    if unfinished:
        raise RuntimeError("Spark delivered only part of an array")


def _pickled(items: Iterable[tuple[int, Any]], scratch: str | None) -> Iterator[Cell]:
    if scratch is None:
        yield from ((shard, pickle.dumps((item, None, None), 5)) for shard, item in items)
        return
    path = os.path.join(scratch, uuid.uuid4().hex)
    with open(path, "wb") as file:
        for shard, item in items:
            buffers: list[pickle.PickleBuffer] = []
            description, spans = pickle.dumps(item, 5, buffer_callback=buffers.append), []
            for buffer in buffers:
                spans.append((file.tell(), file.write(buffer.raw())))
                file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(bytes(_ALIGNMENT))  # an empty file cannot be mapped
            file.flush()
            yield shard, pickle.dumps((description, path, spans))


def _unpickled(payload: bytearray) -> Any:
    item, path, spans = pickle.loads(payload)
    if path is None:
        return item
    with pa.memory_map(path) as file:
        whole = file.read_buffer()
    return pickle.loads(item, buffers=[whole.slice(start, size) for start, size in spans])
