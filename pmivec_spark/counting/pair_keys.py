"""Pairs packed into 64-bit keys, which is how they are sorted and how they cross the network.

Sorting plain integers in place is several times faster than sorting columns by an index. So a key holds a
pair's ids and its weight. With 100,000 words, an id needs 17 bits:

    words    | 0 | b: 17 bits | a: 17 bits | weight: 29 bits             |
    items    | 0 | b: 17 bits | a: 17 bits | part: 1 | weight: 28 bits   |

Sorted keys are in the order of (b, a), and those of one pair adjoin.

A pair of items has two weights, and a key has room for one. So it may have two keys, one for each of its
`second_weights.WeightParts`, which the part's bit tells apart. No other module sees that bit.

A weight that is negative, or too large for its bits, is *heavy*, and any other is *light*. Heavy keys are
kept apart. They have no bits for weights, and carry an array of weights beside them.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import route, spans, strides, sum_by
from pmivec_spark.config import SecondWeight
from pmivec_spark.counting import second_weights
from pmivec_spark.counting.pairs import STRIDE, Pairs
from pmivec_spark.counting.second_weights import WeightParts

# Keys are few if the vocabulary has this many words for each of them.
_FEW_KEYS_RATIO = 16
# Runs of keys are long if they have this many keys on average.
_LONG_RUN = 4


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
        b = np.empty(len(self.keys), np.int32)
        for span in strides(len(self.keys), STRIDE):
            b[span] = self.keys[span] >> shift

        ends = run_ends(b)
        if _LONG_RUN * len(ends) > len(b):
            for shard, positions in route(_remainders(b, shards), shards):
                yield shard, self.take(positions)
            return
        # Sorted keys have long runs of one b, which are quicker to route whole.
        lengths = np.diff(ends, prepend=-1)
        starts = ends + 1 - lengths
        for shard, runs in route(_remainders(b[ends], shards), shards):
            yield shard, self.take(spans(starts[runs], lengths[runs]))

    def marginals(self) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the words that have pairs here, and the sum of each one's weights."""
        if self.layout.word_count > _FEW_KEYS_RATIO * len(self.keys):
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


def _remainders(numbers: np.ndarray, divisor: int) -> np.ndarray:
    """This is `numbers % divisor`, for which numpy's own operator is several times slower."""
    return numbers - numbers // divisor * divisor


def pack(pairs: Pairs, layout: KeyLayout) -> Iterator[Keys]:
    """The keys of the pairs. A layout without a kind of second weight leaves that weight out."""
    if not len(pairs.a):
        return
    if layout.second_weight_kind is None:
        yield from with_weights(_bare_keys(pairs.a, pairs.b, layout), pairs.weight, layout)
        return
    for parts in second_weights.split(pairs, layout.second_weight_kind):
        keys = _bare_keys(parts.a, parts.b, layout)
        keys <<= 1
        keys |= parts.is_second
        yield from with_weights(keys, parts.weight, layout)


def _bare_keys(a: np.ndarray, b: np.ndarray, layout: KeyLayout) -> np.ndarray:
    keys = b.astype(np.int64)
    keys <<= layout.id_bits
    keys |= a
    return keys


def with_weights(bare_keys: np.ndarray, weights: np.ndarray, layout: KeyLayout) -> list[Keys]:
    """The light keys and, if there are any, the heavy ones. This may overwrite `bare_keys`."""
    heavy = []
    if weights.min(initial=0) < 0 or int(weights.max(initial=0)) > low_bits(layout.weight_bits):
        weights = np.broadcast_to(weights, bare_keys.shape)
        is_light = (weights >> layout.weight_bits) == 0
        heavy.append(Keys(bare_keys, weights, layout).take(np.flatnonzero(~is_light)))
        bare_keys = bare_keys[is_light]
        weights = weights[is_light]
    bare_keys <<= layout.weight_bits
    bare_keys |= weights
    return [Keys(bare_keys, None, layout), *heavy]


def unpack(light: Keys, heavy: Keys) -> Pairs:
    """Sum sorted keys into pairs. Each pair comes once, in the order of (b, a)."""
    # This is room for the most pairs that there can be. Pages that stay unused cost nothing.
    size = len(light.keys) + len(heavy.keys)
    has_parts = light.layout.second_weight_kind is not None
    a = np.empty(size, np.int32)
    b = np.empty(size, np.int32)
    weight = np.empty(size, np.int64)
    second_weight = np.empty(size, np.int64) if has_parts else None

    filled = 0
    for pairs in _pairs_by_strides(light, heavy):
        room = slice(filled, filled + len(pairs.a))
        a[room] = pairs.a
        b[room] = pairs.b
        weight[room] = pairs.weight
        if second_weight is not None and pairs.second_weight is not None:
            second_weight[room] = pairs.second_weight
        filled = room.stop
    return Pairs(a, b, weight, second_weight).take(slice(filled))


def _pairs_by_strides(light: Keys, heavy: Keys) -> Iterator[Pairs]:
    """Merge and sum the keys a stride at a time, so that the work stays in the processor's cache."""
    for light_span, heavy_span in _strides_of_whole_pairs(light, heavy):
        bare_keys, weights = light.separated(light_span)
        heavy_keys, heavy_weights = heavy.separated(heavy_span)
        if not len(heavy_keys):
            yield _summed_pairs(bare_keys, weights, light.layout)
            continue

        places = np.searchsorted(bare_keys, heavy_keys)
        bare_keys = np.insert(bare_keys, places, heavy_keys)
        weights = np.insert(weights, places, heavy_weights)
        pairs = _summed_pairs(bare_keys, weights, light.layout)
        yield _without_zeros(pairs) if heavy_weights.min() <= 0 else pairs


def _strides_of_whole_pairs(light: Keys, heavy: Keys) -> Iterator[tuple[slice, slice]]:
    """Strides of the light and the heavy keys, cut at the same pairs, so that no pair is in two strides."""
    layout = light.layout
    every_stride = slice(None, None, STRIDE)
    first_keys = np.append(light.separated(every_stride)[0], heavy.keys[every_stride])
    cuts = np.unique(first_keys & ~low_bits(layout.part_bits))
    light_bounds = [*np.searchsorted(light.keys, cuts << layout.weight_bits), len(light.keys)]
    heavy_bounds = [*np.searchsorted(heavy.keys, cuts), len(heavy.keys)]
    for light_ends, heavy_ends in zip(pairwise(light_bounds), pairwise(heavy_bounds), strict=True):
        yield slice(*light_ends), slice(*heavy_ends)


def _without_zeros(pairs: Pairs) -> Pairs:
    """A lake takes deleted rows back with negative weights, which may leave nothing of a pair."""
    remains = pairs.weight != 0
    if pairs.second_weight is not None:
        remains |= pairs.second_weight != 0
    return pairs.take(remains)


def _summed_pairs(bare_keys: np.ndarray, weights: np.ndarray, layout: KeyLayout) -> Pairs:
    """The pairs of sorted keys, with all the keys of each pair added up."""
    pairs = _pair_for_each_key(bare_keys, weights, layout)
    ends = run_ends(bare_keys >> layout.part_bits)
    weight = run_sums(pairs.weight, ends)
    second_weight = None if pairs.second_weight is None else run_sums(pairs.second_weight, ends)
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
    running_totals = np.cumsum(weights).take(ends)
    sums = running_totals.copy()
    sums[1:] -= running_totals[:-1]
    return sums
