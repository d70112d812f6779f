"""Bringing the running totals up to the ledger's batches: see `lake/counts/running_totals.py`.

Reads: the totals, and the writes that came, went or are to weigh otherwise. Shuffles: those, to their shards.
Gives the driver: a few sums for each shard, which hold what was read to the ledger.
"""

import math
import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk, Counted, added_tallies
from pmivec_spark.counting.vocabulary import WordCounts, merge_words, with_exact_counts
from pmivec_spark.errors import InputError, NotSharedError, is_retryable
from pmivec_spark.lake.counts import fading, packing, running_totals
from pmivec_spark.lake.counts.condensing import digest
from pmivec_spark.lake.counts.running_totals import Change, Sums
from pmivec_spark.lake.store import delta_tables, row_files
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.ledger import TOTALS, Totals
from pmivec_spark.spark import sizing
from pmivec_spark.spark.failures import translated
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage import schemas
from pmivec_spark.storage.locations import Entry
from pmivec_spark.storage.records import parquet_files
from pmivec_spark.storage.schemas import DIGEST_MODULUS

# When the totals are made. They are made again at about four times this, past which each of a shard's
# arrays would be fresh memory, and fault in page by page.
_SHARD_PAIRS = (200_000, 1_500_000)
_TASK_SHARDS = (1, 6)
_PAIR_BYTES = 3
_FINEST_BITS = 30  # of a faded weight, below the unit
_RESIDUE = 1e-6
Changes = dict[str, tuple[int, float]]  # by write: how often it is added, and with what faded weight


@dataclass
class Summed:
    """New totals, which Spark holds."""

    flow: Flow[Any]  # of their rows, and of each shard's sums
    sums: Counter[str]
    grid: int
    rebuilt: bool

    @property
    def rows(self) -> Flow[pa.RecordBatch]:
        return self.flow.flat_map(lambda each: [each] if isinstance(each, pa.RecordBatch) else [])

    @property
    def turnover(self) -> float:
        """The weight that was added and taken back, over all that there is now."""
        return 1.0 if self.rebuilt else min(self.sums["moved"] / max(self.sums["weight"], 1), 1.0)

    def scale(self, fades: bool) -> int:
        """As fine as lets all the weights add up in 64 bits."""
        return 1 << max(min(60 - int(self.sums["weight"]).bit_length(), _FINEST_BITS), 0) if fades else 1

    def chunks(self, settings: Settings, scale: int) -> Flow[Chunk]:
        of = partial(
            packing.Total.of,
            second_weight_kind=settings.kind.second_weight_kind,
            resolution=settings.resolution,
            scale=scale,
        )
        return self.rows.map(of)

    def with_faded_counts(self, vocabulary: pa.Table, resolution: int) -> pa.Table:
        """The vocabulary's own `count` is rounded up, which would bend a confidence or a lift."""
        with self.flow.engine.holder() as held:
            words = self.flow.engine.share(strings(vocabulary["word"]), held)
            find = partial(packing.faded_counts, vocabulary=words)
            parts = self.rows.pipe(find).collect()
        counts = np.zeros(len(vocabulary))
        for ids, faded in parts:
            counts[ids] += faded / resolution
        return with_exact_counts(vocabulary, counts)


def _form(lake: LakeAccess, settings: Settings) -> list[Any]:
    return [settings.resolution, settings.weight_unit, bool(lake.state.half_life)]


def _grid(lake: LakeAccess, pairs: int) -> int:
    return math.ceil(math.sqrt(sizing.tasks(max(pairs, 1), _SHARD_PAIRS, lake.engine.slots())))


def _changes(have: dict[str, float], wanted: dict[str, float]) -> tuple[float, Changes]:
    """Time takes the same share from every dated batch, so one factor ages them all."""
    decay = statistics.median_low([wanted[write] / have[write] for write in wanted if write in have] or [1])
    changes = {}
    for write in have | wanted:
        sign, now, then = (
            (write in wanted) - (write in have),
            wanted.get(write, 0),
            have.get(write, 0) * decay,
        )
        if sign or not math.isclose(now, then, rel_tol=1e-12):
            changes[write] = sign, now - then
    return decay, changes


def update_totals(lake: LakeAccess, settings: Settings) -> Summed:
    """From the stored totals where that is sound and less work, and else from every batch."""
    base, wanted = lake.state.totals, fading.weights(lake.state)
    files = delta_tables.verify_batch_files(lake.home, lake.state, base.writes if base else ())
    if base and base.form == _form(lake, settings) and _grid(lake, base.pairs) < 2 * base.grid:
        decay, changes = _changes(base.writes, wanted)
        if len(changes) < len(wanted) and changes.keys() <= files.keys():
            if summed := _on(base, lake, settings, files, changes, decay, lake.state.digest):
                return summed
            lake.progress.warn("The running totals do not match the batches, so they are made again.")
    stored = sum(entry.size for write in wanted for entry in files[write]) // _PAIR_BYTES
    grid = _grid(lake, max(stored, base.pairs if base else 0))
    with lake.noting_damage():
        return _summed(lake, settings, files, {write: (1, weight) for write, weight in wanted.items()}, grid)


def equal_to_batches(lake: LakeAccess, settings: Settings) -> bool:
    """Whether taking every write back leaves nothing. It also reads the batches that came since."""
    base = lake.state.totals
    files = delta_tables.verify_batch_files(lake.home, lake.state, base.writes if base else ())
    if not (base and base.form == _form(lake, settings) and base.writes.keys() <= files.keys()):
        return False
    changes = dict.fromkeys(lake.state.writes, (0, 0.0)) | {w: (-1, -f) for w, f in base.writes.items()}
    if not (summed := _on(base, lake, settings, files, changes, 1, 0)):
        return False
    summed.flow.release()
    return not (summed.sums["words"] or summed.sums["inexact"])


def _on(
    base: Totals, lake: LakeAccess, settings: Settings, files: dict[str, list[Entry]], changes: Changes,
    decay: float, wanted_digest: int,
) -> Summed | None:  # fmt: skip
    """None if what is stored is not what the ledger says."""
    try:
        with translated():
            summed = _summed(lake, settings, files, changes, base.grid, base, decay)
    except InputError as error:
        if isinstance(error, NotSharedError):
            raise
        return None
    read = sum(sign * summed.sums[write] for write, (sign, _) in changes.items())
    is_whole = summed.sums["read"] == base.checksum and not summed.sums["unreadable"]
    if is_whole and (base.digest + read) % DIGEST_MODULUS == wanted_digest:
        return summed
    summed.flow.release()
    return None


def _summed(
    lake: LakeAccess, settings: Settings, files: dict[str, list[Entry]], changes: Changes, grid: int,
    base: Totals | None = None, decay: float = 1,
) -> Summed:  # fmt: skip
    fades, second_weight_kind, engine = (
        bool(lake.state.half_life),
        settings.kind.second_weight_kind,
        lake.engine,
    )
    least = _RESIDUE * settings.weight_unit

    def send(write: str, stored: Counted, chunk: Counted) -> Iterator[tuple[int, Any]]:
        sign, weight = changes[write]
        moved = abs(weight) * float(np.abs(chunk.counts.weight).sum())
        yield 0, Counter({write: digest(stored), "moved": moved})
        if chunk.labels:
            yield from running_totals.sharded_labels(chunk.labels, sign, grid)
        for shard, own in running_totals.sharded(chunk, grid):
            yield shard, Change(own, (sign, weight)[: 1 + fades])

    def receive(shard: int, parts: list[Any]) -> Iterator[Any]:
        old, labels, sums = list[pa.RecordBatch](), list[WordCounts](), Counter[str]()

        def changed() -> Iterator[Change]:
            for part in parts:
                if isinstance(part, Change):
                    yield part
                elif isinstance(part, Counter):
                    sums.update(part)
                else:
                    (labels if isinstance(part, WordCounts) else old).append(part)

        total = running_totals.net(changed(), fades, second_weight_kind)
        for row in old:
            sums["read"] += packing.checksum(row)
            try:
                own = packing.sums_in(row)
            except (OSError, ValueError, pa.ArrowException) as error:
                if is_retryable(error):
                    raise
                sums["unreadable"] += 1
                continue
            if isinstance(own, Sums):
                total = running_totals.added(own.aged(decay), [total], second_weight_kind)
            else:
                labels.append(own)
        (total, residue), names = running_totals.without_zeros(total), merge_words(labels)
        for kept in (total, names.take(np.flatnonzero(names.counts))):
            if len(kept.words):
                yield (row := packing.totals_row(shard, kept))
                sums.update(words=len(kept.words), checksum=packing.checksum(row))
        sums.update(pairs=len(total.keys), weight=int(total.weights[-1].sum()), inexact=int(residue > least))
        yield sums

    chosen = {write: files[write] for write in changes}
    flows = [delta_tables.read_counts(engine, lake.home, lake.state, chosen, settings, send)]
    if base:
        folder = lake.home / TOTALS / base.folder
        stored, error = {"": parquet_files(folder)}, {"": InputError(f"{folder} is damaged.")}
        flows += [
            row_files.read(engine, stored, schemas.LAKE_TOTALS, error, partial(packing.addressed, grid))
        ]
    tasks = sizing.tasks(grid * grid, _TASK_SHARDS, engine.slots())
    addressed = [flow.map(lambda sent: (sent[0] % tasks, sent)) for flow in flows]
    flow = engine.shuffled_together(addressed, tasks, partial(running_totals.by_shard, receive)).keep()
    sums = flow.flat_map(lambda each: [each] if isinstance(each, Counter) else []).total(added_tallies)
    for name, batch in lake.state.batches.items():
        if (
            set(batch.writes) <= changes.keys()
            and sum(sums[w] for w in batch.writes) % DIGEST_MODULUS != batch.digest
        ):
            raise delta_tables.damaged(lake.home, name)
    return Summed(flow, sums, grid, base is None)


def store(lake: LakeAccess, summed: Summed, settings: Settings, folder: str, version: int | None) -> Totals:
    row_files.write(summed.rows, schemas.LAKE_TOTALS, lake.home / TOTALS / folder)
    sizes = summed.grid, summed.sums["pairs"], summed.sums["checksum"]
    return Totals(
        folder, fading.weights(lake.state), lake.state.digest, _form(lake, settings), *sizes, version
    )
