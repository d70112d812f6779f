"""Finding and undoing what SQL users did to a lake's two Delta tables, such as a DELETE or a RESTORE."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pmivec_spark.errors import is_retryable
from pmivec_spark.lake.store import delta_tables
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.delta_log import DeltaLog
from pmivec_spark.model.model_files import open_record
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import records, schemas


def vectors_differ(lake: LakeAccess, thorough: bool = False) -> bool:
    """Whether SQL users would read anything but the current version.

    Unless `thorough`, the rows are read only if the table has commits after the one that published it.
    """
    state, log = lake.state, delta_tables.vectors_log(lake.home)
    if not state.current:
        return bool(log.live)
    if not (log.live and log.has_our_columns and all(log.file(path).entry() for path in log.live)):
        return True
    if any(file.get("deletionVector") for file in log.live.values()):
        return True
    if not thorough and log.version == state.vectors_commit:
        return False

    model = open_record(*state.model(lake.home))
    try:
        return not _holds_exactly(log, model, state.current)
    except (OSError, KeyError, pa.ArrowException) as error:
        if is_retryable(error):
            raise
        return True


def _holds_exactly(log: DeltaLog, model: StoredModel, version: int) -> bool:
    """Whether the table has each of the model's rows once, and no other row."""
    times_found = np.zeros(len(model), np.int64)
    for file in map(log.file, log.live):
        with file.reading() as path, pq.ParquetFile(path) as parquet:
            for batch in parquet.iter_batches(
                delta_tables.VECTORS_AT_ONCE, columns=schemas.LAKE_VECTORS.names
            ):
                rows = model.rows_of(pa.table(batch))
                expected_and_found = [
                    (version, batch["version"]),
                    (model.dim, pc.list_value_length(batch["vector"])),
                    (model.counts[rows], batch["count"]),
                    (model.vectors[rows].ravel(), batch["vector"].flatten()),
                ]
                if (rows < 0).any() or not all(_equal(*pair) for pair in expected_and_found):
                    return False
                np.add.at(times_found, rows, 1)
    return bool((times_found == 1).all())


def _equal(expected: np.ndarray | int, found: pa.Array) -> bool:
    return bool(np.all(found.to_numpy(zero_copy_only=False) == expected))


def restore_counts(lake: LakeAccess) -> bool:
    """Put each live write's own files back in the counts table. Returns whether any were out.

    A write whose files have left the disk is beyond this, and the checks that follow report it.
    """
    log, has_changed = delta_tables.counts_log(lake.home), False
    has_log = log.version >= 0  # without one, the files on disk are all that there is to go by
    for write in lake.state.writes:
        folder = delta_tables.folder_of(write)
        sizes = {
            f"{folder}/{file.location.name}": file.size for file in records.parquet_files(log.table / folder)
        }
        live = {path for path in log.live if path.startswith(f"{folder}/")}
        dropped = {path for path, _ in log.dropped if path.startswith(f"{folder}/")}
        known = live | dropped if has_log else set(sizes)

        # On a local disk our files end in the write's own name, which tells them from those that SQL wrote.
        ours = {path for path in known if path.endswith(f"{write[-12:]}.parquet")}
        # Elsewhere the live files are taken for ours, or the dropped ones if none is live.
        wanted = ours or live or known
        whole = {path for path in live if not log.live[path].get("deletionVector")}
        if wanted and wanted <= sizes.keys() and not wanted == whole == live:
            added = {path: sizes[path] for path in wanted - whole}
            log.commit(added, live - (wanted & whole), partition={"write": write})
            has_changed = True
    return has_changed
