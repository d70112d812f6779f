"""Each item's strongest partners, which are the part of the counts that `recommend` reads.

Let c be the damped count of a pair, where b before a counts `backward` times as much as a before b, and let
r be the marginals. With the constants of `Powers`,

    strength(a → b) = c / ((r_a + SHRINK)^item · (r_b + SHRINK)^partner)

Items are divided into blocks of consecutive ids. Each direction of a pair is an *entry*, and goes to the
block of its item as one 64-bit key:

    | 0 | the item's row in its block: 17 bits | weakness: 20 bits | the partner's id: 26 bits |

Weakness is the leading bits of the strength, turned over. So one sort of a block's keys brings each item's
partners together, the strongest first. Partners of equal weakness come in the order of their ids.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import in_groups, offsets_of, route, spans, strides
from pmivec_spark.config import SecondWeight
from pmivec_spark.counting.pair_keys import low_bits
from pmivec_spark.counting.pairs import STRIDE, Pairs
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.storage.schemas import PARTNER

PARTNERS_PER_ITEM = 100
# This is added to each marginal, so that a pair of two rare items does not look strong by accident.
SHRINK = 5.0
_ID_BITS = 26
_WEAKNESS_BITS = 20
# The most items that a block can hold, given the bits that are left in a key.
MOST_ROWS = 1 << (63 - _ID_BITS - _WEAKNESS_BITS)
# A float32 from 0 up has 31 bits, which sort as its value does when they are read as an integer.
_FLOAT_BITS = 31
# A task drops weak entries of this many items, whose ids fit in 32 bits beside a weakness.
_FREQUENT_ITEMS = 1 << (32 - _WEAKNESS_BITS)
# A block takes in this many entries before it drops the weak ones, which bounds its memory.
_ENTRIES_AT_ONCE = 8_000_000


class Powers(NamedTuple):
    """The constants of the formula for strength."""

    item: float
    partner: float
    backward: float


SEQUENCE_POWERS = Powers(item=0.4, partner=0.25, backward=0.4)
BASKET_POWERS = Powers(item=0.6, partner=0.55, backward=1.0)


def _powers_for(kind: SecondWeight) -> Powers:
    """Only the pairs of sequences have a direction."""
    return SEQUENCE_POWERS if kind is SecondWeight.FORWARD else BASKET_POWERS


def strength_factors(
    marginals: np.ndarray, kind: SecondWeight, weight_unit: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each id, the factor that it brings to a strength as the item, and as the partner."""
    powers = _powers_for(kind)
    shrunk = (marginals / weight_unit + SHRINK).astype(np.float32)
    return shrunk**-powers.item, shrunk**-powers.partner


def expected_entries(marginals: np.ndarray, pair_count: int, senders: int) -> np.ndarray:
    """Guess how many entries are sent for each item. Only the balance of the blocks depends on this."""
    entries = marginals * (2 * pair_count / marginals.sum(dtype=float))
    # A task sends more of a frequent item's entries than it must, since its cutoff starts out loose.
    most_sent = 2 * PARTNERS_PER_ITEM * senders
    entries[:_FREQUENT_ITEMS] = np.minimum(entries[:_FREQUENT_ITEMS], most_sent)
    return entries


class PartnerLayout(NamedTuple):
    """What every task needs to turn pairs into entries. Block k starts at the id `first_ids[k]`."""

    block_of: np.ndarray
    first_ids: np.ndarray
    item_factors: np.ndarray
    partner_factors: np.ndarray
    kind: SecondWeight
    weight_unit: int

    @classmethod
    def of(
        cls, block_of: np.ndarray, marginals: np.ndarray, kind: SecondWeight, weight_unit: int
    ) -> "PartnerLayout":
        item_factors, partner_factors = strength_factors(marginals, kind, weight_unit)
        return cls(
            block_of=block_of.astype(np.int32),
            first_ids=offsets_of(np.bincount(block_of)),
            item_factors=item_factors,
            partner_factors=partner_factors,
            kind=kind,
            weight_unit=weight_unit,
        )


class Entries(NamedTuple):
    """Keys, and beside each the count that an explanation shows for its pair."""

    keys: np.ndarray
    counts: np.ndarray


class _Cutoffs:
    """For each frequent item, the weakness of the last partner that it would have from a task's pairs so far.

    Further pairs can only add stronger partners, so a weaker entry need not be sent. Ids follow frequency.
    """

    def __init__(self) -> None:
        # The last cutoff stands for all the other items, and lets every entry through.
        self._cutoffs = np.full(_FREQUENT_ITEMS + 1, low_bits(_WEAKNESS_BITS), np.int32)
        # These are the frequent items' strongest entries so far, each as an item followed by a weakness.
        self._leaders = np.empty(0, np.uint32)

    def admit(self, items: np.ndarray, weaknesses: np.ndarray) -> np.ndarray | slice:
        """Take note of some entries, and choose those that may be among the strongest."""
        if items.min() >= _FREQUENT_ITEMS:
            return slice(None)
        contenders = np.flatnonzero(self._passes(items, weaknesses) & (items < _FREQUENT_ITEMS))
        self._tighten(items.take(contenders), weaknesses.take(contenders))
        return np.flatnonzero(self._passes(items, weaknesses))

    def _passes(self, items: np.ndarray, weaknesses: np.ndarray) -> np.ndarray:
        return weaknesses <= self._cutoffs.take(items, mode="clip")

    def _tighten(self, items: np.ndarray, weaknesses: np.ndarray) -> None:
        keys = (items << _WEAKNESS_BITS | weaknesses).astype(np.uint32)
        keys = np.sort(np.append(self._leaders, keys))
        starts = np.searchsorted(keys, np.arange(_FREQUENT_ITEMS, dtype=np.uint32) << _WEAKNESS_BITS)
        lengths = np.minimum(np.diff(starts, append=len(keys)), PARTNERS_PER_ITEM)
        self._leaders = keys.take(spans(starts, lengths))

        full_items = np.flatnonzero(lengths == PARTNERS_PER_ITEM)
        last_leaders = keys.take(starts[full_items] + PARTNERS_PER_ITEM - 1)
        self._cutoffs[full_items] = last_leaders & low_bits(_WEAKNESS_BITS)


def entries(parts: Iterable[Pairs], layout: PartnerLayout) -> Iterator[tuple[int, Entries]]:
    """Both directions of a task's pairs, addressed to the blocks of their items, less some too weak."""
    cutoffs = _Cutoffs()
    for pairs in parts:
        from_a, from_b, shown_counts = directed_counts(pairs, layout.kind, layout.weight_unit)
        # numpy would otherwise widen the ids again for each look-up.
        a = pairs.a.astype(np.int64)
        b = pairs.b.astype(np.int64)
        for items, partners, counts in ((a, b, from_a), (b, a, from_b)):
            strengths = counts * layout.item_factors.take(items) * layout.partner_factors.take(partners)
            weaknesses = _weakness_of(strengths)
            strong = cutoffs.admit(items, weaknesses)
            yield from _addressed(
                items[strong], weaknesses[strong], partners[strong], shown_counts[strong], layout
            )


def _addressed(
    items: np.ndarray, weaknesses: np.ndarray, partners: np.ndarray, counts: np.ndarray, layout: PartnerLayout
) -> Iterator[tuple[int, Entries]]:
    blocks = layout.block_of.take(items)
    keys = items - layout.first_ids.take(blocks)
    keys <<= _WEAKNESS_BITS
    keys |= weaknesses
    keys <<= _ID_BITS
    keys |= partners
    for block, places in route(blocks, len(layout.first_ids) - 1):
        yield block, Entries(keys.take(places), counts.take(places))


def directed_counts(
    pairs: Pairs, kind: SecondWeight, weight_unit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair, the c of a → b, that of b → a, and the count as it is shown."""
    assert pairs.second_weight is not None

    def as_counts(weights: np.ndarray) -> np.ndarray:
        return weights.astype(np.float32) * np.float32(1 / weight_unit)

    counts = as_counts(pairs.weight)
    if kind is SecondWeight.UNDAMPED:
        return counts, counts, as_counts(pairs.second_weight)

    a_first = as_counts(pairs.second_weight)
    b_first = as_counts(pairs.weight - pairs.second_weight)
    backward = np.float32(_powers_for(kind).backward)
    return a_first + backward * b_first, b_first + backward * a_first, counts


def _weakness_of(strengths: np.ndarray) -> np.ndarray:
    turned_over = low_bits(_FLOAT_BITS) - strengths.view(np.int32)
    return turned_over >> (_FLOAT_BITS - _WEAKNESS_BITS)


def _strength_of(weaknesses: np.ndarray) -> np.ndarray:
    """The inverse of `_weakness_of`, which rounds a strength up by at most one part in 4,096."""
    turned_over = weaknesses.astype(np.int32) << (_FLOAT_BITS - _WEAKNESS_BITS)
    return (low_bits(_FLOAT_BITS) - turned_over).view(np.float32)


def strongest(parts: Iterable[Entries], row_count: int) -> Partners:
    """The strongest partners of each item of one block, from all the entries that were sent to it."""
    leaders = Entries(np.empty(0, np.int64), np.empty(0, np.float32))
    lengths = np.zeros(row_count, np.int64)
    for group in in_groups(parts, lambda part: len(part.keys), _ENTRIES_AT_ONCE):
        leaders, lengths = _leading([leaders, *group], row_count)

    best = np.empty(len(leaders.keys), PARTNER)
    for span in strides(len(best), STRIDE):
        keys = leaders.keys[span]
        best["partner"][span] = keys & low_bits(_ID_BITS)
        best["strength"][span] = _strength_of((keys >> _ID_BITS) & low_bits(_WEAKNESS_BITS))
        best["count"][span] = leaders.counts[span]
    return Partners(offsets_of(lengths), best)


def _leading(parts: list[Entries], row_count: int) -> tuple[Entries, np.ndarray]:
    """The strongest entries of each row, in order, and how many of them each row has."""
    keys = np.concatenate([part.keys for part in parts])
    counts = np.concatenate([part.counts for part in parts])
    order, starts = _sorted_order(keys, row_count)
    lengths = np.minimum(np.diff(starts, append=len(keys)), PARTNERS_PER_ITEM)
    order = order.take(spans(starts, lengths))
    return Entries(keys.take(order), counts.take(order)), lengths


def _sorted_order(keys: np.ndarray, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Give `np.argsort(keys)`, and where each row starts in that order.

    numpy sorts values three times as fast as it finds their order. So each key's position takes the place
    of its partner, and only the entries that tie in row and weakness are then ordered by their whole keys.
    """
    marked = keys & ~low_bits(_ID_BITS)
    marked |= np.arange(len(keys))
    marked.sort()
    starts = np.searchsorted(marked, np.arange(row_count) << (_WEAKNESS_BITS + _ID_BITS))
    order = marked & low_bits(_ID_BITS)

    marked >>= _ID_BITS
    equals_next = marked[:-1] == marked[1:]
    ties = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
    tied = order.take(ties)
    order[ties] = tied.take(np.argsort(keys.take(tied)))
    return order, starts
