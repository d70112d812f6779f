"""Rows of an event log to events, without Spark."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import batch_of, strings
from pmivec_spark.config import Settings
from pmivec_spark.counting import labels
from pmivec_spark.counting.chunks import Chunk, Counted
from pmivec_spark.counting.vocabulary import word_hashes
from pmivec_spark.read import columns
from pmivec_spark.read.events import grouping, times
from pmivec_spark.read.events.grouping import Events
from pmivec_spark.read.input_checks import refuse_lists
from pmivec_spark.read.notices import is_notice, tally_of

HASH = "_pmivec_group"


class Log(NamedTuple):
    """Some rows of a log. `read` has their tally and labels, and no counts."""

    events: Events
    spelled: np.ndarray  # see `times.Times`
    read: Chunk
    groups: pa.RecordBatch | None  # if asked for: each group's columns, and its `HASH`

    def dates(self) -> set[int]:
        return set(pc.unique(pa.array(self.spelled)).to_pylist())

    def dated(self, days: dict[int, int]) -> Events:
        whole = times.applied(times.Times(self.events.whole, self.events.part, self.spelled), days).whole
        return self.events._replace(whole=whole)


def parse(rows: pa.RecordBatch, source: str, settings: Settings, with_groups: bool = False) -> Log:
    tally = tally_of(rows) + Counter(token_rows=len(rows))
    if is_notice(rows):
        rows = batch_of(dict.fromkeys(columns.event_roles(settings), strings([])))
    kept = np.ones(len(rows), bool)

    def require(present: np.ndarray, otherwise: str) -> None:
        tally[otherwise] += int((kept & ~present).sum())
        kept[~present] = False

    def encoded(role: str, otherwise: str) -> tuple[pa.Array, np.ndarray]:
        found = columns.as_ids(rows[role], source, role == "item").dictionary_encode(null_encoding="encode")
        words, codes = strings(found.dictionary).fill_null(""), found.indices.to_numpy()
        require(
            pc.not_equal(pc.utf8_trim_whitespace(words), "").to_numpy(zero_copy_only=False)[codes], otherwise
        )
        return words, codes

    (words, codes), group = encoded("item", "itemless_rows"), np.zeros(len(rows), np.uint64)
    refuse_lists(words, source)
    keys = [encoded(f"group{place}", "groupless_rows") for place in range(len(settings.input.group_columns))]
    for names, own in keys:
        group = group * np.uint64(0x9E3779B97F4A7C15) + word_hashes(names)[own]
    when = times.Times.of(np.zeros(len(rows), np.int64))
    if "order" in rows.schema.names:
        given, timed = times.read(
            rows["order"], f"The column {settings.input.order_by!r} of {source}", settings.needs_clock
        )
        require(timed, "untimed_rows")
        for column, values in zip(when, given, strict=True):
            column[timed] = values

    read = Counted.empty(tally=tally, second_weight_kind=settings.kind.second_weight_kind)
    if settings.input.label:
        read.labels = labels.counted(words, codes[kept], rows["label"].filter(pa.array(kept)))
    groups = None
    if with_groups:
        firsts = np.flatnonzero(kept)[np.unique(group[kept], return_index=True)[1]]
        named = zip(settings.input.group_columns, keys, strict=True)
        groups = batch_of({HASH: pa.array(group[firsts])} | {n: x.take(own[firsts]) for n, (x, own) in named})
    return Log(
        Events(words, codes, group, when.whole, when.part).take(kept), when.spelled[kept], read, groups
    )


def calendar(dates: Iterable[set[int]], settings: Settings, guess: bool = False) -> dict[int, int]:
    return times.calendar(
        set().union(*dates), settings.input.date_order, f"The column {settings.input.order_by!r}", guess
    )


def until(settings: Settings) -> tuple[int, int] | None:
    after = settings.split.hold_out_after
    return times.moment(after, settings.input.date_order, settings.needs_clock) if after else None


def chunks_here(
    rows: Iterable[tuple[pa.RecordBatch, str]], settings: Settings, shares: int = 1, guess: bool = False
) -> list[list[Chunk]]:
    """The log, grouped in this process, in `shares` of its groups. `guess` is for `times.calendar`."""
    logs, chunks = (
        [parse(batch, source, settings) for batch, source in rows],
        [list[Chunk]() for _ in range(shares)],
    )
    days = calendar((log.dates() for log in logs), settings, guess)
    chunks[0] += (log.read for log in logs)
    for share, whole in grouping.joined([log.dated(days) for log in logs]).sharded(shares) if logs else ():
        events, left_out = grouping.trimmed(whole, settings)
        chunks[share] += filter(None, (left_out, grouping.to_chunk(events, settings, until(settings))))
    return chunks
