"""A file's lines as Arrow strings, a few megabytes at a time. Text, JSON Lines and CSV all start here."""

import mmap
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strides, strings
from pmivec_spark.config import InputSettings
from pmivec_spark.errors import InputError
from pmivec_spark.read.formats.opening import Content, open_text, refuse_binary
from pmivec_spark.read.notices import skip_or_refuse
from pmivec_spark.read.pieces import PIECE_BYTES

# These four sizes are in characters.
BLOCK_SIZE = 2 * PIECE_BYTES
LONGEST_ROW = 1 << 27  # of JSON or CSV
LONGEST_WORD = 1 << 24  # A longer line of text is *endless*, and is cut at spaces into parts.
_LOOKAHEAD = 1 << 16  # A part of an endless line sees this much of the next, for the pairs across the cut.

# This noncharacter stands for each byte that the encoding does not have, until its row is skipped or refused.
UNREADABLE = "\ufffe"
ENCODING_CURE = "Name the file's encoding with --encoding"

_BYTE_ORDER_MARK = "\ufeff"
_LINE_END = re.compile(rb"\r\n?|\n")
_ESCAPED_BYTE = re.compile("[\ud800-\udfff]")  # as the "surrogateescape" error handler leaves it
_CHECKED_START = 4096


class Lines(NamedTuple):
    """Consecutive lines of one file, each with its line feed unless Spark cut them.

    A part of an endless line comes alone. It `continues` the part before it, if there is one, and `ahead`
    is the start of the part after it.
    """

    rows: pa.Array
    source: str
    first_number: Callable[[], int] | None = None  # It is None where lines cannot be numbered.
    has_unreadable: bool = False
    continues: bool = False
    ahead: str = ""

    def describe(self, place: int) -> str:
        """Name one of these lines at the start of a message."""
        if self.first_number is None:
            return f"A line of {self.source}"
        return f"Line {self.first_number() + place:,} of {self.source}"

    def unreadable_places(self) -> np.ndarray:
        if not self.has_unreadable:
            return np.empty(0, int)
        is_unreadable = pc.match_substring(self.rows, UNREADABLE)
        return np.flatnonzero(is_unreadable.to_numpy(zero_copy_only=False))

    def describe_unreadable(self, encoding: str | None) -> str:
        """Show the first unreadable byte in its context."""
        place = int(self.unreadable_places()[0])
        before, _, after = self.rows[place].as_py().partition(UNREADABLE)
        context = f"{before[-30:]}?{after[:30]}".replace(UNREADABLE, "?").strip()
        return f"{self.describe(place)} has bytes that are not {encoding or 'UTF-8'}: {context!r}"

    def report_unreadable(self, reading: InputSettings) -> Iterator[pa.RecordBatch]:
        """Refuse any unreadable lines or, with --skip-bad-rows, give a notice of them."""
        if self.has_unreadable:
            example = self.describe_unreadable(reading.encoding)
            yield skip_or_refuse(len(self.unreadable_places()), example, ENCODING_CURE, reading)


class InputFile(NamedTuple):
    """What a parser reads: a file, a member of an archive, or a share of a file's lines."""

    name: str
    content: Content = None
    # Of a plain local file, only the lines that start in this range of bytes are read.
    byte_range: range | None = None
    # Where Spark has opened the file and cut its lines, these are some of them, as bytes.
    cut_lines: pa.Array | None = None
    block_size: int = BLOCK_SIZE

    def read_lines(self, encoding: str | None = None, may_be_endless: bool = False) -> Iterator[Lines]:
        if self.cut_lines is not None:
            return iter([_decode_cut_lines(self.cut_lines, self.name)])
        return _read_lines(self, encoding, may_be_endless)


def read_local_lines(path: str) -> Iterator[Lines]:
    """The lines of a local file in UTF-8."""
    return InputFile(path).read_lines()


class _Block(NamedTuple):
    """Whole lines, or one part of an endless line. See `Lines`."""

    text: str
    continues: bool = False
    ahead: str = ""


def _read_lines(file: InputFile, encoding: str | None, may_be_endless: bool) -> Iterator[Lines]:
    first_byte = 0
    content = file.content
    if file.byte_range:
        first_byte, content = _read_byte_range(file.name, file.byte_range)

    lines_read = 0
    with open_text(file.name, content, encoding, "surrogateescape") as stream:
        for text, continues, ahead in _read_blocks(stream, file, may_be_endless):
            if lines_read == 0 and not continues:
                _refuse_utf16(text[:_CHECKED_START], file.name)
                text = text.removeprefix(_BYTE_ORDER_MARK)
            data, has_unreadable = _encode(text)
            rows = _split_lines(data)
            first_number = partial(_line_number, file.name, first_byte, lines_read)
            yield Lines(
                rows, file.name, first_number, has_unreadable, continues, _ESCAPED_BYTE.sub(" ", ahead)
            )
            if not ahead:
                lines_read += len(rows)


def _encode(text: str) -> tuple[bytes, bool]:
    """The text in UTF-8, and whether any of its bytes could not be decoded."""
    try:
        return text.encode(), False
    except UnicodeEncodeError:
        return _ESCAPED_BYTE.sub(UNREADABLE, text).encode(), True


def _split_lines(data: bytes) -> pa.Array:
    """View the bytes as an array of lines, without copying them."""
    is_line_feed = np.frombuffer(data, np.uint8)[:-1] == ord("\n")
    offsets = np.concatenate([[0], np.flatnonzero(is_line_feed) + 1, [len(data)]])
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


def _read_blocks(stream: IO[str], file: InputFile, may_be_endless: bool) -> Iterator[_Block]:
    longest = LONGEST_WORD if may_be_endless else LONGEST_ROW
    while text := stream.read(file.block_size):
        rest_of_line = "" if text.endswith("\n") else stream.readline(longest)
        if _ends_line(rest_of_line, longest):
            yield _Block(text + rest_of_line)
            continue
        if not may_be_endless:
            raise InputError(
                f"{file.name} has a line of over {longest:,} characters. Put each row on its own line."
            )
        whole_lines, line_feed, start_of_line = text.rpartition("\n")
        if line_feed:
            yield _Block(whole_lines + line_feed)
        yield from _cut_endless_line(start_of_line + rest_of_line, stream, file.name)


def _ends_line(text: str, limit: int) -> bool:
    """Whether `readline(limit)`, which gave this text, reached the end of the line or of the file."""
    return len(text) < limit or text.endswith("\n")


def _cut_endless_line(pending: str, stream: IO[str], source: str) -> Iterator[_Block]:
    """Read to the end of the line that starts with `pending`, and give it in parts that end between words."""
    continues = False
    while True:
        cut = max(pending.rfind(blank, 0, -_LOOKAHEAD) for blank in " \t。")
        if cut <= 0:
            raise InputError(
                f"{source} has {LONGEST_WORD:,} characters without a space. Give text, or leave it out."
            )
        yield _Block(pending[:cut], continues, ahead=pending[cut : cut + _LOOKAHEAD])
        continues = True
        more = stream.readline(LONGEST_WORD)
        pending = pending[cut:] + more
        if _ends_line(more, LONGEST_WORD):
            yield _Block(pending, continues)
            return


def _read_byte_range(path: str, byte_range: range) -> tuple[int, bytes]:
    """The offset of the first line that starts in the range, and the bytes of all those that do."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = _next_line_start(content, byte_range.start)
        stop = _next_line_start(content, byte_range.stop)
        return start, content[start:stop]


def _next_line_start(content: mmap.mmap, offset: int) -> int:
    if offset == 0:
        return 0
    line_end = _LINE_END.search(content, offset - 1)
    return line_end.end() if line_end else len(content)


def _line_number(path: str, first_byte: int, lines_read: int) -> int:
    """Only a message needs the lines before a range of bytes, so they are counted only then."""
    lines_before = _count_lines_before(path, first_byte) if first_byte else 0
    return lines_before + lines_read + 1


@lru_cache(maxsize=1)
def _count_lines_before(path: str, offset: int) -> int:
    with open(path, "rb") as file:
        return sum(file.read(span.stop - span.start).count(b"\n") for span in strides(offset, BLOCK_SIZE))


def _refuse_utf16(start: str, source: str) -> None:
    """UTF-16 without a byte order mark is valid UTF-8, and would give one-letter words."""
    has_many_zeros = start.count("\0") > len(start) / 8
    has_utf16_mark = start.startswith(("\udcff\udcfe", "\udcfe\udcff"))
    if has_many_zeros or has_utf16_mark:
        raise InputError(f"{source} is not UTF-8 text. If it is UTF-16, add --encoding utf-16, or utf-16-le.")


def _decode_cut_lines(cut_lines: pa.Array, source: str) -> Lines:
    """Check and decode lines that Spark has cut. It does not say where in the file they were."""
    cut_lines = cut_lines.cast(pa.large_binary())
    start = b"\n".join(cut_lines[:8].to_pylist())[:_CHECKED_START]
    refuse_binary(start, source)
    _refuse_utf16(start.decode(errors="surrogateescape"), source)
    try:
        return Lines(strings(cut_lines), source)
    except pa.ArrowInvalid:
        escaped = (line.decode(errors="surrogateescape") for line in cut_lines.to_pylist())
        rows = strings([_ESCAPED_BYTE.sub(UNREADABLE, line) for line in escaped])
        return Lines(rows, source, has_unreadable=True)
