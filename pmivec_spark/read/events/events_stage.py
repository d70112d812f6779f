"""Bringing the events of each group together on Spark.

It reads the parsed log twice, from Spark's cache. The first pass gives the driver the number of events and
the distinct dates, from which it chooses the number of shards and the order of day and month. The second
pass shuffles the events by their group, at 24 bytes each. A sender first cuts a huge group down to
--max-group events, so that one robot cannot swamp a shard. For counting, the batches' tallies and labels
travel with the events, which spares each later stage the tasks of a second flow.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from pmivec_spark.arrays import in_groups, route
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.read.events import grouping, logs
from pmivec_spark.read.events.date_order import Calendar
from pmivec_spark.read.events.grouping import Events
from pmivec_spark.read.events.logs import Log
from pmivec_spark.spark import sizing
from pmivec_spark.spark.flows import Flow
from pmivec_spark.spark.transports import partition_number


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


class _Shuffle(NamedTuple):
    """The two sides of the shuffle, which run on the executors."""

    settings: Settings
    keep_every_item: bool
    calendar: Calendar
    shard_count: int

    def send(self, batches: list[Log]) -> Iterator[tuple[int, _Message]]:
        events = grouping.concatenate([log.dated_events(self.calendar) for log in batches])
        for shard, shard_events in events.by_shard(self.shard_count):
            # What is cut depends on the order of the rows, which a retried task may change. So its counts
            # must go to the same shard as its group. See `Flow.shuffle`.
            yield shard, self._trim_for_sending(shard_events)
        yield from _route_group_names(batches, self.shard_count)

    def _trim_for_sending(self, events: Events) -> Shard:
        events, left_out = grouping.trim_long_groups(events, self.settings, self.keep_every_item)
        if left_out is None:
            return Shard(events, left_out=[], groups=[])
        return Shard(events.without_unused_words(), left_out=[left_out], groups=[])

    def merge(self, messages: list[_Message]) -> list[Shard]:
        """Join all that a shard received into one `Shard`, or into none if it received no events."""
        parts = [message for message in messages if isinstance(message, Shard)]
        if not parts:
            return []
        groups = [message for message in messages if not isinstance(message, Shard)]
        left_out = [chunk for part in parts for chunk in part.left_out]

        # A group may be long only once its parts are together.
        events = grouping.concatenate([part.events for part in parts])
        events, newly_left_out = grouping.trim_long_groups(events, self.settings, self.keep_every_item)
        if newly_left_out is not None:
            left_out.append(newly_left_out)
        return [Shard(events, left_out, groups)]


def chunks_of(parsed: Flow[Log], settings: Settings) -> Flow[Chunk]:
    """The chunks to count: the log's sequences or baskets, and the tallies of what was read and cut."""
    cutoff = logs.cutoff_of(settings)
    parsed = parsed.keep()
    shuffle = _plan_shuffle(parsed, settings, keep_every_item=False)

    def send(partition: Iterator[Log]) -> Iterator[tuple[int, _Message | Chunk]]:
        # A retried task may cut other batches, whose tallies have the same sum. So all go to one shard.
        shard_of_tallies = partition_number() % shuffle.shard_count
        for batches in _in_large_groups(partition):
            yield from ((shard_of_tallies, log.tally_chunk) for log in batches)
            yield from shuffle.send(batches)

    def receive(_shard: int, messages: Iterator[_Message | Chunk]) -> Iterator[Chunk]:
        parts = []
        for message in messages:
            if isinstance(message, Chunk):
                yield message
            else:
                parts.append(message)
        shards = shuffle.merge(parts)
        del parts  # The merged shard has a copy of their events.
        for shard in shards:
            yield from shard.left_out
            yield grouping.to_chunk(shard.events, settings, cutoff)

    chunks = parsed.pipe(send).shuffle(shuffle.shard_count, receive)
    chunks.owner.callback(parsed.release)
    return chunks


def shards_of(parsed: Flow[Log], settings: Settings, keep_every_item: bool = False) -> Flow[Shard]:
    """Shuffle a log into shards of whole groups.

    `parsed` is read twice, so the caller must keep it. See `trim_long_groups` for `keep_every_item`.
    """
    shuffle = _plan_shuffle(parsed, settings, keep_every_item)
    sent = parsed.pipe(_in_large_groups).flat_map(shuffle.send)
    return sent.shuffle(shuffle.shard_count, lambda _, messages: shuffle.merge(list(messages)))


def _plan_shuffle(parsed: Flow[Log], settings: Settings, keep_every_item: bool) -> _Shuffle:
    """This runs the first pass."""
    survey = parsed.map(_survey).total(_add_surveys)
    calendar = logs.calendar_of(survey.date_codes, settings.input)
    shard_count = sizing.task_count(survey.event_count, sizing.SHARD_EVENTS, parsed.engine.slots())
    return _Shuffle(settings, keep_every_item, calendar, shard_count)


def _in_large_groups(partition: Iterator[Log]) -> Iterator[list[Log]]:
    """Small batches are sent together, so that a shard gets a few large messages."""
    return in_groups(partition, lambda log: log.event_count, sizing.SHARD_EVENTS[1])


def _survey(log: Log) -> _Survey:
    return _Survey(log.event_count, log.distinct_date_codes())


def _add_surveys(surveys: Iterable[_Survey]) -> _Survey:
    event_count = 0
    date_codes: set[int] = set()
    for survey in surveys:
        event_count += survey.event_count
        date_codes |= survey.date_codes
    return _Survey(event_count, date_codes)


def _route_group_names(batches: list[Log], shard_count: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Send each row of `Log.groups` to the shard that gets the group's events."""
    for log in batches:
        if log.groups is None:
            continue
        shard_of_row = grouping.shard_of(log.groups[logs.GROUP_HASH].to_numpy(), shard_count)
        for shard, rows in route(shard_of_row, shard_count):
            yield shard, log.groups.take(rows)
