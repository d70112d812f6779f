"""The form in which a lake stores pairs, and the one place that converts it to and from `Pairs`.

A lake's files have the columns a, b and weight, with none for a second weight. So a pair of items is stored
as up to two *entries*, one for each of its `second_weights.WeightParts`, and the entry of the second part has
its ids the other way round. For the pair (3, 7):

    kind       weight   second weight   stored entries
    None         10                     (3, 7, 10)
    FORWARD      10           4         (3, 7, 4) and (7, 3, 6): each says that its a came before its b
    UNDAMPED     10          25         (3, 7, 10) and (7, 3, 25)

Every lake format has this form, and the digests in a ledger are sums over these entries, so it cannot change.
The running totals add entries up as they are stored, without asking what they mean.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import strides
from pmivec_spark.config import SecondWeight
from pmivec_spark.counting import second_weights
from pmivec_spark.counting.pair_keys import KeyLayout
from pmivec_spark.counting.pair_sums import sum_bufferfuls
from pmivec_spark.counting.pairs import STRIDE, Pairs
from pmivec_spark.counting.second_weights import WeightParts
from pmivec_spark.lake.store.lake_schemas import DIGEST_MODULUS

# In a digest, this factor tells an undamped weight from the weight itself.
_UNDAMPED_FACTOR = np.uint64(3)


class StoredPairs(NamedTuple):
    """Entries as a lake's files have them. Unlike in `Pairs`, a may be the higher id."""

    a: np.ndarray
    b: np.ndarray
    weight: np.ndarray


def to_stored(pairs: Pairs, kind: SecondWeight | None) -> StoredPairs:
    """The entries of the pairs. Pairs that `from_stored` gave become the same entries in the same order."""
    if kind is None or not len(pairs.a):
        return StoredPairs(pairs.a, pairs.b, pairs.weight)
    all_parts = second_weights.split(pairs, kind)
    if len(all_parts) == 1:
        return _entries_of(all_parts[0])
    first, second = map(_entries_of, all_parts)
    a = np.append(first.a, second.a)
    b = np.append(first.b, second.b)
    return StoredPairs(a, b, np.append(first.weight, second.weight))


def _entries_of(parts: WeightParts) -> StoredPairs:
    a, b = _swapped_where(parts.is_second, parts.a, parts.b)
    return StoredPairs(a, b, parts.weight)


def _swapped_where(mask: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """a and b, exchanged wherever the mask is true.

    Flipping the bits in which they differ takes no branch, and is several times faster than `np.where`.
    """
    all_bits_or_none = -mask.astype(a.dtype)
    flips = (a ^ b) & all_bits_or_none
    return a ^ flips, b ^ flips


def in_order_of_time(pairs: Pairs, kind: SecondWeight | None) -> StoredPairs:
    """Entries that add up to the pairs' weights, with the earlier item as a wherever that is known."""
    if kind is SecondWeight.FORWARD:
        return to_stored(pairs, kind)
    return StoredPairs(pairs.a, pairs.b, pairs.weight)


def from_stored(entries: StoredPairs, kind: SecondWeight | None) -> Pairs:
    """A pair for each entry. So a pair of items may come twice, and its two rows add up to it."""
    a, b, weight = entries
    if kind is None:
        return Pairs(a, b, weight)
    parts = WeightParts(np.minimum(a, b), np.maximum(a, b), a > b, weight)
    return second_weights.unsplit(parts, kind)


def sum_for_storing(parts: Iterable[Pairs], word_count: int, kind: SecondWeight | None) -> Iterator[Pairs]:
    """Sum pairs a bufferful at a time, so that `to_stored` gives each result's entries sorted by (b, a).

    That order lets them compress well. It is the entries that are summed, which spares sorting them again.
    """

    def entries_as_pairs() -> Iterator[Pairs]:
        for pairs in parts:
            # An entry can pass for a pair of words here, since summing never compares a with b.
            yield Pairs(*to_stored(pairs, kind))

    for summed in sum_bufferfuls(entries_as_pairs(), KeyLayout(word_count)):
        yield from_stored(StoredPairs(summed.a, summed.b, summed.weight), kind)


def renumber_entries(
    a: np.ndarray, b: np.ndarray, ids: np.ndarray, kind: SecondWeight | None
) -> tuple[np.ndarray, np.ndarray]:
    """The a and b of the same entries in another dictionary, where the word k has the position `ids[k]`."""
    new_a = ids[a]
    new_b = ids[b]
    if kind is SecondWeight.FORWARD:
        return new_a, new_b
    lower = np.minimum(new_a, new_b)
    higher = np.maximum(new_a, new_b)
    if kind is None:
        return lower, higher
    is_undamped = a > b
    return _swapped_where(is_undamped, lower, higher)


def digest_of_pairs(pairs: Pairs, word_hashes: np.ndarray, kind: SecondWeight | None) -> int:
    """The sum, modulo 2⁶⁴, of each entry's weight times a hash that depends on no dictionary's order."""
    digests = (_digest(pairs.take(span), word_hashes, kind) for span in strides(len(pairs.a), STRIDE))
    return sum(digests) % DIGEST_MODULUS


def _digest(pairs: Pairs, word_hashes: np.ndarray, kind: SecondWeight | None) -> int:
    hash_a = word_hashes.take(pairs.a)
    hash_b = word_hashes.take(pairs.b)
    weight = pairs.weight.view(np.uint64)
    if pairs.second_weight is not None:
        second_weight = pairs.second_weight.view(np.uint64)
        if kind is SecondWeight.FORWARD:
            # The later item's hash comes in twice, so that the direction matters.
            weight = second_weight * hash_b + (weight - second_weight) * hash_a
        else:
            weight = weight + second_weight * _UNDAMPED_FACTOR
    return int((hash_a * hash_b * weight).sum())
