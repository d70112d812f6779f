"""What a reader has to say beside its rows. It travels among them, as a batch of no rows."""

import json
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from pmivec_spark.arrays import batch_of

# Each starts keys of a tally that are no figures: a reason for empty rows, a warning, a skipped row,
# examples, and the lookouts' own counts.
COMPLAINT, DOUBT, SKIPPED, MARKUP, REPEATED, LOOKED = PREFIXES = (
    "complaint: ", "doubt: ", "skipped: ", "markup: ", "repeated: ", "looked: ",
)  # fmt: skip


def notice(tally: Mapping[str, int]) -> pa.RecordBatch:
    return batch_of({"notice": pa.nulls(0)}, {"tally": json.dumps(tally)})


def is_notice(rows: pa.RecordBatch) -> bool:
    return rows.schema.names == ["notice"]


def tally_of(rows: pa.RecordBatch) -> Counter[str]:
    metadata = rows.schema.metadata or {}
    if is_notice(rows):
        return Counter(json.loads(metadata[b"tally"]))
    complaint = metadata.get(b"complaint")
    return Counter({"rows": len(rows)} | ({COMPLAINT + complaint.decode(): 1} if complaint else {}))
