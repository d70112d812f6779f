"""Words that look alike: those that differ by an affix, in any language.

A *link* joins a base to a derived word, and links with the same affix share a *rule*:
walk → walked, kind → unkind, city → cities, 火车 → 火车站. Most links are accidents, as ear → early is.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import pack_pair, string_bytes

# Sizes are in UTF-8 bytes, so that one Chinese character weighs as three Latin letters do.
LONGEST_AFFIX = 6
SHORTEST_STEM = 3
_END = 2**31


class Links(NamedTuple):
    """Word ids, and a rule's key: its affix, its kind, and the byte that the affix replaces."""

    base: np.ndarray
    derived: np.ndarray
    rule: np.ndarray

    @classmethod
    def of(cls, words: pa.Array, among: np.ndarray | None = None) -> "Links":
        """The links whose derived word is `among` these ids. Of bases that share a stem, the first is taken.

        Words with digits are ids or numbers, and have none.
        """
        spelled = np.flatnonzero(~pc.match_substring_regex(words, "[0-9]").to_numpy(zero_copy_only=False))
        raw = words.take(spelled).cast(pa.large_binary())
        sizes = pc.binary_length(raw).to_numpy() * (among is None or np.isin(spelled, among))
        lengths = range(1, LONGEST_AFFIX + 1)
        long_enough = [np.flatnonzero(sizes >= SHORTEST_STEM + n) for n in lengths]
        derived, longer = np.concatenate(long_enough), [raw.take(each) for each in long_enough]

        def sliced(start: int, stop: int) -> pa.Array:
            """Each of `longer` from `start` to `stop`, where ±1 stands for the affix's length."""
            return pa.concat_arrays(
                [pc.binary_slice(w, start * n, stop * n) for n, w in zip(lengths, longer, strict=True)]
            )

        stems, endings, found = sliced(0, -1), sliced(-1, _END), []
        for kind, (stem, affix, bases) in enumerate([
            (stems, endings, raw),  # walk → walked
            (sliced(1, _END), sliced(0, 1), raw),  # kind → unkind
            (stems, endings, pc.binary_slice(raw, 0, -1)),  # city → cities
        ]):  # fmt: skip
            base = pc.index_in(stem, value_set=bases).fill_null(-1).to_numpy()
            kept = np.flatnonzero((base >= 0) & (base != derived))
            rule = _as_numbers(affix.take(kept)) << 10 | kind << 8
            if kind == 2:  # unless the last byte comes back, which makes it a link of the first kind
                last = _as_numbers(pc.binary_slice(raw.take(base[kept]), -1, _END))
                differs = last != (rule >> 10 & 255)
                kept, rule = kept[differs], (rule | last)[differs]
            found.append(cls(spelled[base[kept]], spelled[derived[kept]], rule))
        return cls.joined(found)

    @classmethod
    def joined(cls, parts: Iterable["Links"]) -> "Links":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: np.ndarray) -> "Links":
        return Links(*(column[chosen] for column in self))

    def distinct(self) -> np.ndarray:
        """The place of one link for each pair of words."""
        low, high = np.minimum(self.base, self.derived), np.maximum(self.base, self.derived)
        return np.unique(pack_pair(high, low), return_index=True)[1]


def _as_numbers(affixes: pa.Array) -> np.ndarray:
    padding, nothing = (pa.scalar(each, pa.large_binary()) for each in (bytes(8), b""))
    padded = pc.binary_slice(pc.binary_join_element_wise(affixes, padding, nothing), 0, 8)
    return np.frombuffer(string_bytes(padded)[1], "<i8")
