"""Gathering events into sequences or baskets.

An *event* is one row of a log: an item, the *group* that it belongs to (a user or an invoice), and a time.
The order of a group's events follows from their content alone, and never from the order of the rows. So the
counts are the same however the log was divided among files and tasks.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import last_places, mixed, pack_pair, route, unpack_pair
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk, CountedPairs
from pmivec_spark.counting.word_index import encode_words
from pmivec_spark.read.events.time_numbers import plausible_times
from pmivec_spark.read.events.times import NANOS_PER_SECOND, Instant
from pmivec_spark.read.row_chunks import chunk_of
from pmivec_spark.text.token_rows import TokenRows

# A span of fewer seconds than this, which is 292 years, fits in 64 bits as nanoseconds.
_MOST_SECONDS_AS_NANOS = 2**63 // NANOS_PER_SECOND - 1


class Events(NamedTuple):
    """Event k has the item `words[codes[k]]`. The four arrays take 24 bytes an event."""

    words: pa.Array
    codes: np.ndarray
    group: np.ndarray  # a 64-bit hash of the values in the columns of --group-by
    seconds: np.ndarray
    nanos: np.ndarray
    # Only a log with --weight-column has these.
    weights: np.ndarray | None = None
    # If --order-by names several columns, row k has the integers that order events of the same time.
    tiebreaks: np.ndarray | None = None

    def take(self, chosen: np.ndarray) -> "Events":
        """The events at these positions, or in this mask."""
        weights = None if self.weights is None else self.weights[chosen]
        tiebreaks = None if self.tiebreaks is None else self.tiebreaks[chosen]
        return Events(
            self.words,
            self.codes[chosen],
            self.group[chosen],
            self.seconds[chosen],
            self.nanos[chosen],
            weights,
            tiebreaks,
        )

    def has_time_of_previous(self) -> np.ndarray:
        """For each event but the first, whether every column of --order-by is as in the event before."""
        is_same = (self.seconds[1:] == self.seconds[:-1]) & (self.nanos[1:] == self.nanos[:-1])
        if self.tiebreaks is not None:
            is_same &= (self.tiebreaks[1:] == self.tiebreaks[:-1]).all(axis=1)
        return is_same

    def without_unused_words(self) -> "Events":
        is_used = np.zeros(len(self.words), bool)
        is_used[self.codes] = True
        used_codes = np.flatnonzero(is_used)
        new_codes = np.empty(len(self.words), np.int32)
        new_codes[used_codes] = np.arange(len(used_codes))
        return self._replace(words=self.words.take(used_codes), codes=new_codes[self.codes])

    def by_shard(self, shard_count: int) -> Iterator[tuple[int, "Events"]]:
        """Divide the events among shards, so that each group is in one."""
        for shard, positions in route(shard_of(self.group, shard_count), shard_count):
            yield shard, self.take(positions).without_unused_words()


def shard_of(group_hashes: np.ndarray, shard_count: int) -> np.ndarray:
    return mixed(group_hashes) % shard_count


def concatenate(parts: list[Events]) -> Events:
    """Join events that each have a dictionary of their own."""
    words, merged_codes = encode_words(pa.concat_arrays([part.words for part in parts]))
    dictionary_ends = np.cumsum([len(part.words) for part in parts])
    new_codes = np.split(merged_codes, dictionary_ends[:-1])
    recoded = [part._replace(codes=codes[part.codes]) for part, codes in zip(parts, new_codes, strict=True)]
    return _concatenate_with_words(words, recoded)


def _concatenate_with_words(words: pa.Array, parts: list[Events]) -> Events:
    """Join events whose codes all refer to `words`."""
    weights = [part.weights for part in parts if part.weights is not None]
    tiebreaks = [part.tiebreaks for part in parts if part.tiebreaks is not None]
    return Events(
        words,
        np.concatenate([part.codes for part in parts]),
        np.concatenate([part.group for part in parts]),
        np.concatenate([part.seconds for part in parts]),
        np.concatenate([part.nanos for part in parts]),
        np.concatenate(weights) if weights else None,
        np.concatenate(tiebreaks) if tiebreaks else None,
    )


def sort_events(events: Events) -> Events:
    """Sort by group and then by time. Events of one time go by item, so that repeats are adjacent."""
    by_time = _order_by_time(events)
    group_numbers = pa.array(events.group).dictionary_encode().indices.to_numpy()
    # Sorting plain integers in place is several times faster than a stable sort by group.
    keys = pack_pair(group_numbers[by_time], np.arange(len(by_time)))
    keys.sort()
    _, ranks_in_time = unpack_pair(keys)
    events = events.take(by_time[ranks_in_time])
    _sort_steps_by_item(events)
    return events


def _order_by_time(events: Events) -> np.ndarray:
    """The positions of the events from the earliest on. One key sorts faster than two, where it fits."""
    if events.tiebreaks is not None:
        # `lexsort` sorts by its last key first.
        return np.lexsort((*events.tiebreaks.T[::-1], events.nanos, events.seconds))
    if not events.nanos.any():
        return np.argsort(events.seconds)
    earliest = int(events.seconds.min())
    if int(events.seconds.max()) - earliest >= _MOST_SECONDS_AS_NANOS:
        return np.lexsort((events.nanos, events.seconds))
    return np.argsort((events.seconds - earliest) * NANOS_PER_SECOND + events.nanos)


def _sort_steps_by_item(events: Events) -> None:
    """Sort, in place, the items of each run of events that have one group and one time."""
    starts_step = np.ones(len(events.codes) + 1, bool)
    starts_step[1:-1] = events.group[1:] != events.group[:-1]
    starts_step[1:-1] |= ~events.has_time_of_previous()
    is_alone = starts_step[:-1] & starts_step[1:]
    tied = np.flatnonzero(~is_alone)

    # Strings are slow to sort, so only those of the tied events are.
    tied_codes = events.codes[tied]
    used_codes = np.flatnonzero(np.bincount(tied_codes))
    code_of_rank = used_codes[pc.sort_indices(events.words.take(used_codes)).to_numpy()]
    rank_of_code = np.empty(len(events.words), np.int32)
    rank_of_code[code_of_rank] = np.arange(len(code_of_rank))

    keys = pack_pair(np.cumsum(starts_step[tied]), rank_of_code[tied_codes])
    if events.weights is not None:
        events.weights[tied] = events.weights[tied[np.argsort(keys)]]
    keys.sort()
    _, ranks = unpack_pair(keys)
    events.codes[tied] = code_of_rank[ranks]


def group_offsets(events: Events, pause: float | None) -> np.ndarray:
    """The offset at which each group of sorted events starts, and then the number of events.

    A gap of over `pause` seconds starts a new group too.
    """
    starts_group = events.group[1:] != events.group[:-1]
    if pause:
        starts_group |= _follows_pause(events, pause)
    has_events = len(events.group) > 0
    return np.flatnonzero(np.concatenate([[has_events], starts_group, [True]]))


def _follows_pause(events: Events, pause: float) -> np.ndarray:
    """For each event but the first, whether it comes over `pause` seconds after the one before."""
    whole_seconds, fraction = divmod(pause, 1)
    # The whole seconds are subtracted as integers, so that a gap near the pause is exact as a float.
    excess_nanos = (np.diff(events.seconds) - int(whole_seconds)) * float(NANOS_PER_SECOND)
    excess_nanos += np.diff(events.nanos)
    return excess_nanos > round(fraction * NANOS_PER_SECOND)


def as_rows(events: Events, pause: float | None) -> TokenRows:
    """Make a row of each group of sorted events. Events of one time are tied, and so form one step."""
    offsets = group_offsets(events, pause)
    tied = np.zeros(len(events.codes), bool)
    tied[1:] = events.has_time_of_previous()
    tied[offsets[:-1]] = False
    return TokenRows(
        events.words, events.codes, offsets, tied, plausible_times(events.seconds), events.weights
    )


def trim_long_groups(
    events: Events, settings: Settings, keep_every_item: bool = False
) -> tuple[Events, Chunk | None]:
    """Cut down the groups of over --max-group events, such as a robot's, so that they cannot swamp a task.

    A sequence keeps its latest events, and a basket keeps the latest of each item. With `keep_every_item`, a
    sequence also keeps its latest event of each item, however old that is. Trimming the parts of a log and
    then their union gives what trimming the whole gives, so a task may trim before it shuffles.

    Returns the events that remain, and a chunk that counts the others. That is None if no group is long.
    """
    is_in_long_group = _is_in_long_group(events, settings.input.max_group)
    if is_in_long_group is None:
        return events, None
    long_groups = sort_events(events.take(is_in_long_group))
    rows = as_rows(long_groups, None)
    group_and_item = pack_pair(rows.row_of_token, rows.codes)

    if settings.kind.is_unordered and not settings.input.gap:
        reason = "repeated_items"
        stays = np.zeros(len(rows.codes), bool)
        stays[last_places(group_and_item)] = True
        _raise_to_largest_weights(long_groups, group_and_item)
        # An item counts once in a basket, so its repeats add nothing.
        cut_counts = np.zeros(len(rows.words), np.int64)
    else:
        reason = "surplus_events"
        stays = rows.later_tokens() < settings.input.max_group
        if keep_every_item:
            stays[last_places(group_and_item)] = True
        # The old events make no pairs, but they still count towards their items' frequencies.
        cut_counts = np.bincount(rows.codes[~stays], minlength=len(rows.words)) * settings.resolution

    cut_events = int((~stays).sum())
    cut_words = np.flatnonzero(cut_counts)
    left_out = CountedPairs.empty(
        rows.words.take(cut_words),
        cut_counts[cut_words],
        tally=Counter({"tokens": cut_events, reason: cut_events}),
    )
    remaining = [events.take(~is_in_long_group), long_groups.take(stays)]
    return _concatenate_with_words(events.words, remaining), left_out


def _raise_to_largest_weights(events: Events, keys: np.ndarray) -> None:
    """Give each event, in place, the largest weight of the events that have its key."""
    if events.weights is None:
        return
    distinct_keys, key_numbers = np.unique(keys, return_inverse=True)
    largest = np.zeros(len(distinct_keys))
    np.maximum.at(largest, key_numbers, events.weights)
    events.weights[:] = largest[key_numbers]


def _is_in_long_group(events: Events, max_group: int) -> np.ndarray | None:
    """A mask of the events whose group has over `max_group` events, or None if there are none."""
    # Once the events are sorted by group, a long group is one that is still there `max_group` places on.
    groups = np.sort(events.group)
    later_groups = groups[max_group:]
    long_groups = later_groups[later_groups == groups[: len(later_groups)]]
    if not len(long_groups):
        return None
    return pc.is_in(pa.array(events.group), pa.array(long_groups)).to_numpy(zero_copy_only=False)


def to_chunk(events: Events, settings: Settings, cutoff: Instant | None) -> Chunk:
    """Turn whole groups into a chunk to count. Events later than `cutoff` are held out."""
    events = sort_events(events)
    rows = as_rows(events, settings.input.pause)
    tally = Counter(groups=len(rows.offsets) - 1)
    is_late = None if cutoff is None else _is_after(events, cutoff)
    return chunk_of(rows, None, settings, tally, "The log", late=is_late)


def _is_after(events: Events, instant: Instant) -> np.ndarray:
    later_in_same_second = (events.seconds == instant.seconds) & (events.nanos > instant.nanos)
    return (events.seconds > instant.seconds) | later_in_same_second
