"""Finding a group that dwarfs all the others, as the user 0 does where every guest is given that id.

Its events are those of many people, so its pairs mean nothing. It is left out, and named in a warning.

Counting every group takes a shuffle, which most logs can do without. Each batch names its few large groups,
and only if one of them has a large share of the whole log are the groups counted.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.read.ids import IdColumn

_MOST_GIANTS = 5
# A log with fewer events or groups than this does not show what an ordinary group is.
_LEAST_EVENTS = 30
_LEAST_OTHER_GROUPS = 5
# A batch names the groups that have this share of its events. So a sum over batches lacks at most this share.
_NAMED_SHARE = 0.01
_MOST_NAMED = 1000
_PLACEHOLDER_NUMBER = re.compile(r"[0-]+|-1|-?9{3,}")
_PLACEHOLDER_WORD = re.compile(r"(?i).*(guest|anonym|unknown).*|anon|default|none|null|n/?a|\?")


class _Bar(NamedTuple):
    """A giant has this many times the events of the largest ordinary group, and this share of all events."""

    times: int
    share: float


_BAR = _Bar(times=20, share=0.2)
# An id such as 0 or guest is suspect already, so it takes less.
_BAR_FOR_PLACEHOLDER = _Bar(times=5, share=0.02)


@dataclass
class LargeGroups:
    """The groups that are large in some batch, by their hashes, and their events in those batches."""

    names: dict[int, str] = field(default_factory=dict)
    sizes: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, hashes: np.ndarray, id_columns: list[IdColumn]) -> "LargeGroups":
        encoded = pa.array(hashes).dictionary_encode()
        group_of_row = encoded.indices.to_numpy()
        sizes = np.bincount(group_of_row)
        large = cls()
        for group in np.flatnonzero(sizes >= _NAMED_SHARE * len(hashes)).tolist():
            row = int(np.argmax(group_of_row == group))
            group_hash = int(hashes[row])
            large.names[group_hash] = ", ".join(ids[int(codes[row])].as_py() for ids, codes in id_columns)
            large.sizes[group_hash] = int(sizes[group])
        return large

    def add(self, other: "LargeGroups") -> None:
        self.names |= other.names
        self.sizes.update(other.sizes)
        if len(self.sizes) > 2 * _MOST_NAMED:
            self.sizes = Counter(dict(self.sizes.most_common(_MOST_NAMED)))
            self.names = {group_hash: self.names[group_hash] for group_hash in self.sizes}

    def may_have_giant(self, event_count: int) -> bool:
        for group_hash, size in self.sizes.items():
            most_events = size + _NAMED_SHARE * event_count
            if most_events >= max(_bar_for(self.names[group_hash]).share * event_count, _LEAST_EVENTS):
                return True
        return False


class GroupSizes(NamedTuple):
    """Each group's hash and its number of events."""

    hashes: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, hashes: np.ndarray) -> "GroupSizes":
        counted = pc.value_counts(pa.array(hashes))
        return cls(counted.field("values").to_numpy(), counted.field("counts").to_numpy())

    def take(self, groups: np.ndarray) -> "GroupSizes":
        return GroupSizes(self.hashes[groups], self.sizes[groups])


def largest_groups(parts: Iterable[GroupSizes]) -> GroupSizes:
    """Add the parts up, and keep as many of the largest groups as `find_giants` needs, the largest first."""
    parts = [GroupSizes(np.empty(0, np.uint64), np.empty(0, np.int64)), *parts]
    hashes, group_of_part = np.unique(np.concatenate([part.hashes for part in parts]), return_inverse=True)
    sizes = np.bincount(group_of_part, np.concatenate([part.sizes for part in parts])).astype(np.int64)
    largest_first = np.argsort(-sizes, kind="stable")
    return GroupSizes(hashes, sizes).take(largest_first[: _MOST_GIANTS + _LEAST_OTHER_GROUPS])


def find_giants(largest: GroupSizes, names: dict[int, str], event_count: int, columns: str) -> dict[int, str]:
    """The hash of each giant, with the warning that names it. `columns` is --group-by."""
    hashes = largest.hashes.tolist()
    sizes = largest.sizes.tolist()

    def is_giant(place: int, ordinary_size: int) -> bool:
        if hashes[place] not in names:
            return False
        bar = _bar_for(names[hashes[place]])
        return sizes[place] >= max(bar.times * ordinary_size, bar.share * event_count, _LEAST_EVENTS)

    for giant_count in range(len(sizes) - _LEAST_OTHER_GROUPS, 0, -1):
        ordinary_size = sizes[giant_count]
        if all(is_giant(place, ordinary_size) for place in range(giant_count)):
            return {
                hashes[place]: (
                    f"Left out the group {names[hashes[place]][:60]!r} of {columns}, which has "
                    f"{sizes[place]:,} of the {event_count:,} events, where the largest ordinary group has "
                    f"{ordinary_size:,}. It looks like many guests, or a robot. --keep-giant-groups keeps it."
                )
                for place in range(giant_count)
            }
    return {}


def _bar_for(name: str) -> _Bar:
    parts = [part.strip() for part in name.split(",")]
    # In a later column of --group-by, 0 is more likely the number of a user's first session.
    has_placeholder = _PLACEHOLDER_NUMBER.fullmatch(parts[0]) or any(map(_PLACEHOLDER_WORD.fullmatch, parts))
    return _BAR_FOR_PLACEHOLDER if has_placeholder else _BAR
