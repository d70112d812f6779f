"""Following a Delta table: its change feed says which rows it gained and lost since the last run.

The batch adds the counts of the one and subtracts those of the other, so it always equals the table.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from pmivec_spark.config import InputSettings, flag
from pmivec_spark.errors import InputError
from pmivec_spark.lake.ingest.batch_counts import SignedRows
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.ledger import Batch
from pmivec_spark.read.corpus_stage import Corpus
from pmivec_spark.read.files import Inputs
from pmivec_spark.spark.catalog import Table
from pmivec_spark.spark.causes import causes_of
from pmivec_spark.spark.delta import DeltaSource
from pmivec_spark.storage.delta_commits import delta_commits
from pmivec_spark.storage.locations import Location

# A deleted row must be read just as it was when it was added, so these cannot change from run to run.
_READING_SETTINGS = ("column", "weight_column", "pairs", "where", "item_separator", "unquoted")

# Each of these completes a sentence that starts with the table's name.
_NO_FEED = "has no change feed for these versions; set its property delta.enableChangeDataFeed = true"
_FILES_GONE = "was vacuumed, or its log cleaned, since the last run"
_OTHER_COLUMNS = "was replaced by one with other columns"
_PROBLEM_BY_CONDITION = {
    "FAILED_READ_FILE.FILE_NOT_EXIST": _FILES_GONE,
    "DELTA_CHANGE_DATA_FILE_NOT_FOUND": _FILES_GONE,
    "DELTA_MISSING_CHANGE_DATA": _NO_FEED,
    "DELTA_CHANGE_TABLE_FEED_DISABLED": _NO_FEED,
    "DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_DATA_SCHEMA": _OTHER_COLUMNS,
    "DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_SCHEMA_CHANGE": _OTHER_COLUMNS,
}


def find_table(lake: LakeAccess, inputs: Inputs | None, settings: InputSettings) -> Location:
    """The folder of the Delta table that the input names, by its path or in a catalog."""
    _check_rows_can_be_taken_back(settings)
    if inputs and len(inputs.tables) + len(inputs.entries) == 1:
        if "delta" in inputs.by_format:
            return inputs.entries[0].location
        if inputs.tables:
            details = Table(lake.engine.spark, inputs.tables[0]).require_details()
            if details.get("Provider", "").lower() == "delta":
                return lake.engine.locate(details["Location"])
    raise InputError("--follow needs the path of one Delta table as the input, or its name. Give one.")


def _check_rows_can_be_taken_back(settings: InputSettings) -> None:
    if not settings.rows_are_independent:
        raise InputError(
            "--follow takes whole rows back, and a row of a log is part of a group. Ingest each day."
        )
    if settings.dedupe:
        raise InputError(
            "--follow takes back each deleted row, which --dedupe may not have counted. Leave one out."
        )
    if settings.null_ids or settings.id_spelling:
        raise InputError(
            "--follow takes a table's ids just as they are. Leave out --null-ids and --id-spelling."
        )
    if settings.where_varies:
        raise InputError(
            "--follow takes rows back by the same --where, which may call no function. Use constants."
        )


def position_in(source: DeltaSource, settings: InputSettings) -> dict[str, Any]:
    """What a batch remembers of the table that it follows: which it is, how far it was read, and how."""
    reading = {name: getattr(settings, name) for name in _READING_SETTINGS}
    return {"table": source.location.uri, "table_id": source.table_id, "version": source.version, **reading}


def rows_to_count(
    lake: LakeAccess, source: DeltaSource, name: str, base: Batch | None, settings: InputSettings
) -> list[SignedRows]:
    """The table's changes since the batch `base` was counted or, without one, the whole table."""
    _check_no_other_batch_follows(lake, source, name, settings)

    def as_corpus(frame: DataFrame) -> Corpus:
        return Corpus(frames={str(source.location): frame})

    if base is None or base.source is None:
        if not source.has_change_feed:
            lake.progress.warn(f"The table {source.location} {_NO_FEED} before it changes.")
        return [SignedRows(as_corpus(source.snapshot()))]

    _check_same_table_and_reading(source, name, base.source, settings)
    reached = base.source["version"]
    if source.version == reached:
        return []
    if not source.has_change_feed:
        raise _must_rebuild(source, name, _NO_FEED)
    if reached + 1 not in delta_commits(source.location):
        raise _must_rebuild(source, name, _FILES_GONE)
    inserted, deleted = source.changes(reached)
    return [SignedRows(as_corpus(inserted)), SignedRows(as_corpus(deleted), sign=-1)]


def _check_no_other_batch_follows(
    lake: LakeAccess, source: DeltaSource, name: str, settings: InputSettings
) -> None:
    for other_name, other in lake.state.batches_without(name).items():
        position = other.source
        if not position or position["table_id"] != source.table_id:
            continue
        if position["column"] == settings.column and position.get("where") == settings.where:
            raise InputError(
                f"The batch {other_name!r} already follows {source.location}. Use --batch {other_name}."
            )


def _check_same_table_and_reading(
    source: DeltaSource, name: str, position: dict[str, Any], settings: InputSettings
) -> None:
    for setting in _READING_SETTINGS:
        if (position.get(setting) or None) != (getattr(settings, setting) or None):
            raise _must_rebuild(source, name, f"was followed with {flag(setting)} {position.get(setting)}")
    reached = position["version"]
    if source.table_id != position["table_id"] or source.version < reached:
        raise _must_rebuild(source, name, f"was replaced: it is not the one that reached version {reached}")


@contextmanager
def explaining_gaps(source: DeltaSource, name: str) -> Iterator[None]:
    """Some gaps in a change feed show only when Spark reads it. Within this block they get our message."""
    try:
        yield
    except (Py4JError, PySparkException) as error:
        problem = _problem_behind(error)
        if problem is None:
            raise
        raise _must_rebuild(source, name, problem) from error


def _problem_behind(error: Exception) -> str | None:
    """The feed is read within tasks, so its error is one of the causes of the job's failure."""
    for cause in causes_of(error):
        if cause.condition in _PROBLEM_BY_CONDITION:
            return _PROBLEM_BY_CONDITION[cause.condition]
        # Spark 3.5 has no condition for a missing file.
        if cause.java_class.endswith("FileNotFoundException"):
            return _FILES_GONE
    return None


def _must_rebuild(source: DeltaSource, name: str, problem: str) -> InputError:
    return InputError(
        f"The table {source.location} {problem}. To rebuild the batch {name!r} from it, "
        "run this again with --replace."
    )
