"""Running totals: counts that need no vocabulary, in shards that never exchange a pair.

A word's hash puts it in one of `grid` classes, and a pair's two classes name its shard. So a shard's
dictionary holds only two classes, and its pairs stay sorted while words come and go.

Whole numbers say exactly which pairs there are. With fading, a float beside each has its weight by age.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import in_groups, pack_pair, route, strings
from pmivec_spark.counting.chunks import Chunk, Counted
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.counting.vocabulary import WordCounts, word_hashes

_PAIRS_AT_ONCE = 3_000_000


@dataclass
class Sums:
    """`keys` are b << 32 | a, ascending. The others have a row of whole numbers, and perhaps one of faded."""

    words: pa.Array
    occurrences: list[np.ndarray]
    keys: np.ndarray
    weights: list[np.ndarray]

    @classmethod
    def empty(cls, fading: bool) -> "Sums":
        none = [np.empty(0, kind) for kind in (np.int64, np.float64)[: 1 + fading]]
        return cls(strings([]), none, none[0], none)

    def pairs(self) -> Pairs:
        return Pairs(self.keys.astype(np.int32), (self.keys >> 32).astype(np.int32), self.weights[0])

    def aged(self, decay: float) -> "Sums":
        occurrences, weights = (
            [own[0], *(f * decay for f in own[1:])] for own in (self.occurrences, self.weights)
        )
        return replace(self, occurrences=occurrences, weights=weights)


@dataclass
class Change:
    """A chunk that is added `factors[0]` times, and to the faded sums `factors[1]` times."""

    chunk: Counted
    factors: tuple[float, ...]

    def sums(self) -> Sums:
        """But with the keys in any order."""
        a, b, weight = self.chunk.counts
        occurrences, weights = ([own * f for f in self.factors] for own in (self.chunk.occurrences, weight))
        return Sums(self.chunk.words, occurrences, pack_pair(b, a), weights)


def sharded(chunk: Counted, grid: int) -> Iterator[tuple[int, Counted]]:
    """A part has only its own words, in their order. A word's count goes to its class's own shard."""
    hashes, (a, b, weight) = word_hashes(chunk.words), chunk.counts
    classes = (hashes % np.uint64(grid)).astype(np.int32)
    first, second, turned = classes.take(a), classes.take(b), hashes.take(a) > hashes.take(b)
    own_pairs = dict(route(np.where(turned, second * grid + first, first * grid + second), grid * grid))
    members, none = dict(route(classes, grid)), np.empty(0, np.int64)
    used, place = np.zeros(len(hashes), bool), np.empty(len(hashes), np.int32)
    for shard in {*own_pairs, *(own * (grid + 1) for own in members)}:
        at, two = own_pairs.get(shard, none), set(divmod(shard, grid))
        left, right, ids = a.take(at), b.take(at), np.concatenate([members[own] for own in two])
        used[ids] = (chunk.occurrences[ids] != 0) & (len(two) == 1)
        used[left] = used[right] = True
        ids = np.sort(ids[used[ids]])
        place[ids] = np.arange(len(ids))
        pairs, occurrences = (
            Pairs(place.take(left), place.take(right), weight.take(at)),
            chunk.occurrences[ids],
        )
        yield shard, Counted(chunk.words.take(ids), occurrences * (len(two) == 1), pairs)


def sharded_labels(labels: Chunk, sign: int, grid: int) -> Iterator[tuple[int, WordCounts]]:
    return WordCounts(labels.words, labels.occurrences * sign).sharded(grid * grid)


def by_shard(receive: Callable[[int, Any], Iterator[Any]], _: int, sent: Iterator[Any]) -> Iterator[Any]:
    parts = defaultdict(list)
    for shard, part in sent:
        parts[shard].append(part)
    for shard in sorted(parts):
        yield from receive(shard, parts.pop(shard))


def net(changes: Iterable[Change], fading: bool, second_weight_kind: str | None) -> Sums:
    """Their sum, in memory that grows with the distinct pairs."""
    total = Sums.empty(fading)
    for group in in_groups(changes, lambda change: change.chunk.size, _PAIRS_AT_ONCE):
        total = added(total, [change.sums() for change in group], second_weight_kind)
    return total


def added(base: Sums, parts: list[Sums], second_weight_kind: str | None) -> Sums:
    """The base's words keep their places, so only the parts are sorted."""
    encoded = pa.concat_arrays([base.words, *(part.words for part in parts)]).dictionary_encode()
    words, codes = encoded.dictionary, encoded.indices.to_numpy()[len(base.words) :]
    occurrences = [np.pad(own, (0, len(words) - len(own))) for own in base.occurrences]
    for kind, own in enumerate(occurrences):
        np.add.at(own, codes, np.concatenate([part.occurrences[kind] for part in parts]))
    ids = np.split(codes, np.cumsum([len(part.words) for part in parts])[:-1])
    keys = np.concatenate(
        [_keys(part, own, second_weight_kind) for part, own in zip(parts, ids, strict=True)]
    )
    if not len(keys):
        return Sums(words, occurrences, base.keys, base.weights)
    keys = keys.take(order := np.argsort(keys))
    keys = keys.take(starts := np.flatnonzero(np.diff(keys, prepend=-1)))
    place = np.searchsorted(base.keys, keys)
    new = base.keys.take(place, mode="clip") != keys if len(base.keys) else np.ones(len(keys), bool)
    place += np.cumsum(new) - new
    old = np.ones(len(base.keys) + int(new.sum()), bool)
    old[place[new]] = False

    def widened(values: np.ndarray) -> np.ndarray:
        wide = np.zeros(len(old), values.dtype)
        wide[old] = values
        return wide

    merged = Sums(words, occurrences, widened(base.keys), list(map(widened, base.weights)))
    merged.keys[place] = keys
    for kind, own in enumerate(merged.weights):
        own[place] += np.add.reduceat(
            np.concatenate([part.weights[kind] for part in parts]).take(order), starts
        )
    return merged


def _keys(part: Sums, ids: np.ndarray, second_weight_kind: str | None) -> np.ndarray:
    [(a, b, _)] = Counted(
        part.words, part.occurrences[0], part.pairs(), second_weight_kind=second_weight_kind
    ).pairs(ids)
    return pack_pair(b, a)


def without_zeros(sums: Sums) -> tuple[Sums, float]:
    """Less the pairs and words that no batch has; and the largest faded weight that went with them."""
    alive, used, residue = sums.weights[0] != 0, sums.occurrences[0] != 0, 0.0
    if len(sums.weights) > 1:
        residue = float(np.abs(sums.weights[1][~alive]).max(initial=0))
        sums = replace(sums, occurrences=[sums.occurrences[0], sums.occurrences[1] * used])
    if not alive.all():
        sums = replace(sums, keys=sums.keys[alive], weights=[own[alive] for own in sums.weights])
    a, b, _ = sums.pairs()
    used[a] = used[b] = True
    if used.all():
        return sums, residue
    ids = np.cumsum(used) - 1
    occurrences = [own[used] for own in sums.occurrences]
    words = sums.words.filter(pa.array(used))
    return Sums(words, occurrences, pack_pair(ids.take(b), ids.take(a)), sums.weights), residue
