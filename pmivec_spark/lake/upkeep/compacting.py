"""Compacting the counts table: each followed table's many writes become one, and dead writes are dropped."""

import math
from dataclasses import replace
from typing import Any

from pmivec_spark.counting.chunks import CountedPairs
from pmivec_spark.lake.counts.condensing import condense, digest
from pmivec_spark.lake.ingest.reading import lake_settings
from pmivec_spark.lake.store import delta_tables
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.ledger import Totals
from pmivec_spark.lake.upkeep import vacuuming
from pmivec_spark.storage.locations import Entry

# The merged write has one partition for each this many that were read.
_PARTITIONS_PER_MERGED = 4


def compact(lake: LakeAccess) -> dict[str, Any]:
    files = delta_tables.verify_batch_files(lake.home, lake.state)
    # Only a batch that follows a table has more than one write.
    merged_names = [name for name, batch in lake.state.batches.items() if len(batch.writes) > 1]
    for name in merged_names:
        batch = lake.state.batches[name]
        merged_write = _merge_writes(lake, name, {write: files[write] for write in batch.writes})
        lake.change(
            batches=lake.state.batches | {name: replace(batch, writes=[merged_write])},
            totals=_with_merged_write(lake.state.totals, batch.writes, merged_write),
        )

    dropped_count = vacuuming.commit_and_drop_dead_writes(lake, "compact")
    lake.progress.say(
        f"Merged the changes of {len(merged_names):,} followed tables, and took {dropped_count:,} dead "
        "writes out of the counts table. `vacuum` deletes their files."
    )
    return {"merged": merged_names, "removed_writes": dropped_count}


def _merge_writes(lake: LakeAccess, name: str, files: dict[str, list[Entry]]) -> str:
    """Store the sum of a batch's writes as one new write, and return that."""
    settings, _ = lake_settings(lake)
    settings = settings.changed(weight_column=lake.state.batches[name].weight_column)
    merged_write = lake.state.new_name()

    def with_random_key(
        write: str, stored: CountedPairs, chunk: CountedPairs
    ) -> list[tuple[int, CountedPairs]]:
        # The digest's high bits spread the chunks evenly, and in the same way if a task is run again.
        return [(digest(chunk) >> 32, chunk)]

    with lake.progress.stage("compact"):
        chunks = delta_tables.read_counts(
            lake.engine, lake.home, lake.state, files, settings, with_random_key
        )
        partitions = math.ceil(chunks.partitions / _PARTITIONS_PER_MERGED)
        merged = chunks.regroup(partitions).pipe(condense)
        delta_tables.append_counts(merged, lake.home, merged_write, name, settings)
        merged.release()
    return merged_write


def _with_merged_write(totals: Totals | None, old_writes: list[str], merged_write: str) -> Totals | None:
    """Totals that hold all the old writes hold the merged one. Its weight is 1, since a table never fades."""
    if totals is None or not set(old_writes) <= totals.writes.keys():
        return totals
    weights = {write: weight for write, weight in totals.writes.items() if write not in old_writes}
    return replace(totals, writes=weights | {merged_write: 1.0})
