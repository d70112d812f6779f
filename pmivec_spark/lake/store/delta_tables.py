"""The lake's two Delta tables: `counts`, with a partition for each write, and `vectors`, for SQL users.

A write in the counts table belongs to the lake only once a ledger entry names it.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pmivec_spark.arrays import strides
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import CountedPairs
from pmivec_spark.errors import InputError
from pmivec_spark.lake.counts import packing
from pmivec_spark.lake.counts.condensing import scaled
from pmivec_spark.lake.store import lake_schemas, row_files
from pmivec_spark.lake.store.delta_log import DeltaLog
from pmivec_spark.lake.store.ledger import ACTIVITY, COUNTS, NAME, VECTORS, State
from pmivec_spark.model.export import export_rows
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.storage.locations import Entry, Location
from pmivec_spark.storage.schemas import EXPORT

T = TypeVar("T")
# The vectors table is written and read this many rows at a time, which bounds the driver's memory.
VECTORS_AT_ONCE = 100_000
_WRITE_FOLDER_PREFIX = "write="


def counts_log(home: Location) -> DeltaLog:
    return DeltaLog(home / COUNTS, lake_schemas.LAKE_COUNTS, partitioned_by=["write"])


def vectors_log(home: Location) -> DeltaLog:
    return DeltaLog(home / VECTORS, lake_schemas.LAKE_VECTORS)


def partition_name(write: str) -> str:
    """The name of the write's folder within the counts table."""
    return _WRITE_FOLDER_PREFIX + write


def write_folder(home: Location, write: str) -> Location:
    return home / COUNTS / partition_name(write)


def writes_on_disk(home: Location) -> set[str]:
    """Every write that has a folder, whether or not the table's log or the ledger names it."""
    names = (entry.location.name.removeprefix(_WRITE_FOLDER_PREFIX) for entry in (home / COUNTS).children())
    return {name for name in names if NAME.fullmatch(name)}


def intact_writes(home: Location, writes: Iterable[str]) -> dict[str, list[Entry]]:
    """Those of the writes whose files are all on disk with the sizes that the log gives, with their files."""
    log = counts_log(home)
    paths_by_write = _live_paths_by_write(log)
    intact = {}
    for write in writes:
        if write not in paths_by_write:
            continue
        paths = paths_by_write[write]
        entries = _entries_on_disk(home, [log.file(path) for path in paths])
        if [entry.size for entry in entries] == [log.live[path]["size"] for path in paths]:
            intact[write] = entries
    return intact


def _live_paths_by_write(log: DeltaLog) -> dict[str, list[str]]:
    paths = defaultdict(list)
    for path, file in log.live.items():
        write = dict(file["partitionValues"]).get("write") or ""
        paths[write].append(path)
    return dict(paths)


def _entries_on_disk(home: Location, files: list[Location]) -> list[Entry]:
    """The entries of those files that exist. One listing of a folder costs less than a look at each file."""
    folders = {file.uri.rpartition("/")[0] for file in files}
    by_name = {entry.location.name: entry for folder in folders for entry in home.at(folder).children()}
    return [by_name[file.name] for file in files if file.name in by_name]


def verify_batch_files(home: Location, state: State, others: Iterable[str] = ()) -> dict[str, list[Entry]]:
    """The files of every live write, which must be intact, and of those `others` that still are."""
    intact = intact_writes(home, {*state.writes, *others})
    for write, batch in state.writes.items():
        if write not in intact:
            raise damaged_batch_error(home, batch)
    return intact


def damaged_batch_error(home: Location, batch: str) -> InputError:
    """The error for a batch whose counts are missing, or do not read as they were written."""
    return InputError(
        f"The counts of the batch {batch!r} are missing from {home / COUNTS}, or damaged. "
        "Run `pmivec check`; if that fails too, restore them from a copy, ingest the batch again with "
        "--replace, or expire it."
    )


def damaged_batch_of(error: InputError, home: Location, batches: Iterable[str]) -> str | None:
    """The batch that an error from `damaged_batch_error` is about, if it is one.

    The texts are compared because a task's error reaches the driver only as its printed traceback, so it
    cannot carry the batch's name in an attribute.
    """
    return next((batch for batch in batches if str(damaged_batch_error(home, batch)) == str(error)), None)


def append_counts(
    chunks: Flow[CountedPairs], home: Location, write: str, batch: str, settings: Settings
) -> None:
    """Have the executors store the chunks as a new write, and add its files to the counts table."""
    resolution = settings.resolution
    weight_unit = settings.weight_unit

    def pack(chunk: CountedPairs) -> list[pa.RecordBatch]:
        parts = [chunk, chunk.labels] if chunk.labels else [chunk]
        return [packing.counts_row(part, batch, resolution, weight_unit) for part in parts]

    files = row_files.write(chunks.flat_map(pack), packing.COUNTS_FILE, write_folder(home, write))
    sizes = {f"{partition_name(write)}/{file.location.name}": file.size for file in files}
    counts_log(home).commit(sizes, partition={"write": write})


def read_counts(
    engine: Engine,
    home: Location,
    state: State,
    files: dict[str, list[Entry]],
    settings: Settings,
    work: Callable[[str, CountedPairs, CountedPairs], Iterable[T]],
) -> Flow[T]:
    """Run `work` on each chunk of the writes in `files`, on the executors.

    It gets the chunk's write, the chunk as it was stored, and the chunk in the units of `settings`. Those
    differ once a batch with fractional weights has joined batches that were stored as whole counts.
    """
    resolution = settings.resolution
    weight_unit = settings.weight_unit
    second_weight_kind = settings.kind.second_weight_kind

    def unpack_and_work(write: str, row: pa.RecordBatch) -> Iterable[Any]:
        stored = packing.chunk_in(row, second_weight_kind)
        occurrence_factor = resolution // row["resolution"][0].as_py()
        pair_factor = weight_unit // row["weight_unit"][0].as_py()
        if occurrence_factor == pair_factor == 1:
            return work(write, stored, stored)
        return work(write, stored, scaled(stored, occurrence_factor, pair_factor))

    batch_of = state.writes
    errors = {write: damaged_batch_error(home, batch_of.get(write, "that expired")) for write in files}
    return row_files.read(engine, files, packing.COUNTS_FILE, errors, unpack_and_work)


def drop_writes(home: Location, is_dead: Callable[[str], bool]) -> int:
    """Take the dead writes out of the counts table, though not off the disk. Returns how many there were."""
    log = counts_log(home)
    paths_by_write = _live_paths_by_write(log)
    dead_writes = [write for write in paths_by_write if NAME.fullmatch(write) and is_dead(write)]
    if dead_writes:
        log.commit({}, removed=[path for write in dead_writes for path in paths_by_write[write]])
    return len(dead_writes)


def discard_writes(home: Location, writes: Collection[str]) -> None:
    """Drop and delete writes that this run made, and that no ledger entry has named."""
    drop_writes(home, lambda write: write in writes)
    for write in writes:
        write_folder(home, write).delete()
        (home / ACTIVITY / write).delete()


def write_vectors_file(log: DeltaLog, model: StoredModel, version: int) -> dict[str, int]:
    """Write the model's rows into the vectors table's folder. Returns the file's path and size, to commit."""
    name = f"part-{uuid.uuid4().hex}.parquet"
    with (log.table / name).writing() as path:
        with pq.ParquetWriter(path, lake_schemas.LAKE_VECTORS, **row_files.PLAIN_PARQUET) as writer:
            for span in strides(len(model), VECTORS_AT_ONCE):
                rows = export_rows(model, span).select(EXPORT.names)
                versions = np.full(len(rows), version, np.int32)
                writer.write_table(rows.add_column(0, "version", [versions]))
        return {name: path.stat().st_size}
