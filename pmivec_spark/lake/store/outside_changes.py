"""Finding and undoing what SQL users did to a lake's two Delta tables, such as a DELETE or a RESTORE."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pmivec_spark.errors import is_retryable
from pmivec_spark.lake.store import delta_tables, lake_schemas, row_files
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.delta_log import DeltaLog
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import records


def vectors_differ(lake: LakeAccess, thorough: bool = False) -> bool:
    """Whether SQL users would read anything but the current version.

    Unless `thorough`, the rows are read only if the table has commits after the one that published it.
    """
    state = lake.state
    log = delta_tables.vectors_log(lake.home)
    if not state.current:
        return bool(log.live)
    if not _has_only_whole_files(log):
        return True
    if not thorough and log.version == state.vectors_commit:
        return False

    model = lake.open_current_model()
    assert model is not None
    try:
        return not _holds_exactly(log, model, state.current)
    except (OSError, KeyError, pa.ArrowException) as error:
        if is_retryable(error):
            raise
        return True


def _has_only_whole_files(log: DeltaLog) -> bool:
    """Whether the table has our columns and some files, none of which is missing or has deleted rows."""
    if not (log.live and log.has_our_columns):
        return False
    if any(file.get("deletionVector") for file in log.live.values()):
        return False
    return all(log.file(path).entry() for path in log.live)


def _holds_exactly(log: DeltaLog, model: StoredModel, version: int) -> bool:
    """Whether the table has each of the model's rows once, and no other row."""
    times_seen = np.zeros(len(model), np.int64)
    for file in map(log.file, log.live):
        with file.reading() as path, pq.ParquetFile(path) as parquet:
            batches = parquet.iter_batches(
                delta_tables.VECTORS_AT_ONCE, columns=lake_schemas.LAKE_VECTORS.names
            )
            for batch in batches:
                rows = model.rows_of_vocabulary(pa.table(batch))
                if not _matches_model(batch, model, rows, version):
                    return False
                np.add.at(times_seen, rows, 1)
    return bool((times_seen == 1).all())


def _matches_model(batch: pa.RecordBatch, model: StoredModel, rows: np.ndarray, version: int) -> bool:
    """`rows` has the model's row for each of the batch's words, or -1 for a word that it lacks."""
    if (rows < 0).any():
        return False
    return (
        _equals(batch["version"], version)
        and _equals(batch["count"], model.counts[rows])
        and _equals(pc.list_value_length(batch["vector"]), model.dim)
        and _equals(batch["vector"].flatten(), model.vectors[rows].ravel())
    )


def _equals(column: pa.Array, expected: np.ndarray | int) -> bool:
    return bool(np.all(column.to_numpy(zero_copy_only=False) == expected))


def restore_counts(lake: LakeAccess) -> bool:
    """Put each live write's original files back in the counts table. Returns whether any were out.

    A write whose files have left the disk is beyond this, and the checks that follow report it.
    """
    log = delta_tables.counts_log(lake.home)
    had_log = log.version >= 0
    restored = [_restore_write(log, write, had_log) for write in lake.state.writes]
    return any(restored)


def _restore_write(log: DeltaLog, write: str, had_log: bool) -> bool:
    """Returns whether the table had to be changed."""
    folder = delta_tables.partition_name(write)
    files_on_disk = records.parquet_files(log.table / folder)
    sizes = {f"{folder}/{file.location.name}": file.size for file in files_on_disk}
    live = {path for path in log.live if path.startswith(f"{folder}/")}
    dropped = {path for path, _ in log.dropped if path.startswith(f"{folder}/")}
    # Without a log, the files on disk are all that there is to go by.
    known = live | dropped if had_log else set(sizes)

    originals = _original_paths(write, known, live)
    if not originals or not originals <= sizes.keys():
        return False
    untouched = {path for path in originals & live if not log.live[path].get("deletionVector")}
    if originals == untouched == live:
        return False
    added = {path: sizes[path] for path in originals - untouched}
    log.commit(added, removed=live - untouched, partition={"write": write})
    return True


def _original_paths(write: str, known: set[str], live: set[str]) -> set[str]:
    """Tell the files that pmivec wrote from any that SQL wrote in their place."""
    # On a local disk the names of our files have the write's tag in them.
    tag = row_files.file_tag(write)
    tagged = {path for path in known if tag in path.rpartition("/")[2]}
    if tagged:
        return tagged
    # Elsewhere the live files are taken for ours, or the dropped ones if none is live.
    return live or known
