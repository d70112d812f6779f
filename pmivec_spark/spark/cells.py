"""Cells: the binary values in which whole arrays cross the JVM, so that it never sees a row per pair.

An object is pickled with protocol 5, which leaves out the bytes of its numpy and Arrow arrays. That gives a
small `Skeleton`, and raw arrays that are never encoded. The two travel in one of two kinds of cell.

A *fragment* holds a slice of one buffer, which has the whole object. Each part of the buffer is padded to a
multiple of 64 bytes:

    buffer   | skeleton's length: 8 | skeleton | array 0 | array 1 | ... |
    cell     | object's id: 16 | slice's offset: 8 | buffer's size: 8 | up to 480 KiB of the buffer |

A *file cell* is used where the reader sees the writer's disk. Its header is all zeros:

    file     | array 0 | array 1 | ... and the arrays of the task's other objects |
    cell     | zeros: 32 | pickle of (skeleton, file's path) |

Readers map such a file, so all the tasks of a host share one copy. A file has raw array bytes only, and
whatever is unpickled has always come through Spark.
"""

import os
import pickle
import struct
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

# The JVM copies a cell several times, and its collector treats arrays from 512 kB up as huge.
FRAGMENT_BYTES = 480 << 10
# Arrays start at multiples of this many bytes, as Arrow prefers.
_ALIGNMENT = 64
_HEADER = struct.Struct("16sqq")
_FILE_CELL_HEADER = bytes(_HEADER.size)
_SKELETON_LENGTH = struct.Struct("q")
_SHARD_TAG = struct.Struct("i")


class MissingFile(Exception):
    """A cell names a file that is on another host, or that was deleted."""


class Skeleton(NamedTuple):
    """An object's pickle without its arrays, and the (offset, size) of each array in a buffer or a file."""

    pickled: bytes
    spans: list[tuple[int, int]]

    def load(self, buffer: memoryview | pa.Buffer) -> Any:
        """Rebuild the object. Its arrays are views of `buffer`, and not copies."""
        view = memoryview(buffer)
        arrays = [view[offset : offset + size] for offset, size in self.spans]
        return pickle.loads(self.pickled, buffers=arrays)

    def load_file(self, path: str) -> Any:
        try:
            with pa.memory_map(path) as file:
                return self.load(file.read_buffer())
        except FileNotFoundError as error:
            raise MissingFile(path) from error


def split_off_arrays(item: Any, offset: int = 0) -> tuple[Skeleton, list[memoryview]]:
    """Split an object into its skeleton and its arrays, which are to be written from `offset` on."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(item, protocol=5, buffer_callback=buffers.append)
    arrays = [buffer.raw() for buffer in buffers]
    spans = []
    for array in arrays:
        spans.append((offset, len(array)))
        offset += len(array) + _padding_after(len(array))
    return Skeleton(pickled, spans), arrays


def write_arrays(arrays: list[memoryview], file: IO[bytes]) -> None:
    """Append arrays to a file, at the offsets that `split_off_arrays` gave them."""
    for array in arrays:
        file.write(array)
        file.write(bytes(_padding_after(len(array))))
    # An object may have no arrays, and an empty file cannot be mapped.
    file.write(bytes(_ALIGNMENT))
    file.flush()


def _padding_after(size: int) -> int:
    return -size % _ALIGNMENT


def pack(addressed_items: Iterable[tuple[int, Any]], folder: str | None) -> Iterator[tuple[int, bytes]]:
    """Turn each (shard, object) into one or more (shard, cell).

    With a folder, the arrays go to one new file in it and the cells are file cells. Without one, the cells
    are fragments.
    """
    if folder is None:
        for shard, item in addressed_items:
            for cell in _make_fragments(item):
                yield shard, cell
        return

    os.makedirs(folder, exist_ok=True)
    with open(os.path.join(folder, uuid.uuid4().hex), "wb") as file:
        for shard, item in addressed_items:
            skeleton, arrays = split_off_arrays(item, file.tell())
            write_arrays(arrays, file)
            yield shard, _FILE_CELL_HEADER + pickle.dumps((skeleton, file.name))
            # Free this object before the next one is computed.
            del item, arrays


def pack_one(item: Any, folder: str | None = None) -> list[bytes]:
    """Give the cells of a single object, which is for no shard in particular."""
    return [cell for _, cell in pack([(0, item)], folder)]


def _make_fragments(item: Any) -> Iterator[bytes]:
    skeleton, arrays = split_off_arrays(item)
    pickled_skeleton = pickle.dumps(skeleton)
    head = memoryview(_SKELETON_LENGTH.pack(len(pickled_skeleton)) + pickled_skeleton)
    # The buffer is never built on this side. Each fragment is joined straight from slices of its parts.
    parts = []
    for part in (head, *arrays):
        parts.append(part)
        parts.append(memoryview(bytes(_padding_after(len(part)))))

    object_id = uuid.uuid4().bytes
    buffer_size = sum(len(part) for part in parts)
    for number, slices in enumerate(_cut_into_runs(parts, FRAGMENT_BYTES)):
        header = _HEADER.pack(object_id, number * FRAGMENT_BYTES, buffer_size)
        yield b"".join([header, *slices])


def _cut_into_runs(parts: list[memoryview], run_bytes: int) -> Iterator[list[memoryview]]:
    """Cut the parts, taken end to end, into runs of `run_bytes`. The last run may be shorter."""
    run: list[memoryview] = []
    room = run_bytes
    for part in parts:
        while len(part) > 0:
            taken = min(len(part), room)
            run.append(part[:taken])
            part = part[taken:]
            room -= taken
            if room == 0:
                yield run
                run = []
                room = run_bytes
    if run:
        yield run


class _Reassembly:
    """An object's buffer, while its fragments arrive."""

    def __init__(self, size: int) -> None:
        self._buffer = np.empty(size, np.uint8).data
        self.missing_bytes = size

    def add(self, offset: int, fragment: memoryview) -> None:
        self._buffer[offset : offset + len(fragment)] = fragment
        self.missing_bytes -= len(fragment)

    def load(self) -> Any:
        (skeleton_length,) = _SKELETON_LENGTH.unpack_from(self._buffer)
        skeleton_end = _SKELETON_LENGTH.size + skeleton_length
        skeleton = pickle.loads(self._buffer[_SKELETON_LENGTH.size : skeleton_end])
        arrays_start = skeleton_end + _padding_after(skeleton_end)
        return skeleton.load(self._buffer[arrays_start:])


def unpack(cells: Iterable[bytes]) -> Iterator[Any]:
    """Rebuild the objects in cells. Fragments may come in any order, and the arrays may be read-only."""
    unfinished: dict[bytes, _Reassembly] = {}
    for cell in cells:
        object_id, offset, buffer_size = _HEADER.unpack_from(cell)
        body = memoryview(cell)[_HEADER.size :]
        is_file_cell = buffer_size == 0
        if is_file_cell:
            skeleton, path = pickle.loads(body)
            yield skeleton.load_file(path)
            continue

        if object_id not in unfinished:
            unfinished[object_id] = _Reassembly(buffer_size)
        unfinished[object_id].add(offset, body)
        if unfinished[object_id].missing_bytes <= 0:
            yield unfinished.pop(object_id).load()
    if unfinished:
        raise RuntimeError("Spark delivered only part of an array")


def tag_with_shard(shard: int, cell: bytes) -> bytes:
    """Put the shard's number in front of a cell, for a partition that receives several shards."""
    return _SHARD_TAG.pack(shard) + cell


def sort_by_shard(tagged_cells: Iterable[bytes], shards: range, folder: str) -> Iterator[tuple[int, bytes]]:
    """Give tagged cells back shard by shard, without their tags.

    They wait in a temporary file in `folder`, since memory may hold only one shard. Each shard opens with
    the object (shard, None), so that the reader learns of an empty shard too.
    """
    spans_by_shard: dict[int, list[tuple[int, int]]] = {shard: [] for shard in shards}
    with tempfile.TemporaryFile(dir=folder) as file:
        for cell in tagged_cells:
            (shard,) = _SHARD_TAG.unpack_from(cell)
            offset = file.tell()
            size = file.write(memoryview(cell)[_SHARD_TAG.size :])
            spans_by_shard[shard].append((offset, size))

        for shard, spans in spans_by_shard.items():
            for cell in pack_one((shard, None)):
                yield shard, cell
            for offset, size in spans:
                file.seek(offset)
                yield shard, file.read(size)
