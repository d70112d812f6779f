"""Turning the rows of an event log into events, and grouping a small log without Spark.

The rows come with their columns named by role: `item`, `group0`, `group1` and so on, and perhaps `order`,
`weight` and `label`. A row that lacks its item, its group, its time or its weight is dropped and counted.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import batch_of, strings
from pmivec_spark.config import InputSettings, Settings
from pmivec_spark.counting import labels
from pmivec_spark.counting.chunks import Chunk, CountedPairs
from pmivec_spark.counting.word_index import quick_hashes
from pmivec_spark.read import columns
from pmivec_spark.read.events import grouping
from pmivec_spark.read.events.date_order import Calendar, decide_calendar
from pmivec_spark.read.events.grouping import Events
from pmivec_spark.read.events.times import Instant, Times, parse_cutoff, read_times
from pmivec_spark.read.input_checks import checked_weights, refuse_lists
from pmivec_spark.read.notices import is_notice, tally_of

# The column of `Log.groups` that holds each group's hash.
GROUP_HASH = "_pmivec_group"
# A large odd multiplier makes the hash of several columns depend on which value is in which.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Log(NamedTuple):
    """One batch of a log's rows, parsed."""

    # Their times lack the dates in `date_codes`, until `dated_events` adds them.
    events: Events
    date_codes: np.ndarray
    # This chunk has the batch's tally and its items' labels, and no counts.
    tally_chunk: Chunk
    # If asked for, this has a row for each group: its `GROUP_HASH`, and its values of --group-by.
    groups: pa.RecordBatch | None

    @property
    def event_count(self) -> int:
        return len(self.events.codes)

    def distinct_date_codes(self) -> set[int]:
        return set(pc.unique(pa.array(self.date_codes)).to_pylist())

    def dated_events(self, calendar: Calendar) -> Events:
        times = Times(self.events.seconds, self.events.nanos, self.date_codes).with_dates(calendar)
        return self.events._replace(seconds=times.seconds)


class _IdColumn(NamedTuple):
    """Row k has the id `ids[codes[k]]`. A null is the empty string."""

    ids: pa.Array
    codes: np.ndarray

    @classmethod
    def of(cls, rows: pa.RecordBatch, role: str, source: str) -> "_IdColumn":
        must_be_whole = role == "item"
        encoded = columns.as_ids(rows[role], source, must_be_whole).dictionary_encode(null_encoding="encode")
        return cls(strings(encoded.dictionary).fill_null(""), encoded.indices.to_numpy())

    def is_present(self) -> np.ndarray:
        """A mask of the rows whose id is not blank."""
        is_id = pc.not_equal(pc.utf8_trim_whitespace(self.ids), "")
        return is_id.to_numpy(zero_copy_only=False)[self.codes]


def parse(rows: pa.RecordBatch, source: str, settings: Settings, with_groups: bool = False) -> Log:
    """Parse one batch. `with_groups` keeps the groups' names, which a table of recommendations needs."""
    tally = tally_of(rows) + Counter(token_rows=len(rows))
    if is_notice(rows):
        rows = batch_of({role: strings([]) for role in columns.event_roles(settings)})
    is_usable = np.ones(len(rows), bool)

    def drop_rows_without(is_present: np.ndarray, reason: str) -> None:
        """A row is counted under the first thing that it lacks."""
        tally[reason] += int((is_usable & ~is_present).sum())
        is_usable[~is_present] = False

    items = _IdColumn.of(rows, "item", source)
    refuse_lists(items.ids, source)
    drop_rows_without(items.is_present(), "itemless_rows")

    group_names = settings.input.group_columns
    group_ids = [_IdColumn.of(rows, f"group{number}", source) for number in range(len(group_names))]
    group_hashes = np.zeros(len(rows), np.uint64)
    for column in group_ids:
        drop_rows_without(column.is_present(), "groupless_rows")
        group_hashes = group_hashes * _HASH_MULTIPLIER + quick_hashes(column.ids)[column.codes]

    if "order" in rows.schema.names:
        times, has_time = _times_of_all_rows(rows["order"], source, settings)
        if settings.needs_times:
            drop_rows_without(has_time, "untimed_rows")
    else:
        times = Times.of(np.zeros(len(rows), np.int64))

    weights = None
    if "weight" in rows.schema.names:
        weights = checked_weights(rows["weight"], source)
        drop_rows_without(weights > 0, "weightless_rows")

    tally_chunk = CountedPairs.empty(tally=tally)
    if settings.input.label:
        item_labels = rows["label"].filter(pa.array(is_usable))
        tally_chunk.labels = labels.count_labels(items.ids, items.codes[is_usable], item_labels)

    groups = _distinct_groups(group_names, group_ids, group_hashes, is_usable) if with_groups else None
    events = Events(items.ids, items.codes, group_hashes, times.seconds, times.nanos, weights)
    return Log(events.take(is_usable), times.date_codes[is_usable], tally_chunk, groups)


def _times_of_all_rows(column: pa.Array, source: str, settings: Settings) -> tuple[Times, np.ndarray]:
    """Each row's time, which is 0 where it has none, and a mask of the rows that have one."""
    column_name = f"The column {settings.input.order_by!r} of {source}"
    present, has_time = read_times(column, column_name, settings.needs_clock)
    times = Times.of(np.zeros(len(column), np.int64))
    times.seconds[has_time] = present.seconds
    times.nanos[has_time] = present.nanos
    times.date_codes[has_time] = present.date_codes
    return times, has_time


def _distinct_groups(
    names: list[str], id_columns: list[_IdColumn], hashes: np.ndarray, is_usable: np.ndarray
) -> pa.RecordBatch:
    """Make `Log.groups` from the first usable row of each group."""
    first_among_usable = np.unique(hashes[is_usable], return_index=True)[1]
    first_rows = np.flatnonzero(is_usable)[first_among_usable]
    table = {GROUP_HASH: pa.array(hashes[first_rows])}
    for name, column in zip(names, id_columns, strict=True):
        table[name] = column.ids.take(column.codes[first_rows])
    return batch_of(table)


def calendar_of(date_codes: set[int], settings: InputSettings, guess: bool = False) -> Calendar:
    """Decide the days of a whole log's dates. See `decide_calendar` for `guess`."""
    return decide_calendar(date_codes, settings.date_order, f"The column {settings.order_by!r}", guess)


def cutoff_of(settings: Settings) -> Instant | None:
    """The last instant that is trained on, if --hold-out-after sets one."""
    if not settings.split.hold_out_after:
        return None
    return parse_cutoff(settings.split.hold_out_after, settings.input.date_order, settings.needs_clock)


def chunks_in_process(
    rows: Iterable[tuple[pa.RecordBatch, str]], settings: Settings, shares: int = 1, guess: bool = False
) -> list[list[Chunk]]:
    """Group a log in this process, as `events_stage.chunks_of` does on Spark.

    `rows` are batches, each with its source. The groups are divided into `shares`, and the result has the
    chunks of each share. See `decide_calendar` for `guess`.
    """
    chunks_by_share: list[list[Chunk]] = [[] for _ in range(shares)]
    logs = [parse(batch, source, settings) for batch, source in rows]
    if not logs:
        return chunks_by_share
    chunks_by_share[0] += [log.tally_chunk for log in logs]

    date_codes = {code for log in logs for code in log.distinct_date_codes()}
    calendar = calendar_of(date_codes, settings.input, guess)
    all_events = grouping.concatenate([log.dated_events(calendar) for log in logs])
    for share, untrimmed in all_events.by_shard(shares):
        events, left_out = grouping.trim_long_groups(untrimmed, settings)
        if left_out is not None:
            chunks_by_share[share].append(left_out)
        chunks_by_share[share].append(grouping.to_chunk(events, settings, cutoff_of(settings)))
    return chunks_by_share
