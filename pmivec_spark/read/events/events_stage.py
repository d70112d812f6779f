"""Bringing the events of each group together on Spark.

It reads the parsed log twice, from Spark's cache. The first pass gives the driver the number of events and
the distinct dates, from which it chooses the number of shards and the order of day and month. The second
pass shuffles the events by their group, at 24 bytes each. A sender first cuts a huge group down to
--max-group events, so that one robot cannot swamp a shard.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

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
    """The events of some groups. After the shuffle, it has all the events of those groups."""

    events: Events
    left_out: list[Chunk]  # the counts of the events that were cut from long groups
    groups: list[pa.RecordBatch]  # the rows of `Log.groups` for these groups, if the log has them


# A sender ships events as a partial shard, and the names of groups as a batch.
_Message: TypeAlias = Shard | pa.RecordBatch


class _Survey(NamedTuple):
    """What the driver must know about a log before it can be shuffled."""

    event_count: int
    date_codes: set[int]


def chunks_of(parsed: Flow[Log], settings: Settings) -> Flow[Chunk]:
    """The chunks to count: the log's sequences or baskets, and the tallies of what was read and cut."""
    cutoff = logs.cutoff_of(settings)
    parsed = parsed.keep()

    def chunks_of_shard(shard: Shard) -> list[Chunk]:
        return [*shard.left_out, grouping.to_chunk(shard.events, settings, cutoff)]

    grouped = shards_of(parsed, settings).flat_map(chunks_of_shard)
    return parsed.engine.union([grouped, parsed.map(lambda log: log.tally_chunk)])


def shards_of(parsed: Flow[Log], settings: Settings, keep_every_item: bool = False) -> Flow[Shard]:
    """Shuffle a log into shards of whole groups.

    `parsed` is read twice, so the caller must keep it. See `trim_long_groups` for `keep_every_item`.
    """
    survey = parsed.map(_survey).total(_add_surveys)
    calendar = logs.calendar_of(survey.date_codes, settings.input)
    shard_count = sizing.task_count(survey.event_count, sizing.SHARD_EVENTS, parsed.engine.slots())

    def send(partition: Iterator[Log]) -> Iterator[tuple[int, _Message]]:
        # Small batches are joined first, so that a shard gets a few large messages.
        for batches in in_groups(partition, lambda log: log.event_count, sizing.SHARD_EVENTS[1]):
            events = grouping.concatenate([log.dated_events(calendar) for log in batches])
            for shard, shard_events in events.by_shard(shard_count):
                # What is cut depends on the order of the rows, which a retried task may change. So its
                # counts must go to the same shard as its group. See `Flow.shuffle`.
                yield shard, _trim_for_sending(shard_events, settings, keep_every_item)
            del events  # Otherwise these would stay in memory while the next batches are joined.
            yield from _route_group_names(batches, shard_count)

    def receive(_shard: int, messages: Iterator[_Message]) -> list[Shard]:
        return _merge(list(messages), settings, keep_every_item)

    return parsed.pipe(send).shuffle(shard_count, receive)


def _survey(log: Log) -> _Survey:
    return _Survey(log.event_count, log.distinct_date_codes())


def _add_surveys(surveys: Iterable[_Survey]) -> _Survey:
    event_count = 0
    date_codes: set[int] = set()
    for survey in surveys:
        event_count += survey.event_count
        date_codes |= survey.date_codes
    return _Survey(event_count, date_codes)


def _trim_for_sending(events: Events, settings: Settings, keep_every_item: bool) -> Shard:
    events, left_out = grouping.trim_long_groups(events, settings, keep_every_item)
    if left_out is None:
        return Shard(events, left_out=[], groups=[])
    return Shard(events.without_unused_words(), left_out=[left_out], groups=[])


def _route_group_names(batches: list[Log], shard_count: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Send each row of `Log.groups` to the shard that gets the group's events."""
    for log in batches:
        if log.groups is None:
            continue
        shard_of_row = grouping.shard_of(log.groups[logs.GROUP_HASH].to_numpy(), shard_count)
        for shard, rows in route(shard_of_row, shard_count):
            yield shard, log.groups.take(rows)


def _merge(messages: list[_Message], settings: Settings, keep_every_item: bool) -> list[Shard]:
    """Join all that a shard received into one `Shard`, or into none if it received no events."""
    parts = [message for message in messages if isinstance(message, Shard)]
    if not parts:
        return []
    groups = [message for message in messages if not isinstance(message, Shard)]
    left_out = [chunk for part in parts for chunk in part.left_out]

    # A group may be long only once its parts are together.
    events = grouping.concatenate([part.events for part in parts])
    events, newly_left_out = grouping.trim_long_groups(events, settings, keep_every_item)
    if newly_left_out is not None:
        left_out.append(newly_left_out)
    return [Shard(events, left_out, groups)]
