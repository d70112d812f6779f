"""Items' activity: how often people have each one again, and how lately anyone had it.

A table of activity has a row for each item, and tables add up whatever their order. Its columns are:

    word        the item
    events      the number of its events
    repeats     the number of those whose group had had the item before
    weight      the sum of the events' weights
    last_seen   the latest of their Unix times, or -inf if they have none
    level       log₂ Σ weight · 2^(time / HALVING_SECONDS) over the events, or -inf

The level holds an item's *recent count*, in which an event counts half as much for every `HALVING_SECONDS` of
its age. At any time `now`, that count is 2^(level − now / HALVING_SECONDS).
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import in_groups, route, strings
from pmivec_spark.counting.vocabulary import BUFFERED_WORDS
from pmivec_spark.counting.word_index import WordIndex, encode_words, quick_hashes
from pmivec_spark.storage.schemas import ACTIVITY

HALVING_SECONDS = 14 * 86_400
# "Now" is the time by which the items with this share of all events had been seen last. The very latest time
# could be a slip, such as the year 2099.
_SHARE_SEEN_BY_NOW = 0.9


def of_events(
    words: pa.Array,
    codes: np.ndarray,
    first_codes: np.ndarray,
    times: np.ndarray | None,
    weights: np.ndarray | None,
) -> pa.Table:
    """The activity of the events `words[codes]`. `first_codes` has each item of each group once."""
    size = len(words)
    events = np.bincount(codes, minlength=size)
    repeats = events - np.bincount(first_codes, minlength=size)
    last_seen = np.full(size, -np.inf)
    levels = np.full(size, -np.inf)
    if times is not None:
        np.maximum.at(last_seen, codes, times)
        event_levels = times / HALVING_SECONDS + (0 if weights is None else np.log2(weights))
        levels = _summed_levels(codes, event_levels, size)
    weight = np.bincount(codes, weights, size).astype(float)
    table = pa.table([words, events, repeats, weight, last_seen, levels], schema=ACTIVITY)
    return table.filter(pa.array(events > 0))


def _summed_levels(codes: np.ndarray, levels: np.ndarray, size: int) -> np.ndarray:
    """log₂ Σ 2^level for each code. Its highest level is taken out first, so that nothing overflows."""
    highest = np.full(size, np.finfo(float).min)
    np.maximum.at(highest, codes, levels)
    sums = np.bincount(codes, np.exp2(levels - highest[codes]), size)
    with np.errstate(divide="ignore"):
        return highest + np.log2(sums)


def merge(tables: Iterable[pa.Table]) -> pa.Table:
    """The sum of some tables, with each item once."""
    total = ACTIVITY.empty_table()
    for group in in_groups(tables, len, BUFFERED_WORDS):
        total = _sum_equal_items(pa.concat_tables([total, *group]))
    return total


def _sum_equal_items(table: pa.Table) -> pa.Table:
    words, codes = encode_words(strings(table["word"]))
    size = len(words)
    last_seen = np.full(size, -np.inf)
    np.maximum.at(last_seen, codes, table["last_seen"].to_numpy())
    sums = [np.bincount(codes, table[name].to_numpy(), size) for name in ("events", "repeats", "weight")]
    levels = _summed_levels(codes, table["level"].to_numpy(), size)
    return pa.table([words, *sums, last_seen, levels], ACTIVITY.names).cast(ACTIVITY)


def sharded(table: pa.Table, shards: int) -> Iterator[tuple[int, pa.Table]]:
    """Divide a table so that all the rows of one item meet in one shard."""
    shard_of_row = (quick_hashes(strings(table["word"])) % np.uint64(shards)).astype(np.int32)
    for shard, rows in route(shard_of_row, shards):
        yield shard, table.take(rows)


def add_to_vocabulary(vocabulary: pa.Table, tables: Iterable[pa.Table]) -> pa.Table:
    """The vocabulary with those of the columns in docs/formats.md for which the tables have something."""
    size = len(vocabulary)
    index = WordIndex.of(strings(vocabulary["word"]))
    sums = {name: np.zeros(size) for name in ("events", "repeats", "weight")}
    last_seen = np.full(size, -np.inf)
    levels = np.full(size, -np.inf)
    for table in tables:
        all_ids = index.ids_of(strings(table["word"]))
        known = table.filter(pa.array(all_ids >= 0))
        ids = all_ids[all_ids >= 0]
        for name, totals in sums.items():
            totals[ids] += known[name].to_numpy()
        last_seen[ids] = np.maximum(last_seen[ids], known["last_seen"].to_numpy())
        levels[ids] = np.logaddexp2(levels[ids], known["level"].to_numpy())

    events = sums["events"]
    columns = {}
    if sums["repeats"].any():
        columns["repeat_share"] = pa.array(sums["repeats"] / np.maximum(events, 1), pa.float32())
    if not np.array_equal(sums["weight"], events):
        columns["mean_weight"] = pa.array(
            np.where(events > 0, sums["weight"] / np.maximum(events, 1), 1), pa.float32()
        )
    # A column of positions or ids may have a few numbers that look like times.
    is_timed = np.isfinite(last_seen)
    if events[is_timed].sum() > events.sum() / 2:
        now = now_of(last_seen[is_timed], events[is_timed])
        most_levels = np.log2(np.maximum(sums["weight"], 1e-9))
        columns["recent_count"] = pa.array(
            np.exp2(np.minimum(levels - now / HALVING_SECONDS, most_levels)), pa.float32()
        )
        milliseconds = 1000 * np.where(is_timed, last_seen, 0).astype(np.int64)
        columns["last_seen"] = pa.array(milliseconds, pa.timestamp("ms", "UTC"), mask=~is_timed)

    for name, column in columns.items():
        vocabulary = vocabulary.append_column(name, column)
    return vocabulary


def now_of(last_seen: np.ndarray, events: np.ndarray) -> float:
    """The time at which recent counts are taken, from each item's last time and its number of events."""
    order = np.argsort(last_seen)
    events_so_far = np.cumsum(events[order])
    place = np.searchsorted(events_so_far, _SHARE_SEEN_BY_NOW * events_so_far[-1])
    return float(last_seen[order[place]])
