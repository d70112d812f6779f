"""Read the input and tokenize it.

It reads the input once. It shuffles raw rows, by their content, only for --dedupe or where a few large files
would leave slots idle; an event log's shuffle is in `events/events_stage.py`. The result is a flow of chunks,
each with its own dictionary of words.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame

from pmivec_spark.config import InputSettings, Settings
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.errors import InputError
from pmivec_spark.read import (
    columns,
    duplicates_stage,
    files_stage,
    in_memory,
    parquet_files,
    routes,
    spreading,
)
from pmivec_spark.read.chunking import Chunker
from pmivec_spark.read.events import events_stage, logs
from pmivec_spark.read.files import Inputs
from pmivec_spark.read.formats import parsing
from pmivec_spark.read.formats.lines import InputFile
from pmivec_spark.read.formats.parsing import Rows
from pmivec_spark.read.notices import make_notice
from pmivec_spark.read.pieces import Piece
from pmivec_spark.read.sql import filtering, frames, parquet_frames, parsed_frames
from pmivec_spark.spark import compat, sizing
from pmivec_spark.spark.catalog import Table
from pmivec_spark.spark.delta import DeltaSource
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.storage.locations import Entry
from pmivec_spark.text.tokenizers import Tokenizer

T = TypeVar("T")
RowWork = Callable[[Iterable[Rows]], Iterable[T]]  # what a task makes of its rows

# Pieces are spread over all the slots if one task would read this many times a slot's fair share.
_MOST_IMBALANCE = 1.2
_BATCHES_PER_TASK = 4


@dataclass
class Corpus:
    """A run's input: files, DataFrames by the names that messages give them, or a table on the driver."""

    files: Inputs = field(default_factory=Inputs)
    frames: dict[str, DataFrame] = field(default_factory=dict)
    table: pa.Table | None = None
    # It is the same for the same content, so that a run can resume. It is None if that cannot be known.
    identity: Any = None

    @property
    def plain_files(self) -> dict[str, list[Entry]]:
        """The files by format, without the folders of Delta tables, which are among the `frames`."""
        return {name: files for name, files in self.files.by_format.items() if name != "delta"}


def open_corpus(engine: Engine, files: Inputs, settings: Settings) -> Corpus:
    """Open the tables among the input, and pin each to one version if it has versions."""
    wanted_version = settings.input.source_version
    delta_folders = files.by_format.get("delta", [])
    if wanted_version is not None and len(delta_folders) + len(files.tables) != 1:
        raise InputError(
            "--source-version needs exactly one Delta table, or Iceberg table, as input. Leave it out."
        )

    corpus = Corpus(files)
    versions: list[Any] = []
    for folder in delta_folders:
        source = DeltaSource.open(engine.spark, folder.location, wanted_version)
        corpus.frames[f"{folder.location} (version {source.version})"] = source.snapshot()
        versions.append([source.table_id, source.version])
    for name in files.tables:
        table = Table(engine.spark, name)
        frame, version = table.read_at_version(wanted_version)
        corpus.frames[str(table)] = frame
        versions.append(version)
    if all(versions) and not settings.input.where_varies:
        corpus.identity = [files.fingerprint(), *versions]
    return corpus


def read_chunks(engine: Engine, corpus: Corpus, settings: Settings, tokenizer: Tokenizer) -> Flow[Chunk]:
    if settings.input.is_event_log:
        return events_stage.chunks_of(logs_of(engine, corpus, settings), settings)

    chunker = Chunker(settings, tokenizer)
    if settings.input.dedupe:
        rows: Flow[Rows] = engine.union(_read_sources(engine, corpus, settings, iter))
        pieces = duplicates_stage.without_duplicates(rows).pipe(chunker.cut)
    else:
        flows = _read_sources(engine, corpus, settings, chunker.cut)
        pieces = _spread_if_uneven(engine.union(flows), _measure(corpus, flows, settings.input))
    return pieces.map(chunker.tokenize)


def logs_of(engine: Engine, corpus: Corpus, settings: Settings, with_groups: bool = False) -> Flow[logs.Log]:
    """Read an event log's rows as events, not yet grouped."""

    def parse(rows: Iterable[Rows]) -> Iterator[logs.Log]:
        return (logs.parse(batch, source, settings, with_groups) for batch, source in rows)

    return engine.union(_read_sources(engine, corpus, settings, parse))


def select_table_roles(frame: DataFrame, name: str, settings: Settings) -> DataFrame:
    """The roles of a table's rows that meet --where."""
    roles = columns.choose(frames.names_in(frame), settings, name)
    return frames.select_roles(filtering.apply_where(frame, settings.input.where, name), roles, name)


def select_file_roles(
    engine: Engine, files: list[Entry], format_name: str, settings: Settings
) -> tuple[list[DataFrame], Counter[str]]:
    """The roles and `frames.SOURCE` of the rows that meet --where, and the tally of any notices."""
    if format_name == "parquet":
        tables = [parquet_frames.read_table(engine, files, settings)]
        tally: Counter[str] = Counter()
    else:
        tables, tally = parsed_frames.read_tables(engine, files, format_name, settings, every_column=False)
    source = str(files[0].location)
    return [frames.select_roles(table.frame, table.roles, source) for table in tables], tally


def _read_sources(engine: Engine, corpus: Corpus, settings: Settings, work: RowWork[T]) -> list[Flow[T]]:
    """One flow for each DataFrame, in their order, and then one for each format of files or the table."""
    flows = []
    for name, frame in corpus.frames.items():
        flows.append(_read_frame(engine, select_table_roles(frame, name, settings), work, name))
    for format_name, files in corpus.plain_files.items():
        flows.append(_read_files(engine, files, format_name, settings, work))
    if corpus.table is not None:
        flows.append(_read_table_on_driver(engine, corpus.table, settings, work))
    return flows


def _read_table_on_driver(engine: Engine, table: pa.Table, settings: Settings, work: RowWork[T]) -> Flow[T]:
    """The driver sends the rows to the tasks. Only --where needs Spark SQL."""
    source = in_memory.SOURCE
    if not settings.input.where:
        rows = [(batch, source) for batch in in_memory.role_batches(table, settings)]
        return _deal_out(engine, rows).pipe(work)

    table = in_memory.for_spark_sql(table, settings)
    frame = _deal_out(engine, list(in_memory.batches_of(table))).to_frame(lambda batch: batch, table.schema)
    return _read_frame(engine, select_table_roles(frame, source, settings), work, source)


def _deal_out(engine: Engine, batches: list[T]) -> Flow[T]:
    """A task's batches travel in its description, so it gets only a few."""
    task_count = max(engine.slots(), len(batches) // _BATCHES_PER_TASK)
    return engine.parallelize([batches[task::task_count] for task in range(task_count)])


def _read_files(
    engine: Engine, files: list[Entry], format_name: str, settings: Settings, work: RowWork[T]
) -> Flow[T]:
    if settings.input.where:
        role_frames, tally = select_file_roles(engine, files, format_name, settings)
        flows = [_read_frame(engine, frame, work) for frame in role_frames]
        if tally:
            flows.append(engine.parallelize([[(make_notice(tally), str(files[0].location))]]).pipe(work))
        return engine.union(flows)

    if format_name == "parquet":
        return _read_parquet(engine, files, settings, work)

    def parse(task_files: Iterator[InputFile]) -> Iterable[T]:
        return work(rows for file in task_files for rows in parsing.read_rows(file, format_name, settings))

    return files_stage.read_files(engine, files, format_name, settings.input, parse)


def _read_parquet(engine: Engine, files: list[Entry], settings: Settings, work: RowWork[T]) -> Flow[T]:
    for_spark_sql: list[parquet_files.CheckedFile] = []
    for_tasks: list[parquet_files.CheckedFile] = []
    for checked in parquet_frames.check_files(engine, files, settings):
        (for_spark_sql if parquet_files.needs_spark_sql(checked) else for_tasks).append(checked)

    flows = [_read_frame(engine, frame, work) for frame in parquet_frames.read_roles(engine, for_spark_sql)]
    if for_tasks:
        flows.append(files_stage.read_parquet(engine, for_tasks).pipe(work))
    return engine.union(flows)


def _read_frame(engine: Engine, frame: DataFrame, work: RowWork[T], name: str | None = None) -> Flow[T]:
    return engine.read(frame, lambda batches: work(frames.rows_by_source(batches, name)))


class _InputSize(NamedTuple):
    total_bytes: int
    largest_task_bytes: float


def _measure(corpus: Corpus, flows: list[Flow[Piece]], reading: InputSettings) -> _InputSize:
    total_bytes = 0
    task_bytes: list[float] = []
    for frame, flow in zip(corpus.frames.values(), flows, strict=False):
        frame_bytes = compat.estimated_bytes(frame) or 0
        total_bytes += frame_bytes
        task_bytes.append(frame_bytes / flow.partitions)
    for format_name, files in corpus.plain_files.items():
        for file in files:
            total_bytes += file.size
            can_split = routes.can_split(file, format_name, reading)
            task_bytes.append(min(file.size, routes.PART_BYTES) if can_split else file.size)
    return _InputSize(total_bytes, max(task_bytes, default=0))


def _spread_if_uneven(pieces: Flow[Piece], size: _InputSize) -> Flow[Piece]:
    """One task may read far more than its share: a gz file, a long line, a row group or a partition."""
    slots = pieces.engine.slots()
    tolerated_bytes = max(_MOST_IMBALANCE * size.total_bytes / slots, sizing.SPREAD_FROM_BYTES)
    if slots <= 1 or size.largest_task_bytes <= tolerated_bytes:
        return pieces
    tasks = min(slots, sizing.task_count(size.total_bytes, sizing.INPUT_BYTES, slots))
    keyed_pieces = pieces.flat_map(partial(spreading.route_piece, partitions=tasks))
    return keyed_pieces.regroup(tasks).pipe(spreading.join_small_pieces)
