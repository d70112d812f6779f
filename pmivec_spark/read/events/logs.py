"""Turning the rows of an event log into events.

The rows come with their columns named by role: `item`, `group0`, `group1` and so on, and perhaps `order`,
`order1`, `weight` and `label`. A row that lacks its item, its group, its time or its weight is dropped and
counted. `log_rules.py` then does what needs the whole log.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import batch_of, strings, trues
from pmivec_spark.config import Settings
from pmivec_spark.counting import labels
from pmivec_spark.counting.chunks import Chunk, CountedPairs
from pmivec_spark.counting.word_index import quick_hashes
from pmivec_spark.read import columns
from pmivec_spark.read.events.giant_groups import LargeGroups
from pmivec_spark.read.events.grouping import Events
from pmivec_spark.read.events.timeline import parse_cutoff
from pmivec_spark.read.events.times import Instant, Times, read_times
from pmivec_spark.read.ids import IdColumn, IdReader
from pmivec_spark.read.input_checks import checked_weights, refuse_lists
from pmivec_spark.read.notices import is_notice, tally_of
from pmivec_spark.read.nulls import NULL_SPELLINGS

# The column of `Log.groups` that holds each group's hash.
GROUP_HASH = "_pmivec_group"
# A large odd multiplier makes the hash of several columns depend on which value is in which.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Log(NamedTuple):
    """One batch of a log's rows, parsed."""

    # Their times are the values of the first column of --order-by, which `LogRules` has yet to complete.
    events: Events
    # These are the date codes of that column, or None if there is no --order-by.
    date_codes: np.ndarray | None
    other_order_columns: list[Times]
    large_groups: LargeGroups
    # This chunk has the batch's tally and its items' labels, and no counts.
    tally_chunk: Chunk
    # If asked for, this has a row for each group: its `GROUP_HASH`, and its values of --group-by.
    groups: pa.RecordBatch | None

    @property
    def event_count(self) -> int:
        return len(self.events.codes)

    def order_columns(self) -> list[Times]:
        if self.date_codes is None:
            return []
        return [Times(self.events.seconds, self.events.nanos, self.date_codes), *self.other_order_columns]


def parse(rows: pa.RecordBatch, source: str, settings: Settings, with_groups: bool = False) -> Log:
    """Parse one batch. `with_groups` keeps the groups' names, which a table of recommendations needs."""
    roles = columns.event_roles(settings)
    tally = tally_of(rows) + Counter(token_rows=len(rows))
    if is_notice(rows):
        rows = batch_of({role: strings([]) for role in roles})
    is_usable = np.ones(len(rows), bool)

    def drop_rows_without(is_present: np.ndarray, reason: str) -> None:
        """A row is counted under the first thing that it lacks."""
        tally[reason] += int((is_usable & ~is_present).sum())
        is_usable[~is_present] = False

    def read_ids(role: str) -> IdColumn:
        is_item = role == "item"
        as_given = IdColumn.of(columns.as_ids(rows[role], source, whole=is_item))
        return IdReader(settings.input, f"the column {roles[role]!r}", source, tally, is_item).read(as_given)

    items = read_ids("item")
    refuse_lists(items.ids, source)
    drop_rows_without(items.is_present(), "itemless_rows")

    group_ids = [read_ids(role) for role in roles if role.startswith("group")]
    group_hashes = np.zeros(len(rows), np.uint64)
    for column in group_ids:
        drop_rows_without(column.is_present(), "groupless_rows")
        group_hashes = group_hashes * _HASH_MULTIPLIER + quick_hashes(column.ids)[column.codes]

    order_columns = []
    for role in (role for role in roles if role.startswith("order")):
        column_name = f"the column {roles[role]!r} of {source}"
        times, has_time = read_times(rows[role], column_name, settings.input.time_zone)
        order_columns.append(times)
        if settings.needs_times:
            drop_rows_without(has_time, "untimed_rows")

    weights = None
    if "weight" in rows.schema.names:
        weights = checked_weights(rows["weight"], source)
        drop_rows_without(weights > 0, "weightless_rows")

    tally_chunk = CountedPairs.empty(tally=tally)
    if settings.input.label:
        item_labels = _without_null_labels(rows["label"].filter(pa.array(is_usable)))
        tally_chunk.labels = labels.count_labels(items.ids, items.codes[is_usable], item_labels)

    first_times = order_columns[0] if order_columns else Times.zeros(len(rows))
    events = Events(items.ids, items.codes, group_hashes, first_times.seconds, first_times.nanos, weights)
    events = events.take(is_usable)
    group_ids = [IdColumn(ids, codes[is_usable]) for ids, codes in group_ids]
    return Log(
        events,
        date_codes=first_times.date_codes[is_usable] if order_columns else None,
        other_order_columns=[times.take(is_usable) for times in order_columns[1:]],
        large_groups=LargeGroups.of(events.group, group_ids),
        tally_chunk=tally_chunk,
        groups=_distinct_groups(settings.input.group_columns, group_ids, events.group)
        if with_groups
        else None,
    )


def _without_null_labels(item_labels: pa.Array) -> pa.Array:
    """A label such as NULL is none, however often an item has it."""
    item_labels = strings(item_labels)
    is_null = pc.is_in(item_labels, strings(list(NULL_SPELLINGS)))
    return pc.if_else(is_null, None, item_labels) if trues(is_null) else item_labels


def _distinct_groups(names: list[str], id_columns: list[IdColumn], hashes: np.ndarray) -> pa.RecordBatch:
    """Make `Log.groups` from the first event of each group."""
    first_rows = np.unique(hashes, return_index=True)[1]
    table = {GROUP_HASH: pa.array(hashes[first_rows])}
    for name, column in zip(names, id_columns, strict=True):
        table[name] = column.ids.take(column.codes[first_rows])
    return batch_of(table)


def cutoff_of(settings: Settings) -> Instant | None:
    """The last instant that is trained on, if --hold-out-after sets one."""
    if not settings.split.hold_out_after:
        return None
    return parse_cutoff(settings.split.hold_out_after, settings.input, settings.needs_clock)
