"""Opening a file or an archive: unpacking it as its name says, and explaining any failure to read it."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.read.files import HADOOP_CODECS, compression_of, skips_archive_member

# A file's bytes, or a stream of them. None stands for a local file, which is opened by its name.
Content = bytes | IO[bytes] | None


def _open_zstd(file: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(pa.CompressedInputStream(file, "zstd"))


_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": _open_zstd,
}
_DAMAGE_ERRORS = (EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
# Arrow reports a damaged Zstandard stream as a bare OSError with no errno, so only its text tells it apart.
_ZSTD_DAMAGE = re.compile("Truncated compressed|ZSTD decompress")
# Arrow allows a window of 128 MB, and has no setting for a larger one.
_ZSTD_LARGE_WINDOW = "Frame requires too much memory"

# Files that are not text begin with these bytes. A signature only ever explains a refusal: a file's name or
# --input-format decides how it is read.
_SIGNATURES = {
    rb"PAR[1E][\x00-\x1f]": "Parquet. Add --input-format parquet.",
    rb"\x1f\x8b": "packed with gzip. Rename it to end in .gz.",
    rb"BZh\d1AY": "packed with bzip2. Rename it to end in .bz2.",
    rb"\xfd7zXZ": "packed with xz. Rename it to end in .xz.",
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard. Rename it to end in .zst.",
    rb"PK\x03\x04": "a zip archive or an office document. End its name in .zip, or save it as text or CSV.",
    rb".{257}ustar[ \x00]{1,2}[\x000]": "a tar archive. Put .tar in its name, as in corpus.tar.gz.",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7-Zip or RAR archive. Unpack it.",
    rb"\x04\x22\x4d\x18|\xff\x06\x00\x00sNaPpY": "packed by lz4 or snzip, not as Hadoop does. Unpack it.",
    rb"ORC[\x00-\x1f][^\n]{0,40}[\x00-\x08]": "ORC. Give it as table:NAME, or as a DataFrame.",
    rb"Obj\x01|SEQ\x06": "Avro or a sequence file. Give it as table:NAME, or as a DataFrame.",
    rb"%PDF-\d|\x89PNG|\xff\xd8\xff|\xd0\xcf\x11\xe0": "a PDF, picture or office document. Leave it out.",
}
_SIGNATURE_BYTES = 512


@contextmanager
def open_text(
    source: str, content: Content = None, encoding: str | None = None, errors: str = "strict"
) -> Iterator[IO[str]]:
    """Open a file as text, unpacked and decoded. Every kind of line end becomes a line feed."""
    with open_bytes(source, content) as file:
        stream = io.BufferedReader(decompress(file, source))
        refuse_binary(stream.peek(_SIGNATURE_BYTES), source)
        try:
            yield io.TextIOWrapper(stream, encoding or "utf-8-sig", errors)
        except UnicodeError as error:
            message = f"{source} has bytes that are not {encoding or 'UTF-8'}. Save it as UTF-8."
            raise InputError(message) from error


@contextmanager
def open_bytes(source: str, content: Content = None) -> Iterator[IO[bytes]]:
    """Open a file as it is stored. A failure to read or unpack it inside the block names the file."""
    with explaining_failures(source):
        if content is None:
            with open(source, "rb") as file:
                yield file
        elif isinstance(content, bytes):
            yield io.BytesIO(content)
        else:
            yield content


@contextmanager
def explaining_failures(source: str) -> Iterator[None]:
    """Turn a failure to read or unpack a file into an error that names it, and says whether to try again."""
    try:
        yield
    except _DAMAGE_ERRORS as error:
        raise damage_error(source) from error
    except OSError as error:
        if _ZSTD_LARGE_WINDOW in str(error):
            raise InputError(
                f"{source} was packed with `zstd --long`, and needs a window of over the 128 MB that pmivec "
                "allows. Unpack it with `zstd -d --long=31`, or pack it again without --long."
            ) from error
        if _ZSTD_DAMAGE.search(str(error)):
            raise damage_error(source) from error
        lasting = InputError(f"Cannot read {source}: {error.strerror or error}. Repair it, or leave it out.")
        raise retryable_or(error, source, lasting) from error


def decompress(file: IO[bytes], name: str) -> Any:
    """Wrap the stream in the decompressor that the name calls for, if any."""
    codec = compression_of(name)
    if codec is None:
        return file
    if codec in HADOOP_CODECS:
        raise InputError(
            f"{name} is packed with {codec}, which only Spark unpacks, and only for training. Unpack it."
        )
    return _DECOMPRESSORS[codec](file)


def refuse_binary(first_bytes: bytes, source: str) -> None:
    for signature, explanation in _SIGNATURES.items():
        if re.match(signature, first_bytes, re.DOTALL):
            raise InputError(f"{source} is {explanation}")


def damage_error(source: str) -> InputError:
    return InputError(f"{source} is truncated or damaged. Copy it again, or leave it out.")


def archive_members(source: str, content: Content, hidden: list[str]) -> Iterator[tuple[str, IO[bytes]]]:
    """An archive's files, each named source/member. Read each one before asking for the next.

    The names of hidden files, which are skipped, are added to `hidden`.
    """
    list_members = _zip_members if source.lower().endswith(".zip") else _tar_members
    with open_bytes(source, content) as file:
        for name, stream in list_members(file, source, hidden):
            yield f"{source}/{name}", stream


def _zip_members(file: IO[bytes], source: str, hidden: list[str]) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if member.is_dir() or skips_archive_member(member.filename, hidden):
                continue
            try:
                stream = archive.open(member)
            except (RuntimeError, NotImplementedError) as error:
                raise InputError(f"{source} has a password, or a rare compression. Unpack it.") from error
            yield member.filename, stream


def _tar_members(file: IO[bytes], source: str, hidden: list[str]) -> Iterator[tuple[str, IO[bytes]]]:
    unpacked = decompress(file, source)
    with tarfile.open(fileobj=unpacked, mode="r|") as archive:
        for member in archive:
            if not member.isfile() or skips_archive_member(member.name, hidden):
                continue
            # Asked whether it can seek, tarfile's stream raises an error. Arrow's wrapper says no.
            stream = pa.PythonFile(archive.extractfile(member), "r")
            yield member.name, pa.BufferedInputStream(stream, 1 << 16)
    # The decompressor verifies its checksum only at the very end, which tarfile does not reach.
    while unpacked.read(1 << 20):
        pass
