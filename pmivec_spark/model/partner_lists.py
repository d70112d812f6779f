"""The strongest partners of each item, as a model of items stores them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import offsets_of


class Partners(NamedTuple):
    """Item i has `entries[offsets[i]:offsets[i + 1]]`, the strongest first. Baskets count undamped."""

    offsets: np.ndarray
    entries: np.ndarray

    @classmethod
    def joined(cls, blocks: Iterable["Partners"]) -> "Partners":
        offsets, entries = zip(*blocks, strict=True)
        return cls(offsets_of(np.concatenate(list(map(np.diff, offsets)))), np.concatenate(entries))
