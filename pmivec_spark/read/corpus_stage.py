"""Read and tokenize.

Reads: the input, once. Shuffles: raw rows, by their content, only if a few large files would idle slots.
Gives: chunks, each with its own dictionary.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from heapq import heapreplace
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from pmivec_spark.arrays import batch_of, columns_of, in_groups, joined_batches
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.errors import InputError, NotSharedError
from pmivec_spark.read import columns, duplicates_stage, pieces, spreading
from pmivec_spark.read.events import events_stage, logs
from pmivec_spark.read.files import HADOOP_CODECS, Inputs, compression_of
from pmivec_spark.read.formats import parsing
from pmivec_spark.read.formats.lines import from_spark
from pmivec_spark.read.formats.parsing import Rows
from pmivec_spark.read.sql import frames
from pmivec_spark.read.sql.filtering import filtered_csv
from pmivec_spark.read.sql.frames import SOURCE
from pmivec_spark.spark import compat, sizing
from pmivec_spark.spark.catalog import Table
from pmivec_spark.spark.delta import DeltaSource
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.storage.locations import Entry, LocalLocation
from pmivec_spark.text.tokenizers import Tokenizer

Cut = Callable[[Iterable[Rows]], Iterable[Any]]  # what a task makes of its rows
_MOST_WHOLE_BYTES = 2**31 - 2**20
_PART_BYTES = sizing.INPUT_BYTES[1]  # a file that can be divided is read in parts of this size


@dataclass
class Corpus:
    """Files, and DataFrames by the name that messages give them."""

    files: Inputs = field(default_factory=Inputs)
    frames: dict[str, DataFrame] = field(default_factory=dict)
    identity: Any = None  # the same for the same content; None if that cannot be known


def open_corpus(engine: Engine, files: Inputs, settings: Settings) -> Corpus:
    """Pin each table to one version, where it has them."""
    corpus, versions = Corpus(files), list[Any]()
    folders = files.by_format.get("delta", [])
    if settings.input.source_version is not None and len(folders) + len(files.tables) != 1:
        raise InputError(
            "--source-version needs exactly one Delta table, or Iceberg table, as input. Leave it out."
        )
    for folder in folders:
        source = DeltaSource.open(engine.spark, folder.location, settings.input.source_version)
        corpus.frames[f"{folder.location} (version {source.version})"] = source.snapshot()
        versions.append([source.table_id, source.version])
    for table in (Table(engine.spark, name) for name in files.tables):
        corpus.frames[str(table)], version = table.pinned(settings.input.source_version)
        versions.append(version)
    if all(versions) and not settings.input.where_varies:
        corpus.identity = [files.fingerprint(), *versions]
    return corpus


def chunks_of(engine: Engine, corpus: Corpus, settings: Settings, tokenizer: Tokenizer) -> Flow[Chunk]:
    if settings.input.is_event_log:
        return events_stage.chunks_of(logs_of(engine, corpus, settings), settings)
    cut = partial(_cut, settings=settings, tokenizer=tokenizer)
    to_chunk = partial(pieces.to_chunk, settings=settings, tokenizer=tokenizer)
    if settings.input.dedupe:
        rows = duplicates_stage.without_duplicates(engine.union(_read(engine, corpus, settings, iter)))
        return rows.pipe(cut).map(to_chunk)
    flows = _read(engine, corpus, settings, cut)
    sizes = [compat.estimated_bytes(frame) or 0 for frame in corpus.frames.values()]
    largest = [size / flow.partitions for size, flow in zip(sizes, flows, strict=False)]
    for kind, files in corpus.files.by_format.items():
        if kind != "delta":
            sizes.append(sum(file.size for file in files))
            largest.append(
                max(
                    file.size if _is_whole(kind, file, settings) else min(file.size, _PART_BYTES)
                    for file in files
                )
            )
    flow, slots = engine.union(flows), engine.slots()
    # One task may get much more than a slot's share: a gz file, a long line, a row group or a partition.
    if slots > 1 and max(largest) > max(1.2 * sum(sizes) / slots, sizing.SPREAD_FROM_BYTES):
        tasks = min(slots, sizing.tasks(sum(sizes), sizing.INPUT_BYTES, slots))
        flow = (
            flow.flat_map(partial(spreading.keyed, partitions=tasks)).regroup(tasks).pipe(spreading.rejoined)
        )
    return flow.map(to_chunk)


def logs_of(engine: Engine, corpus: Corpus, settings: Settings, with_groups: bool = False) -> Flow[logs.Log]:
    def parse(rows: Iterable[Rows]) -> Iterator[logs.Log]:
        return (logs.parse(batch, source, settings, with_groups) for batch, source in rows)

    return engine.union(_read(engine, corpus, settings, parse))


def _read(engine: Engine, corpus: Corpus, settings: Settings, cut: Cut) -> list[Flow[Any]]:
    by_format = ((kind, files) for kind, files in corpus.files.by_format.items() if kind != "delta")
    return [
        *(_read_frame(engine, frame, name, settings, cut) for name, frame in corpus.frames.items()),
        *(_read_files(engine, kind, files, settings, cut) for kind, files in by_format),
    ]


def roles_in(
    engine: Engine, kind: str, files: list[Entry], settings: Settings
) -> tuple[DataFrame, list[Rows]]:
    """The roles, and `SOURCE`, of the files' rows that meet --where; and any notices."""
    source = str(files[0].location)
    if kind in ("csv", "archive") and settings.input.where:
        return filtered_csv(_parsed(engine, kind, files, settings, iter), settings.input.where, source)
    return frames.by_role(*frames.whole_table(engine, kind, files, settings), source), []


def _is_whole(kind: str, file: Entry, settings: Settings) -> bool:
    return (
        kind in ("csv", "archive")
        or compression_of(file.location.name) not in (None, "bz2")
        or bool(settings.input.encoding)
    )


def _cut(rows: Iterable[Rows], settings: Settings, tokenizer: Tokenizer) -> Iterator[pieces.Piece]:
    return (piece for batch, source in rows for piece in pieces.cut(batch, source, settings, tokenizer))


def _read_files(engine: Engine, kind: str, files: list[Entry], settings: Settings, cut: Cut) -> Flow[Any]:
    if settings.input.where:
        frame, notices = roles_in(engine, kind, files, settings)
        noted = [engine.spread([notices]).pipe(cut)] if notices else []
        return engine.union([_read_roles(engine, frame, None, cut), *noted])
    if kind == "parquet":
        alike = frames.parquet_columns(engine, files, settings)
        return engine.union([_read_roles(engine, frame, None, cut) for frame in alike])
    return _parsed(engine, kind, files, settings, cut)


def _parsed(engine: Engine, kind: str, files: list[Entry], settings: Settings, cut: Cut) -> Flow[Any]:
    def read_part(part: _Part) -> Iterable[Rows]:
        if not os.path.exists(part.path):
            raise NotSharedError(
                f"The executors do not see {part.path}. Put the input on a shared file system."
            )
        return parsing.rows_of(part.path, kind, settings, part=part.span)

    def read_lines(batches: Iterator[pa.RecordBatch]) -> Iterable[Any]:
        found = (from_spark(rows["bytes"], source) for rows, source in _by_source(batches, None))
        return cut(
            (rows, lines.source) for lines in found for rows in parsing.line_rows(lines, kind, settings)
        )

    def read_whole(batches: Iterator[pa.RecordBatch]) -> Iterable[Any]:
        whole = (
            (frames.path_of(file["path"]), file["content"]) for batch in batches for file in batch.to_pylist()
        )
        return cut(rows for path, content in whole for rows in parsing.rows_of(path, kind, settings, content))

    flows = []
    for route in ("task", "lines", "whole"):
        if not (own := [file for file in files if _route(kind, file, settings) == route]):
            continue
        if route == "task":
            flows.append(
                engine.spread(_even_groups(kind, own, settings, engine.slots())).flat_map(read_part).pipe(cut)
            )
        elif route == "lines":
            wanted = (
                sql.col("value").cast("binary").alias("bytes"),
                sql.col("_metadata.file_path").alias(SOURCE),
            )
            flows.append(
                engine.read(engine.spark.read.text(frames.spark_paths(own)).select(*wanted), read_lines)
            )
        else:
            for file in (file for file in own if file.size >= _MOST_WHOLE_BYTES):
                raise InputError(
                    f"{file.location} is remote and must be read whole, which ends at 2 GB. Split it."
                )
            frame = engine.spark.read.format("binaryFile").load(frames.spark_paths(own))
            flows.append(engine.read(frame.select("path", "content"), read_whole))
    return engine.union(flows)


def _route(kind: str, file: Entry, settings: Settings) -> str:
    """Tasks open plain paths themselves, which spares the seconds that Spark SQL takes to warm up.

    Spark has the connectors for other file systems and Hadoop's codecs, and only it can divide a large bz2
    file. It hands us lines where it can cut them, and otherwise whole files.
    """
    codec, local = compression_of(file.location.name), isinstance(file.location, LocalLocation)
    if kind in ("text", "jsonl") and not settings.input.encoding and frames.spark_unpacks(file):
        divisible = codec == "bz2" and file.size > _PART_BYTES
        return "lines" if divisible or codec in HADOOP_CODECS or not local else "task"
    return "task" if local else "whole"


class _Part(NamedTuple):
    size: int
    path: str
    span: range | None = None


def _even_groups(kind: str, files: list[Entry], settings: Settings, slots: int) -> list[list[_Part]]:
    parts: list[_Part] = []
    for file in files:
        if _is_whole(kind, file, settings) or file.size <= _PART_BYTES:
            parts.append(_Part(file.size, file.location.uri))
        else:
            spans = (
                range(top, min(top + _PART_BYTES, file.size)) for top in range(0, file.size, _PART_BYTES)
            )
            parts += (_Part(len(span), file.location.uri, span) for span in spans)
    # A slot without a part gets an empty group, and so starts its Python worker before a stage waits for it.
    tasks = sizing.tasks(sum(part.size for part in parts), sizing.INPUT_BYTES, slots)
    count = min(max(len(parts), slots), tasks)
    groups, loads = [list[_Part]() for _ in range(count)], [(0, group) for group in range(count)]
    for part in sorted(parts, key=lambda part: -part.size):
        load, lightest = loads[0]
        groups[lightest].append(part)
        heapreplace(loads, (load + part.size + 1, lightest))
    return groups


def _read_frame(engine: Engine, frame: DataFrame, name: str, settings: Settings, cut: Cut) -> Flow[Any]:
    chosen, kept = (
        columns.choose(frames.names_in(frame), settings, name),
        frames.filtered(frame, settings.input.where, name),
    )
    return _read_roles(engine, frames.by_role(kept, chosen, name), name, cut)


def _read_roles(engine: Engine, frame: DataFrame, name: str | None, cut: Cut) -> Flow[Any]:
    """Without a `name`, each row has its file's."""
    return engine.read(frame, lambda batches: cut(_by_source(batches, name)))


def _by_source(batches: Iterator[pa.RecordBatch], name: str | None) -> Iterator[Rows]:
    """Spark's small batches, joined into pieces' worth of rows from one source each."""
    runs = (
        ((batch, name) for batch in batches) if name else (run for batch in batches for run in _runs(batch))
    )
    for source, group in groupby(runs, itemgetter(1)):
        checked = (columns.conform(columns_of(batch), source) for batch, _ in group)
        for together in in_groups(checked, lambda batch: batch.nbytes, pieces.PIECE_BYTES):
            yield joined_batches(together), source


def _runs(batch: pa.RecordBatch) -> Iterator[Rows]:
    own = columns_of(batch)
    files, start = pc.run_end_encode(own.pop(SOURCE)), 0
    for end, uri in zip(files.run_ends.to_pylist(), files.values.to_pylist(), strict=True):
        yield batch_of(own)[start:end], frames.path_of(uri)
        start = end
