"""Write a model's vectors in other programs' formats, most frequent word first.

word2vec          a header "WORDS DIM", and then a line "key 0.1 0.2 ..." for each word
word2vec-binary   the same, with each vector as raw float32
glove             word2vec without the header
parquet           the columns word, count, vector and any label, with the signs in the file's metadata
projector         a folder with vectors.tsv and metadata.tsv, for TensorFlow's Embedding Projector
"""

import bz2
import gzip
import json
import lzma
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pmivec_spark.arrays import strides
from pmivec_spark.errors import InputError
from pmivec_spark.model.export_keys import keys_for
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import schemas
from pmivec_spark.storage.locations import LocalLocation, Location, PathLike, locate

FORMATS = ("word2vec", "word2vec-binary", "glove", "parquet", "projector")
_NUMBERS_AT_ONCE = 2_000_000
# A file whose name has one of these endings is compressed. Each function opens it for writing bytes.
_COMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": partial(gzip.open, mode="wb", compresslevel=4),
    ".zst": lambda file: pa.CompressedOutputStream(str(file), "zstd"),
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb"),
}


def choose_format(path: PathLike, format: str | None) -> str:
    """The format that the user named, or else the one that the file's name suggests."""
    if format:
        return format
    is_parquet = re.search(r"\.parquet(\.\w+)?$", os.fspath(path).lower())
    return "parquet" if is_parquet else "word2vec"


def check_table_options(format: str | None, escape: bool) -> None:
    """Refuse the options that mean nothing for an export to a table in Spark's catalog."""
    if format not in (None, "parquet") or escape:
        raise InputError("A table has the columns of the Parquet export. Leave out the format and --escape.")


def export(model: StoredModel, path: PathLike, format: str, escape: bool) -> None:
    """Write the model in one of the `FORMATS`. With `escape`, white space in keys is written as in a URL."""
    if format not in FORMATS:
        raise InputError(f"There is no export format {format!r}. Choose one of {', '.join(FORMATS)}.")
    target = locate(path)
    _check_target(target, format)

    if format == "parquet":
        write_whole(target, partial(_write_parquet, model))
        return

    keys = keys_for(model, format, escape)
    header = f"{len(model)} {model.dim}\n".encode()
    if format == "word2vec":
        _write_bytes(target, chain([header], _text_lines(model.vectors, keys, " ")))
    elif format == "word2vec-binary":
        _write_bytes(target, chain([header], _binary_lines(model.vectors, keys)))
    elif format == "glove":
        _write_bytes(target, _text_lines(model.vectors, keys, " "))
    else:
        _write_projector(model, target, keys)


def export_rows(model: StoredModel, span: slice) -> pa.Table:
    """Some rows of the Parquet export, which are also those of a table of vectors."""
    columns = [model.vocabulary["word"][span], model.counts[span], _as_lists(model.vectors[span])]
    if model.has_column("label"):
        columns.append(model.vocabulary["label"][span])
    return pa.table(columns, schema=export_schema(model))


def export_schema(model: StoredModel) -> pa.Schema:
    return (
        schemas.EXPORT.append(pa.field("label", pa.string())) if model.has_column("label") else schemas.EXPORT
    )


def write_whole(target: Location, write: Callable[[Path], object]) -> None:
    """Have `write` fill a local file, which takes the target's place only once it is complete."""
    try:
        if _must_be_written_in_place(target):
            write(Path(target.uri))
        else:
            with target.writing() as file:
                write(file)
    except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Name another place.") from error


def _must_be_written_in_place(target: Location) -> bool:
    """Whether the target is a link, a pipe or a device such as /dev/stdout, which must not be replaced."""
    if not isinstance(target, LocalLocation) or not os.path.lexists(target.uri):
        return False
    return os.path.islink(target.uri) or not os.path.isfile(target.uri)


def _check_target(target: Location, format: str) -> None:
    entry = target.entry()
    needs_folder = format == "projector"
    if entry and entry.is_folder and not needs_folder:
        raise InputError(f"{target} is a folder. Name a file to write.")
    if entry and not entry.is_folder and needs_folder:
        raise InputError(f"{target} is a file. Name a folder to write.")

    suffix = Path(target.name).suffix
    if suffix.lower() in _COMPRESSORS and format in ("parquet", "projector"):
        raise InputError(f"The {format} format cannot be packed. Leave {suffix} out of the name.")


def _write_bytes(target: Location, parts: Iterable[bytes]) -> None:
    """Write the parts end to end, compressed if the target's name asks for it."""
    open_stream = _COMPRESSORS.get(Path(target.name).suffix.lower(), _open_uncompressed)

    def write(file: Path) -> None:
        with open_stream(file) as stream:
            for part in parts:
                stream.write(part)

    write_whole(target, write)


def _open_uncompressed(file: Path) -> IO[bytes]:
    return open(file, "wb")


def _write_parquet(model: StoredModel, file: Path) -> None:
    signs = json.dumps(model.signs.astype(int).tolist())
    schema = export_schema(model).with_metadata({"signs": signs})
    with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for span in _row_spans(model.vectors):
            writer.write_table(export_rows(model, span))


def _write_projector(model: StoredModel, folder: Location, keys: list[str]) -> None:
    _write_bytes(folder / "vectors.tsv", _text_lines(model.vectors, None, "\t"))
    lines = [f"{key}\t{count}\n" for key, count in zip(keys, model.counts, strict=True)]
    _write_bytes(folder / "metadata.tsv", [b"word\tcount\n", "".join(lines).encode()])


def _text_lines(vectors: np.ndarray, keys: list[str] | None, separator: str) -> Iterator[bytes]:
    """A line for each vector, after its key if there are keys. Many lines come at a time."""
    for span in _row_spans(vectors):
        # Arrow prints the shortest digits that read back as the same float.
        lines = pc.binary_join(_as_lists(vectors[span], pa.string()), separator)
        if keys is not None:
            lines = pc.binary_join_element_wise(pa.array(keys[span]), lines, separator)
        yield ("\n".join(lines.to_pylist()) + "\n").encode()


def _binary_lines(vectors: np.ndarray, keys: list[str]) -> Iterator[bytes]:
    for span in _row_spans(vectors):
        rows = zip(keys[span], np.asarray(vectors[span]), strict=True)
        yield b"".join(b"%s %s\n" % (key.encode(), vector.tobytes()) for key, vector in rows)


def _row_spans(vectors: np.ndarray) -> Iterator[slice]:
    rows_at_once = max(1, _NUMBERS_AT_ONCE // vectors.shape[1])
    return strides(len(vectors), rows_at_once)


def _as_lists(vectors: np.ndarray, value_type: pa.DataType | None = None) -> pa.Array:
    """The vectors as an Arrow array of lists, with the numbers cast to `value_type` if it is given."""
    values = pa.array(np.asarray(vectors).ravel())
    if value_type is not None:
        values = values.cast(value_type)
    offsets = np.arange(0, vectors.size + 1, vectors.shape[1], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, values)
