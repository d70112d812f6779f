"""Events, one item each, gathered into sequences or baskets. Their order follows from their content alone."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...config import Settings
from ..arrays import mixed, route
from ..counting.chunks import Chunk, Counted
from .rows import chunk_of
from .tokenizers import Split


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
    """By group and time. Events of one instant go by their items' ids."""
    keys = [key for key in (events.part, events.whole) if len(key) and key.min() != key.max()]
    groups = pa.array(events.group).dictionary_encode().indices.to_numpy().astype(np.int64)
    ranks = np.empty(len(events.words), np.int64)
    ranks[pc.sort_indices(events.words).to_numpy()] = np.arange(len(ranks))
    order = ranks[events.codes]
    for key in keys:  # each key's rank joins those before it in one number, which sorts faster than many
        order = _ranked(_ranked(key) << 32 | order)
    return events.take(np.argsort(groups << 32 | order))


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


def trimmed(events: Events, settings: Settings) -> tuple[Events, Chunk | None]:
    """Cut groups down to size, and count what that leaves out. Doing so to parts first changes nothing."""
    sizes = pc.value_counts(pa.array(events.group))
    long = sizes.field("values").filter(pc.greater(sizes.field("counts"), settings.max_group))
    if not len(long):
        return events, None
    in_long = pc.is_in(pa.array(events.group), long).to_numpy(zero_copy_only=False)
    own = in_order(events.take(in_long))
    offsets, counts = starts(own, None), np.zeros(len(own.words), np.int64)
    if settings.baskets and not settings.gap:
        keys = np.repeat(offsets[:-1], np.diff(offsets)) << 32 | own.codes
        kept = np.unique(keys, return_index=True)[1]
        what = "repeated_items"
    else:
        kept = np.repeat(offsets[1:], np.diff(offsets)) - np.arange(len(own.codes)) <= settings.max_group
        counts = np.bincount(own.codes[~kept], minlength=len(own.words)) * settings.resolution
        what = "surplus_events"
    rest, used = own.take(kept), np.flatnonzero(counts)
    tally = Counter(dict.fromkeys(("tokens", what), len(own.codes) - len(rest.codes)))
    left_out = Counted.empty(own.words.take(used), counts[used], tally=tally, detail=settings.detail)
    return Events(
        own.words, *map(np.concatenate, zip(events.take(~in_long)[1:], rest[1:], strict=True))
    ), left_out


def to_chunk(events: Events, settings: Settings, until: tuple[int, int] | None) -> Chunk:
    """Of whole groups. Events later than `until` are held out."""
    events = in_order(events)
    split = Split(events.words, events.codes, starts(events, settings.pause))
    late = until and (events.whole > until[0]) | (events.whole == until[0]) & (events.part > until[1])
    return chunk_of(split, None, settings, Counter(groups=len(split.offsets) - 1), "The log", late=late)
