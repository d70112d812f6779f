"""Checksums of stored files.

A manifest has three figures for each file: its size (`bytes`), the CRC-32 of all of it (`whole`), and the
CRC-32 of a few small samples (`sampled`). Loading a model checks only the size and the samples, which is
quick however large the file is.
"""

import os
import zlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from pmivec_spark.storage.locations import Location

# This maps a file's name to its three figures.
Checksums = dict[str, dict[str, int]]

# The samples are evenly spaced, from the file's first bytes to its last.
_SAMPLE_COUNT = 16
_SAMPLE_BYTES = 512
_READ_BYTES = 4 << 20


def compute(folder: Location, names: Iterable[str]) -> Checksums:
    """Compute the checksums of the named files. A missing file is left out."""
    present_names = [name for name in names if (folder / name).entry()]
    # zlib lets other threads run, so the files are read side by side.
    with ThreadPoolExecutor() as threads:
        figures = threads.map(_figures_of, (folder / name for name in present_names))
        return dict(zip(present_names, figures, strict=True))


def _figures_of(file: Location) -> dict[str, int]:
    with file.reading() as path:
        return _size_and_sampled_crc(path) | {"whole": _whole_crc(path)}


def changed_files(folder: Location, stored: Checksums) -> list[str]:
    """Name the files that are missing, or are not as they were when `stored` was computed."""
    current = compute(folder, stored)
    return [name for name in stored if current.get(name) != stored[name]]


def check_samples(path: Path, stored: Mapping[str, int] | None) -> None:
    """Raise ValueError if a file's size or samples have changed. An old model has no checksums to check."""
    if not stored:
        return
    current = _size_and_sampled_crc(path)
    if any(stored.get(figure) != value for figure, value in current.items()):
        raise ValueError(f"{path.name} is not as it was written")


def _size_and_sampled_crc(path: Path) -> dict[str, int]:
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        last_start = max(size - _SAMPLE_BYTES, 0)
        crc = 0
        for sample in range(_SAMPLE_COUNT):
            file.seek(last_start * sample // (_SAMPLE_COUNT - 1))
            crc = zlib.crc32(file.read(_SAMPLE_BYTES), crc)
    return {"bytes": size, "sampled": crc}


def _whole_crc(path: Path) -> int:
    with open(path, "rb") as file:
        return crc_of_next(file, os.fstat(file.fileno()).st_size)


def crc_of_next(file: BinaryIO, size: int) -> int:
    """Read `size` bytes, or as many as the file has left, and give their CRC-32."""
    crc = 0
    while block := file.read(min(size, _READ_BYTES)):
        crc = zlib.crc32(block, crc)
        size -= len(block)
    return crc
