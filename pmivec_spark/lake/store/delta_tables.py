"""The lake's two Delta tables. Only a ledger entry makes what is written here count."""

import re
import uuid
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pmivec_spark.arrays import strides
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Counted
from pmivec_spark.errors import InputError
from pmivec_spark.lake.counts import packing
from pmivec_spark.lake.counts.condensing import scaled
from pmivec_spark.lake.store import row_files
from pmivec_spark.lake.store.delta_log import CHANGE_DATA, LOG, DeltaLog
from pmivec_spark.lake.store.ledger import COUNTS, NAME, VECTORS, State
from pmivec_spark.model.export import export_rows
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.storage import schemas
from pmivec_spark.storage.locations import DRAFT, Entry, Location

T = TypeVar("T")
_WRITE = "write="
VECTORS_AT_ONCE = 100_000
# What pmivec, Spark and Delta call a table's files and folders. Delta may also pick two letters at random.
_DATA_FILE = re.compile(r"(part|cdc)-.*\.parquet")
_TABLE_FOLDER = re.compile(rf"\w+=.*|{CHANGE_DATA}|_temporary|__magic.*|[a-zA-Z0-9]{{2}}")


def counts_log(home: Location) -> DeltaLog:
    return DeltaLog(home / COUNTS, schemas.LAKE_COUNTS, ["write"])


def vectors_log(home: Location) -> DeltaLog:
    return DeltaLog(home / VECTORS, schemas.LAKE_VECTORS)


def folder_of(write: str) -> str:
    """Its name in the counts table's folder."""
    return _WRITE + write


def writes_on_disk(home: Location) -> set[str]:
    names = (entry.location.name.removeprefix(_WRITE) for entry in (home / COUNTS).children())
    return {name for name in names if NAME.fullmatch(name)}


def _paths_by_write(log: DeltaLog) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for path, added in log.live.items():
        found.setdefault(dict(added["partitionValues"]).get("write") or "", []).append(path)
    return found


def whole_writes(home: Location, writes: Iterable[str]) -> dict[str, list[Entry]]:
    """The files of those writes that the table has, each with the size that its log gives."""
    paths, whole = _paths_by_write(log := counts_log(home)), {}
    for write in (write for write in writes if write in paths):
        files = [log.file(path) for path in paths[write]]
        folders = {file.uri.rpartition("/")[0] for file in files}
        there = {entry.location.name: entry for folder in folders for entry in home.at(folder).children()}
        entries = [there[file.name] for file in files if file.name in there]
        if [entry.size for entry in entries] == [log.live[path]["size"] for path in paths[write]]:
            whole[write] = entries
    return whole


def damaged(home: Location, batch: str) -> InputError:
    return InputError(
        f"The counts of the batch {batch!r} are missing from {home / COUNTS}, or damaged. "
        "Run `pmivec check`; if that fails too, restore them from a copy, ingest the batch again with "
        "--replace, or expire it."
    )


def verify_batch_files(home: Location, state: State, others: Iterable[str] = ()) -> dict[str, list[Entry]]:
    """The files of every live write, and of those `others` that are still there."""
    whole = whole_writes(home, {*state.writes, *others})
    for write, batch in state.writes.items():
        if write not in whole:
            raise damaged(home, batch)
    return whole


def append_counts(chunks: Flow[Counted], home: Location, write: str, batch: str, settings: Settings) -> None:
    units = settings.resolution, settings.weight_unit
    packed = chunks.flat_map(
        lambda chunk: [packing.counts_row(own, batch, *units) for own in filter(None, (chunk, chunk.labels))]
    )
    files = row_files.write(packed, packing.COUNTS_FILE, home / COUNTS / folder_of(write))
    added = {f"{folder_of(write)}/{entry.location.name}": entry.size for entry in files}
    counts_log(home).commit(added, partition={"write": write})


def read_counts(
    engine: Engine, home: Location, state: State, files: dict[str, list[Entry]], settings: Settings,
    work: Callable[[str, Counted, Counted], Iterable[T]],
) -> Flow[T]:  # fmt: skip
    """`work` gets each chunk's write, the chunk as it was stored, and the same in the units of `settings`."""
    resolution, unit, second_weight_kind = (
        settings.resolution,
        settings.weight_unit,
        settings.kind.second_weight_kind,
    )

    def unpacked(write: str, row: pa.RecordBatch) -> Iterable[Any]:
        factors = resolution // row["resolution"][0].as_py(), unit // row["weight_unit"][0].as_py()
        chunk = packing.chunk_in(row, second_weight_kind)
        return work(write, chunk, chunk if factors == (1, 1) else scaled(chunk, *factors))

    errors = {write: damaged(home, state.writes.get(write, "that expired")) for write in files}
    return row_files.read(engine, files, packing.COUNTS_FILE, errors, unpacked)


def drop_writes(home: Location, dead: Callable[[str], bool]) -> int:
    """Takes them out of the table, though not off the disk. Returns how many there were."""
    paths = _paths_by_write(log := counts_log(home))
    if writes := [write for write in paths if NAME.fullmatch(write) and dead(write)]:
        log.commit({}, [path for write in writes for path in paths[write]])
    return len(writes)


def delete_write(home: Location, write: str) -> None:
    (home / COUNTS / folder_of(write)).delete()


def discard_writes(home: Location, writes: Collection[str]) -> None:
    """Of a night's own batches that no ledger entry has named."""
    drop_writes(home, writes.__contains__)
    for write in writes:
        delete_write(home, write)


def write_vectors(
    log: DeltaLog, model: StoredModel | None, version: int, token: str, confirm: Callable[[], None]
) -> None:
    """One Delta commit, which carries `token`, replaces the vectors table."""
    added = {}
    if model:
        with (log.table / (name := f"part-{uuid.uuid4().hex}.parquet")).writing() as path:
            options = {"use_dictionary": False, "compression": "none", "write_statistics": False}
            with pq.ParquetWriter(path, schemas.LAKE_VECTORS, **options) as writer:
                for span in strides(len(model), VECTORS_AT_ONCE):
                    numbers = np.full(span.stop - span.start, version, np.int32)
                    writer.write_table(export_rows(model, span).add_column(0, "version", [numbers]))
            added[name] = path.stat().st_size
    confirm()
    log.commit(added, list(log.live), note=token)


def vacuum(log: DeltaLog, hours: int, spared_writes: Iterable[str]) -> None:
    """Delete the data files that the table neither has nor dropped in the last `hours`."""
    in_use = log.files_in_use(hours)
    kept = {log.file(file["path"]).uri for file in in_use}
    # One file may hold many deletion vectors, so all of those files stay while any vector is in use.
    has_deletion_vectors = any(file.get("deletionVector") for file in in_use)

    def delete_unused(entry: Entry) -> None:
        place = entry.location
        folder = place.uri.rpartition("/")[0]
        name = re.sub(r"^\.(.+)\.crc$", r"\1", place.name)  # Hadoop's checksum goes with its file
        if entry.is_folder and name.startswith(("_temporary", "__magic")):
            place.delete()
        elif entry.is_folder:
            for child in place.children():
                delete_unused(child)
        elif name.startswith("deletion_vector_") and name.endswith(".bin"):
            if not has_deletion_vectors:
                place.delete()
        elif DRAFT.fullmatch(place.name) or (_DATA_FILE.fullmatch(name) and f"{folder}/{name}" not in kept):
            place.delete()

    spared = {LOG, *map(folder_of, spared_writes)}
    for entry in log.table.children():
        # A folder of the user's own, such as a log that was set aside, is none of these.
        if entry.location.name not in spared and (
            not entry.is_folder or _TABLE_FOLDER.fullmatch(entry.location.name)
        ):
            delete_unused(entry)
