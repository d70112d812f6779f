"""Pairs packed into 64-bit keys, which is how they are sorted and how they cross the network.

Sorting plain integers in place is several times faster than sorting columns by an index. So a key holds a
pair's ids and its weight. With 100,000 words, an id needs 17 bits:

    words    | 0 | b: 17 bits | a: 17 bits | weight: 29 bits             |
    items    | 0 | b: 17 bits | a: 17 bits | part: 1 | weight: 28 bits   |

Sorted keys are in the order of (b, a), and those of one pair adjoin.

A pair of items has two weights, and a key has room for one. So it may have two keys, one for each of its
`second_weights.WeightParts`, which the part's bit tells apart. No other module sees that bit.

A weight that is negative, or too large for its bits, is *heavy*. Keys with a heavy weight among them have
no bits for weights, and carry an array of weights beside them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import route, strides, sum_by
from pmivec_spark.config import SecondWeight
from pmivec_spark.counting import second_weights
from pmivec_spark.counting.pairs import STRIDE, Pairs
from pmivec_spark.counting.second_weights import WeightParts


def low_bits(count: int) -> int:
    """A mask of the lowest `count` bits."""
    return (1 << count) - 1


class KeyLayout(NamedTuple):
    """How the bits of a key are divided, which follows from the vocabulary's size and the kind of pairs."""

    word_count: int
    second_weight_kind: SecondWeight | None = None

    @property
    def id_bits(self) -> int:
        return max(self.word_count - 1, 1).bit_length()

    @property
    def part_bits(self) -> int:
        return 0 if self.second_weight_kind is None else 1

    @property
    def bits_below_b(self) -> int:
        """The bits of a and of the part, which lie between b and the weight."""
        return self.id_bits + self.part_bits

    @property
    def weight_bits(self) -> int:
        return 63 - self.id_bits - self.bits_below_b


class Keys(NamedTuple):
    """Packed pairs. `weights` is None if the weights are inside the keys."""

    keys: np.ndarray
    weights: np.ndarray | None
    layout: KeyLayout

    def take(self, positions: np.ndarray) -> "Keys":
        weights = None if self.weights is None else self.weights[positions]
        return Keys(self.keys.take(positions), weights, self.layout)

    def separated(self, span: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """The keys without any bits for weights, which are called *bare*, and the weights."""
        keys = self.keys[span]
        if self.weights is not None:
            return keys, self.weights[span]
        weight_bits = self.layout.weight_bits
        return keys >> weight_bits, keys & low_bits(weight_bits)

    def sharded(self, shards: int) -> Iterator[tuple[int, "Keys"]]:
        """A pair goes to the shard of b, its rarer word, so that no frequent word overloads a shard."""
        shift = self.layout.bits_below_b
        if self.weights is None:
            shift += self.layout.weight_bits
        shard_of = np.empty(len(self.keys), np.int32)
        for span in strides(len(self.keys), STRIDE):
            b = (self.keys[span] >> shift).astype(np.int32)
            # This is b % shards, for which numpy's own operator is several times slower.
            shard_of[span] = b - b // shards * shards
        for shard, positions in route(shard_of, shards):
            yield shard, self.take(positions)

    def marginals(self) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the words that have pairs here, and the sum of each one's weights."""
        if self.layout.word_count > len(self.keys):
            # A few keys must not cost as much time as the whole vocabulary.
            pairs = _pair_for_each_key(*self.separated(), self.layout)
            ids, places = np.unique(np.append(pairs.a, pairs.b), return_inverse=True)
            return ids.astype(np.int32), sum_by(places, np.tile(pairs.weight, 2), len(ids))

        totals = np.zeros(self.layout.word_count, np.int64)
        for span in strides(len(self.keys), STRIDE):
            pairs = _pair_for_each_key(*self.separated(span), self.layout)
            np.add.at(totals, pairs.a, pairs.weight)
            np.add.at(totals, pairs.b, pairs.weight)
        ids = np.flatnonzero(totals).astype(np.int32)
        return ids, totals[ids]


def pack(pairs: Pairs, layout: KeyLayout) -> Iterator[Keys]:
    """The keys of the pairs. A layout without a kind of second weight leaves that weight out."""
    if not len(pairs.a):
        return
    if layout.second_weight_kind is None:
        yield with_weights(_bare_keys(pairs.a, pairs.b, layout), pairs.weight, layout)
        return
    for parts in second_weights.split(pairs, layout.second_weight_kind):
        keys = _bare_keys(parts.a, parts.b, layout)
        keys <<= 1
        keys |= parts.is_second
        yield with_weights(keys, parts.weight, layout)


def _bare_keys(a: np.ndarray, b: np.ndarray, layout: KeyLayout) -> np.ndarray:
    keys = b.astype(np.int64)
    keys <<= layout.id_bits
    keys |= a
    return keys


def with_weights(bare_keys: np.ndarray, weights: np.ndarray, layout: KeyLayout) -> Keys:
    """Move the weights into the keys, in place, unless any of them is heavy."""
    if weights.min(initial=0) < 0 or int(weights.max(initial=0)) > low_bits(layout.weight_bits):
        return Keys(bare_keys, np.broadcast_to(weights, bare_keys.shape), layout)
    bare_keys <<= layout.weight_bits
    bare_keys |= weights
    return Keys(bare_keys, None, layout)


def unpack(keys: Keys) -> Pairs:
    """The pairs of keys that are sorted and distinct. Each pair comes once, in the order of (b, a)."""
    size = len(keys.keys)
    has_parts = keys.layout.second_weight_kind is not None
    a = np.empty(size, np.int32)
    b = np.empty(size, np.int32)
    weight = np.empty(size, np.int64)
    second_weight = np.empty(size, np.int64) if has_parts else None

    filled = 0
    for span in _strides_of_whole_pairs(keys):
        pairs = _summed_pairs(*keys.separated(span), keys.layout)
        room = slice(filled, filled + len(pairs.a))
        a[room] = pairs.a
        b[room] = pairs.b
        weight[room] = pairs.weight
        if second_weight is not None and pairs.second_weight is not None:
            second_weight[room] = pairs.second_weight
        filled = room.stop
    return Pairs(a, b, weight, second_weight).take(slice(filled))


def _strides_of_whole_pairs(keys: Keys) -> Iterator[slice]:
    """Strides of sorted keys, each longer by one where it would end between the two parts of a pair."""
    start = 0
    while start < len(keys.keys):
        stop = start + STRIDE
        if stop < len(keys.keys):
            bare_keys, _ = keys.separated(slice(stop - 1, stop + 1))
            last_pair, next_pair = bare_keys >> keys.layout.part_bits
            if last_pair == next_pair:
                stop += 1
        yield slice(start, stop)
        start = stop


def _summed_pairs(bare_keys: np.ndarray, weights: np.ndarray, layout: KeyLayout) -> Pairs:
    """The pairs of sorted, distinct keys, with the two parts of each pair put together."""
    pairs = _pair_for_each_key(bare_keys, weights, layout)
    if pairs.second_weight is None:
        return pairs
    ends = run_ends(bare_keys >> layout.part_bits)
    weight = run_sums(pairs.weight, ends)
    second_weight = run_sums(pairs.second_weight, ends)
    return Pairs(pairs.a.take(ends), pairs.b.take(ends), weight, second_weight)


def _pair_for_each_key(bare_keys: np.ndarray, weights: np.ndarray, layout: KeyLayout) -> Pairs:
    b = bare_keys >> layout.bits_below_b
    below_b = bare_keys & low_bits(layout.bits_below_b)
    if layout.second_weight_kind is None:
        return Pairs(below_b, b, weights)
    is_second = (below_b & 1).astype(bool)
    parts = WeightParts(below_b >> 1, b, is_second, weights)
    return second_weights.unsplit(parts, layout.second_weight_kind)


def run_ends(sorted_keys: np.ndarray) -> np.ndarray:
    """The position of the last key in each run of equal ones."""
    is_last = np.ones(len(sorted_keys), bool)
    np.not_equal(sorted_keys[1:], sorted_keys[:-1], out=is_last[:-1])
    return np.flatnonzero(is_last)


def run_sums(weights: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The sum of the weights in each run, given the `run_ends`."""
    return np.diff(np.cumsum(weights).take(ends), prepend=0)
