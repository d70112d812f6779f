"""Checksums of stored files: CRC-32 of all of one, and of a few samples that a load can afford to read."""

import os
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from pmivec_spark.storage.locations import Location

Checksums = dict[str, dict[str, int]]  # by a file's name: its `bytes`, `sampled` and `whole`
_SAMPLES, _SAMPLE_BYTES = 16, 512


def sampled(path: Path) -> dict[str, int]:
    with open(path, "rb", buffering=0) as file:
        size, crc = os.fstat(file.fileno()).st_size, 0
        for sample in range(_SAMPLES):
            file.seek(max(size - _SAMPLE_BYTES, 0) * sample // (_SAMPLES - 1))
            crc = zlib.crc32(file.read(_SAMPLE_BYTES), crc)
    return {"bytes": size, "sampled": crc}


def of(folder: Location, names: Iterable[str]) -> Checksums:
    """Of those files that are there."""
    found = {}
    for name in (name for name in names if (folder / name).entry()):
        with (folder / name).reading() as path, open(path, "rb") as file:
            crc = 0
            while block := file.read(1 << 22):
                crc = zlib.crc32(block, crc)
            found[name] = sampled(path) | {"whole": crc}
    return found


def changed(folder: Location, stored: Checksums) -> list[str]:
    """The files that are missing, or not as they were."""
    now = of(folder, stored)
    return [name for name in stored if now.get(name) != stored[name]]


def check_samples(path: Path, stored: Mapping[str, int] | None) -> None:
    if stored and not sampled(path).items() <= stored.items():
        raise ValueError(f"{path.name} is not as it was written")
