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
    """Sum equal keys a bufferful at a time. Results may share keys, and a bufferful overwrites the last."""
    for buffer in _bufferfuls(parts, layout):
        yield from buffer.drain_keys()


def sum_bufferfuls(parts: Iterable[Pairs], layout: KeyLayout) -> Iterator[Pairs]:
    """As `combine`, but each bufferful is given as pairs in the order of (b, a)."""
    for buffer in _bufferfuls(parts, layout):
        yield buffer.drain_pairs()


def _bufferfuls(parts: Iterable[Pairs], layout: KeyLayout) -> Iterator["_Buffer"]:
    """Give the same buffer each time that it is full, and at the end. The caller must drain it."""
    buffer = _Buffer(layout)
    for pairs in parts:
        for keys in pack(pairs, layout):
            buffer.add(keys)
        if buffer.size >= BUFFERED_PAIRS:
            yield buffer
    if buffer.size:
        yield buffer


def merge(parts: Iterable[Keys], layout: KeyLayout) -> Pairs:
    """Every pair once, in the order of (b, a), in memory that grows only with the distinct pairs."""
    buffer = _Buffer(layout)
    limit = BUFFERED_PAIRS
    for keys in parts:
        if buffer.size >= limit:
            for summed in buffer.drain_keys():
                buffer.add(summed)
            # Waiting until the buffer has doubled keeps the time of all the sorts near that of one.
            limit = max(limit, 2 * buffer.size)
        buffer.add(keys)
    return buffer.drain_pairs()


def sum_pairs(parts: Iterable[Pairs], layout: KeyLayout) -> Pairs:
    """Every pair once, in the order of (b, a), summed in this process alone."""
    return merge(pack_all(parts, layout), layout)


def pack_all(parts: Iterable[Pairs], layout: KeyLayout) -> Iterator[Keys]:
    """This takes the place of `combine` where no key comes twice, so that there is nothing to sum."""
    return (keys for pairs in parts for keys in pack(pairs, layout))


def _sorted_heavy(parts: list[Keys], layout: KeyLayout) -> Keys:
    nothing = np.empty(0, np.int64)
    keys = np.concatenate([nothing, *(part.keys for part in parts)])
    weights = np.concatenate([nothing, *(part.separated()[1] for part in parts)])
    # The parts are mostly sorted already, which a stable sort makes use of.
    return Keys(keys, weights, layout).take(np.argsort(keys, kind="stable"))


def _summed_runs(sorted_bare_keys: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct key, and the sum of its weights."""
    ends = run_ends(sorted_bare_keys)
    return sorted_bare_keys.take(ends), run_sums(weights, ends)


class _Buffer:
    """Keys that wait to be summed.

    Light keys are sorted and summed in place, in one array. Its pages are touched once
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

    def drain_keys(self) -> list[Keys]:
        """Empty the buffer into its light and its heavy sums. The next `add` overwrites the result."""
        light, heavy_parts = self._take_out()
        # The sums go to the front of the light keys' own array, but for those that have grown heavy.
        filled = 0
        for span in _strides_of_whole_runs(light):
            sums = _summed_runs(*light.separated(span))
            still_light, *grown_heavy = with_weights(*sums, self._layout)
            light.keys[filled : filled + len(still_light.keys)] = still_light.keys
            filled += len(still_light.keys)
            heavy_parts += grown_heavy

        heavy = _sorted_heavy(heavy_parts, self._layout)
        heavy_sums = _summed_runs(*heavy.separated())
        return [Keys(light.keys[:filled], None, self._layout), Keys(*heavy_sums, self._layout)]

    def drain_pairs(self) -> Pairs:
        """Empty the buffer, and return each pair once, in order."""
        light, heavy_parts = self._take_out()
        return unpack(light, _sorted_heavy(heavy_parts, self._layout))

    def _take_out(self) -> tuple[Keys, list[Keys]]:
        """Empty the buffer, and return its light keys sorted, and its heavy keys as they came."""
        light = Keys(self._light[: self._light_count], None, self._layout)
        light.keys.sort()
        heavy_parts = self._heavy
        self.size = 0
        self._light_count = 0
        self._heavy = []
        return light, heavy_parts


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
