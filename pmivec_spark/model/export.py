"""Write a model's vectors in other programs' formats, most frequent word first."""

import bz2
import gzip
import json
import lzma
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pmivec_spark.errors import InputError
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import schemas
from pmivec_spark.storage.locations import LocalLocation, Location, locate

_PACKERS: dict[str, Any] = {
    ".gz": partial(gzip.open, compresslevel=4),
    ".zst": lambda file, mode: pa.CompressedOutputStream(str(file), "zstd"),
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
FORMATS = ("word2vec", "word2vec-binary", "glove", "parquet", "projector")
_NUMBERS_AT_ONCE = 2_000_000
# What would end a key early, or be stripped from its ends by the format's usual reader.
_SPACED = re.compile(r"[ \t\n\r\v\f]")
_TABBED = re.compile(r"[\t\n\r]|^\s+$")


def format_of(path: "str | os.PathLike[str]", given: str | None) -> str:
    return given or ("parquet" if re.search(r"\.parquet(\.\w+)?$", os.fspath(path).lower()) else "word2vec")


def check_plain_table(format: str | None, escape: bool) -> None:
    if format not in (None, "parquet") or escape:
        raise InputError("A table has the columns of the Parquet export. Leave out the format and --escape.")


def export(model: StoredModel, path: "str | os.PathLike[str]", format: str, escape: bool) -> None:
    if format not in FORMATS:
        raise InputError(f"There is no export format {format!r}. Choose one of {', '.join(FORMATS)}.")
    target = locate(path)
    entry = target.entry()
    if entry and entry.is_folder != (format == "projector"):
        raise InputError(
            f"{target} is a {'folder. Name a file' if entry.is_folder else 'file. Name a folder'} to write."
        )
    pack = _PACKERS.get(Path(target.name).suffix.lower())
    if pack and format in ("parquet", "projector"):
        raise InputError(
            f"The {format} format cannot be packed. Leave {Path(target.name).suffix} out of the name."
        )
    if format == "parquet":
        return write_whole(target, lambda file: export_parquet(model, file))
    words = model.words if escape or format == "projector" else _underscored(model)
    keys = _keys(words, _TABBED if format == "projector" else _SPACED, format, escape)
    if format == "projector":
        write_whole(target / "vectors.tsv", lambda file: _lines(file, b"", model.vectors, None, "\t"))
        labels = "".join(map("{}\t{}\n".format, keys, model.counts))
        return write_whole(
            target / "metadata.tsv", lambda file: file.write_bytes(f"word\tcount\n{labels}".encode())
        )
    header = b"" if format == "glove" else f"{len(model)} {model.dim}\n".encode()
    if format == "word2vec-binary":
        return write_whole(target, lambda file: _binary(file, header, model.vectors, keys, pack or open))
    return write_whole(target, lambda file: _lines(file, header, model.vectors, keys, " ", pack or open))


def write_whole(target: Location, write: Callable[[Path], object]) -> None:
    try:
        if (
            isinstance(target, LocalLocation)
            and os.path.lexists(target.uri)
            and not _is_plain_file(target.uri)
        ):
            write(Path(target.uri))  # through a link, a pipe or a device, which must not be replaced
            return
        with target.writing() as file:
            write(file)
    except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Name another place.") from error


def _is_plain_file(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def _underscored(model: StoredModel) -> list[str]:
    """Phrases as word2vec writes them: new_york; or new__york, where the first is a word of its own."""
    words, taken = list(model.words), set(model.words)
    for row in np.flatnonzero(model.vocabulary["parts"].is_valid()).tolist() if model.phrases else ():
        spellings = (words[row].replace(" ", "_" * width) for width in count(1))
        taken.add(key := next(each for each in spellings if each not in taken or " " not in words[row]))
        words[row] = key
    return words


def _keys(words: list[str], unfit: re.Pattern[str], format: str, escape: bool) -> list[str]:
    if escape:  # the percent sign too, so that no two keys become one
        pattern = re.compile(f"%|{unfit.pattern}")
        return [
            pattern.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), word)
            for word in words
        ]
    if refused := list(filter(unfit.search, words)):
        raise InputError(
            f"The {format} format cannot hold the white space in {len(refused):,} keys, "
            f"such as {refused[0]!r}. "
            "Use --format parquet, or --escape to write it as in a URL (%20)."
        )
    return words


def _spans(vectors: np.ndarray) -> Iterator[slice]:
    height = max(1, _NUMBERS_AT_ONCE // vectors.shape[1])
    return (slice(top, top + height) for top in range(0, len(vectors), height))


def as_lists(vectors: np.ndarray, kind: pa.DataType | None = None) -> pa.Array:
    values = pa.array(np.asarray(vectors).ravel())
    offsets = np.arange(0, vectors.size + 1, vectors.shape[1], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, values.cast(kind) if kind else values)


def _lines(
    file: Path, header: bytes, vectors: np.ndarray, keys: list[str] | None, separator: str, opener: Any = open
) -> None:
    with opener(file, "wb") as stream:
        stream.write(header)
        for span in _spans(vectors):
            # Arrow prints the shortest digits that read back as the same float.
            lines = pc.binary_join(as_lists(vectors[span], pa.string()), separator)
            if keys is not None:
                lines = pc.binary_join_element_wise(pa.array(keys[span]), lines, separator)
            stream.write("\n".join([*lines.to_pylist(), ""]).encode())


def _binary(file: Path, header: bytes, vectors: np.ndarray, keys: list[str], opener: Any) -> None:
    with opener(file, "wb") as stream:
        stream.write(header)
        for span in _spans(vectors):
            rows = zip(keys[span], np.asarray(vectors[span]), strict=True)
            stream.write(b"".join(b"%s %s\n" % (key.encode(), row.tobytes()) for key, row in rows))


def export_parquet(model: StoredModel, file: Path) -> None:
    schema = schemas.EXPORT.with_metadata({"signs": json.dumps(model.signs.astype(int).tolist())})
    with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for span in _spans(model.vectors):
            writer.write_table(export_rows(model, span))


def export_rows(model: StoredModel, span: slice) -> pa.Table:
    columns = [model.vocabulary["word"][span], model.counts[span], as_lists(model.vectors[span])]
    return pa.table(columns, schema=schemas.EXPORT)
