"""Every table's schema, once. docs/formats.md describes them."""

import numpy as np
import pyarrow as pa

DIGEST_MODULUS = 2**64  # The digests of counts are added modulo this.

VOCABULARY = pa.schema(
    [("id", pa.int32()), ("word", pa.string()), ("count", pa.int64()), ("marginal", pa.int64())]
)
PMI = pa.schema([("a", pa.int32()), ("b", pa.int32()), ("weight", pa.int64()), ("pmi", pa.float32())])
# For items, the vocabulary may also have `label`, and the PMI table has `forward` or `undamped`.
PARTNER = np.dtype([("partner", "<i4"), ("strength", "<f4"), ("count", "<f4")])
PHRASES = pa.schema([("word", pa.string()), ("parts", pa.string()), ("score", pa.float32())])
TRIALS = pa.schema(
    [
        ("history", pa.list_(pa.string())),
        ("tied", pa.list_(pa.bool_())),  # whether each item of the history had the time of the one before
        ("hidden", pa.list_(pa.string())),
        ("draw", pa.float64()),
    ]
)

# Rows are sorted by (b, a), so differences pack well, and small groups let a look-up skip the rest.
PMI_WRITING = {
    "use_dictionary": False,
    "column_encoding": dict.fromkeys(("a", "b", "weight", "forward", "undamped"), "DELTA_BINARY_PACKED"),
    "compression": "none",
    "write_statistics": ["b"],
}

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
    ]
)

# A lake's counts. `pairs` is a whole Parquet file of (a, b, weight), where a and b index `words`.
# A row without it has labels.
LAKE_COUNTS = pa.schema(
    [
        ("write", pa.string()),
        ("batch", pa.string()),
        ("words", pa.list_(pa.string())),
        ("occurrences", pa.list_(pa.int64())),
        ("pairs", pa.binary()),
        ("resolution", pa.int64()),
        ("weight_unit", pa.int64()),
    ]
)
# A lake's totals, which are laid out alike. With fading, `pairs` has a column `faded` too.
LAKE_TOTALS = pa.schema(
    [
        ("shard", pa.int32()),
        ("words", pa.list_(pa.string())),
        ("occurrences", pa.list_(pa.int64())),
        ("pairs", pa.binary()),
        ("faded", pa.list_(pa.float64())),
    ]
)
LAKE_VECTORS = EXPORT.insert(0, pa.field("version", pa.int32()))
