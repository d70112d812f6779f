"""The lake's two Delta tables. Only a ledger entry makes what is written here count."""

import uuid
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..config import Settings
from ..errors import InputError
from ..kernels.arrays import strides
from ..kernels.counting import packing
from ..kernels.counting.chunks import Counted
from ..kernels.counting.condensing import scaled
from ..model.export import export_rows
from ..model.stored import StoredModel
from ..spark.flows import Engine, Flow
from ..storage import schemas
from ..storage.delta_log import LOG, DeltaLog
from ..storage.ledger import COUNTS, NAME, VECTORS, State
from ..storage.locations import DRAFT, Entry, Location
from . import rows

T = TypeVar("T")
_WRITE = "write="
_VECTORS_AT_ONCE = 100_000


def counts_log(home: Location) -> DeltaLog:
    return DeltaLog(home / COUNTS, schemas.LAKE_COUNTS, ["write"])


def vectors_log(home: Location) -> DeltaLog:
    return DeltaLog(home / VECTORS, schemas.LAKE_VECTORS)


def _paths_by_write(log: DeltaLog) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for path, added in log.live.items():
        found.setdefault(dict(added["partitionValues"])["write"], []).append(path)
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
        "Restore them from a copy, ingest the batch again with --replace, or expire it."
    )


def hold_to_ledger(home: Location, state: State, others: Iterable[str] = ()) -> dict[str, list[Entry]]:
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
    files = rows.write(packed, packing.COUNTS_FILE, home / COUNTS / f"{_WRITE}{write}")
    added = {f"{_WRITE}{write}/{entry.location.name}": entry.size for entry in files}
    counts_log(home).commit(added, partition={"write": write})


def read_counts(
    engine: Engine, home: Location, state: State, files: dict[str, list[Entry]], settings: Settings,
    work: Callable[[str, Counted, Counted], Iterable[T]],
) -> Flow[T]:  # fmt: skip
    """`work` gets each chunk's write, the chunk as it was stored, and the same in the units of `settings`."""
    resolution, unit, detail = settings.resolution, settings.weight_unit, settings.detail

    def unpacked(write: str, row: pa.RecordBatch) -> Iterable[Any]:
        factors = resolution // row["resolution"][0].as_py(), unit // row["weight_unit"][0].as_py()
        chunk = packing.chunk_in(row, detail)
        return work(write, chunk, chunk if factors == (1, 1) else scaled(chunk, *factors))

    errors = {write: damaged(home, state.writes.get(write, "that expired")) for write in files}
    return rows.read(engine, files, packing.COUNTS_FILE, errors, unpacked)


def drop_writes(home: Location, dead: Callable[[str], bool]) -> int:
    """Takes them out of the table, though not off the disk. Returns how many there were."""
    paths = _paths_by_write(log := counts_log(home))
    if writes := [write for write in paths if NAME.fullmatch(write) and dead(write)]:
        log.commit({}, [path for write in writes for path in paths[write]])
    return len(writes)


def delete_write(home: Location, write: str) -> None:
    (home / COUNTS / f"{_WRITE}{write}").delete()


def write_vectors(
    log: DeltaLog, model: StoredModel | None, version: int, token: str, confirm: Callable[[], None]
) -> None:
    """One Delta commit, which carries `token`, replaces the vectors table."""
    added = {}
    if model:
        with (log.table / (name := f"part-{uuid.uuid4().hex}.parquet")).writing() as path:
            options = {"use_dictionary": False, "compression": "none", "write_statistics": False}
            with pq.ParquetWriter(path, schemas.LAKE_VECTORS, **options) as writer:
                for span in strides(len(model), _VECTORS_AT_ONCE):
                    numbers = np.full(span.stop - span.start, version, np.int32)
                    writer.write_table(export_rows(model, span).add_column(0, "version", [numbers]))
            added[name] = path.stat().st_size
    confirm()
    log.commit(added, list(log.live), note=token)


def vacuum(log: DeltaLog, hours: int, spared: Callable[[str], bool]) -> None:
    """Delete what the table neither has nor dropped in the last `hours`, but for `spared` writes."""
    kept = {log.file(path).uri for path in (*log.live, *log.dropped_since(hours))}
    for entry in log.table.children():
        if entry.location.name != LOG and not spared(entry.location.name.removeprefix(_WRITE)):
            _delete_but(entry, kept)


def _delete_but(entry: Entry, kept: Collection[str]) -> None:
    place = entry.location
    if not entry.is_folder:
        if place.uri not in kept and (".parquet" in place.name or DRAFT.fullmatch(place.name)):
            place.delete()
    elif any(uri.startswith(f"{place.uri}/") for uri in kept):
        for child in place.children():
            _delete_but(child, kept)
    elif place.name.startswith((_WRITE, "_temporary", "__magic")):
        place.delete()
