"""What the first and last bytes of a batch's files tell the gate: that a file only grew, or was cut off."""

import hashlib

from pmivec_spark.read.files import Inputs, compression_of
from pmivec_spark.storage.locations import Entry

_FILES_TO_END, _FILES_TO_START = 256, 4  # the most that are looked at
_LINE_ENDS = (b"\n", b"\r", b"\n\0", b"\r\0")  # the last two are those of UTF-16
_START_LENGTHS = [1 << power for power in range(10, 17)]  # from 1 kB to 64 kB


def _plain_files(found: Inputs, formats: tuple[str, ...]) -> list[Entry]:
    entries = (entry for kind in formats for entry in found.by_format.get(kind, []))
    return [entry for entry in entries if entry.size and not compression_of(entry.location.name)]


def ends_mid_line(found: Inputs) -> bool | None:
    """Whether a text or CSV file lacks its last line end. None if there is no such file.

    The other formats, and compressed files, cannot be read at all once they are cut off.
    """
    entries = _plain_files(found, ("text", "csv"))[:_FILES_TO_END]
    if not entries:
        return None
    return not all(entry.location.last_bytes(entry.size, 2).endswith(_LINE_ENDS) for entry in entries)


def file_starts(found: Inputs) -> list[str]:
    """For each of the first few files, hashes of its first 1 kB, 2 kB, 4 kB and so on, between spaces."""
    starts = []
    for entry in _plain_files(found, ("text", "csv", "jsonl"))[:_FILES_TO_START]:
        if lengths := [length for length in _START_LENGTHS if length <= entry.size]:
            start = entry.location.first_bytes(lengths[-1])
            starts.append(" ".join(hashlib.sha256(start[:length]).hexdigest()[:12] for length in lengths))
    return starts


def begin_alike(starts: list[str], other_starts: list[str]) -> bool:
    """Whether two batches have files that agree for 64 kB, or for at least half of the shorter one."""
    return any(one.startswith(other) or other.startswith(one) for one in starts for other in other_starts)
