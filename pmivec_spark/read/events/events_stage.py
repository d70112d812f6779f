"""Bringing the events of each group together on Spark.

It reads the parsed log twice, from Spark's cache. The first pass gives the driver a survey, from which it
chooses the number of shards and decides the log's rules. Only if one group has a large share of the events
are the groups' sizes then shuffled, to see whether it is a giant. The second pass shuffles the events by
their group, at 24 bytes each. A sender first cuts a huge group down to --max-group events, so that one robot
cannot swamp a shard. For counting, the batches' tallies and labels travel with the events, which spares each
later stage the tasks of a second flow.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from pmivec_spark.arrays import in_groups, route
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.read.events import grouping, logs
from pmivec_spark.read.events.giant_groups import GroupSizes, largest_groups
from pmivec_spark.read.events.grouping import Events
from pmivec_spark.read.events.log_rules import LogRules, LogSurvey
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


class _Shuffle(NamedTuple):
    """The two sides of the shuffle, which run on the executors."""

    settings: Settings
    keep_every_item: bool
    rules: LogRules
    shard_count: int

    def send(self, parts: list[Events], batches: list[Log]) -> Iterator[tuple[int, _Message]]:
        """`parts` are the events that the rules made of the `batches`."""
        for shard, shard_events in grouping.concatenate(parts).by_shard(self.shard_count):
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
            parts = []
            for log in batches:
                events, dropped = shuffle.rules.apply(log)
                parts.append(events)
                yield shard_of_tallies, log.tally_chunk
                if dropped.tally:
                    yield shard_of_tallies, dropped
            yield from shuffle.send(parts, batches)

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


def histories_of(parsed: Flow[Log], settings: Settings) -> tuple[Flow[Shard], int]:
    """Shuffle a log into shards of whole groups, and count the events whose time is only a placeholder.

    Every group is kept, with the latest event of each of its items. The caller must keep `parsed`.
    """
    shuffle = _plan_shuffle(parsed, settings.changed(keep_giant_groups=True), keep_every_item=True)

    def send(batches: list[Log]) -> Iterator[tuple[int, _Message]]:
        return shuffle.send([shuffle.rules.apply(log)[0] for log in batches], batches)

    sent = parsed.pipe(_in_large_groups).flat_map(send)
    shards = sent.shuffle(shuffle.shard_count, lambda _, messages: shuffle.merge(list(messages)))
    return shards, shuffle.rules.placeholder_count


def _plan_shuffle(parsed: Flow[Log], settings: Settings, keep_every_item: bool) -> _Shuffle:
    """This runs the first pass."""
    survey = parsed.map(LogSurvey.of).total(LogSurvey.total)
    shard_count = sizing.task_count(survey.event_count, sizing.SHARD_EVENTS, parsed.engine.slots())
    rules = LogRules.decide(survey, settings, partial(_count_groups, parsed, shard_count))
    return _Shuffle(settings, keep_every_item, rules, shard_count)


def _count_groups(parsed: Flow[Log], shard_count: int) -> GroupSizes:
    """The largest groups. Each batch sends 16 bytes for each of its groups."""

    def send(log: Log) -> Iterator[tuple[int, GroupSizes]]:
        sizes = GroupSizes.of(log.events.group)
        for shard, groups in route(grouping.shard_of(sizes.hashes, shard_count), shard_count):
            yield shard, sizes.take(groups)

    largest_by_shard = parsed.flat_map(send).shuffle(shard_count, lambda _, parts: [largest_groups(parts)])
    with largest_by_shard.owner:
        return largest_by_shard.total(largest_groups)


def _in_large_groups(partition: Iterator[Log]) -> Iterator[list[Log]]:
    """Small batches are sent together, so that a shard gets a few large messages."""
    return in_groups(partition, lambda log: log.event_count, sizing.SHARD_EVENTS[1])


def _route_group_names(batches: list[Log], shard_count: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Send each row of `Log.groups` to the shard that gets the group's events."""
    for log in batches:
        if log.groups is None:
            continue
        shard_of_row = grouping.shard_of(log.groups[logs.GROUP_HASH].to_numpy(), shard_count)
        for shard, rows in route(shard_of_row, shard_count):
            yield shard, log.groups.take(rows)
