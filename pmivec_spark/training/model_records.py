"""The record of a fit: making it, committing it to a folder, and reusing it when nothing has changed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pmivec_spark.fitting.fit_stage import Fitted
from pmivec_spark.model.model_files import open_record
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import checksums, records
from pmivec_spark.storage.folders import Folder
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import CountsRecord, ModelRecord
from pmivec_spark.training.context import Run
from pmivec_spark.training.count_records import CountResult

_TIMED_STAGES = ("blocks", "signs", "fit", "spelling", "partners", "attributes", "rule")


class Trained(NamedTuple):
    """The result of a fit. Opening the model may read its files, so that waits until it is asked for."""

    record: ModelRecord
    open: Callable[[], StoredModel]


def model_key(run: Run, counted: CountResult) -> str:
    """A key that is the same whenever the model would be. It is empty for counts that are not stored."""
    if not isinstance(counted.counts, Location):
        return ""
    attributes = run.attributes.digest() if run.attributes else None
    return records.key_of(counted.counts.name, run.settings.of_stage("fit"), attributes)


def reuse_model(run: Run, folder: Folder, key: str) -> Trained | None:
    """The finished model with this key that the folder already has."""
    record = folder.model_for(key) if key else None
    if not record:
        return None
    run.progress.say("fit: skipped, since the counts and settings are unchanged")
    return Trained(record, partial(open_record, record, folder.home))


def record_of_model(
    run: Run, key: str, counted: CountResult, folder: Folder | None, fitted: Fitted, word_count: int
) -> ModelRecord:
    """The record of a model whose files are not yet written."""
    return ModelRecord(
        key=key,
        folder="",
        counts=_counts_as_seen_from(folder, counted),
        settings=run.settings.of_stage("fit"),
        signs=fitted.signs.astype(int).tolist(),
        losses=fitted.losses,
        figures=fitted.figures | {"words": word_count},
        seconds=run.seconds(_TIMED_STAGES),
    )


def _counts_as_seen_from(folder: Folder | None, counted: CountResult) -> CountsRecord:
    """A model names its tables by their whole address, unless they are in its own folder."""
    tables = counted.counts
    if not isinstance(tables, Location):
        return counted.record
    if folder and tables.uri == (folder.home / tables.name).uri:
        return counted.record
    return replace(counted.record, folder=tables.uri)


def commit_model(run: Run, record: ModelRecord, folder: Folder, files: Location) -> Trained:
    """Publish the files that were just written as the folder's model."""
    record = replace(
        record,
        checksums=checksums.compute(files, records.MODEL_FILES),
        seconds=run.seconds(_TIMED_STAGES),
    )
    folder.commit(model=record)
    if folder.checkpoint:
        folder.checkpoint.delete()
    return Trained(record, partial(open_record, record, folder.home))
