"""Input that is already counted: rows with the columns a, b and a weight become a chunk."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strings, sum_by
from pmivec_spark.config import DataKind
from pmivec_spark.counting.chunks import Counted
from pmivec_spark.counting.pairs import directed, ordered


def chunk_of_pairs(rows: pa.RecordBatch, weights: np.ndarray, tally: Counter[str], kind: DataKind) -> Counted:
    """Rows with a blank word, or with the same word twice, are left out and counted in `tally`."""
    second_weight_kind = kind.second_weight_kind
    both = pa.concat_arrays([strings(rows["a"]), strings(rows["b"])]).fill_null("").dictionary_encode()
    blank = pc.equal(both.dictionary, "").to_numpy(zero_copy_only=False)
    codes = both.indices.to_numpy()
    left, right = np.split(np.where(blank[codes], -1, codes), 2)
    pairs = (directed if second_weight_kind else ordered)(left, right, weights)
    tally["empty_rows"] = int((np.minimum(left, right) < 0).sum())
    tally["self_pairs"] = len(rows) - len(pairs.a) - tally["empty_rows"]
    tally["token_rows"], tally["pair_events"] = len(rows), len(pairs.a)
    tally["weight_bound"] = int(2 * pairs.weight.sum(dtype=np.float64))
    counts = sum_by(np.append(pairs.a, pairs.b), np.tile(pairs.weight, 2), len(blank))
    return Counted(both.dictionary, counts, pairs, tally=tally, second_weight_kind=second_weight_kind)
