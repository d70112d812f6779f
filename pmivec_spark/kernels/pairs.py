"""Exact pair counting: pack two ids and a weight into 64 bits, sort, and sum the runs."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .arrays import route, sum_by

# Sorting this many pairs at once takes about 400 MB. More would combine little better.
BUFFERED_PAIRS = 12_000_000


class Pairs(NamedTuple):
    """Word ids a < b, and the integer weight of each pair."""

    a: np.ndarray
    b: np.ndarray
    weight: np.ndarray

    def take(self, positions: np.ndarray) -> "Pairs":
        return Pairs(self.a[positions], self.b[positions], self.weight[positions])

    def marginals(self, words: int) -> np.ndarray:
        return sum_by(self.a, self.weight, words) + sum_by(self.b, self.weight, words)

    def sharded(self, shards: int) -> Iterator[tuple[int, "Pairs"]]:
        """A pair goes by its rarer word, so that no frequent word overloads a shard."""
        return ((shard, self.take(positions)) for shard, positions in route(self.b % shards, shards))


def ordered(left: np.ndarray, right: np.ndarray, weight: np.ndarray, kept: np.ndarray | bool = True) -> Pairs:
    """Pairs with the lower id first, less those of a word with itself or with no id (-1).

    A `weight` of one element stands for every pair.
    """
    a, b = np.minimum(left, right), np.maximum(left, right)
    kept = (a >= 0) & (a != b) & kept
    return Pairs(a[kept], b[kept], weight[kept] if len(weight) == len(kept) else weight)


class _Buffer:
    def __init__(self, words: int) -> None:
        self.id_bits = max(words - 1, 1).bit_length()
        self.weight_bits = 63 - 2 * self.id_bits
        self.packed: list[np.ndarray] = [np.empty(0, np.int64)]
        self.heavy: list[tuple[np.ndarray, np.ndarray]] = []  # weights that the spare bits cannot hold
        self.size = 0

    def add(self, pairs: Pairs) -> None:
        keys = pairs.b.astype(np.int64)
        keys <<= self.id_bits
        keys |= pairs.a
        if pairs.weight.min(initial=0) < 0 or int(pairs.weight.max(initial=0)) >> self.weight_bits:
            self.heavy.append((keys, np.broadcast_to(pairs.weight, keys.shape)))
        else:
            keys <<= self.weight_bits
            keys |= pairs.weight
            self.packed.append(keys)
        self.size += len(keys)

    def drain(self) -> Pairs:
        keys, heavy = np.concatenate(self.packed), self.heavy
        self.packed, self.heavy, self.size = self.packed[:1], [], 0
        keys.sort()
        weights = keys & ((1 << self.weight_bits) - 1)
        keys >>= self.weight_bits
        if heavy:
            keys, weights = map(np.concatenate, zip((keys, weights), *heavy, strict=True))
            order = np.argsort(keys, kind="stable")
            keys, weights = keys[order], weights[order]
        run_ends = np.flatnonzero(np.append(keys[1:] != keys[:-1], True)[: len(keys)])
        keys, weights = keys[run_ends], np.diff(np.cumsum(weights, out=weights)[run_ends], prepend=0)
        if heavy:  # a lake takes deleted rows back with negative weights
            keys, weights = keys[weights != 0], weights[weights != 0]
        a, b = keys & ((1 << self.id_bits) - 1), keys >> self.id_bits
        return Pairs(a.astype(np.int32), b.astype(np.int32), weights)


def combine(parts: Iterable[Pairs], words: int) -> Iterator[Pairs]:
    """Sum equal pairs a bufferful at a time, so in bounded memory. Results may share pairs."""
    buffer = _Buffer(words)
    for part in parts:
        buffer.add(part)
        if buffer.size >= BUFFERED_PAIRS:
            yield buffer.drain()
    if buffer.size:
        yield buffer.drain()


def merge(parts: Iterable[Pairs], words: int) -> Pairs:
    """Every pair once, in the order of (b, a), in memory that grows with the distinct pairs."""
    buffer, limit = _Buffer(words), BUFFERED_PAIRS
    for part in parts:
        if buffer.size >= limit:
            buffer.add(buffer.drain())
            limit = max(limit, 2 * buffer.size)
        buffer.add(part)
    return buffer.drain()


def counted_pmi(pairs: Pairs, marginals: np.ndarray) -> np.ndarray:
    """log(c / E), where E = r_a r_b / N. The unit of the weights cancels."""
    chance = marginals / np.sqrt(float(marginals.sum()))
    return np.log(pairs.weight / (chance[pairs.a] * chance[pairs.b]))
