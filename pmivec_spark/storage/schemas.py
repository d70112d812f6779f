"""The schemas of a model's tables, and of the tables written for other programs.

docs/formats.md describes each one for users.
"""

import numpy as np
import pyarrow as pa

from pmivec_spark.config import SecondWeight

# A model's vocabulary may have further columns, such as `label` and `last_seen`.
VOCABULARY = pa.schema(
    [("id", pa.int32()), ("word", pa.string()), ("count", pa.int64()), ("marginal", pa.int64())]
)

# For items, the PMI table has one more column, which is named after its `config.SecondWeight`.
PMI = pa.schema([("a", pa.int32()), ("b", pa.int32()), ("weight", pa.int64()), ("pmi", pa.float32())])

# These are the options of the PMI table's Parquet writer. Its rows are sorted by (b, a), so the differences
# between them pack well without compression, and the statistics of b let a look-up skip most row groups.
_INTEGER_COLUMNS = ["a", "b", "weight", *(kind.value for kind in SecondWeight)]
PMI_WRITING = {
    "use_dictionary": False,
    "column_encoding": dict.fromkeys(_INTEGER_COLUMNS, "DELTA_BINARY_PACKED"),
    "compression": "none",
    "write_statistics": ["b"],
}

# The file partners.bin is an array of these records, with no header.
PARTNER = np.dtype([("partner", "<i4"), ("strength", "<f4"), ("count", "<f4")])

# A phrase from the user's own list has no score.
PHRASES = pa.schema([("word", pa.string()), ("parts", pa.string()), ("score", pa.float32())])

# A row is a held-out case: the `hidden` items are to be recommended from the `history` before them.
HOLDOUT_CASES = pa.schema(
    [
        ("history", pa.list_(pa.string())),
        # This says whether each item of the history had the same time as the one before it.
        ("tied", pa.list_(pa.bool_())),
        ("hidden", pa.list_(pa.string())),
        # This is the Unix time of the last hidden event, or -inf if it is unknown.
        ("time", pa.float64()),
        # This is a hash of the row, from 0 to 1. If there are too many cases, those with the lowest are kept.
        ("draw", pa.float64()),
    ]
)

# counting/activity.py says what these columns are.
ACTIVITY = pa.schema(
    [
        ("word", pa.large_string()),
        ("events", pa.int64()),
        ("repeats", pa.int64()),
        ("weight", pa.float64()),
        ("last_seen", pa.float64()),
        ("level", pa.float64()),
    ]
)

# A row is the end of one group. Its last step is what the rule of `recommend` is fitted to predict.
GROUP_SAMPLE = pa.schema(
    [
        ("items", pa.large_list(pa.large_string())),
        ("tied", pa.large_list(pa.bool_())),
        # This has the weight of each item's event.
        ("weights", pa.large_list(pa.float64())),
        # This is what the group's pairs were multiplied by, for its weight and its damping.
        ("group_weight", pa.float64()),
        ("draw", pa.float64()),
    ]
)

EXPORT = pa.schema([("word", pa.string()), ("count", pa.int64()), ("vector", pa.list_(pa.float32()))])

NEIGHBORS = pa.schema(
    [("word", pa.string()), ("rank", pa.int32()), ("neighbor", pa.string()), ("score", pa.float32())]
)

RECOMMENDATIONS = pa.schema(
    [
        ("rank", pa.int32()),
        ("recommended", pa.string()),
        ("score", pa.float32()),
        ("label", pa.string()),
        ("because", pa.string()),
        ("count", pa.float64()),
        ("confidence", pa.float64()),
        ("lift", pa.float64()),
        ("new", pa.bool_()),
    ]
)
