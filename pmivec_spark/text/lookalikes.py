"""Finding the words that differ by an affix, in any language, so that the forms of a word can share evidence.

A *link* joins a base to a derived word, as in walk → walked, kind → unkind, city → cities and 火车 → 火车站.
Links that make the same change share a *rule*. Most links are accidents, as ear → early is, and it is the fit
that decides which rules to trust.

A rule is one int64. For city → cities it holds:

    bits 10 to 57    bits 8 and 9         bits 0 to 7
    the affix "ies"  _REPLACING_SUFFIX    the byte "y" that the affix replaces, or else 0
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

# These are the kinds of rule.
_SUFFIX = 0  # walk → walked
_PREFIX = 1  # kind → unkind
_REPLACING_SUFFIX = 2  # city → cities

# Arrow's `binary_slice` is given this as its stop, to slice to the end.
_END = 2**31


class Links(NamedTuple):
    """For each link, the ids of its two words, and its rule."""

    base: np.ndarray
    derived: np.ndarray
    rule: np.ndarray

    @classmethod
    def of(cls, words: pa.Array, among: np.ndarray | None = None) -> "Links":
        """Find the links between these words, or only those whose derived word's id is `among` some.

        A word with a digit is an id or a number, and has no links. Where several bases differ only in the
        byte that a suffix replaces, the first is taken.
        """
        has_digit = pc.match_substring_regex(words, "[0-9]").to_numpy(zero_copy_only=False)
        word_ids = np.flatnonzero(~has_digit)
        spellings = words.take(word_ids).cast(pa.large_binary())
        may_be_derived = np.ones(len(word_ids), bool) if among is None else np.isin(word_ids, among)

        cuts = _cut_off_affixes(spellings, may_be_derived)
        suffix_links = _adding_links(spellings, cuts.word, cuts.before_suffix, cuts.suffix, _SUFFIX)
        prefix_links = _adding_links(spellings, cuts.word, cuts.after_prefix, cuts.prefix, _PREFIX)
        links = cls.concatenate([suffix_links, prefix_links, _replacing_links(spellings, cuts)])
        return cls(word_ids[links.base], word_ids[links.derived], links.rule)

    @classmethod
    def concatenate(cls, parts: Iterable["Links"]) -> "Links":
        parts = list(parts)
        return cls(
            np.concatenate([part.base for part in parts]),
            np.concatenate([part.derived for part in parts]),
            np.concatenate([part.rule for part in parts]),
        )

    def take(self, chosen: np.ndarray) -> "Links":
        """The links at these positions, or in this mask."""
        return Links(self.base[chosen], self.derived[chosen], self.rule[chosen])

    def distinct_positions(self) -> np.ndarray:
        """The position of one link for each pair of words, since several rules may join the same two."""
        lower_id = np.minimum(self.base, self.derived)
        higher_id = np.maximum(self.base, self.derived)
        return np.unique(pack_pair(higher_id, lower_id), return_index=True)[1]


class _Cuts(NamedTuple):
    """An entry for each word and each length of affix that it has room for. The examples are for length 2."""

    word: np.ndarray  # the position of "walked"
    before_suffix: pa.Array  # walk
    suffix: pa.Array  # ed
    prefix: pa.Array  # wa
    after_prefix: pa.Array  # lked


def _cut_off_affixes(spellings: pa.Array, may_be_derived: np.ndarray) -> _Cuts:
    """All lengths go into the same arrays, so that the words are hashed once for each kind of rule."""
    sizes = pc.binary_length(spellings).to_numpy()
    parts = []
    for length in range(1, LONGEST_AFFIX + 1):
        positions = np.flatnonzero(may_be_derived & (sizes >= SHORTEST_STEM + length))
        long_enough = spellings.take(positions)
        parts.append(
            _Cuts(
                positions,
                before_suffix=pc.binary_slice(long_enough, 0, -length),
                suffix=pc.binary_slice(long_enough, -length, _END),
                prefix=pc.binary_slice(long_enough, 0, length),
                after_prefix=pc.binary_slice(long_enough, length, _END),
            )
        )
    return _Cuts(
        np.concatenate([part.word for part in parts]),
        pa.concat_arrays([part.before_suffix for part in parts]),
        pa.concat_arrays([part.suffix for part in parts]),
        pa.concat_arrays([part.prefix for part in parts]),
        pa.concat_arrays([part.after_prefix for part in parts]),
    )


def _adding_links(
    spellings: pa.Array, derived: np.ndarray, stems: pa.Array, affixes: pa.Array, kind: int
) -> Links:
    """The links in which the stem is the whole base."""
    base = _position_in(spellings, stems)
    linked = np.flatnonzero(base >= 0)
    return Links(base[linked], derived[linked], _pack_rule(_as_numbers(affixes.take(linked)), kind))


def _replacing_links(spellings: pa.Array, cuts: _Cuts) -> Links:
    """The links in which the stem is the base without its last byte."""
    base = _position_in(pc.binary_slice(spellings, 0, -1), cuts.before_suffix)
    linked = np.flatnonzero((base >= 0) & (base != cuts.word))
    suffixes = _as_numbers(cuts.suffix.take(linked))
    replaced_bytes = _as_numbers(pc.binary_slice(spellings.take(base[linked]), -1, _END))
    links = Links(base[linked], cuts.word[linked], _pack_rule(suffixes, _REPLACING_SUFFIX, replaced_bytes))
    # A suffix that starts with the byte that it replaces, as in wal(k) → wal-ked, is a plain suffix.
    first_bytes = suffixes & 0xFF
    return links.take(first_bytes != replaced_bytes)


def _position_in(candidates: pa.Array, values: pa.Array) -> np.ndarray:
    """The position of the first candidate that equals each value, or -1."""
    return pc.index_in(values, value_set=candidates).fill_null(-1).to_numpy()


def _pack_rule(affixes: np.ndarray, kind: int, replaced_bytes: np.ndarray | int = 0) -> np.ndarray:
    return affixes << 10 | kind << 8 | replaced_bytes


def _as_numbers(affixes: pa.Array) -> np.ndarray:
    """Read each string of up to 8 bytes as an int64, with its first byte lowest."""
    zeros = pa.scalar(bytes(8), pa.large_binary())
    no_separator = pa.scalar(b"", pa.large_binary())
    padded = pc.binary_slice(pc.binary_join_element_wise(affixes, zeros, no_separator), 0, 8)
    _offsets, data = string_bytes(padded)
    return np.frombuffer(data, "<i8")
