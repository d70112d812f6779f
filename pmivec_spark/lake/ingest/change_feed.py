"""Following a Delta table: what it gained and lost since the last run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from pmivec_spark.config import Settings, flag
from pmivec_spark.errors import InputError
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.ledger import Batch
from pmivec_spark.read.corpus_stage import Corpus
from pmivec_spark.read.files import Inputs
from pmivec_spark.spark.catalog import Table
from pmivec_spark.spark.delta import DeltaSource
from pmivec_spark.storage.delta_commits import delta_commits
from pmivec_spark.storage.locations import Location

_READING = ("column", "weight_column", "pairs", "where")
_NO_FEED = "has no change feed for these versions; set its property delta.enableChangeDataFeed = true"
_GONE = "was vacuumed, or its log cleaned, since the last run"


def must_rebuild(source: DeltaSource, name: str, why: str) -> InputError:
    return InputError(
        f"The table {source.location} {why}. To rebuild the batch {name!r} from it, "
        "run this again with --replace."
    )


def followed(lake: LakeAccess, found: Inputs | None, settings: Settings) -> Location:
    if settings.input.is_event_log:
        raise InputError(
            "--follow takes whole rows back, and a row of a log is part of a group. Ingest each day."
        )
    if settings.input.dedupe:
        raise InputError(
            "--follow takes back each deleted row, which --dedupe may not have counted. Leave one out."
        )
    if settings.input.where_varies:
        raise InputError(
            "--follow takes rows back by the same --where, which may call no function. Use constants."
        )
    if found and len(found.tables) + len(found.entries) == 1:
        if "delta" in found.by_format:
            return found.entries[0].location
        details = Table(lake.engine.spark, found.tables[0]).existing() if found.tables else {}
        if details.get("Provider", "").lower() == "delta":
            return lake.engine.locate(details["Location"])
    raise InputError("--follow needs the path of one Delta table as the input, or its name. Give one.")


def position(source: DeltaSource, settings: Settings) -> dict[str, Any]:
    """What a batch remembers of the table that it follows."""
    reading = {name: getattr(settings.input, name) for name in _READING}
    return {"table": source.location.uri, "table_id": source.table_id, "version": source.version, **reading}


def rows_to_count(
    lake: LakeAccess, source: DeltaSource, name: str, base: Batch | None, settings: Settings
) -> list[tuple[int, Corpus]]:
    """Rows to add (+1) and rows to take back (-1): the changes since `base`, or else the whole table."""
    for other, batch in lake.state.batches.items():
        taken = batch.source and (batch.source["table_id"], batch.source["column"], batch.source.get("where"))
        if other != name and taken == (source.table_id, settings.input.column, settings.input.where):
            raise InputError(f"The batch {other!r} already follows {source.location}. Use --batch {other}.")
    if not (base and base.source):
        if not source.has_change_feed:
            lake.progress.warn(f"The table {source.location} {_NO_FEED} before it changes.")
        return [(1, Corpus(frames={str(source.location): source.snapshot()}))]
    for setting in _READING:
        if base.source.get(setting) != getattr(settings.input, setting):
            raise must_rebuild(source, name, f"was followed with {flag(setting)} {base.source.get(setting)}")
    reached = base.source["version"]
    if source.table_id != base.source["table_id"] or source.version < reached:
        raise must_rebuild(source, name, f"was replaced: it is not the one that reached version {reached}")
    if source.version == reached:
        return []
    if not source.has_change_feed:
        raise must_rebuild(source, name, _NO_FEED)
    if reached + 1 not in delta_commits(source.location):
        raise must_rebuild(source, name, _GONE)
    frames = zip((1, -1), source.changes(reached), strict=True)
    return [(sign, Corpus(frames={str(source.location): frame})) for sign, frame in frames]


@contextmanager
def explained(source: DeltaSource, name: str) -> Iterator[None]:
    """Some gaps in a change feed show only when it is read."""
    try:
        yield
    except (Py4JError, PySparkException) as error:
        if re.search(r"FILE_NOT_EXIST|FileNotFound|DELTA_CHANGE_DATA_FILE_NOT_FOUND", str(error)):
            raise must_rebuild(source, name, _GONE) from error
        if re.search(r"MISSING_CHANGE_DATA|CHANGE_TABLE_FEED_DISABLED", str(error)):
            raise must_rebuild(source, name, _NO_FEED) from error
        if re.search(r"CHANGE_DATA_FEED_INCOMPATIBLE", str(error)):
            raise must_rebuild(source, name, "was replaced by one with other columns") from error
        raise
