"""Each item's strongest partners, which are the part of the counts that `recommend` reads.

Let c be the damped count of a pair, where b before a counts `backward` times as much as a before b, and let
r be the marginals. With the constants of `Powers`,

    strength(a → b) = c / ((r_a + SHRINK)^item · (r_b + SHRINK)^partner)

Items are divided into blocks of consecutive ids. Each direction of a pair is an *entry*, and goes to the
block of its item as one 64-bit key:

    | 0 | the item's row in its block: 17 bits | weakness: 20 bits | the partner's id: 26 bits |

Weakness is the leading bits of the strength, turned over. So one sort of a block's keys brings each item's
partners together, the strongest first.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import offsets_of, route, spans
from pmivec_spark.config import SecondWeight
from pmivec_spark.counting.pair_keys import low_bits
from pmivec_spark.counting.pairs import Pairs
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


class PartnerLayout(NamedTuple):
    """What every task needs to turn pairs into entries. Block k starts at the id `first_ids[k]`."""

    block_of: np.ndarray
    first_ids: np.ndarray
    # For each id, the factor that it brings to a strength as the item, and as the partner.
    item_factors: np.ndarray
    partner_factors: np.ndarray
    kind: SecondWeight
    weight_unit: int

    @classmethod
    def of(
        cls, block_of: np.ndarray, marginals: np.ndarray, kind: SecondWeight, weight_unit: int
    ) -> "PartnerLayout":
        powers = _powers_for(kind)
        shrunk = marginals / weight_unit + SHRINK
        return cls(
            block_of=block_of.astype(np.int32),
            first_ids=offsets_of(np.bincount(block_of)),
            item_factors=(shrunk**-powers.item).astype(np.float32),
            partner_factors=(shrunk**-powers.partner).astype(np.float32),
            kind=kind,
            weight_unit=weight_unit,
        )


class Entries(NamedTuple):
    """Keys, and beside each the count that an explanation shows for its pair."""

    keys: np.ndarray
    counts: np.ndarray


def entries(pairs: Pairs, layout: PartnerLayout) -> Iterator[tuple[int, Entries]]:
    """Both directions of each pair, addressed to the blocks of their items."""
    items = np.append(pairs.a, pairs.b)
    partners = np.append(pairs.b, pairs.a)
    directed_counts, shown_counts = _counts(pairs, layout)
    strengths = directed_counts * layout.item_factors.take(items) * layout.partner_factors.take(partners)

    blocks = layout.block_of.take(items)
    keys = items - layout.first_ids.take(blocks)
    keys <<= _WEAKNESS_BITS
    keys |= _weakness_of(strengths)
    keys <<= _ID_BITS
    keys |= partners
    counts = np.tile(shown_counts, 2)
    routes = route(blocks, len(layout.first_ids) - 1)
    return ((block, Entries(keys.take(places), counts.take(places))) for block, places in routes)


def _counts(pairs: Pairs, layout: PartnerLayout) -> tuple[np.ndarray, np.ndarray]:
    """The c of every a → b followed by that of every b → a; and each pair's count as it is shown."""
    assert pairs.second_weight is not None

    def as_counts(weights: np.ndarray) -> np.ndarray:
        return weights.astype(np.float32) * np.float32(1 / layout.weight_unit)

    counts = as_counts(pairs.weight)
    if layout.kind is SecondWeight.UNDAMPED:
        return np.tile(counts, 2), as_counts(pairs.second_weight)

    a_first = as_counts(pairs.second_weight)
    b_first = as_counts(pairs.weight - pairs.second_weight)
    backward = np.float32(_powers_for(layout.kind).backward)
    return np.append(a_first + backward * b_first, b_first + backward * a_first), counts


def _weakness_of(strengths: np.ndarray) -> np.ndarray:
    turned_over = low_bits(_FLOAT_BITS) - strengths.view(np.int32)
    return turned_over >> (_FLOAT_BITS - _WEAKNESS_BITS)


def _strength_of(weaknesses: np.ndarray) -> np.ndarray:
    """The inverse of `_weakness_of`, which rounds a strength up by at most one part in 4,096."""
    turned_over = weaknesses.astype(np.int32) << (_FLOAT_BITS - _WEAKNESS_BITS)
    return (low_bits(_FLOAT_BITS) - turned_over).view(np.float32)


def strongest(parts: Iterable[Entries], row_count: int) -> Partners:
    """The strongest partners of each item of one block, from all the entries that were sent to it."""
    keys, counts = _concatenated(list(parts))
    order = np.argsort(keys)
    entry_counts = np.bincount(keys >> (_WEAKNESS_BITS + _ID_BITS), minlength=row_count)
    partner_counts = np.minimum(entry_counts, PARTNERS_PER_ITEM)
    order = order.take(spans(offsets_of(entry_counts)[:-1], partner_counts))
    keys = keys.take(order)

    best = np.empty(len(keys), PARTNER)
    best["partner"] = keys & low_bits(_ID_BITS)
    best["strength"] = _strength_of((keys >> _ID_BITS) & low_bits(_WEAKNESS_BITS))
    best["count"] = counts.take(order)
    return Partners(offsets_of(partner_counts), best)


def _concatenated(parts: list[Entries]) -> Entries:
    keys = np.concatenate([np.empty(0, np.int64), *(part.keys for part in parts)])
    counts = np.concatenate([np.empty(0, np.float32), *(part.counts for part in parts)])
    return Entries(keys, counts)
