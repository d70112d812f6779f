"""What the first and last bytes of a batch's files tell the gate: that a file only grew, or was cut off."""

import hashlib

from pmivec_spark.read.files import Inputs, compression_of
from pmivec_spark.storage.locations import Entry

# Each look at a file may be a request to a store, so only the first files are looked at.
_MOST_ENDS_READ = 256
_MOST_STARTS_READ = 4
# The last two are those of UTF-16.
_LINE_ENDS = (b"\n", b"\r", b"\n\0", b"\r\0")
# A file's start is hashed at each of these lengths, from 1 kB to 64 kB.
_START_LENGTHS = [2**power for power in range(10, 17)]


def ends_mid_line(inputs: Inputs) -> bool | None:
    """Whether a plain text or CSV file lacks its last line end. None if there is no such file.

    The other formats, and compressed files, cannot be read at all once they are cut off.
    """
    files = _uncompressed_files(inputs, ("text", "csv"))[:_MOST_ENDS_READ]
    if not files:
        return None
    return not all(file.location.last_bytes(file.size, 2).endswith(_LINE_ENDS) for file in files)


def hash_starts(inputs: Inputs) -> list[str]:
    """For each of the first few files, hashes of its first 1 kB, 2 kB, 4 kB and so on, between spaces.

    A file of 3 kB gives "h1 h2". If rows are added to it, it gives "h1 h2 h4 ...", which starts with that.
    """
    starts = []
    for file in _uncompressed_files(inputs, ("text", "csv", "jsonl"))[:_MOST_STARTS_READ]:
        lengths = [length for length in _START_LENGTHS if length <= file.size]
        if lengths:
            start = file.location.first_bytes(lengths[-1])
            hashes = [hashlib.sha256(start[:length]).hexdigest()[:12] for length in lengths]
            starts.append(" ".join(hashes))
    return starts


def begin_alike(starts: list[str], other_starts: list[str]) -> bool:
    """Whether two batches have files that agree for 64 kB, or for at least half of the shorter one."""
    return any(one.startswith(other) or other.startswith(one) for one in starts for other in other_starts)


def _uncompressed_files(inputs: Inputs, formats: tuple[str, ...]) -> list[Entry]:
    files = [file for name in formats for file in inputs.by_format.get(name, [])]
    return [file for file in files if file.size and not compression_of(file.location.name)]
