"""What a lake keeps of each batch of items beside its counts: their activity, and a sample of the groups.

These only steer `recommend`, so a batch may lack them, as one that follows a table or is from an earlier
release does. The driver writes and reads them, a file at a time.
"""

from collections.abc import Iterator

import pyarrow as pa

from pmivec_spark.counting import activity
from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.lake.store.ledger import ACTIVITY, State
from pmivec_spark.storage import records, schemas
from pmivec_spark.storage.locations import Location
from pmivec_spark.training.sources import ItemRecords

_ITEMS_FILE = "items.parquet"


def write(home: Location, write_name: str, item_records: ItemRecords) -> None:
    folder = home / ACTIVITY / write_name
    records.write_table(folder / _ITEMS_FILE, activity.merge(item_records.activity))
    records.write_table(folder / records.SAMPLE_FILE, item_records.sample)


def read_activity(home: Location, state: State) -> Iterator[pa.Table]:
    """The activity of each live batch."""
    for write_name, batch in state.writes.items():
        yield _read(home, write_name, batch, _ITEMS_FILE, schemas.ACTIVITY)


def read_sample(home: Location, state: State, batch: str) -> pa.Table:
    writes = state.batches[batch].writes
    parts = [
        _read(home, write_name, batch, records.SAMPLE_FILE, schemas.GROUP_SAMPLE) for write_name in writes
    ]
    return pa.concat_tables([schemas.GROUP_SAMPLE.empty_table(), *parts])


def _read(home: Location, write_name: str, batch: str, name: str, schema: pa.Schema) -> pa.Table:
    file = home / ACTIVITY / write_name / name
    if file.entry() is None:
        return schema.empty_table()
    try:
        return records.read_table(file).cast(schema)
    except (OSError, ValueError, pa.ArrowException) as error:
        damage = InputError(
            f"{file}, of the batch {batch!r}, is damaged. Restore it from a copy, or delete it."
        )
        raise retryable_or(error, file, damage) from error
