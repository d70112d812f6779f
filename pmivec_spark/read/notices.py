"""Notices: what a parser has to report beside its rows, such as how many bad ones it skipped.

A notice is a batch of no rows whose metadata holds a tally. It travels among the other batches, so it needs
no channel of its own from the executors, and a task that is run twice is still counted once.
"""

import json
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from pmivec_spark.arrays import batch_of
from pmivec_spark.config import InputSettings
from pmivec_spark.errors import InputError

# Most keys of a tally name a figure. A key that starts with one of these prefixes carries a text instead.
COMPLAINT = "complaint: "  # why some rows are empty
WARNING = "warning: "  # a warning for the user
SKIPPED = "skipped: "  # an example of a bad row
MARKUP = "markup: "  # an example of XML or HTML
REPEATED = "repeated: "  # a row that occurs often
CHECKED = "checked: "  # the name of something that the input checks counted
AS_INTEGERS = "as integers: "  # a column in which an id such as 1.0 is read as 1
AS_WRITTEN = "as written: "  # a column in which such an id was kept
PREFIXES = (COMPLAINT, WARNING, SKIPPED, MARKUP, REPEATED, CHECKED, AS_INTEGERS, AS_WRITTEN)


def make_notice(tally: Mapping[str, int]) -> pa.RecordBatch:
    return batch_of({"notice": pa.nulls(0)}, {"tally": json.dumps(tally)})


def is_notice(rows: pa.RecordBatch) -> bool:
    return rows.schema.names == ["notice"]


def skip_or_refuse(count: int, example: str, cure: str, reading: InputSettings) -> pa.RecordBatch:
    """Return a notice of `count` bad rows if the user allows them to be skipped, and otherwise raise."""
    if not reading.skip_bad_rows:
        raise InputError(f"{example}. {cure}, or drop such rows with --skip-bad-rows.")
    return make_notice({"rows": count, "bad_rows": count, SKIPPED + example: 1})


def complaint_of(rows: pa.RecordBatch) -> str | None:
    """Why a batch holds only nulls, if its parser could not find the wanted column in those rows."""
    complaint = (rows.schema.metadata or {}).get(b"complaint")
    return complaint.decode() if complaint else None


def tally_of(rows: pa.RecordBatch) -> Counter[str]:
    """A notice's tally, or for any other batch its number of rows and its complaint."""
    if is_notice(rows):
        return Counter(json.loads(rows.schema.metadata[b"tally"]))
    tally = Counter(rows=len(rows))
    if complaint := complaint_of(rows):
        tally[COMPLAINT + complaint] = 1
    return tally
