"""Counts as a lake stores them: a row has a dictionary, and its pairs as one small Parquet file."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pmivec_spark.arrays import pack_pair, string_bytes, strings
from pmivec_spark.counting.chunks import Chunk, Counted
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.counting.vocabulary import WordCounts, ids_in
from pmivec_spark.lake.counts.running_totals import Sums
from pmivec_spark.storage import schemas

COUNTS_FILE = schemas.LAKE_COUNTS.remove(0)


def _as_list(values: pa.Array | np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays([0, len(values)], values)


def _packed(columns: dict[str, np.ndarray]) -> bytes:
    writing = schemas.PMI_WRITING | {"write_statistics": False, "row_group_size": 1 << 18}
    pq.write_table(pa.table(columns), stream := pa.BufferOutputStream(), **writing)
    return stream.getvalue().to_pybytes()


def _unpacked(row: pa.RecordBatch, names: list[str] | None = None) -> list[np.ndarray]:
    table = pq.ParquetFile(pa.BufferReader(row["pairs"][0].as_buffer())).read(names, use_threads=False)
    return [column.to_numpy() for column in table.columns]


def _dictionary(row: pa.RecordBatch) -> WordCounts:
    return WordCounts(strings(row["words"].flatten()), np.array(row["occurrences"].flatten()))


def counts_row(chunk: Chunk, batch: str, resolution: int, unit: int) -> pa.RecordBatch:
    """Of the counts table, less its partition column."""
    pairs = _packed(chunk.counts._asdict()) if isinstance(chunk, Counted) else None
    words, occurrences = _as_list(chunk.words.cast(pa.string())), _as_list(chunk.occurrences)
    return pa.record_batch([[batch], words, occurrences, [pairs], [resolution], [unit]], schema=COUNTS_FILE)


def chunk_in(row: pa.RecordBatch, second_weight_kind: str | None) -> Counted:
    if row["pairs"].null_count:
        return Counted.empty(second_weight_kind=second_weight_kind, labels=Chunk(*_dictionary(row)))
    return Counted(*_dictionary(row), Pairs(*_unpacked(row)), second_weight_kind=second_weight_kind)


def totals_row(shard: int, sums: Sums | WordCounts) -> pa.RecordBatch:
    """Of a shard's counts, or of its labels."""
    pairs, (occurrences, *faded) = None, sums.occurrences if isinstance(sums, Sums) else [sums.counts]
    if isinstance(sums, Sums):
        pairs = _packed(sums.pairs()._asdict() | dict(zip(["faded"], sums.weights[1:], strict=False)))
    columns = [[shard], _as_list(sums.words.cast(pa.string())), _as_list(occurrences), [pairs]]
    return pa.record_batch([*columns, _as_list(faded[0]) if faded else [None]], schema=schemas.LAKE_TOTALS)


def addressed(grid: int, _: str, row: pa.RecordBatch) -> list[tuple[int, pa.RecordBatch]]:
    """A row of the totals, with its shard."""
    row = row if row.get_total_buffer_size() < 2 * row.nbytes else row.take([0])  # or its neighbours go too
    return [(row["shard"][0].as_py() % (grid * grid), row)]


def sums_in(row: pa.RecordBatch) -> Sums | WordCounts:
    words, occurrences = own = _dictionary(row)
    if row["pairs"].null_count:
        return own
    (a, b, *weights), faded = _unpacked(row), [np.array(row["faded"].flatten())]
    return Sums(words, [occurrences, *faded][: len(weights)], pack_pair(b, a), weights)


def faded_counts(
    rows: Iterator[pa.RecordBatch], vocabulary: Callable[[], pa.Array]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """From rows of the totals: the ids of the vocabulary's words that they count, and the faded counts."""
    words, counts = [strings([])], [np.empty(0)]
    for row in (row for row in rows if not row["faded"].null_count):
        faded = np.array(row["faded"].flatten())
        counted = np.flatnonzero(faded)  # a word is in many shards, and counted in one
        words.append(_dictionary(row).words.take(counted))
        counts.append(faded[counted])
    ids = ids_in(pa.concat_arrays(words), vocabulary())
    return [(ids[ids >= 0], np.concatenate(counts)[ids >= 0])]


def checksum(row: pa.RecordBatch) -> int:
    """Of a row of the totals, by its values, which Spark may lay out otherwise than we do."""
    words, occurrences = _dictionary(row)
    parts: list[Any] = [
        *string_bytes(words),
        occurrences,
        np.array(row["faded"].flatten()),
        np.array(row["shard"]),
    ]
    crc = 0 if row["pairs"].null_count else zlib.crc32(row["pairs"][0].as_buffer())
    for part in parts:
        crc = zlib.crc32(part, crc)
    return crc


@dataclass
class Total(Chunk):
    """A row of the totals, whose pairs are unpacked only when they are asked for."""

    row: pa.RecordBatch
    scale: int  # faded weights are rounded after this factor

    @classmethod
    def of(cls, row: pa.RecordBatch, second_weight_kind: str | None, resolution: int, scale: int) -> Chunk:
        words, occurrences = _dictionary(row)
        if row["pairs"].null_count:
            return Counted.empty(second_weight_kind=second_weight_kind, labels=Chunk(words, occurrences))
        if not row["faded"].null_count:  # rounded up, so that an item seen once stays until it expires
            whole = np.ceil(np.array(row["faded"].flatten()) / resolution - 1e-6).astype(np.int64)
            occurrences = np.minimum(np.maximum(whole, 1) * resolution, occurrences)
        return cls(words, occurrences, row, scale, second_weight_kind=second_weight_kind)

    def pairs(self, ids: np.ndarray) -> Iterator[Pairs]:
        fading = not self.row["faded"].null_count
        a, b, weight = _unpacked(self.row, ["a", "b", "faded" if fading else "weight"])
        if fading:
            weight = np.maximum(np.rint(weight * self.scale).astype(np.int64), 1)
        return Counted(
            self.words, self.occurrences, Pairs(a, b, weight), second_weight_kind=self.second_weight_kind
        ).pairs(ids)

    @property
    def size(self) -> int:
        return self.row.nbytes  # for grouping chunks, where what is held matters
