"""Input that is already counted: rows with the columns a, b and a weight become a chunk."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strings
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import CountedPairs
from pmivec_spark.counting.second_weights import sequence_pairs
from pmivec_spark.read.ids import IdColumn, IdReader


def chunk_of_pairs(
    rows: pa.RecordBatch, weights: np.ndarray, tally: Counter[str], settings: Settings, source: str
) -> CountedPairs:
    """Rows with a blank word, or with the same word twice, are left out and counted in `tally`.

    A row of items says that a came before b. A word's count is the sum of the weights of its pairs.
    """
    kind = settings.kind
    both_columns = IdColumn.of(pa.concat_arrays([strings(rows["a"]), strings(rows["b"])]))
    if kind.has_items:
        both_columns = IdReader(settings.input, "the column 'a' or 'b'", source, tally).read(both_columns)
    words, codes = both_columns
    is_blank = pc.equal(words, "").to_numpy(zero_copy_only=False)
    a, b = np.split(np.where(is_blank[codes], -1, codes), 2)
    pairs = sequence_pairs(a, b, weights, kind.second_weight_kind)
    occurrences = pairs.marginals(len(words))

    tally["empty_rows"] = int((np.minimum(a, b) < 0).sum())
    tally["self_pairs"] = len(rows) - len(pairs.a) - tally["empty_rows"]
    tally["token_rows"] = len(rows)
    tally["pair_events"] = len(pairs.a)
    tally["weight_bound"] = int(2 * pairs.weight.sum(dtype=np.float64))
    return CountedPairs(words, occurrences, pairs, tally=tally, second_weight_kind=kind.second_weight_kind)
