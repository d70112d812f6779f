"""Deleting from the disk what a lake no longer names: old models, and the counts of batches that left."""

import datetime
from dataclasses import replace
from typing import Any

from pmivec_spark.errors import PmivecError, is_disk_full
from pmivec_spark.lake.limits import Retention
from pmivec_spark.lake.store import delta_tables, ledger
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.storage.locations import DRAFT, LocalLocation


def vacuum(lake: LakeAccess, retention: Retention) -> dict[str, Any]:
    state = lake.state
    old = [v.number for v in state.versions[: -retention.versions] if v.folder and v.number != state.current]
    lake.change(versions=[replace(v, folder=None) if v.number in old else v for v in state.versions])
    before = delta_tables.writes_on_disk(lake.home)
    waiting = _sweep_even_a_full_disk(lake, retention.hours)
    deleted = len(before - delta_tables.writes_on_disk(lake.home))

    lake.progress.say(f"Deleted {len(old):,} old versions, and the counts of {deleted:,} batches that left.")
    if waiting:
        due = max(waiting.values()) + datetime.timedelta(hours=min(retention.hours, ledger.MOST_HOURS))
        lake.progress.say(
            f"The counts of {len(waiting):,} more are still on disk, since they left under "
            f"{retention.hours:,} hours ago. A vacuum after {due.isoformat()} deletes them all."
        )
    return {"removed_versions": old, "removed_writes": deleted, "waiting_writes": len(waiting)}


def _sweep_even_a_full_disk(lake: LakeAccess, hours: int) -> dict[str, datetime.datetime]:
    """Where there is no room to commit, the deleting comes first.

    That is safe only on a local disk, where holding the lock proves that no other writer is still running.
    """
    try:
        return sweep(lake, "vacuum", hours)
    except OSError as error:
        if not (is_disk_full(error) and isinstance(lake.home, LocalLocation)):
            raise
    horizon = ledger.entry_name(lake.state.number + 1)
    delete_old_totals(lake, horizon)
    _delete_files(lake, hours, horizon)
    try:
        return sweep(lake, "vacuum", hours)
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise PmivecError(
            f"The disk of {lake.home} is still full. Lower --keep-versions or --hours, or free some space."
        ) from error


def sweep(lake: LakeAccess, action: str, hours: int) -> dict[str, datetime.datetime]:
    """Commit, and then delete whatever the ledger does not name. Returns the writes that must wait."""
    drop_dead_writes(lake, action)
    return _delete_files(lake, hours, _horizon(lake))


def drop_dead_writes(lake: LakeAccess, action: str) -> int:
    """Take them out of the counts table. Totals that still hold one go too, as it could not be taken back."""
    totals, live = lake.state.totals, lake.state.writes
    totals = totals if totals and totals.writes.keys() <= live.keys() else None
    lake.commit(action, totals=totals)  # first, so that no entry names what is deleted below
    delete_old_totals(lake)
    return delta_tables.drop_writes(lake.home, lambda write: write not in live and write < _horizon(lake))


def delete_old_totals(lake: LakeAccess, horizon: str | None = None) -> None:
    current = lake.state.totals.folder if lake.state.totals else None
    _delete_unnamed(lake, ledger.TOTALS, {current}, horizon or _horizon(lake))


def _delete_files(lake: LakeAccess, hours: int, horizon: str) -> dict[str, datetime.datetime]:
    """Returns the writes that left the lake within the `hours`, and so stay, with the time that each left."""
    state = lake.state
    _delete_unnamed(lake, ledger.MODELS, {state.candidate, *(v.folder for v in state.versions)}, horizon)
    _delete_unnamed(lake, ledger.PHRASES, {state.phrases}, horizon)

    unnamed = delta_tables.writes_on_disk(lake.home) - state.writes.keys()
    dead = {write for write in unnamed if write < horizon}
    waiting = {write: time for write, time in ledger.departures(lake.home, hours).items() if write in dead}
    for write in dead - waiting.keys():
        delta_tables.delete_write(lake.home, write)

    spared = waiting.keys() | (unnamed - dead)
    for log in (delta_tables.counts_log(lake.home), delta_tables.vectors_log(lake.home)):
        delta_tables.vacuum(log, hours, spared)
    return waiting


def _delete_unnamed(lake: LakeAccess, folder: str, named: set[str | None], horizon: str) -> None:
    for child in (lake.home / folder).children():
        name = child.location.name
        if DRAFT.fullmatch(name) or (ledger.NAME.match(name) and name not in named and name < horizon):
            child.location.delete()


def _horizon(lake: LakeAccess) -> str:
    """Names below this were made before our own entry, so their writers can no longer commit them."""
    return ledger.entry_name(lake.state.number)
