"""Erasure: a batch leaves the counts, the model, and every file that the lake has kept."""

from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pmivec_spark.errors import TooLittleError, is_retryable
from pmivec_spark.lake.counts import fading, totals_stage
from pmivec_spark.lake.ingest import fixed_phrases
from pmivec_spark.lake.refresh import refreshing
from pmivec_spark.lake.store import delta_tables, ledger
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.publishing import publish
from pmivec_spark.lake.upkeep import expiry, vacuuming
from pmivec_spark.model.model_files import open_record
from pmivec_spark.storage import records


def erase(lake: LakeAccess, name: str) -> dict[str, Any]:
    """One commit forgets the batch, and a rerun finishes the deleting that follows."""
    before = lake.state
    was_counted = name in before.batches or name in before.expired
    if not (was_counted or _was_tried(lake, name)):
        raise expiry.no_such_batch(lake, name)

    known = before.batches.get(name) or before.gaps.get(name)
    if known and known.digest is not None:
        lake.change(erased_digests=before.erased_digests | {name: known.digest})
    lake.change(
        erased=list(dict.fromkeys([*before.erased, name])),
        candidate=None,
        measures=[each | {"sample": ""} if each["batch"] == name else each for each in before.measures],
    )
    # No published model has seen a batch that never came in, so for that one the deleting is enough.
    if was_counted and name not in before.erased:
        lake.change(
            batches={each: batch for each, batch in before.batches.items() if each != name},
            expired=list(dict.fromkeys([*before.expired, name])),
            versions=[replace(version, folder=None) for version in before.versions],
            totals=None,
        )
        _replace_model(lake)

    vacuuming.sweep(lake, f"erase {name}", 0)
    for log in (delta_tables.counts_log(lake.home), delta_tables.vectors_log(lake.home)):
        if log.version >= 0:
            log.forget_past()
    gone = [v.number for v in before.versions if v.folder and not lake.state.versions[v.number - 1].folder]
    now = f"Version {lake.state.current} is current" if lake.state.current else "No model is left"
    lake.progress.say(f"Erased {name!r} and {len(gone):,} versions. {now}.")
    return {"erased": name, "removed_versions": gone, "version": lake.state.current}


def _was_tried(lake: LakeAccess, name: str) -> bool:
    """Whether a night that failed, was gated or was killed may have left something of this batch."""
    state = lake.state
    if name in state.erased or name in state.gaps:
        return True
    if any(name == batch.date for batch in state.batches.values()):
        return False  # that night came in under another name, and so a sweep alone would erase nothing
    if any(name == night["date"] or name in night.get("batches", ()) for night in state.gated):
        return True
    # Format 3 noted only the last date of a gated backfill, so its candidate may hold any earlier one.
    # A name is taken for such a date if it starts with the same century and sorts before that one.
    last = state.gated[-1] if state.candidate else {}
    if last.get("date") and "batches" not in last and name[:2] == last["date"][:2] and name < last["date"]:
        return True

    unnamed = delta_tables.writes_on_disk(lake.home) - state.writes.keys()
    return any(_batch_of(lake, write) in (name, None) for write in unnamed)


def _batch_of(lake: LakeAccess, write: str) -> str | None:
    """None if the write was cut off before it had a whole file, and so may be of any batch."""
    for file in records.parquet_files(lake.home / ledger.COUNTS / delta_tables.folder_of(write)):
        try:
            with file.location.reading() as path, pq.ParquetFile(path) as parquet:
                for name in parquet.read(["batch"])["batch"]:
                    return name.as_py()
        except (OSError, pa.ArrowException) as error:
            if is_retryable(error):
                raise
    return None


def _replace_model(lake: LakeAccess) -> None:
    """Cold, since a warm fit would descend from the batch. The old vectors give only the rotation."""
    stored, model, folder = lake.stored, None, lake.state.new_name()
    earlier = open_record(*stored.model(lake.home)) if stored.current else None
    settings = refreshing.settings_of(lake, earlier, True)
    live = lake.state.batches
    # A rollback stands through an erasure: its batches stay in the lake, and out of this model.
    lake.change(batches={name: batch for name, batch in live.items() if name not in stored.rolled_back})
    if lake.state.writes and (earlier or stored.phrases):
        lake.change(date=fading.run_date(lake.state, None))
        with lake.progress.stage("totals"):
            summed = totals_stage.update_totals(lake, settings)
            lake.change(totals=totals_stage.store(lake, summed, settings, folder, len(stored.versions) + 1))
        try:
            model = refreshing.fitted(lake, settings, summed, earlier, True, folder)
        except TooLittleError as error:
            lake.progress.warn(f"What is left gives no model. {error}")
    lake.change(batches=live)
    fixed_phrases.keep_only(lake, model)
    if model:
        refreshing.publish_new(lake, settings, model, folder, None)
    else:
        publish(lake, None, None)
