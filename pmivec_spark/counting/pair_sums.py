"""Exact sums of pairs: sort their keys, and add up each run of equal ones.

A task that reads chunks calls `combine` and sends the keys on. The task of a shard calls `merge` on all that
it receives. `pair_keys.py` shows what a key holds, and what a heavy weight is.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from pmivec_spark.counting.pair_keys import (
    KeyLayout,
    Keys,
    low_bits,
    pack,
    run_ends,
    run_sums,
    unpack,
    with_weights,
)
from pmivec_spark.counting.pairs import BUFFERED_PAIRS, STRIDE, Pairs


def combine(parts: Iterable[Pairs], layout: KeyLayout) -> Iterator[Keys]:
    """Sum equal pairs a bufferful at a time. Results may share pairs, and each overwrites the one before."""
    buffer = _Buffer(layout)
    for pairs in parts:
        for keys in pack(pairs, layout):
            buffer.add(keys)
        if buffer.size >= BUFFERED_PAIRS:
            yield buffer.drain()
    if buffer.size:
        yield buffer.drain()


def merge(parts: Iterable[Keys], layout: KeyLayout) -> Pairs:
    """Every pair once, in the order of (b, a), in memory that grows only with the distinct pairs."""
    buffer = _Buffer(layout)
    limit = BUFFERED_PAIRS
    for keys in parts:
        if buffer.size >= limit:
            buffer.add(buffer.drain())
            # Waiting until the buffer has doubled keeps the time of all the sorts near that of one.
            limit = max(limit, 2 * buffer.size)
        buffer.add(keys)
    return unpack(buffer.drain())


def sum_pairs(parts: Iterable[Pairs], layout: KeyLayout) -> Pairs:
    """Every pair once, in the order of (b, a), summed in this process alone."""
    return merge((keys for pairs in parts for keys in pack(pairs, layout)), layout)


def pack_distinct(parts: Iterable[Pairs], layout: KeyLayout) -> Iterator[Keys]:
    """This takes the place of `combine` where no key comes twice, so that there is nothing to sum."""
    for pairs in parts:
        for keys in pack(pairs, layout):
            yield from _heavy_apart(keys)


def _heavy_apart(keys: Keys) -> list[Keys]:
    """Part the heavy keys from the others, so that a few of them do not double the size of all."""
    if keys.weights is None:
        return [keys]
    is_heavy = (keys.weights >> keys.layout.weight_bits) != 0
    if is_heavy.all():
        return [keys]
    heavy = Keys(keys.keys[is_heavy], keys.weights[is_heavy], keys.layout)
    light = with_weights(keys.keys[~is_heavy], keys.weights[~is_heavy], keys.layout)
    return [heavy, light]


def merge_distinct(parts: Iterable[Keys], layout: KeyLayout) -> Pairs:
    """This takes the place of `merge` for the keys of `pack_distinct`, and only sorts them."""
    light, heavy = _sorted_light_and_heavy(list(parts), layout)
    if not len(heavy.keys):
        return unpack(light)
    if not len(light.keys):
        return unpack(heavy)

    places = np.searchsorted(light.keys, heavy.keys << layout.weight_bits)
    bare_keys, weights = light.separated()
    del light
    bare_keys = np.insert(bare_keys, places, heavy.keys)
    weights = np.insert(weights, places, heavy.separated()[1])
    return unpack(Keys(bare_keys, weights, layout))


def _sorted_light_and_heavy(parts: list[Keys], layout: KeyLayout) -> tuple[Keys, Keys]:
    nothing = np.empty(0, np.int64)
    light_keys = np.concatenate([nothing, *(part.keys for part in parts if part.weights is None)])
    light_keys.sort()
    heavy = _concatenated_bare([part for part in parts if part.weights is not None], layout)
    parts.clear()
    return Keys(light_keys, None, layout), heavy.take(np.argsort(heavy.keys))


def _concatenated_bare(parts: list[Keys], layout: KeyLayout) -> Keys:
    """All the keys end to end, with their weights beside them."""
    key_arrays = [np.empty(0, np.int64)]
    weight_arrays = [np.empty(0, np.int64)]
    for part in parts:
        bare_keys, weights = part.separated()
        key_arrays.append(bare_keys)
        weight_arrays.append(weights)
    return Keys(np.concatenate(key_arrays), np.concatenate(weight_arrays), layout)


def _summed_runs(sorted_bare_keys: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct key, and the sum of its weights."""
    ends = run_ends(sorted_bare_keys)
    return sorted_bare_keys.take(ends), run_sums(weights, ends)


class _Buffer:
    """Keys that wait to be summed.

    Keys that hold their weights are sorted and summed in place, in one array. Its pages are touched once
    and then used again, which spares the page faults of fresh memory.
    """

    def __init__(self, layout: KeyLayout) -> None:
        self.size = 0
        self._layout = layout
        self._light = np.empty(0, np.int64)
        self._light_count = 0
        self._heavy: list[Keys] = []

    def add(self, keys: Keys) -> None:
        self.size += len(keys.keys)
        if keys.weights is not None:
            self._heavy.append(keys)
            return
        end = self._light_count + len(keys.keys)
        if end > len(self._light):
            # The array can be generous, since pages that stay unused cost nothing.
            larger = np.empty(max(2 * end, 2 * BUFFERED_PAIRS), np.int64)
            larger[: self._light_count] = self._light[: self._light_count]
            self._light = larger
        self._light[self._light_count : end] = keys.keys
        self._light_count = end

    def drain(self) -> Keys:
        """Empty the buffer, and return each key once, in order. The next `add` overwrites the result."""
        light = self._sum_light_keys()
        heavy = self._heavy
        self.size = 0
        self._light_count = 0
        self._heavy = []
        if not heavy:
            return light

        keys, weights = _concatenated_bare([light, *heavy], self._layout).separated()
        # The parts are mostly sorted already, which a stable sort makes use of.
        order = np.argsort(keys, kind="stable")
        keys, weights = _summed_runs(keys[order], weights[order])
        # A lake takes deleted rows back with negative weights, which may leave nothing of a pair.
        remains = weights != 0
        return Keys(keys[remains], weights[remains], self._layout)

    def _sum_light_keys(self) -> Keys:
        """Sum them into the front of their own array. A stride whose sums grow heavy joins the heavy keys."""
        waiting = Keys(self._light[: self._light_count], None, self._layout)
        waiting.keys.sort()
        filled = 0
        for span in _strides_of_whole_runs(waiting):
            bare_keys, weights = _summed_runs(*waiting.separated(span))
            summed = with_weights(bare_keys, weights, self._layout)
            if summed.weights is None:
                self._light[filled : filled + len(summed.keys)] = summed.keys
                filled += len(summed.keys)
            else:
                self._heavy.append(summed)
        return Keys(self._light[:filled], None, self._layout)


def _strides_of_whole_runs(light: Keys) -> Iterator[slice]:
    """Strides of sorted keys, each extended to the end of the run that it would stop in."""
    keys = light.keys
    start = 0
    while start < len(keys):
        last_key = int(keys[min(start + STRIDE, len(keys)) - 1])
        highest_in_run = last_key | low_bits(light.layout.weight_bits)
        stop = start + int(np.searchsorted(keys[start:], highest_in_run, "right"))
        yield slice(start, stop)
        start = stop
