"""The stage that adds up the items' activity. `activity.py` says what that is.

Reads: the tables of activity that the chunks carry.
Shuffles: their rows, by a hash of the item.
Gives the driver: a row for each item, a shard at a time.
"""

import math
from collections.abc import Iterator

import pyarrow as pa

from pmivec_spark.counting import activity
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.spark.flows import Flow

# A shard has the items of about this many events. Each shard costs the driver one job.
_EVENTS_PER_SHARD = 10_000_000
_MOST_SHARDS = 32


def summed_activity(chunks: Flow[Chunk], event_count: int) -> Iterator[pa.Table]:
    """Tables that together have each item of the chunks once."""
    shard_count = min(math.ceil((event_count + 1) / _EVENTS_PER_SHARD), _MOST_SHARDS)

    def send(some_chunks: Iterator[Chunk]) -> Iterator[tuple[int, pa.Table]]:
        tables = (chunk.activity for chunk in some_chunks if chunk.activity is not None)
        return activity.sharded(activity.merge(tables), shard_count)

    shards = chunks.pipe(send).shuffle(shard_count, lambda _, tables: [activity.merge(tables)]).keep()
    with shards.owner:
        yield from shards.stream()
