"""A lake's rollback, check, compaction and vacuum."""

from dataclasses import replace
from typing import Any

from ..config import Retention
from ..kernels.counting.chunks import Counted
from ..kernels.counting.condensing import condense, digest
from ..storage import ledger
from ..storage.locations import DRAFT
from . import fading, tables, totals
from .access import LakeAccess
from .batches import lake_settings
from .publishing import publish_again, vectors_behind
from .refreshing import settings_of


def rollback(lake: LakeAccess, number: int) -> dict[str, Any]:
    status = "unchanged"
    if lake.state.version(lake.home, number).number != lake.state.current or vectors_behind(lake):
        publish_again(lake, number)
        status = "published"
    lake.progress.say(f"Version {number} is the current one.")
    return {"status": status, "version": number}


def check(lake: LakeAccess, rebuild: bool) -> dict[str, Any]:
    """Damage to a batch is an error. All else can be made again, and is."""
    state, settings, repaired = lake.state, settings_of(lake, None, False), []
    with lake.progress.stage("totals"):
        equal = totals.equal_to_batches(lake, settings)
        if state.writes and (rebuild or not equal):
            lake.change(totals=None, date=fading.run_date(state, None))
            made = totals.store(lake, totals.brought_up(lake, settings), settings, state.new_name(), None)
            lake.commit("check", totals=made)
            delete_unnamed(lake, ledger.TOTALS, {made.folder})
            repaired.append(ledger.TOTALS)
    if state.current and vectors_behind(lake):
        publish_again(lake, state.current)
        repaired.append(ledger.VECTORS)
    found = (
        "equal its batches" if equal else "did not equal its batches" if state.totals else "were not there"
    )
    again = f" Made again: {', '.join(repaired)}." if repaired else ""
    lake.progress.say(f"All {len(state.batches):,} batches are whole, and the lake's totals {found}.{again}")
    return {"status": "rebuilt" if repaired else "sound", "equal": equal, "rebuilt": repaired}


def compact(lake: LakeAccess) -> dict[str, Any]:
    merged, state = {}, lake.state
    files, sums = tables.hold_to_ledger(lake.home, state), state.totals
    for name, batch in state.batches.items():
        if len(batch.writes) > 1:
            settings, write = (
                replace(lake_settings(lake)[0], weight_column=batch.weight_column),
                state.new_name(),
            )
            with lake.progress.stage("compact"):
                own = {each: files[each] for each in batch.writes}
                chunks = tables.read_counts(lake.engine, lake.home, state, own, settings, _keyed)
                fewer = chunks.regroup(-(-chunks.partitions // 4)).pipe(condense)
                tables.append_counts(fewer, lake.home, write, name, settings)
                fewer.release()
            merged[name] = replace(batch, writes=[write])
            if sums and own.keys() <= sums.writes.keys():
                others = {each: weight for each, weight in sums.writes.items() if each not in own}
                sums = replace(sums, writes=others | {write: 1.0})
    lake.change(batches=state.batches | merged, totals=sums)
    removed = _purge(lake, "compact")
    lake.progress.say(
        f"Merged the changes of {len(merged):,} followed tables, and removed {removed:,} dead writes."
    )
    return {"merged": list(merged), "removed_writes": removed}


def _keyed(_: str, __: Counted, chunk: Counted) -> list[tuple[int, Counted]]:
    return [(digest(chunk) >> 32, chunk)]


def vacuum(lake: LakeAccess, retention: Retention) -> dict[str, Any]:
    state = lake.state
    old = [v.number for v in state.versions[: -retention.versions] if v.folder and v.number != state.current]
    lake.change(versions=[replace(v, folder=None) if v.number in old else v for v in state.versions])
    removed = sweep(lake, "vacuum", retention.hours)
    lake.progress.say(f"Deleted {len(old):,} old versions and {removed:,} dead writes.")
    return {"removed_versions": old, "removed_writes": removed}


def sweep(lake: LakeAccess, action: str, hours: int) -> int:
    """Commit, and then delete whatever the ledger does not name. Returns the number of dead writes."""
    removed, state = _purge(lake, action), lake.state
    delete_unnamed(lake, ledger.MODELS, {state.candidate, *(version.folder for version in state.versions)})
    delete_unnamed(lake, ledger.PHRASES, {state.phrases})
    for log in (tables.counts_log(lake.home), tables.vectors_log(lake.home)):
        tables.vacuum(log, hours, lambda name: bool(ledger.NAME.fullmatch(name)) and name >= _horizon(lake))
    return removed


def delete_unnamed(lake: LakeAccess, folder: str, named: set[str | None]) -> None:
    for child in (lake.home / folder).children():
        name = child.location.name
        if DRAFT.fullmatch(name) or (ledger.NAME.match(name) and name not in named and name < _horizon(lake)):
            child.location.delete()


def _horizon(lake: LakeAccess) -> str:
    """Names below this were made before our own entry, so their writers can no longer commit them."""
    return f"{lake.state.number:010d}"


def _purge(lake: LakeAccess, action: str) -> int:
    """Totals that still hold a dead write go with it, since it could never be taken back."""
    sums, live = lake.state.totals, lake.state.writes
    sums = sums if sums and sums.writes.keys() <= live.keys() else None
    lake.commit(action, totals=sums)  # first, so that no entry names what is deleted below
    delete_unnamed(lake, ledger.TOTALS, {sums.folder if sums else None})
    return tables.drop_writes(lake.home, lambda write: write not in live and write < _horizon(lake))
