"""A file's bytes, unpacked, and its text. The name says how it is packed, and the user how it is encoded."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.read.files import HADOOP_CODECS, compression_of, is_hidden

Content = bytes | IO[bytes] | None  # of a file that is not opened by its name
_OPENERS: dict[str | None, Any] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "zstd")),
    None: lambda plain: plain,
}
_RENAME = "Rename it to end in {}."
# How files that are no text begin. They are only ever refused by it.
_SIGNATURES = {
    rb"PAR[1E][\x00-\x1f]": "Parquet. Add --input-format parquet.",
    rb"\x1f\x8b": "packed with gzip. " + _RENAME.format(".gz"),
    rb"BZh\d1AY": "packed with bzip2. " + _RENAME.format(".bz2"),
    rb"\xfd7zXZ": "packed with xz. " + _RENAME.format(".xz"),
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard. " + _RENAME.format(".zst"),
    rb"PK\x03\x04": "a zip archive or an office document. End its name in .zip, or save it as text or CSV.",
    rb".{257}ustar[ \x00]{1,2}[\x000]": "a tar archive. Put .tar in its name, as in corpus.tar.gz.",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7-Zip or RAR archive. Unpack it.",
    rb"\x04\x22\x4d\x18|\xff\x06\x00\x00sNaPpY": "packed by lz4 or snzip, not as Hadoop does. Unpack it.",
    rb"ORC[\x00-\x1f][^\n]{0,40}[\x00-\x08]": "ORC. Give it as table:NAME, or as a DataFrame.",
    rb"Obj\x01|SEQ\x06": "Avro or a sequence file. Give it as table:NAME, or as a DataFrame.",
    rb"%PDF-\d|\x89PNG|\xff\xd8\xff|\xd0\xcf\x11\xe0": "a PDF, picture or office document. Leave it out.",
}


@contextmanager
def raw(source: str, content: Content = None) -> Iterator[IO[bytes]]:
    """The local file `source`, or the given content of that name, with every failure to read it explained."""
    try:
        if content is None:
            with open(source, "rb") as file:
                yield file
        else:
            yield io.BytesIO(content) if isinstance(content, bytes) else content
    except (EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise damaged(source) from error
    except OSError as error:
        if re.search("Truncated compressed|ZSTD decompress", str(error)):
            raise damaged(source) from error
        lasting = InputError(f"Cannot read {source}: {error.strerror or error}. Repair it, or leave it out.")
        raise retryable_or(error, source, lasting) from error


def unpacked(file: IO[bytes], name: str) -> Any:
    if (codec := compression_of(name)) in HADOOP_CODECS:
        raise InputError(
            f"{name} is packed with {codec}, which only Spark unpacks, and only for training. Unpack it."
        )
    return _OPENERS[codec](file)


def refuse_binary(start: bytes, source: str) -> None:
    for signature, what in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"{source} is {what}")


@contextmanager
def opened(
    source: str, content: Content = None, encoding: str | None = None, errors: str = "strict"
) -> Iterator[IO[str]]:
    with raw(source, content) as file:
        stream = io.BufferedReader(unpacked(file, source))
        refuse_binary(stream.peek(512), source)
        try:
            yield io.TextIOWrapper(stream, encoding or "utf-8-sig", errors)
        except UnicodeError as error:
            raise InputError(
                f"{source} has bytes that are not {encoding or 'UTF-8'}. Save it as UTF-8."
            ) from error


def members(source: str, content: Content, hidden: list[str]) -> Iterator[tuple[str, IO[bytes]]]:
    """An archive's files, each under the name source/member, to be read before the next."""
    with raw(source, content) as file:
        if source.lower().endswith(".zip"):
            with zipfile.ZipFile(file) as archive:
                for entry in archive.infolist():
                    if entry.is_dir() or is_hidden(entry.filename, hidden):
                        continue
                    try:
                        stream = archive.open(entry)
                    except (RuntimeError, NotImplementedError) as error:
                        raise InputError(
                            f"{source} has a password, or a rare compression. Unpack it."
                        ) from error
                    yield f"{source}/{entry.filename}", stream
        else:
            packed = unpacked(file, source)
            with tarfile.open(fileobj=packed, mode="r|") as tar:
                for member in tar:
                    if member.isfile() and not is_hidden(member.name, hidden):
                        # Arrow's wrapper says that it cannot seek, where tarfile's own raises an error.
                        inner = pa.BufferedInputStream(pa.PythonFile(tar.extractfile(member), "r"), 1 << 16)
                        yield f"{source}/{member.name}", inner
            while packed.read(1 << 20):  # to its checksum
                pass


def damaged(source: str) -> InputError:
    return InputError(f"{source} is truncated or damaged. Copy it again, or leave it out.")
