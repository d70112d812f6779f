"""Exact pair counting: pack two ids and a weight into 64 bits, sort, and sum the runs.

The counts of items keep a *detail* beside each weight. Until they are `folded`, (a, b) and (b, a) are
counted apart to carry it:

    "forward"    (a, b) is a before b, whichever id is lower.
    "undamped"   the lower id first is the pair's weight, and the higher first its weight before damping.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import mixed, pack_pair, route, strides, sum_by

# More would combine little better, and sort more slowly.
BUFFERED_PAIRS = 12_000_000
STRIDE = 1 << 15  # pairs worked on at once, so that the temporaries stay in cache


class Pairs(NamedTuple):
    """Word ids a < b, and the integer weight of each pair."""

    a: np.ndarray
    b: np.ndarray
    weight: np.ndarray

    def take(self, chosen: np.ndarray | slice) -> "Pairs":
        """The pairs that a mask, a slice or an array of positions chooses."""
        return Pairs(self.a[chosen], self.b[chosen], self.weight[chosen])

    def marginals(self, words: int) -> np.ndarray:
        return sum_by(self.a, self.weight, words) + sum_by(self.b, self.weight, words)


def ordered(left: np.ndarray, right: np.ndarray, weight: np.ndarray, kept: np.ndarray | bool = True) -> Pairs:
    """Pairs with the lower id first, less those of a word with itself or with no id (-1).

    A `weight` of one element stands for every pair.
    """
    a, b = np.minimum(left, right), np.maximum(left, right)
    kept = (a >= 0) & (a != b) & kept
    return Pairs(a[kept], b[kept], weight[kept] if len(weight) == len(kept) else weight)


def directed(
    left: np.ndarray, right: np.ndarray, weight: np.ndarray, kept: np.ndarray | bool = True
) -> Pairs:
    """As `ordered`, but each pair stays the way round that it is."""
    kept = ((left | right) >= 0) & (left != right) & kept
    return Pairs(left[kept], right[kept], weight[kept] if len(weight) == len(kept) else weight)


class Detailed(NamedTuple):
    """Pairs, and the part of each weight that had a before b; or for baskets, the undamped weight."""

    a: np.ndarray
    b: np.ndarray
    weight: np.ndarray
    second_weight: np.ndarray

    def plain(self) -> Pairs:
        return Pairs(*self[:3])


def folded(merged: Pairs, second_weight_kind: str) -> Detailed:
    """From the result of `merge`, and in its order."""
    back = merged.a > merged.b
    keys = pack_pair(np.maximum(merged.a, merged.b), np.minimum(merged.a, merged.b))
    order = np.argsort(keys)
    keys, back, weight = keys.take(order), back.take(order), merged.weight.take(order)
    del order
    onward, (keys, total) = _summed_runs(keys, weight * ~back)[1], _summed_runs(keys, weight)
    weights = (total, onward) if second_weight_kind == "forward" else (onward, total - onward)
    return Detailed(keys.astype(np.int32), (keys >> 32).astype(np.int32), *weights)


class Keys(NamedTuple):
    """Pairs as they are sorted and sent: 64 bits each, with b, then a, then the weight.

    Where a weight is negative or needs more than the spare bits, the `weights` stand apart.
    """

    keys: np.ndarray
    weights: np.ndarray | None
    id_bits: int

    @classmethod
    def of(cls, pairs: Pairs, words: int) -> "Keys":
        id_bits = max(words - 1, 1).bit_length()
        keys = pairs.b.astype(np.int64)
        keys <<= id_bits
        keys |= pairs.a
        return cls(keys, np.broadcast_to(pairs.weight, keys.shape), id_bits).packed(pairs.weight)

    @property
    def spare_bits(self) -> int:
        return 63 - 2 * self.id_bits

    def packed(self, weights: np.ndarray) -> "Keys":
        """With the weights moved into the keys, in place, if they fit."""
        keys = self.keys
        if weights.min(initial=0) < 0 or int(weights.max(initial=0)) >> self.spare_bits:
            return self
        keys <<= self.spare_bits
        keys |= weights
        return Keys(keys, None, self.id_bits)

    def apart(self, span: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        keys = self.keys[span]
        if self.weights is not None:
            return keys, self.weights[span]
        return keys >> self.spare_bits, keys & ((1 << self.spare_bits) - 1)

    def pairs(self) -> Pairs:
        pairs = Pairs(*(np.empty(len(self.keys), kind) for kind in (np.int32, np.int32, np.int64)))
        for span in strides(len(self.keys), STRIDE):
            keys, pairs.weight[span] = self.apart(span)
            pairs.a[span], pairs.b[span] = keys & ((1 << self.id_bits) - 1), keys >> self.id_bits
        return pairs

    def sharded(self, shards: int, both_ways: bool = False) -> Iterator[tuple[int, "Keys"]]:
        """A pair goes by its rarer word, so that no frequent word overloads a shard."""
        shift, shard_of = (
            self.id_bits + self.spare_bits * (self.weights is None),
            np.empty(len(self.keys), "i"),
        )
        for span in strides(len(self.keys), STRIDE):
            rarer = (self.keys[span] >> shift).astype(np.int32)
            if both_ways:
                first = self.keys[span] >> shift - self.id_bits & (1 << self.id_bits) - 1
                rarer = np.maximum(rarer, first.astype(np.int32))
            shard_of[span] = rarer - rarer // shards * shards  # numpy's % is several times slower
        for shard, own in route(shard_of, shards):
            yield (
                shard,
                Keys(self.keys.take(own), None if self.weights is None else self.weights[own], self.id_bits),
            )

    def ascending(self) -> "Keys":
        """Only the pairs with the lower id first."""
        keys = self.apart()[0]
        kept = keys & (1 << self.id_bits) - 1 < keys >> self.id_bits
        return Keys(self.keys[kept], None if self.weights is None else self.weights[kept], self.id_bits)

    def marginals(self, words: int) -> tuple[np.ndarray, np.ndarray]:
        """The words that have pairs here, and the sums of their weights, in time that follows the pairs."""
        if words > len(self.keys):
            a, b, weight = self.pairs()
            found, places = np.unique(np.append(a, b), return_inverse=True)
            return found, sum_by(places, np.tile(weight, 2), len(found))
        totals = np.zeros(words, np.int64)
        for keys, weights in map(self.apart, strides(len(self.keys), STRIDE)):
            np.add.at(totals, keys & ((1 << self.id_bits) - 1), weights)
            np.add.at(totals, keys >> self.id_bits, weights)
        return (found := np.flatnonzero(totals).astype(np.int32)), totals[found]


def _summed_runs(keys: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ends = np.flatnonzero(np.append(keys[1:] != keys[:-1], True)[: len(keys)])
    return keys.take(ends), np.diff(np.cumsum(weights).take(ends), prepend=0)


class _Buffer:
    """Keys are sorted and summed in place, so its memory is touched once and then used again."""

    def __init__(self, words: int) -> None:
        self.none = Keys.of(Pairs(*np.empty((3, 0), np.int64)), words)
        self.room, self.filled = np.empty(0, np.int64), 0
        self.heavy: list[tuple[np.ndarray, np.ndarray]] = []
        self.size = 0

    def add(self, part: Keys) -> None:
        self.size += len(part.keys)
        if part.weights is not None:
            self.heavy.append(part.apart())
            return
        if (end := self.filled + len(part.keys)) > len(self.room):  # pages that stay unused cost nothing
            earlier, self.room = self.room, np.empty(max(2 * end, 2 * BUFFERED_PAIRS), np.int64)
            self.room[: self.filled] = earlier[: self.filled]
        self.room[self.filled : end], self.filled = part.keys, end

    def drain(self) -> Keys:
        """Every pair once, in order. The result is overwritten by the next `add`."""
        waiting, heavy = self.none._replace(keys=self.room[: self.filled]), self.heavy
        self.filled, self.heavy, self.size = 0, [], 0
        waiting.keys.sort()
        top = kept = 0
        while top < len(waiting.keys):
            last = int(waiting.keys[min(top + STRIDE, len(waiting.keys)) - 1]) | (1 << waiting.spare_bits) - 1
            end = top + int(np.searchsorted(waiting.keys[top:], last, "right"))
            keys, weights = _summed_runs(*waiting.apart(slice(top, end)))
            summed, top = waiting._replace(keys=keys, weights=weights).packed(weights), end
            if summed.weights is None:
                self.room[kept : kept + len(keys)], kept = summed.keys, kept + len(keys)
            else:
                heavy.append(summed.apart())
        light = waiting._replace(keys=self.room[:kept])
        if not heavy:
            return light
        keys, weights = map(np.concatenate, zip(light.apart(), *heavy, strict=True))
        order = np.argsort(keys, kind="stable")
        keys, weights = _summed_runs(keys[order], weights[order])
        counting = weights != 0  # a lake takes deleted rows back with negative weights
        return light._replace(keys=keys[counting], weights=weights[counting])


def combine(parts: Iterable[Pairs], words: int) -> Iterator[Keys]:
    """Sum equal pairs a bufferful at a time. Results may share pairs, and each overwrites the one before."""
    buffer = _Buffer(words)
    for part in parts:
        buffer.add(Keys.of(part, words))
        if buffer.size >= BUFFERED_PAIRS:
            yield buffer.drain()
    if buffer.size:
        yield buffer.drain()


def merge(parts: Iterable[Keys], words: int) -> Pairs:
    """Every pair once, in the order of (b, a), in memory that grows with the distinct pairs."""
    buffer, limit = _Buffer(words), BUFFERED_PAIRS
    for part in parts:
        if buffer.size >= limit:
            buffer.add(buffer.drain())
            limit = max(limit, 2 * buffer.size)
        buffer.add(part)
    return buffer.drain().pairs()


def keys_of_distinct(parts: Iterable[Pairs], words: int) -> Iterator[Keys]:
    """In place of `combine`, where no pair comes twice. Only heavy pairs keep their weights apart."""
    for pairs in parts:
        keys = Keys.of(pairs, words)
        heavy = None if keys.weights is None else keys.weights >> keys.spare_bits != 0
        if heavy is None or heavy.all():
            yield keys
        else:
            yield from (Keys.of(Pairs(*(c[own] for c in pairs)), words) for own in (heavy, ~heavy))


def merge_distinct(parts: Iterable[Keys], words: int) -> Pairs:
    """As `merge`, with nothing to sum."""
    found, none = list(parts), Keys.of(Pairs(*np.empty((3, 0), np.int64)), words)
    light = none._replace(keys=np.concatenate([none.keys, *(p.keys for p in found if p.weights is None)]))
    light.keys.sort()
    if not (heavy := [part.apart() for part in found if part.weights is not None]):
        return light.pairs()
    keys, weights = map(np.concatenate, zip(*heavy, strict=True))
    del found, heavy
    keys = keys.take(order := np.argsort(keys))
    pairs = none._replace(keys=keys, weights=weights.take(order)).pairs()
    if not len(light.keys):
        return pairs
    places = np.searchsorted(light.keys, keys << light.spare_bits)
    return Pairs(*(np.insert(own, places, more) for own, more in zip(light.pairs(), pairs, strict=True)))


def sqrt_expected_of(marginals: np.ndarray) -> np.ndarray:
    """r_i / √N."""
    return marginals / np.sqrt(marginals.sum(dtype=float))


def counted_pmi(pairs: Pairs, sqrt_expected: np.ndarray) -> np.ndarray:
    """log(c / E), where E is the product of the two words' `sqrt_expected_of`. The unit of the weights cancels."""
    pmi = np.empty(len(pairs.a), np.float32)
    for span in strides(len(pmi), STRIDE):
        pmi[span] = np.log(
            pairs.weight[span] / (sqrt_expected.take(pairs.a[span]) * sqrt_expected.take(pairs.b[span]))
        )
    return pmi


def fingerprint(ids: np.ndarray, weights: np.ndarray) -> int:
    """Modulo 2⁶⁴, that of a table's a and b add up to that of its words' marginals."""
    return int((mixed(ids + 1).view(np.uint64) * weights.view(np.uint64)).sum())
