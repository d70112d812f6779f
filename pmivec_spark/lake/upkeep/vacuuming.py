"""Deleting from the disk what a lake's ledger does not name: old models, and the counts of batches that left.

Another writer may be asleep with files that it has not yet committed. So vacuuming first commits an entry,
which takes the number that any such writer would need. That entry's name is the *horizon*: whatever is
named below it and is not in the ledger can never be committed, and is safe to delete.
"""

import datetime
from dataclasses import replace
from typing import Any

from pmivec_spark.errors import PmivecError, is_disk_full
from pmivec_spark.lake.limits import Retention
from pmivec_spark.lake.store import delta_tables, ledger
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.upkeep.table_vacuum import vacuum_table
from pmivec_spark.storage.drafts import DRAFT

# These are writes that left the lake too recently to be deleted, each with the time at which it left.
RecentWrites = dict[str, datetime.datetime]


def vacuum(lake: LakeAccess, retention: Retention) -> dict[str, Any]:
    old_versions = _forget_old_versions(lake, retention.versions)
    writes_before = delta_tables.writes_on_disk(lake.home)
    recent_writes = _commit_and_delete_even_on_a_full_disk(lake, retention.hours)
    deleted_count = len(writes_before - delta_tables.writes_on_disk(lake.home))

    lake.progress.say(
        f"Deleted {len(old_versions):,} old versions, and the counts of {deleted_count:,} batches that left."
    )
    if recent_writes:
        wait = datetime.timedelta(hours=min(retention.hours, ledger.MOST_HOURS))
        due = max(recent_writes.values()) + wait
        lake.progress.say(
            f"The counts of {len(recent_writes):,} more are still on disk, since they left under "
            f"{retention.hours:,} hours ago. A vacuum after {due.isoformat()} deletes them all."
        )
    return {
        "removed_versions": old_versions,
        "removed_writes": deleted_count,
        "waiting_writes": len(recent_writes),
    }


def _forget_old_versions(lake: LakeAccess, keep: int) -> list[int]:
    """Mark as vacuumed all versions but the last `keep` and the current one. Returns their numbers."""
    state = lake.state
    old_numbers = [
        version.number
        for version in state.versions[:-keep]
        if version.folder and version.number != state.current
    ]
    versions = [
        replace(version, folder=None) if version.number in old_numbers else version
        for version in state.versions
    ]
    lake.change(versions=versions)
    return old_numbers


def _commit_and_delete_even_on_a_full_disk(lake: LakeAccess, hours: int) -> RecentWrites:
    """Where there is no room to commit, the deleting comes first.

    That is safe only on a local disk, where holding the lock proves that no other writer is still running.
    """
    try:
        return commit_and_delete(lake, "vacuum", hours)
    except OSError as error:
        if not (is_disk_full(error) and lake.is_local):
            raise

    next_horizon = ledger.entry_name(lake.state.number + 1)
    delete_old_totals(lake, next_horizon)
    _delete_files(lake, hours, next_horizon)
    try:
        return commit_and_delete(lake, "vacuum", hours)
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise PmivecError(
            f"The disk of {lake.home} is still full. Lower --keep-versions or --hours, or free some space."
        ) from error


def commit_and_delete(lake: LakeAccess, action: str, hours: int) -> RecentWrites:
    """Commit the waiting changes, and then delete whatever the ledger has not named for `hours`."""
    commit_and_drop_dead_writes(lake, action)
    return _delete_files(lake, hours, _horizon(lake))


def commit_and_drop_dead_writes(lake: LakeAccess, action: str) -> int:
    """Commit the waiting changes, and take the dead writes out of the counts table. Returns how many."""
    live_writes = lake.state.writes
    totals = lake.state.totals
    if totals and not totals.writes.keys() <= live_writes.keys():
        # These totals hold a dead write, which could not be subtracted once it has been dropped.
        lake.change(totals=None)
    # The commit comes first, so that no entry names what is deleted below.
    lake.commit(action)

    delete_old_totals(lake)
    horizon = _horizon(lake)
    return delta_tables.drop_writes(lake.home, lambda write: write not in live_writes and write < horizon)


def delete_old_totals(lake: LakeAccess, horizon: str | None = None) -> None:
    current_folder = lake.state.totals.folder if lake.state.totals else None
    _delete_unnamed(lake, ledger.TOTALS, {current_folder}, horizon or _horizon(lake))


def _delete_files(lake: LakeAccess, hours: int, horizon: str) -> RecentWrites:
    state = lake.state
    model_folders = {state.candidate, *(version.folder for version in state.versions)}
    _delete_unnamed(lake, ledger.MODELS, model_folders, horizon)
    _delete_unnamed(lake, ledger.PHRASES, {state.phrases}, horizon)
    _delete_unnamed(lake, ledger.ACTIVITY, {*state.writes}, horizon)

    unnamed_writes = delta_tables.writes_on_disk(lake.home) - state.writes.keys()
    dead_writes = {write for write in unnamed_writes if write < horizon}
    departures = ledger.departure_times(lake.home, hours)
    recent_writes = {write: time for write, time in departures.items() if write in dead_writes}
    deletable_writes = dead_writes - recent_writes.keys()
    for write in deletable_writes:
        delta_tables.write_folder(lake.home, write).delete()

    spared_writes = unnamed_writes - deletable_writes
    for log in (delta_tables.counts_log(lake.home), delta_tables.vectors_log(lake.home)):
        vacuum_table(log, hours, spared_writes)
    return recent_writes


def _delete_unnamed(lake: LakeAccess, folder: str, named: set[str | None], horizon: str) -> None:
    """In one of the lake's folders, delete the drafts and whatever of ours is dead."""
    for child in (lake.home / folder).children():
        name = child.location.name
        is_dead = bool(ledger.NAME.match(name)) and name not in named and name < horizon
        if is_dead or DRAFT.fullmatch(name):
            child.location.delete()


def _horizon(lake: LakeAccess) -> str:
    return ledger.entry_name(lake.state.number)
