"""The strongest partners of each item, as a model of items stores them for `recommend`."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import offsets_of, spans


class Partners(NamedTuple):
    """Item i has the partners `entries[offsets[i]:offsets[i + 1]]`, the strongest first.

    An entry is a `schemas.PARTNER`: the partner's row, its strength, and the count of the pair. For baskets,
    that count is the one before large baskets were damped.
    """

    offsets: np.ndarray
    entries: np.ndarray

    @classmethod
    def concatenate(cls, blocks: Iterable["Partners"]) -> "Partners":
        """The lists of consecutive blocks of items, as one."""
        blocks = list(blocks)
        lengths = np.concatenate([np.diff(block.offsets) for block in blocks])
        entries = np.concatenate([block.entries for block in blocks])
        return cls(offsets_of(lengths), entries)

    def of_rows(self, rows: np.ndarray, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """How many partners each of these items has, up to `most`, and a copy of those entries end to end."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        if most is not None:
            lengths = np.minimum(lengths, most)
        return lengths, self.entries.take(spans(starts, lengths))

    def padded(self, item_count: int) -> "Partners":
        """These lists, followed by empty ones up to this many items."""
        return self._replace(offsets=np.pad(self.offsets, (0, item_count + 1 - len(self.offsets)), "edge"))
