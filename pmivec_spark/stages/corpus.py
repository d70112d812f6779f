"""Read and tokenize.

Reads: the input, once. Shuffles: raw pieces, only when a few large files would leave cores idle.
Gives: chunks, each with its own dictionary.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import to_arrow_type

from ..config import Settings
from ..engine.delta import DeltaSource
from ..engine.flows import Engine, Flow
from ..errors import InputError
from ..inputs import columns, parsing
from ..inputs.delimited import csv_rows
from ..inputs.files import Inputs, compression_of
from ..kernels import pieces
from ..kernels.arrays import in_groups
from ..kernels.chunks import Chunk
from ..kernels.tokenizers import Tokenizer
from ..storage.locations import Entry, LocalLocation

Rows = tuple[pa.RecordBatch, str]  # columns by role, and the name of their source
_SPLIT_BYTES = 128 << 20  # Spark divides files that can be divided into parts of this size


@dataclass
class Corpus:
    """Files, and DataFrames by the name that messages give them."""

    files: Inputs = field(default_factory=Inputs)
    frames: dict[str, DataFrame] = field(default_factory=dict)
    identity: Any = None  # the same for the same content; None if that cannot be known

    def check_unchanged(self) -> None:
        """A task that is run again reads its input again, so the counts hold only if it held still."""
        for entry in self.files.entries:
            now = entry if entry.is_folder else entry.location.entry()
            if now is None or (now.size, now.stamp) != (entry.size, entry.stamp):
                raise InputError(
                    f"{entry.location} changed while it was being read. Run again when it is complete."
                )


def open_corpus(engine: Engine, files: Inputs, settings: Settings) -> Corpus:
    """Pin each Delta table to one version."""
    corpus = Corpus(files, identity=[files.fingerprint()])
    tables = files.by_format.get("delta", [])
    if settings.source_version is not None and len(tables) != 1:
        raise InputError("--source-version needs exactly one Delta table as input. Leave it out.")
    for table in tables:
        source = DeltaSource.open(engine.spark, table.location, settings.source_version)
        corpus.frames[f"{table.location} (version {source.version})"] = source.snapshot()
        corpus.identity.append([source.table_id, source.version])
    return corpus


def chunks_of(engine: Engine, corpus: Corpus, settings: Settings, tokenizer: Tokenizer) -> Flow[Chunk]:
    cut = partial(_cut, settings=settings, tokenizer=tokenizer)
    flows = [_read_frame(engine, frame, name, settings, cut) for name, frame in corpus.frames.items()]
    uneven = any(flow.partitions < engine.cores for flow in flows)
    for kind, files in corpus.files.by_format.items():
        if kind != "delta":
            flows.append(_read_files(engine, kind, files, settings, cut))
            uneven |= _is_uneven(kind, files, engine.cores)
    flow = engine.union(flows)
    if uneven and engine.cores > 1:
        flow = flow.rebalance(engine.cores)
    return flow.map(partial(pieces.to_chunk, settings=settings, tokenizer=tokenizer))


def _is_uneven(kind: str, files: list[Entry], cores: int) -> bool:
    """Whether one task may get much more than a core's share: a gz file, a long line or a row group."""
    whole = [
        f.size if kind == "csv" or compression_of(f.location.name) == "gz" else min(f.size, _SPLIT_BYTES)
        for f in files
    ]
    return max(whole) > max(0.6 * sum(f.size for f in files) / cores, 1 << 20)


def _cut(rows: Iterable[Rows], settings: Settings, tokenizer: Tokenizer) -> Iterator[pieces.Piece]:
    return (piece for batch, source in rows for piece in pieces.cut(batch, source, settings, tokenizer))


def _read_files(
    engine: Engine, kind: str, files: list[Entry], settings: Settings, cut: Any
) -> Flow[pieces.Piece]:
    def parse(lines: pa.Array, source: str) -> Rows:
        return (
            parsing.text_rows(lines, source) if kind == "text" else parsing.json_rows(lines, source, settings)
        ), source

    def read_local(path: str) -> Iterable[Rows]:
        return ((rows, path) for rows in parsing.READERS[kind](path, settings))

    def read_lines(batches: Iterator[pa.RecordBatch]) -> Iterable[pieces.Piece]:
        return cut(parse(rows["value"], source) for rows, source in _by_source(batches, None))

    def read_csv(batches: Iterator[pa.RecordBatch]) -> Iterable[pieces.Piece]:
        whole = ((_path(file["path"]), file["content"]) for batch in batches for file in batch.to_pylist())
        return cut((batch, path) for path, content in whole for batch in csv_rows(path, content, settings))

    if kind != "parquet" and engine.shared_disk and all(isinstance(f.location, LocalLocation) for f in files):
        # The tasks open these themselves, which spares the seconds that Spark SQL takes to warm up.
        return engine.spread(_even_groups(files, engine.cores)).flat_map(read_local).pipe(cut)
    paths, reader = spark_paths(files), engine.spark.read
    if kind == "parquet":
        name = str(files[0].location) + (f" and {len(files) - 1} more" if files[1:] else "")
        return _read_frame(engine, reader.parquet(*paths), name, settings, cut, from_files=True)
    if kind == "csv":
        return engine.read(reader.format("binaryFile").load(paths).select("path", "content"), read_csv)
    return engine.read(
        reader.text(paths).select("value", sql.col("_metadata.file_path").alias("source")), read_lines
    )


def spark_paths(files: list[Entry]) -> list[str]:
    for file in files:
        if file.location.name[0] in "._":
            raise InputError(
                f"Spark does not read files whose names start with _ or a dot. Rename {file.location}."
            )
    return [file.location.spark_pattern for file in files]


def column_of(frame: DataFrame, name: str) -> Column:
    """By its exact name, even one with a dot."""
    return frame["`" + name.replace("`", "``") + "`"]


def _even_groups(files: list[Entry], cores: int) -> list[list[str]]:
    count = min(len(files), max(cores, sum(file.size for file in files) // _SPLIT_BYTES))
    groups: list[list[str]] = [[] for _ in range(count)]
    loads = np.zeros(count)
    for file in sorted(files, key=lambda file: -file.size):
        lightest = int(loads.argmin())
        groups[lightest].append(file.location.uri)
        loads[lightest] += file.size + 1
    return groups


def _read_frame(
    engine: Engine, frame: DataFrame, name: str, settings: Settings, cut: Any, from_files: bool = False
) -> Flow[pieces.Piece]:
    chosen = columns.choose(frame.columns, settings, name)
    for role, column in chosen.items():
        kind = frame.schema[column].dataType
        columns.check_type(role, column, to_arrow_type(kind), name)
    selected = [column_of(frame, column).alias(role) for role, column in chosen.items()]
    selected += [sql.col("_metadata.file_path").alias("source")] if from_files else []
    return engine.read(
        frame.select(selected), lambda batches: cut(_by_source(batches, None if from_files else name))
    )


def _by_source(batches: Iterator[pa.RecordBatch], name: str | None) -> Iterator[Rows]:
    """Spark's small batches, joined into pieces' worth of rows from one source each."""
    runs = (
        ((batch, name) for batch in batches) if name else (run for batch in batches for run in _runs(batch))
    )
    for source, group in groupby(runs, itemgetter(1)):
        checked = (
            columns.conform(dict(zip(b.schema.names, b.columns, strict=True)), source) for b, _ in group
        )
        for together in in_groups(checked, lambda batch: batch.nbytes, pieces.PIECE_BYTES):
            yield pa.concat_batches(together), source


def _runs(batch: pa.RecordBatch) -> Iterator[Rows]:
    files, start = pc.run_end_encode(batch["source"]), 0
    for end, uri in zip(files.run_ends.to_pylist(), files.values.to_pylist(), strict=True):
        yield batch.drop_columns("source")[start:end], _path(uri)
        start = end


def _path(uri: str) -> str:
    return "/" + unquote(uri[5:]).lstrip("/") if uri.startswith("file:") else unquote(uri)
