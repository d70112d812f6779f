"""An event log's groups.

Reads: the log's rows, once. Gives the driver: the number of events, and the distinct dates that were spelled.
Shuffles: events, 24 bytes each, by their group. A sender first cuts a huge group down to --max-group.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from pmivec_spark.arrays import in_groups, route
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.read.events import grouping, logs
from pmivec_spark.read.events.grouping import Events
from pmivec_spark.read.events.logs import Log
from pmivec_spark.spark import sizing
from pmivec_spark.spark.flows import Flow


class Shard(NamedTuple):
    """Whole groups, the counts of what was cut from them, and any of `Log.groups`."""

    events: Events
    left_out: list[Chunk]
    groups: list[pa.RecordBatch]


def shards_of(parsed: Flow[Log], settings: Settings, keep_every_item: bool = False) -> Flow[Shard]:
    """`parsed` is a kept flow. `keep_every_item` is for `grouping.trimmed`."""
    size, dates = parsed.map(lambda log: (len(log.spelled), log.dates())).total(_added)
    days, count = (
        logs.calendar([dates], settings),
        sizing.tasks(size, sizing.SHARD_EVENTS, parsed.engine.slots()),
    )

    def send(own: Iterator[Log]) -> Iterator[tuple[int, Any]]:
        for together in in_groups(own, lambda log: len(log.spelled), sizing.SHARD_EVENTS[1]):
            for shard, events in grouping.joined([log.dated(days) for log in together]).sharded(count):
                # What is cut depends on the rows' order, so it must go where its group does: see `shuffle`.
                events, left_out = grouping.trimmed(events, settings, keep_every_item)
                yield (
                    shard,
                    Shard(events.compact() if left_out else events, [left_out] if left_out else [], []),
                )
            for groups in (log.groups for log in together if log.groups is not None):
                shards = grouping.shard_of(groups[logs.HASH].to_numpy(), count)
                yield from ((shard, groups.take(rows)) for shard, rows in route(shards, count))

    def receive(_: int, parts: Iterator[Any]) -> Iterator[Shard]:
        received = list(parts)
        groups = [part for part in received if not isinstance(part, Shard)]
        if sent := [part for part in received if isinstance(part, Shard)]:
            events = grouping.joined([part.events for part in sent])
            events, cut = grouping.trimmed(events, settings, keep_every_item)
            left_out = [chunk for part in sent for chunk in part.left_out] + ([cut] if cut else [])
            del received, sent
            yield Shard(events, left_out, groups)

    return parsed.pipe(send).shuffle(count, receive)


def chunks_of(parsed: Flow[Log], settings: Settings) -> Flow[Chunk]:
    until, parsed = logs.until(settings), parsed.keep()
    grouped = shards_of(parsed, settings).flat_map(
        lambda shard: [*shard.left_out, grouping.to_chunk(shard.events, settings, until)]
    )
    return parsed.engine.union([grouped, parsed.map(lambda log: log.read)])


def _added(parts: Iterable[tuple[int, set[int]]]) -> tuple[int, set[int]]:
    sizes, dates = zip((0, set[int]()), *parts, strict=True)
    return sum(sizes), set().union(*dates)
