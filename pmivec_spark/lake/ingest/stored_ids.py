"""Spelling a new batch's ids as the lake's are, so that 501 and 501.0 never become two items."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from pmivec_spark.arrays import strings
from pmivec_spark.config import Settings
from pmivec_spark.lake.store import delta_tables
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.read import id_spellings

# Several batches are looked at, so that one odd night does not decide.
_WRITES_SAMPLED = 4


def spelled_as_stored(lake: LakeAccess, settings: Settings, replaced: str | None, follow: bool) -> Settings:
    """The settings with the spelling that the lake's batches have, but for one that is `replaced`."""
    if not settings.kind.has_items:
        return settings
    if follow:
        # A deleted row must give the very ids that it gave when it was added, whatever rows are beside it.
        # So no id is respelled, and the list of those that mean none is empty.
        return settings.changed(id_spelling="exact", null_ids=",")
    return id_spellings.spelled_like(settings, _sample_of_ids(lake, replaced))


def _sample_of_ids(lake: LakeAccess, replaced: str | None) -> pa.Array:
    """The items in the first chunk of each of the latest writes."""
    writes = [write for write, batch in lake.state.writes.items() if batch != replaced][-_WRITES_SAMPLED:]
    parts = [strings([])]
    files_by_write = delta_tables.intact_writes(lake.home, writes) if writes else {}
    for files in files_by_write.values():
        # A refresh reports a damaged batch, which must not keep the next one out. A failed download does.
        with files[0].location.reading() as path, suppress(pa.ArrowException, OSError, UnicodeError):
            first_row = pq.ParquetFile(path).read_row_group(0, ["words"])
            parts.append(strings(first_row["words"][0].values))
    return pa.concat_arrays(parts).unique()
