"""Erasure: a batch leaves the counts, the model, and every file that the lake has kept.

One publication forgets the batch and all the earlier versions. The deleting follows, and if that is cut
off, running the same command again finishes it.
"""

from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pmivec_spark.config import Settings
from pmivec_spark.errors import TooLittleError, is_retryable
from pmivec_spark.lake.counts import fading, totals_stage
from pmivec_spark.lake.ingest import fixed_phrases
from pmivec_spark.lake.refresh.new_versions import publish_new_version
from pmivec_spark.lake.refresh.refitting import fit_model
from pmivec_spark.lake.refresh.refresh_settings import refresh_settings_of
from pmivec_spark.lake.store import delta_tables
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.ledger import State
from pmivec_spark.lake.store.publishing import publish
from pmivec_spark.lake.upkeep import expiry, vacuuming
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import records


def erase(lake: LakeAccess, name: str) -> dict[str, Any]:
    before = lake.state
    was_counted = name in before.batches or name in before.expired
    if not (was_counted or _may_have_left_traces(lake, name)):
        raise expiry.no_such_batch(lake, name)

    _mark_erased(lake, name)
    # No published model has seen a batch that never came in, so for that one the deleting is enough.
    if was_counted and name not in before.erased:
        _publish_without(lake, name)
    _delete_traces(lake, name)

    current = lake.state.current
    removed_versions = [
        version.number
        for version in before.versions
        if version.folder and not lake.state.versions[version.number - 1].folder
    ]
    outcome = f"Version {current} is current" if current else "No model is left"
    lake.progress.say(f"Erased {name!r} and {len(removed_versions):,} versions. {outcome}.")
    return {"erased": name, "removed_versions": removed_versions, "version": current}


def _may_have_left_traces(lake: LakeAccess, name: str) -> bool:
    """Whether a night that failed, was gated or was killed may have left something of this batch."""
    state = lake.state
    if name in state.erased or name in state.gaps:
        return True
    if any(name == batch.date for batch in state.batches.values()):
        # That night came in under another name, so deleting dead files would erase nothing of it.
        return False
    if any(name == night["date"] or name in night.get("batches", ()) for night in state.gated):
        return True
    if _may_be_in_format_3_candidate(state, name):
        return True
    unnamed_writes = delta_tables.writes_on_disk(lake.home) - state.writes.keys()
    return any(_read_batch_name(lake, write) in (name, None) for write in unnamed_writes)


def _may_be_in_format_3_candidate(state: State, name: str) -> bool:
    """A lake of format 3 noted only a gated backfill's last date, so its candidate may hold earlier ones."""
    if not state.candidate:
        return False
    night = state.gated[-1]
    if "batches" in night or not night.get("date"):
        return False
    looks_like_date = name[:2] == night["date"][:2]
    return looks_like_date and name < night["date"]


def _read_batch_name(lake: LakeAccess, write: str) -> str | None:
    """None if the write was cut off before it had a whole file, and so may be of any batch."""
    for file in records.parquet_files(delta_tables.write_folder(lake.home, write)):
        try:
            with file.location.reading() as path, pq.ParquetFile(path) as parquet:
                names = parquet.read(["batch"])["batch"].to_pylist()
        except (OSError, pa.ArrowException) as error:
            if is_retryable(error):
                raise
            continue
        if names:
            return names[0]
    return None


def _mark_erased(lake: LakeAccess, name: str) -> None:
    """Remember to refuse the batch and its copies, and forget what the gate has of its content."""
    state = lake.state
    batch_or_gap = state.batches.get(name) or state.gaps.get(name)
    if batch_or_gap and batch_or_gap.digest is not None:
        lake.change(erased_digests=state.erased_digests | {name: batch_or_gap.digest})
    if name not in state.erased:
        lake.change(erased=[*state.erased, name])
    measures_without_sample = [
        measures | {"sample": ""} if measures["batch"] == name else measures for measures in state.measures
    ]
    lake.change(candidate=None, measures=measures_without_sample)


def _publish_without(lake: LakeAccess, name: str) -> None:
    """Publish a model of the other batches, and with it forget the batch, the totals and every version."""
    old_model = lake.open_current_model()
    if name not in lake.state.expired:
        lake.change(expired=[*lake.state.expired, name])
    lake.change(
        batches=lake.state.batches_without(name),
        versions=[replace(version, folder=None) for version in lake.state.versions],
        totals=None,
    )
    settings = refresh_settings_of(lake, old_model, cold=True)
    if settings.fit.attributes:
        # An erasure must not fail for a table that has since moved or changed.
        settings = settings.changed(attributes=None)
        lake.attributes = None
        lake.progress.warn("The new model has no attributes. Give --attributes to the next refresh or night.")
    folder = lake.state.new_name()

    # A rollback stands through an erasure: its batches stay in the lake, and out of this model.
    live_batches = lake.state.batches
    lake.change(batches=lake.state.batches_without(*lake.state.rolled_back))
    # A lake that has no model needs one only to tell which of its phrases are still words.
    needs_model = old_model or lake.state.phrases
    model = _fit_cold(lake, settings, old_model, folder) if lake.state.writes and needs_model else None
    lake.change(batches=live_batches)

    fixed_phrases.drop_unused(lake, model)
    if model:
        publish_new_version(lake, settings, model, folder, drift=None)
    else:
        publish(lake, version=None, model=None)


def _fit_cold(
    lake: LakeAccess, settings: Settings, old_model: StoredModel | None, folder: str
) -> StoredModel | None:
    """A warm start would carry the erased batch over, so the old vectors give only the rotation."""
    lake.change(date=fading.run_date(lake.state, None))
    next_version = len(lake.state.versions) + 1
    with lake.progress.stage("totals"):
        summed = totals_stage.update_totals(lake, settings)
        lake.change(totals=totals_stage.store_totals(lake, summed, settings, folder, next_version))
    try:
        return fit_model(lake, settings, summed, old_model, cold=True, name=folder)
    except TooLittleError as error:
        lake.progress.warn(f"What is left gives no model. {error}")
        return None


def _delete_traces(lake: LakeAccess, name: str) -> None:
    """Delete at once every file that the ledger does not name, and the past of both Delta logs."""
    vacuuming.commit_and_delete(lake, f"erase {name}", hours=0)
    for log in (delta_tables.counts_log(lake.home), delta_tables.vectors_log(lake.home)):
        if log.version >= 0:
            log.forget_past()
