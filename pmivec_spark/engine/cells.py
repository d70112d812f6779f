"""Cells: the binary values in which whole arrays cross the JVM, so that it never sees a row per pair.

On a cluster a cell holds its arrays. In local mode every task shares one disk, so the arrays go to
a scratch file, the cell says where, and the reader maps them without a copy. A scratch file holds
raw array bytes only; the pickled description always travels through Spark.
"""

import os
import pickle
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

Cell = tuple[int, bytes]  # a shard and a payload
_ALIGNMENT = 64


def packed(items: Iterable[tuple[int, Any]], scratch: str | None) -> Iterator[Cell]:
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


def unpacked(payload: bytes) -> Any:
    """The object in a cell. Its arrays may be read-only."""
    item, path, spans = pickle.loads(payload)
    if path is None:
        return item
    with pa.memory_map(path) as file:
        whole = file.read_buffer()
    return pickle.loads(item, buffers=[whole.slice(start, size) for start, size in spans])
