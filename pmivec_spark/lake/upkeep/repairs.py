"""A lake's rollback, check and compaction."""

import shlex
from dataclasses import replace
from typing import Any

from pmivec_spark.counting.chunks import Counted
from pmivec_spark.lake.counts import fading, totals_stage
from pmivec_spark.lake.counts.condensing import condense, digest
from pmivec_spark.lake.ingest.reading import lake_settings
from pmivec_spark.lake.refresh.refreshing import settings_of
from pmivec_spark.lake.store import delta_tables, ledger, outside_changes
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.publishing import publish, publish_again
from pmivec_spark.lake.upkeep import vacuuming

_MOST_NAMED = 20


def rollback(lake: LakeAccess, number: int) -> dict[str, Any]:
    status, version = "unchanged", lake.state.version(lake.home, number)
    if version.number != lake.state.current or outside_changes.vectors_differ(lake):
        lake.change(rolled_back=_published_since(lake, version))
        publish_again(lake, number)
        status = "published"
    lake.progress.say(f"Version {number} is the current one.")

    newer = lake.state.batches_since(version.folder or "")
    if newer:
        more = f" and {len(newer) - _MOST_NAMED:,} more" if newer[_MOST_NAMED:] else ""
        lake.progress.warn(
            f"The counts stay, so the next night with new data brings back {', '.join(newer[:_MOST_NAMED])}"
            f"{more}. To drop a batch, run: pmivec expire {shlex.quote(str(lake.home))} --batch NAME"
        )
    return {"status": status, "version": number, "newer_batches": newer}


def _published_since(lake: LakeAccess, version: ledger.Version) -> list[str]:
    """The live batches that the newest version has seen, and this one has not."""
    unpublished = lake.state.batches_since(lake.state.versions[-1].folder or "")
    return [name for name in lake.state.batches_since(version.folder or "") if name not in unpublished]


def check(lake: LakeAccess, rebuild: bool) -> dict[str, Any]:
    """Damage to a batch is an error. All else can be made again, and is."""
    state, settings = lake.state, settings_of(lake, None, False)
    repaired = [ledger.COUNTS] if outside_changes.restore_counts(lake) else []
    with lake.progress.stage("totals"):
        equal = totals_stage.equal_to_batches(lake, settings)
        if state.writes and (rebuild or not equal):
            lake.change(totals=None, date=fading.run_date(state, None))
            made = totals_stage.store(
                lake, totals_stage.update_totals(lake, settings), settings, state.new_name(), None
            )
            lake.commit("check", totals=made)
            vacuuming.delete_old_totals(lake)
            repaired.append(ledger.TOTALS)

    if outside_changes.vectors_differ(lake, thorough=True):
        if state.current:
            publish_again(lake, state.current)
        else:
            publish(lake, None, None)
        repaired.append(ledger.VECTORS)

    found = (
        "equal its batches" if equal else "did not equal its batches" if state.totals else "were not there"
    )
    again = f" Made again: {', '.join(repaired)}." if repaired else ""
    lake.progress.say(f"All {len(state.batches):,} batches are whole, and the lake's totals {found}.{again}")
    return {"status": "rebuilt" if repaired else "sound", "equal": equal, "rebuilt": repaired}


def compact(lake: LakeAccess) -> dict[str, Any]:
    merged, state = {}, lake.state
    files, sums = delta_tables.verify_batch_files(lake.home, state), state.totals
    for name, batch in state.batches.items():
        if len(batch.writes) > 1:
            settings, write = (
                lake_settings(lake)[0].changed(weight_column=batch.weight_column),
                state.new_name(),
            )
            with lake.progress.stage("compact"):
                own = {each: files[each] for each in batch.writes}
                chunks = delta_tables.read_counts(lake.engine, lake.home, state, own, settings, _keyed)
                fewer = chunks.regroup(-(-chunks.partitions // 4)).pipe(condense)
                delta_tables.append_counts(fewer, lake.home, write, name, settings)
                fewer.release()
            merged[name] = replace(batch, writes=[write])
            if sums and own.keys() <= sums.writes.keys():
                others = {each: weight for each, weight in sums.writes.items() if each not in own}
                sums = replace(sums, writes=others | {write: 1.0})
    lake.change(batches=state.batches | merged, totals=sums)
    removed = vacuuming.drop_dead_writes(lake, "compact")
    lake.progress.say(
        f"Merged the changes of {len(merged):,} followed tables, and took {removed:,} dead writes out of the "
        "counts table. `vacuum` deletes their files."
    )
    return {"merged": list(merged), "removed_writes": removed}


def _keyed(_: str, __: Counted, chunk: Counted) -> list[tuple[int, Counted]]:
    return [(digest(chunk) >> 32, chunk)]
