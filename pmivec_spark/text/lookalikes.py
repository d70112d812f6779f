"""Finding the words that differ by an affix, in any language, so that the forms of a word can share evidence.

A *link* joins a base to a derived word, as in walk → walked, kind → unkind, city → cities and 火车 → 火车站.
Links that make the same change share a *rule*. Most links are accidents, as ear → early is, and it is the fit
that decides which rules to trust.

A rule is one int64. For city → cities it holds:

    bits 10 to 57    bits 8 and 9         bits 0 to 7
    the affix "ies"  _REPLACING_SUFFIX    the byte "y" that the affix replaces, or else 0
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import pack_pair, string_bytes, strings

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
    def of(cls, words: pa.Array) -> "Links":
        """Find the links among these words."""
        return cls.between(words, words)

    @classmethod
    def between(cls, bases: pa.Array, derived: pa.Array) -> "Links":
        """Find the links from some words to others. A word's id is its position in its own array.

        A word with a digit is an id or a number, and has no links. Where several bases differ only in the
        byte that a suffix replaces, the first is taken.
        """
        base_ids, base_spellings = _without_digits(bases)
        derived_ids, derived_spellings = _without_digits(derived)
        cuts = _cut_off_affixes(derived_spellings)
        links = cls.concatenate(
            [*_adding_links(base_spellings, cuts), _replacing_links(base_spellings, cuts)]
        )
        return cls(base_ids[links.base], derived_ids[links.derived], links.rule)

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


def _without_digits(words: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The positions of the words that have no ASCII digit, and their bytes."""
    offsets, data = string_bytes(strings(words))
    all_bytes = np.frombuffer(data, np.uint8)
    digit_places = np.flatnonzero((all_bytes >= ord("0")) & (all_bytes <= ord("9")))
    has_digit = np.zeros(len(words), bool)
    has_digit[np.searchsorted(offsets, digit_places, side="right") - 1] = True
    positions = np.flatnonzero(~has_digit)
    return positions, words.take(positions).cast(pa.large_binary())


class _Cuts(NamedTuple):
    """An entry for each word and each length of affix that it has room for. The examples are for length 2."""

    word: np.ndarray  # the position of "walked"
    before_suffix: pa.Array  # walk
    suffix: pa.Array  # ed
    prefix: pa.Array  # wa
    after_prefix: pa.Array  # lked


def _cut_off_affixes(spellings: pa.Array) -> _Cuts:
    """All lengths go into the same arrays, so that the bases need not be hashed again for each."""
    sizes = pc.binary_length(spellings).to_numpy()
    parts = []
    for length in range(1, LONGEST_AFFIX + 1):
        positions = np.flatnonzero(sizes >= SHORTEST_STEM + length)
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


def _adding_links(spellings: pa.Array, cuts: _Cuts) -> Iterator[Links]:
    """The links in which the stem is the whole base. One look-up serves suffixes and prefixes."""
    stems = pa.concat_arrays([cuts.before_suffix, cuts.after_prefix])
    suffix_bases, prefix_bases = np.split(_position_in(spellings, stems), 2)
    for base, affixes, kind in [(suffix_bases, cuts.suffix, _SUFFIX), (prefix_bases, cuts.prefix, _PREFIX)]:
        linked = np.flatnonzero(base >= 0)
        yield Links(base[linked], cuts.word[linked], _pack_rule(_as_numbers(affixes.take(linked)), kind))


def _replacing_links(spellings: pa.Array, cuts: _Cuts) -> Links:
    """The links in which the stem is the base without its last byte."""
    base = _position_in(pc.binary_slice(spellings, 0, -1), cuts.before_suffix)
    linked = np.flatnonzero(base >= 0)
    suffixes = _as_numbers(cuts.suffix.take(linked))
    replaced_bytes = _as_numbers(pc.binary_slice(spellings.take(base[linked]), -1, _END))
    links = Links(base[linked], cuts.word[linked], _pack_rule(suffixes, _REPLACING_SUFFIX, replaced_bytes))
    # A suffix that starts with the byte that it replaces, as in wal(k) → wal-ked, is a plain suffix.
    # This also drops each word's link to itself.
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
