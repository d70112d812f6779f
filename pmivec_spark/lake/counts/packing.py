"""The rows of a lake's counts and totals, whose schemas are in `lake/store/lake_schemas.py`.

A row holds a whole chunk or shard. A row for each pair would make the JVM the slowest part of a refresh, so
the pairs are one small Parquet file in a binary cell:

    words              occurrences   pairs
    [ice, cold, sun]   [5, 3, 2]     a Parquet file of   a  b  weight
                                                         0  1      12
                                                         0  2       4

A row with no `pairs` holds counted labels in place of words. `stored_pairs.py` says what a and b mean.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pmivec_spark.arrays import pack_pair, string_bytes, strings
from pmivec_spark.config import SecondWeight
from pmivec_spark.counting.chunks import Chunk, CountedPairs
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.counting.second_weights import renumbered
from pmivec_spark.counting.vocabulary import WordCounts
from pmivec_spark.lake.counts import fading
from pmivec_spark.lake.counts.fading import Amounts
from pmivec_spark.lake.counts.running_totals import Sums
from pmivec_spark.lake.counts.stored_pairs import StoredPairs, from_stored, to_stored
from pmivec_spark.lake.store.lake_schemas import LAKE_COUNTS, LAKE_TOTALS
from pmivec_spark.storage.schemas import PMI_WRITING

# The files of the counts table lack its first column, `write`, which is in the name of their folder.
COUNTS_FILE = LAKE_COUNTS.remove(0)
_PAIRS_WRITING = PMI_WRITING | {"write_statistics": False, "row_group_size": 1 << 18}


def counts_row(chunk: Chunk, batch: str, resolution: int, unit: int) -> pa.RecordBatch:
    """A row of the counts table, for a chunk of summed pairs or for its labels."""
    pairs_file = None
    if isinstance(chunk, CountedPairs):
        entries = to_stored(chunk.counts, chunk.second_weight_kind)
        pairs_file = _write_pairs({"a": entries.a, "b": entries.b, "weight": entries.weight})
    words = _list_cell(chunk.words.cast(pa.string()))
    occurrences = _list_cell(chunk.occurrences)
    return pa.record_batch(
        [[batch], words, occurrences, [pairs_file], [resolution], [unit]], schema=COUNTS_FILE
    )


def chunk_in(row: pa.RecordBatch, second_weight_kind: SecondWeight | None) -> CountedPairs:
    """The chunk in a row of the counts table."""
    if has_labels(row):
        return _chunk_of_labels(row)
    words, occurrences = word_counts_in(row)
    pairs = from_stored(StoredPairs(*_read_pairs(row)), second_weight_kind)
    return CountedPairs(words, occurrences, pairs, second_weight_kind=second_weight_kind)


def totals_row(shard: int, sums: Sums) -> pa.RecordBatch:
    """The row of the totals that holds a shard's counts."""
    a, b = sums.positions()
    columns = {"a": a, "b": b, "weight": sums.weights.whole}
    if sums.weights.faded is not None:
        columns["faded"] = sums.weights.faded
    return _totals_row(shard, sums.words, sums.occurrences, _write_pairs(columns))


def labels_row(shard: int, labels: WordCounts) -> pa.RecordBatch:
    """The row of the totals that holds a shard's labels, which do not fade."""
    return _totals_row(shard, labels.words, Amounts(labels.counts, None), None)


def _totals_row(
    shard: int, words: pa.Array, occurrences: Amounts, pairs_file: bytes | None
) -> pa.RecordBatch:
    word_cell = _list_cell(words.cast(pa.string()))
    whole_cell = _list_cell(occurrences.whole)
    faded_cell = [None] if occurrences.faded is None else _list_cell(occurrences.faded)
    return pa.record_batch([[shard], word_cell, whole_cell, [pairs_file], faded_cell], schema=LAKE_TOTALS)


def sums_in(row: pa.RecordBatch) -> Sums:
    """The counts in a row of the totals."""
    a, b, *weights = _read_pairs(row)
    return Sums(_words_in(row), _occurrences_in(row), pack_pair(b, a), Amounts.from_columns(weights))


def has_labels(row: pa.RecordBatch) -> bool:
    return bool(row["pairs"].null_count)


def word_counts_in(row: pa.RecordBatch) -> WordCounts:
    """The words or labels in a row of either table, with their whole counts."""
    return WordCounts(_words_in(row), _numbers_in(row, "occurrences"))


def faded_word_counts_in(row: pa.RecordBatch, resolution: int) -> list[WordCounts]:
    """The words whose counts a row of faded totals holds, with those counts as fractions."""
    if has_labels(row):
        return []
    # A word is in the dictionaries of many shards, but its count is in only one.
    words, counts = WordCounts(_words_in(row), _numbers_in(row, "faded")).without_zeros()
    return [WordCounts(words, counts / resolution)]


def checksum(row: pa.RecordBatch) -> int:
    """A CRC-32 of a row of the totals. It is of the values, since Spark may lay a row out in another way."""
    word_offsets, word_bytes = string_bytes(_words_in(row))
    parts: list[Any] = [
        word_offsets,
        word_bytes,
        _numbers_in(row, "occurrences"),
        _numbers_in(row, "faded"),
        np.array(row["shard"]),
    ]
    crc = 0 if has_labels(row) else zlib.crc32(row["pairs"][0].as_buffer())
    for part in parts:
        crc = zlib.crc32(part, crc)
    return crc


def chunk_of_totals(row: pa.RecordBatch, kind: SecondWeight | None, resolution: int, scale: int) -> Chunk:
    """A row of the totals as a chunk for the later stages, with any faded counts rounded to integers."""
    if has_labels(row):
        return _chunk_of_labels(row)
    occurrences = fading.rounded_occurrences(_occurrences_in(row), resolution)
    return _TotalsChunk(_words_in(row), occurrences, row, scale, second_weight_kind=kind)


@dataclass
class _TotalsChunk(Chunk):
    """Its pairs stay packed until they are asked for, since the vocabulary stage needs only its words."""

    row: pa.RecordBatch
    scale: int

    def pairs(self, ids: np.ndarray) -> Iterator[Pairs]:
        kind = self.second_weight_kind
        yield renumbered(from_stored(self._entries(), kind), ids, kind)

    def _entries(self) -> StoredPairs:
        if not _fades(self.row):
            return StoredPairs(*_read_pairs(self.row, ["a", "b", "weight"]))
        a, b, faded = _read_pairs(self.row, ["a", "b", "faded"])
        return StoredPairs(a, b, fading.rounded_weights(faded, self.scale))

    @property
    def size(self) -> int:
        """The row's bytes stand in for its pairs, since a size serves to bound what a task holds."""
        return self.row.nbytes


def _chunk_of_labels(row: pa.RecordBatch) -> CountedPairs:
    return CountedPairs.empty(labels=Chunk(*word_counts_in(row)))


def _fades(row: pa.RecordBatch) -> bool:
    return not row["faded"].null_count


def _words_in(row: pa.RecordBatch) -> pa.Array:
    return strings(row["words"].flatten())


def _numbers_in(row: pa.RecordBatch, column: str) -> np.ndarray:
    return np.array(row[column].flatten())


def _occurrences_in(row: pa.RecordBatch) -> Amounts:
    faded = _numbers_in(row, "faded") if _fades(row) else None
    return Amounts(_numbers_in(row, "occurrences"), faded)


def _list_cell(values: pa.Array | np.ndarray) -> pa.Array:
    """A column with one row, which holds all the values as a list."""
    return pa.ListArray.from_arrays([0, len(values)], values)


def _write_pairs(columns: dict[str, np.ndarray]) -> bytes:
    stream = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), stream, **_PAIRS_WRITING)
    return stream.getvalue().to_pybytes()


def _read_pairs(row: pa.RecordBatch, names: list[str] | None = None) -> list[np.ndarray]:
    """These columns of the file in a row's `pairs`, or all of them."""
    file = pq.ParquetFile(pa.BufferReader(row["pairs"][0].as_buffer()))
    table = file.read(names, use_threads=False)
    return [column.to_numpy() for column in table.columns]
