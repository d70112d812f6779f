"""The schemas of a lake's tables. docs/formats.md describes them for users."""

import pyarrow as pa

from pmivec_spark.storage.schemas import EXPORT

# The digests of counts are added modulo this.
DIGEST_MODULUS = 2**64

# A row is a chunk of a batch. Its `pairs` is a whole Parquet file with the columns a, b and weight, where
# a and b are positions in `words`. A row with no `pairs` holds counted labels in place of words.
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

# A row is a shard of the running totals, laid out like a row of the counts. In a lake that fades, `faded`
# has the words' faded counts, and the file in `pairs` has a column of that name too.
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
