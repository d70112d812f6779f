"""The stage that brings the running totals up to the ledger's batches. `running_totals.py` describes them.

Reads: the stored totals, and only those writes that came, went, or are to weigh otherwise.
Shuffles: both, to their shards.
Gives the driver: a few figures for each shard, by which it checks what was read against the ledger.
Writes: the new totals, from the executors, when `store_totals` is called.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.vocabulary import WordCounts
from pmivec_spark.errors import InputError, NotSharedError
from pmivec_spark.lake.counts import fading, packing
from pmivec_spark.lake.counts.fading import Multipliers, Update
from pmivec_spark.lake.counts.shard_updates import Message, Result, ShardFigures, ShardUpdater, add_figures
from pmivec_spark.lake.store import delta_tables, row_files
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.lake_schemas import DIGEST_MODULUS, LAKE_TOTALS
from pmivec_spark.lake.store.ledger import TOTALS, Totals
from pmivec_spark.spark import sizing
from pmivec_spark.spark.failures import explaining_failures
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage.locations import Entry
from pmivec_spark.storage.records import parquet_files

# The least and the most pairs in a shard, when the totals are made. They are made again at about four times
# that size, past which each of a shard's arrays would be fresh memory, and fault in page by page.
_SHARD_PAIRS = (200_000, 1_500_000)
# The least and the most shards that one task updates.
_TASK_SHARDS = (1, 6)
# A stored pair takes about this many bytes, by which a write's pairs are estimated from its files.
_BYTES_PER_PAIR = 3

_FilesByWrite = dict[str, list[Entry]]


@dataclass
class UpdatedTotals:
    """New totals, which Spark holds. `is_rebuilt` says that they were made from every batch."""

    results: Flow[Result]
    figures: ShardFigures
    grid: int
    fades: bool
    is_rebuilt: bool

    @property
    def rows(self) -> Flow[pa.RecordBatch]:
        return self.results.flat_map(lambda result: [result] if isinstance(result, pa.RecordBatch) else [])

    @property
    def turnover(self) -> float:
        """The weight that was added and taken back, as a share of all the weight in the new totals."""
        if self.is_rebuilt:
            return 1.0
        return min(self.figures.moved_weight / max(self.figures.weight, 1), 1.0)

    @property
    def scale(self) -> int:
        """How many times finer the weights of `chunks` are than those of the batches."""
        return fading.fine_scale(self.figures.weight) if self.fades else 1

    def chunks(self, settings: Settings) -> Flow[Chunk]:
        """The totals as chunks with integer counts, for the vocabulary and pairs stages."""
        kind = settings.kind.second_weight_kind
        to_chunk = partial(
            packing.chunk_of_totals, kind=kind, resolution=settings.resolution, scale=self.scale
        )
        return self.rows.map(to_chunk)

    def faded_word_counts(self, resolution: int) -> Flow[WordCounts]:
        """Each word's faded count, before the rounding that `chunks` does."""
        return self.rows.flat_map(partial(packing.faded_word_counts_in, resolution=resolution))

    def release(self) -> None:
        self.results.release()


def update_totals(lake: LakeAccess, settings: Settings) -> UpdatedTotals:
    """Update the stored totals where that is sound and less work, and otherwise sum every batch."""
    stored = lake.state.totals
    weights = fading.write_weights(lake.state)
    files = _verified_files(lake)

    if stored and _has_right_form(stored, lake, settings) and not _is_outgrown(stored, lake):
        update = fading.plan_update(stored.writes, weights)
        is_less_work = len(update.writes) < len(weights)
        # An expired write can be taken back only until its files are vacuumed.
        if is_less_work and update.writes.keys() <= files.keys():
            summed = _update_and_verify(lake, settings, files, stored, update, lake.state.digest)
            if summed:
                return summed
            lake.progress.warn("The running totals do not match the batches, so they are made again.")

    stored_bytes = sum(file.size for write in weights for file in files[write])
    pair_count = max(stored_bytes // _BYTES_PER_PAIR, stored.pairs if stored else 0)
    with lake.noting_damage():
        return _run(lake, settings, files, fading.plan_update({}, weights), _grid_for(pair_count, lake), None)


def equal_to_batches(lake: LakeAccess, settings: Settings) -> bool:
    """Whether taking every write back from the stored totals leaves nothing.

    The batches that came since are read too, with factors of 0, so that any damage to them is found.
    """
    stored = lake.state.totals
    files = _verified_files(lake)
    if not (stored and _has_right_form(stored, lake, settings) and stored.writes.keys() <= files.keys()):
        return False

    only_read = dict.fromkeys(lake.state.writes, Multipliers(0, 0.0))
    taken_back = fading.plan_update(stored.writes, {})
    update = Update(taken_back.decay, only_read | taken_back.writes)
    remainder = _update_and_verify(lake, settings, files, stored, update, wanted_digest=0)
    if remainder is None:
        return False
    remainder.release()
    return not (remainder.figures.words or remainder.figures.inexact_shards)


def store_totals(
    lake: LakeAccess, summed: UpdatedTotals, settings: Settings, folder: str, version: int | None
) -> Totals:
    """Write the totals into a new folder. Returns their record for the ledger."""
    row_files.write(summed.rows, LAKE_TOTALS, lake.home / TOTALS / folder)
    return Totals(
        folder=folder,
        writes=fading.write_weights(lake.state),
        digest=lake.state.digest,
        form=_form(lake, settings),
        grid=summed.grid,
        pairs=summed.figures.entries,
        checksum=summed.figures.checksum,
        version=version,
    )


def _verified_files(lake: LakeAccess) -> _FilesByWrite:
    """The files of every live write, and of those expired ones in the totals that are still on disk."""
    stored = lake.state.totals
    return delta_tables.verify_batch_files(lake.home, lake.state, stored.writes if stored else ())


def _form(lake: LakeAccess, settings: Settings) -> list[Any]:
    """The units of the totals, and whether they fade. Totals of another form cannot be updated."""
    return [settings.resolution, settings.weight_unit, bool(lake.state.half_life)]


def _has_right_form(stored: Totals, lake: LakeAccess, settings: Settings) -> bool:
    return stored.form == _form(lake, settings)


def _grid_for(pair_count: int, lake: LakeAccess) -> int:
    shards = sizing.task_count(max(pair_count, 1), _SHARD_PAIRS, lake.engine.slots())
    return math.ceil(math.sqrt(shards))


def _is_outgrown(stored: Totals, lake: LakeAccess) -> bool:
    return _grid_for(stored.pairs, lake) >= 2 * stored.grid


def _update_and_verify(
    lake: LakeAccess,
    settings: Settings,
    files: _FilesByWrite,
    stored: Totals,
    update: Update,
    wanted_digest: int,
) -> UpdatedTotals | None:
    """The stored totals after the update, or None if anything that was read is not what the ledger says."""
    try:
        with explaining_failures():
            summed = _run(lake, settings, files, update, stored.grid, stored)
    except NotSharedError:
        raise
    except InputError:
        return None

    figures = summed.figures
    were_intact = figures.old_checksum == stored.checksum and not figures.unreadable_rows
    digest_change = sum(factors.whole * figures.digests[write] for write, factors in update.writes.items())
    if were_intact and (stored.digest + digest_change) % DIGEST_MODULUS == wanted_digest:
        return summed
    summed.release()
    return None


def _run(
    lake: LakeAccess,
    settings: Settings,
    files: _FilesByWrite,
    update: Update,
    grid: int,
    stored: Totals | None,
) -> UpdatedTotals:
    """Apply the update to the `stored` totals, or to empty ones."""
    engine = lake.engine
    fades = bool(lake.state.half_life)
    updater = ShardUpdater(update, grid, fades, settings.kind.second_weight_kind, settings.weight_unit)

    changed_files = {write: files[write] for write in update.writes}
    senders = [
        delta_tables.read_counts(engine, lake.home, lake.state, changed_files, settings, updater.send_chunk)
    ]
    if stored:
        senders.append(_send_old_rows(lake, stored, updater))

    # A task may update several shards, so each message keeps the number of its shard.
    tasks = sizing.task_count(grid * grid, _TASK_SHARDS, engine.slots())
    by_task = [sender.map(lambda addressed: (addressed[0] % tasks, addressed)) for sender in senders]
    results = engine.shuffle_together(by_task, tasks, updater.receive).keep()

    shard_figures = results.flat_map(lambda result: [result] if isinstance(result, ShardFigures) else [])
    figures = shard_figures.total(add_figures)
    _verify_batch_digests(lake, update, figures)
    return UpdatedTotals(results, figures, grid, fades, is_rebuilt=stored is None)


def _send_old_rows(lake: LakeAccess, stored: Totals, updater: ShardUpdater) -> Flow[tuple[int, Message]]:
    folder = lake.home / TOTALS / stored.folder
    files = {TOTALS: parquet_files(folder)}
    errors = {TOTALS: InputError(f"{folder} is damaged.")}
    return row_files.read(lake.engine, files, LAKE_TOTALS, errors, updater.send_old_row)


def _verify_batch_digests(lake: LakeAccess, update: Update, figures: ShardFigures) -> None:
    """Refuse a batch that was read whole, and whose counts are not those that the ledger recorded."""
    for name, batch in lake.state.batches.items():
        was_read = all(write in update.writes for write in batch.writes)
        read_digest = sum(figures.digests[write] for write in batch.writes) % DIGEST_MODULUS
        if was_read and read_digest != batch.digest:
            raise delta_tables.damaged_batch_error(lake.home, name)
