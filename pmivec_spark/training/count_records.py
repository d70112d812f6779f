"""The record of a count: making it, committing it to a folder, and reusing it when nothing has changed."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from pmivec_spark.config import FILES, Settings
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.counting.pmi_stage import tables_are_sound
from pmivec_spark.read.user_lists import listed_phrases
from pmivec_spark.storage import checksums, records
from pmivec_spark.storage.folders import Folder
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import CountsRecord
from pmivec_spark.storage.schemas import GROUP_SAMPLE
from pmivec_spark.text.tokenizers import Tokenizer
from pmivec_spark.training.context import Run
from pmivec_spark.training.figures import figures_of_counts
from pmivec_spark.training.sources import Source

_TIMED_STAGES = ("tokens", "phrases", "vocabulary", "pairs", "pmi")


class CountResult(NamedTuple):
    """The result of a count. Its counts are in a folder of tables or, without a folder, held by Spark."""

    record: CountsRecord
    counts: Location | Counts
    # Counts of items that Spark holds have their sample of groups here, and stored ones have it in a file.
    unstored_sample: pa.Table | None = None

    def sample(self) -> pa.Table:
        """The sample of groups. It is empty for counts from before release 0.6."""
        if self.unstored_sample is not None:
            return self.unstored_sample
        if isinstance(self.counts, Location) and records.SAMPLE_FILE in self.record.checksums:
            return records.read_table(self.counts / records.SAMPLE_FILE).cast(GROUP_SAMPLE)
        return GROUP_SAMPLE.empty_table()


def _stored_settings(settings: Settings) -> dict[str, Any]:
    return settings.of_stage("input", "counts", "split", "vocabulary")


def counts_key(settings: Settings, source: Source) -> str | None:
    """A key that is the same whenever the counts would be. None if the input cannot be told from another."""
    if not source.identity:
        return None
    # The content of the user's lists is in the key, so their paths may change.
    without_paths = _stored_settings(settings) | dict.fromkeys(FILES)
    return records.key_of(
        source.identity, without_paths, source.tokenizer.to_json(), listed_phrases(settings)
    )


def reuse_counts(run: Run, folder: Folder, key: str | None) -> CountResult | None:
    """The counts with this key that the folder already has, if they are undamaged."""
    record = folder.counts_for(key)
    if not record:
        return None
    tables = record.tables(folder.home)
    if not tables_are_sound(run.engine, tables, record):
        run.progress.warn("The stored counts are damaged, so the input is counted again.")
        return None
    run.progress.say("counts: skipped, since the input and settings are unchanged")
    folder.commit(counts=record)
    return CountResult(record, tables)


def record_of_counts(
    run: Run, source: Source, key: str | None, counts: Counts, tally: Counter[str]
) -> CountsRecord:
    """The record of counts that are not yet in any folder."""
    # Input that came as lists of tokens was never tokenized, and so its model has no tokenizer.
    tokenizer = source.tokenizer if tally["text_rows"] else Tokenizer("none")
    return CountsRecord(
        key=key,
        folder="",
        settings=_stored_settings(run.settings),
        tokenizer=tokenizer.to_json(),
        weight_unit=counts.unit,
        pmi_bytes=0,
        figures=figures_of_counts(counts, tally, source, run.settings.kind),
        seconds=run.seconds(_TIMED_STAGES),
    )


def commit_counts(
    run: Run, record: CountsRecord, folder: Folder, tables: Location, pmi_bytes: int
) -> CountResult:
    """Make the tables that were just written the folder's counts."""
    record = replace(
        record,
        folder=tables.name,
        pmi_bytes=pmi_bytes,
        checksums=checksums.compute(tables, records.TABLE_FILES),
        seconds=run.seconds(_TIMED_STAGES),
    )
    folder.commit(counts=record)
    return CountResult(record, tables)
