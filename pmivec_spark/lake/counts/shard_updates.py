"""What the executors do to update the running totals. `totals_stage.py` runs it on Spark.

Senders divide the changed writes among the shards, and pass each old row of the totals on to its own shard.
A receiver adds up all that came for a shard, and gives its new rows. Both sides note what they read in
`ShardFigures`, which the driver compares with the ledger.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from pmivec_spark.config import SecondWeight
from pmivec_spark.counting.chunks import CountedPairs
from pmivec_spark.counting.vocabulary import WordCounts, merge_words, word_hashes
from pmivec_spark.errors import is_retryable
from pmivec_spark.lake.counts import fading, packing, running_totals
from pmivec_spark.lake.counts.condensing import digest
from pmivec_spark.lake.counts.running_totals import Change, Sums


@dataclass
class ShardFigures:
    """Sums over what an update read and made. Those of all the shards add up."""

    # For each write that was read, the sum of its chunks' digests; and the weight that they added or took.
    digests: Counter[str] = field(default_factory=Counter)
    moved_weight: float = 0.0
    # These describe the old rows of the totals.
    old_checksum: int = 0
    unreadable_rows: int = 0
    # These describe the new rows.
    checksum: int = 0
    words: int = 0
    entries: int = 0
    weight: int = 0
    # The shards in which a pair that has gone left a faded weight behind, beyond rounding error.
    inexact_shards: int = 0

    def add(self, other: "ShardFigures") -> None:
        self.digests.update(other.digests)
        self.moved_weight += other.moved_weight
        self.old_checksum += other.old_checksum
        self.unreadable_rows += other.unreadable_rows
        self.checksum += other.checksum
        self.words += other.words
        self.entries += other.entries
        self.weight += other.weight
        self.inexact_shards += other.inexact_shards


def add_figures(parts: Iterable[ShardFigures]) -> ShardFigures:
    total = ShardFigures()
    for part in parts:
        total.add(part)
    return total


# A shard is sent changes of its counts, changes of its labels, its old rows, and the senders' figures.
Message: TypeAlias = Change | WordCounts | pa.RecordBatch | ShardFigures
# It gives its new rows, and then its figures.
Result: TypeAlias = pa.RecordBatch | ShardFigures


@dataclass(frozen=True)
class ShardUpdater:
    """The two sides of the shuffle that applies an update to totals of `grid`² shards."""

    update: fading.Update
    grid: int
    fades: bool
    second_weight_kind: SecondWeight | None
    weight_unit: int

    def send_chunk(
        self, write: str, as_stored: CountedPairs, chunk: CountedPairs
    ) -> Iterator[tuple[int, Message]]:
        """`chunk` is in the units of the totals. The ledger's digest is of the chunk `as_stored`."""
        factors = self.update.writes[write]
        if chunk.labels:
            labels = WordCounts(chunk.labels.words, chunk.labels.occurrences * factors.whole)
            yield from labels.sharded(word_hashes(labels.words), self.grid * self.grid)

        weight = 0
        for shard, change in running_totals.changes_by_shard(chunk, factors, self.grid):
            weight += int(np.abs(change.entries.weight).sum())
            yield shard, change
        digests = Counter({write: digest(as_stored)})
        yield 0, ShardFigures(digests, moved_weight=abs(factors.faded) * weight)

    def send_old_row(self, _: str, row: pa.RecordBatch) -> list[tuple[int, Message]]:
        # A row that is a slice of a larger batch would be sent with all its neighbours, so it is copied.
        if row.get_total_buffer_size() >= 2 * row.nbytes:
            row = row.take([0])
        # A damaged row may name any shard. It must still reach one, where its checksum gives it away.
        shard = row["shard"][0].as_py() % (self.grid * self.grid)
        return [(shard, row)]

    def receive(self, _: int, addressed: Iterator[tuple[int, Message]]) -> Iterator[Result]:
        """Update the shards of one task, one after another."""
        by_shard = defaultdict(list)
        for shard, message in addressed:
            by_shard[shard].append(message)
        for shard in sorted(by_shard):
            yield from self._update_shard(shard, by_shard.pop(shard))

    def _update_shard(self, shard: int, messages: list[Message]) -> Iterator[Result]:
        def of_type(kind: type) -> list[Any]:
            return [message for message in messages if isinstance(message, kind)]

        figures = add_figures(of_type(ShardFigures))
        labels = of_type(WordCounts)
        sums = running_totals.sum_changes(of_type(Change), self.fades, self.second_weight_kind)
        for row in of_type(pa.RecordBatch):
            old = _read_old_row(row, figures)
            if isinstance(old, Sums):
                sums = running_totals.add_sums(old.aged(self.update.decay), [sums], self.second_weight_kind)
            elif old is not None:
                labels.append(old)

        if sums.weights.residue() > fading.ROUNDING_ERROR * self.weight_unit:
            figures.inexact_shards += 1
        sums = running_totals.without_zeros(sums)
        figures.entries += len(sums.keys)
        figures.weight += int(sums.weights.effective.sum())
        for row in _new_rows(shard, sums, merge_words(labels).without_zeros()):
            figures.words += len(row["words"][0])
            figures.checksum += packing.checksum(row)
            yield row
        yield figures


def _read_old_row(row: pa.RecordBatch, figures: ShardFigures) -> Sums | WordCounts | None:
    """Its counts or its labels, or None if it is damaged. Either way it is noted in the figures."""
    figures.old_checksum += packing.checksum(row)
    try:
        return packing.word_counts_in(row) if packing.has_labels(row) else packing.sums_in(row)
    except (OSError, ValueError, pa.ArrowException) as error:
        if is_retryable(error):
            raise
        figures.unreadable_rows += 1
        return None


def _new_rows(shard: int, sums: Sums, labels: WordCounts) -> Iterator[pa.RecordBatch]:
    if len(sums.words):
        yield packing.totals_row(shard, sums)
    if len(labels.words):
        yield packing.labels_row(shard, labels)
