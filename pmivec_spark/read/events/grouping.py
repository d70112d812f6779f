"""Events, one item each, gathered into sequences or baskets. Their order follows from their content alone."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import last_places, mixed, pack_pair, route
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk, Counted
from pmivec_spark.read.row_chunks import chunk_of
from pmivec_spark.text.token_rows import TokenRows


class Events(NamedTuple):
    """Each has the item `words[codes]`, a 64-bit hash of its group, and a time in two parts."""

    words: pa.Array
    codes: np.ndarray
    group: np.ndarray
    whole: np.ndarray
    part: np.ndarray  # billionths

    def take(self, chosen: np.ndarray) -> "Events":
        return Events(self.words, *(column[chosen] for column in self[1:]))

    def compact(self) -> "Events":
        """Without the words that none of them has."""
        used = pa.array(self.codes).dictionary_encode()
        return Events(self.words.take(used.dictionary), used.indices.to_numpy(), *self[2:])

    def sharded(self, shards: int) -> Iterator[tuple[int, "Events"]]:
        return (
            (shard, self.take(own).compact()) for shard, own in route(shard_of(self.group, shards), shards)
        )


def shard_of(groups: np.ndarray, shards: int) -> np.ndarray:
    return mixed(groups) % shards


def joined(parts: list[Events]) -> Events:
    encoded = pa.concat_arrays([part.words for part in parts]).dictionary_encode()
    ids = np.split(encoded.indices.to_numpy(), np.cumsum([len(part.words) for part in parts])[:-1])
    columns = zip(*((own[part.codes], *part[2:]) for own, part in zip(ids, parts, strict=True)), strict=True)
    return Events(encoded.dictionary, *map(np.concatenate, columns))


def in_order(events: Events) -> Events:
    """By group and time. Events of one time go by their ids, but only so that equal ones are neighbours."""
    keys = [key for key in (events.part, events.whole) if len(key) and key.min() != key.max()]
    groups = pa.array(events.group).dictionary_encode().indices.to_numpy().astype(np.int64)
    ranks = np.empty(len(events.words), np.int64)
    ranks[pc.sort_indices(events.words).to_numpy()] = np.arange(len(ranks))
    order = ranks[events.codes]
    for key in keys:  # each key's rank joins those before it in one number, which sorts faster than many
        order = _ranked(pack_pair(_ranked(key), order))
    return events.take(np.argsort(pack_pair(groups, order)))


def _ranked(keys: np.ndarray) -> np.ndarray:
    """Numbers under 2³¹, in the same order as the keys."""
    if int(keys.max()) - int(keys.min()) < 2**31:
        return keys.astype(np.int64) - keys.min()
    return np.unique(keys, return_inverse=True)[1]


def starts(events: Events, pause: float | None) -> np.ndarray:
    """The offsets of the groups of ordered events."""
    new = events.group[1:] != events.group[:-1]
    if pause:
        new |= (np.diff(events.whole) - int(pause)) * 1e9 + np.diff(events.part) > round(pause % 1 * 1e9)
    return np.flatnonzero(np.concatenate([[len(events.group) > 0], new, [True]]))


def as_rows(events: Events, pause: float | None) -> TokenRows:
    """A row for each group of ordered events, in which those of one time are tied."""
    offsets = starts(events, pause)
    tied = np.zeros(len(events.codes), bool)
    tied[1:] = (np.diff(events.whole) == 0) & (np.diff(events.part) == 0)
    tied[offsets[:-1]] = False
    return TokenRows(events.words, events.codes, offsets, tied)


def trimmed(events: Events, settings: Settings, keep_every_item: bool = False) -> tuple[Events, Chunk | None]:
    """Cut groups down to size, and count what that leaves out. Doing so to parts first changes nothing.

    With `keep_every_item`, a group also keeps its latest event of each item, however old that is.
    """
    sizes = pc.value_counts(pa.array(events.group))
    long = sizes.field("values").filter(pc.greater(sizes.field("counts"), settings.input.max_group))
    if not len(long):
        return events, None
    in_long = pc.is_in(pa.array(events.group), long).to_numpy(zero_copy_only=False)
    long_groups = in_order(events.take(in_long))
    rows = as_rows(long_groups, None)
    group_and_item = pack_pair(rows.row_of_token, rows.codes)
    counts = np.zeros(len(rows.words), np.int64)

    if settings.kind.is_unordered and not settings.input.gap:
        kept = np.zeros(len(rows.codes), bool)
        kept[np.unique(group_and_item, return_index=True)[1]] = True
        what = "repeated_items"
    else:
        kept = rows.later_tokens() < settings.input.max_group
        if keep_every_item:
            kept[last_places(group_and_item)] = True
        counts = np.bincount(rows.codes[~kept], minlength=len(rows.words)) * settings.resolution
        what = "surplus_events"

    rest, used = long_groups.take(kept), np.flatnonzero(counts)
    tally = Counter(dict.fromkeys(("tokens", what), len(rows.codes) - len(rest.codes)))
    left_out = Counted.empty(
        rows.words.take(used), counts[used], tally=tally, second_weight_kind=settings.kind.second_weight_kind
    )
    columns = zip(events.take(~in_long)[1:], rest[1:], strict=True)
    return Events(rows.words, *map(np.concatenate, columns)), left_out


def to_chunk(events: Events, settings: Settings, until: tuple[int, int] | None) -> Chunk:
    """Of whole groups. Events later than `until` are held out."""
    events = in_order(events)
    rows = as_rows(events, settings.input.pause)
    late = until and (events.whole > until[0]) | (events.whole == until[0]) & (events.part > until[1])
    return chunk_of(rows, None, settings, Counter(groups=len(rows.offsets) - 1), "The log", late=late)
