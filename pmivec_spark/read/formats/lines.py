"""A file's lines, a few megabytes at a time, and what becomes of those that cannot be read."""

import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strides, strings
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read.formats.opening import Content, opened, refuse_binary
from pmivec_spark.read.notices import SKIPPED, notice
from pmivec_spark.read.pieces import PIECE_BYTES

BLOCK = 2 * PIECE_BYTES  # characters
LONGEST_WORD, LONGEST_ROW = 1 << 24, 1 << 27  # the latter of JSON or CSV; a line of text may be endless
UNREADABLE = "\ufffe"  # stands for a byte that the encoding does not have
_AHEAD = 1 << 16
_LINE_END = re.compile(rb"\r\n?|\n")
_ESCAPED = re.compile("[\ud800-\udfff]")


class Lines(NamedTuple):
    """Each with its end. A part of an endless line comes alone, with the start of the next part `ahead`."""

    rows: pa.Array
    source: str
    first: Callable[[], int] | None = None  # the first one's number, if that can be known
    has_unreadable: bool = False
    continues: bool = False
    ahead: str = ""

    def name(self, place: int) -> str:
        return f"Line {self.first() + place:,} of {self.source}" if self.first else f"A line of {self.source}"

    def unreadable(self, settings: Settings) -> tuple[np.ndarray, str]:
        """Their places, and what is wrong with the first."""
        if not self.has_unreadable:
            return np.empty(0, int), ""
        places = np.flatnonzero(pc.match_substring(self.rows, UNREADABLE).to_numpy(zero_copy_only=False))
        before, _, after = self.rows[int(places[0])].as_py().partition(UNREADABLE)
        shown = f"{before[-30:]}?{after[:30]}".replace(UNREADABLE, "?").strip()
        return (
            places,
            f"{self.name(int(places[0]))} has bytes that are not {settings.input.encoding or 'UTF-8'}: {shown!r}",
        )


ENCODING_CURE = "Name the file's encoding with --encoding"


def skipping(count: int, example: str, cure: str, settings: Settings) -> pa.RecordBatch:
    """A notice of bad rows, if the user lets them go."""
    if not settings.input.skip_bad_rows:
        raise InputError(f"{example}. {cure}, or drop such rows with --skip-bad-rows.")
    return notice({"rows": count, "bad_rows": count, SKIPPED + example: 1})


def lines_of(
    source: str, content: Content = None, encoding: str | None = None, part: range | None = None,
    size: int = BLOCK, endless: bool = False,
) -> Iterator[Lines]:  # fmt: skip
    """Of a file, or of the lines that start in a `part` of a plain local file's bytes."""
    start, before = 0, 0
    if part:
        start, content = _whole_lines(source, part)
    with opened(source, content, encoding, "surrogateescape") as text:
        for block, continues, ahead in _blocks(text, source, size, endless):
            if not (before or continues):
                refuse_wide(block[:4096], source)
                block = block.removeprefix("\ufeff")
            try:
                data, unreadable = block.encode(), False
            except UnicodeEncodeError:
                data, unreadable = _ESCAPED.sub(UNREADABLE, block).encode(), True
            ends = np.flatnonzero(np.frombuffer(data, np.uint8)[:-1] == 10) + 1
            offsets = np.concatenate([[0], ends, [len(data)]])
            rows = pa.LargeStringArray.from_buffers(
                len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data)
            )
            yield Lines(
                rows,
                source,
                partial(_number, source, start, before),
                unreadable,
                continues,
                _ESCAPED.sub(" ", ahead),
            )
            before += len(rows) - bool(ahead)


def _blocks(text: IO[str], source: str, size: int, endless: bool) -> Iterator[tuple[str, bool, str]]:
    """Whole lines; or a part of one, whether it is not the first, and what follows if it is not the last."""
    longest = LONGEST_WORD if endless else LONGEST_ROW
    while block := text.read(size):
        rest = "" if block.endswith("\n") else text.readline(longest)
        if len(rest) < longest or rest.endswith("\n"):
            yield block + rest, False, ""
            continue
        if not endless:
            raise InputError(
                f"{source} has a line of over {longest:,} characters. Put each row on its own line."
            )
        whole, end, line = block.rpartition("\n")
        if end:
            yield whole + end, False, ""
        line, continues = line + rest, False
        while len(rest) == longest and not rest.endswith("\n"):
            if (cut := max(line.rfind(blank, 0, -_AHEAD) for blank in " \t。")) <= 0:
                raise InputError(
                    f"{source} has {longest:,} characters without a space. Give text, or leave it out."
                )
            yield line[:cut], continues, line[cut : cut + _AHEAD]
            line, continues = line[cut:] + (rest := text.readline(longest)), True
        yield line, True, ""


def _whole_lines(path: str, part: range) -> tuple[int, bytes]:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:

        def next_line(place: int) -> int:
            found = _LINE_END.search(content, place - 1)
            return found.end() if found else len(content)

        return (start := part.start and next_line(part.start)), content[start : next_line(part.stop)]


def _number(path: str, start: int, before: int) -> int:
    """Only a message needs the lines before a part, so they are counted only then."""
    return 1 + before + (_lines_before(path, start) if start else 0)


@lru_cache(maxsize=1)
def _lines_before(path: str, start: int) -> int:
    with open(path, "rb") as file:
        return sum(file.read(span.stop - span.start).count(b"\n") for span in strides(start, BLOCK))


def refuse_wide(start: str, source: str) -> None:
    """UTF-16 without a BOM is valid UTF-8, and would give one-letter words."""
    if start.count("\0") > len(start) / 8 or start.startswith(("\udcff\udcfe", "\udcfe\udcff")):
        raise InputError(f"{source} is not UTF-8 text. If it is UTF-16, add --encoding utf-16, or utf-16-le.")


def from_spark(values: pa.Array, source: str) -> Lines:
    """Spark cuts lines as bytes, and does not number them."""
    values = values.cast(pa.large_binary())
    refuse_binary(start := b"\n".join(values[:8].to_pylist())[:4096], source)
    refuse_wide(start.decode(errors="surrogateescape"), source)
    with suppress(pa.ArrowInvalid):
        return Lines(strings(values), source)
    rows = [_ESCAPED.sub(UNREADABLE, each.decode(errors="surrogateescape")) for each in values.to_pylist()]
    return Lines(strings(rows), source, None, True)
