"""One file, written from parts that are on the executors.

On a plain path each task writes its parts straight into the file, at their offsets. Not every file system
allows that. A mounted object store may refuse such writes or lose some in silence, and the executors may
not see the path at all. So each task returns a checksum for each part, and the driver reads the file and
compares them. If any differs, and on every remote store, the driver writes a new file from start to end.

A task that is run again writes the same bytes to the same place. It never creates a file, and so one that
runs late leaves nothing behind.
"""

import math
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pmivec_spark.errors import PmivecError
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage import checksums
from pmivec_spark.storage.locations import LocalLocation, Location

# A part is an offset in the file, and an array whose bytes belong there.
Part = tuple[int, np.ndarray]

# Where the driver writes the file, it fetches this much of it at a time.
WINDOW_BYTES = 32 << 20
_READING_THREADS = 8


class _Receipt(NamedTuple):
    """What a task says about one part."""

    offset: int
    size: int
    crc: int
    tally: int


class _Report(NamedTuple):
    """What a task says about its partition."""

    receipts: list[_Receipt]
    is_written: bool


class _RangesLost(Exception):
    """The tasks did not get all their parts into the file."""


def write_parts(
    file: Location,
    size: int,
    head: list[np.ndarray],
    parts: Flow[Part],
    tally: Callable[[np.ndarray], int] = len,
) -> int:
    """Write a file of `size` bytes, whole or not at all. It starts with `head`, and `parts` has the rest.

    The parts may come in any order. They may be read twice, so they should be mapped from a kept flow.
    A task calls `tally` once on each part's array, and the sum of the results is returned.
    """
    head_size = sum(array.nbytes for array in head)

    def send_out(path: Path | None) -> list[_Report]:
        reports = parts.pipe(lambda partition: [_write_partition(path, partition, tally)]).collect()
        _check_coverage(file, _receipts_of(reports), head_size, size)
        return reports

    if isinstance(file, LocalLocation):
        with suppress(_RangesLost), file.writing() as path:
            _write_arrays(path, head)
            reports = send_out(path)
            _confirm(path, reports)
            return sum(receipt.tally for receipt in _receipts_of(reports))
    else:
        reports = send_out(None)

    windows = _in_windows(parts, size)
    with windows.owner, file.writing() as path:
        _write_arrays(path, chain(head, windows.stream()))
    return sum(receipt.tally for receipt in _receipts_of(reports))


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _write_arrays(path: Path, arrays: Iterable[np.ndarray]) -> None:
    with open(path, "wb") as stream:
        for array in arrays:
            stream.write(_bytes_of(array).data)


class _RangeWriter:
    """A task's hold on the file. It notes a failure and does not raise it, since the driver can step in."""

    def __init__(self, path: Path | None) -> None:
        self._stream: BinaryIO | None = None
        self.has_failed = path is None
        if path is not None:
            with self._noting_failure():
                self._stream = open(path, "r+b")  # noqa: SIM115

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            self.has_failed = True

    def write(self, offset: int, data: memoryview) -> None:
        if self._stream and not self.has_failed:
            with self._noting_failure():
                self._stream.seek(offset)
                self._stream.write(data)

    def close(self) -> None:
        if self._stream:
            with self._noting_failure(), self._stream:
                self._stream.flush()
                os.fsync(self._stream.fileno())


def _write_partition(path: Path | None, parts: Iterator[Part], tally: Callable[[np.ndarray], int]) -> _Report:
    """Describe the parts, and write them into the file if there is a `path`."""
    receipts = []
    with closing(_RangeWriter(path)) as writer:
        for offset, array in parts:
            data = _bytes_of(array).data
            receipts.append(_Receipt(int(offset), len(data), zlib.crc32(data), tally(array)))
            writer.write(offset, data)
    return _Report(receipts, is_written=not writer.has_failed)


def _receipts_of(reports: list[_Report]) -> list[_Receipt]:
    """All the receipts, in the order of the file."""
    return sorted(receipt for report in reports for receipt in report.receipts)


def _check_coverage(file: Location, receipts: list[_Receipt], start: int, end: int) -> None:
    """Refuse parts that overlap or leave a gap, which would read as zeros."""
    part_starts = [receipt.offset for receipt in receipts if receipt.size]
    part_ends = [receipt.offset + receipt.size for receipt in receipts if receipt.size]
    if [*part_starts, end] != [start, *part_ends]:
        raise PmivecError(f"The parts of {file.name} overlap or leave a gap. Nothing was published.")


def _confirm(path: Path, reports: list[_Report]) -> None:
    """Raise _RangesLost unless the file, as the driver reads it, has every part."""
    if not all(report.is_written for report in reports):
        raise _RangesLost
    with ThreadPoolExecutor(_READING_THREADS) as threads:
        if not all(threads.map(partial(_has_part, path), _receipts_of(reports))):
            raise _RangesLost


def _has_part(path: Path, receipt: _Receipt) -> bool:
    try:
        with open(path, "rb") as stream:
            stream.seek(receipt.offset)
            return checksums.crc_of_next(stream, receipt.size) == receipt.crc
    except OSError:
        # A mount may refuse to read a file that another host has replaced.
        return False


def _in_windows(parts: Flow[Part], size: int) -> Flow[np.ndarray]:
    """Keep the parts' bytes in the order of the file, with a partition for each window of it.

    The driver can only fetch whole partitions, and those of `parts` may be too large for its memory.
    """
    pieces = parts.flat_map(partial(_cut_at_windows, WINDOW_BYTES))
    window_count = max(math.ceil(size / WINDOW_BYTES), 1)
    return pieces.shuffle(window_count, _in_order).keep()


def _cut_at_windows(window_bytes: int, part: Part) -> Iterator[tuple[int, Part]]:
    offset, array = part
    data = _bytes_of(array)
    while len(data):
        window, place = divmod(int(offset), window_bytes)
        piece = data[: window_bytes - place]
        yield window, (offset, piece)
        offset += len(piece)
        data = data[len(piece) :]


def _in_order(_window: int, pieces: Iterator[Part]) -> list[np.ndarray]:
    return [piece for _, piece in sorted(pieces, key=itemgetter(0))]
