"""Each item's strongest partners: the part of the counts that `recommend` reads.

With c the count of a pair, where b before a counts `backward` as much as a before b, and r the marginals,

    strength(a → b) = c / ((r_a + SHRINK)^own · (r_b + SHRINK)^other)
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import offsets_of, route, spans
from pmivec_spark.counting.pairs import Detailed
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.storage.schemas import PARTNER

KEPT = 100
SHRINK = 5.0
# An entry sorts as 64 bits: its row in the block, the leading bits of its strength, and its partner.
_ID_BITS, _STRENGTH_BITS = 26, 20
MOST_ROWS = 1 << 63 - _ID_BITS - _STRENGTH_BITS


class Powers(NamedTuple):
    own: float
    other: float
    backward: float


POWERS = {"forward": Powers(0.4, 0.25, 0.4), "undamped": Powers(0.6, 0.55, 1.0)}


class Layout(NamedTuple):
    """Blocks are runs of ids, from each of `firsts` to the next."""

    block_of: np.ndarray
    firsts: np.ndarray
    own: np.ndarray
    other: np.ndarray
    detail: str
    unit: int

    @classmethod
    def of(cls, block_of: np.ndarray, marginals: np.ndarray, detail: str, unit: int) -> "Layout":
        own, other = ((marginals / unit + SHRINK) ** -power for power in POWERS[detail][:2])
        firsts = offsets_of(np.bincount(block_of))
        return cls(block_of.astype(np.int32), firsts, own.astype("f"), other.astype("f"), detail, unit)


def entries(pairs: Detailed, layout: Layout) -> Iterator[tuple[int, tuple[np.ndarray, np.ndarray]]]:
    """Both directions of each pair, with its count, each addressed to its item's block."""
    weight, detail = (np.float32(1 / layout.unit) * each.astype(np.float32) for each in pairs[2:])
    backward = np.float32(POWERS[layout.detail].backward)
    onward, back = weight, weight
    if layout.detail == "forward":
        rest = (pairs.weight - pairs.second_weight).astype(np.float32) * np.float32(1 / layout.unit)
        onward, back = detail + backward * rest, rest + backward * detail
    item, partner = np.append(pairs.a, pairs.b), np.append(pairs.b, pairs.a)
    strength = np.append(onward, back) * layout.own.take(item) * layout.other.take(partner)
    block = layout.block_of.take(item)
    keys = (item - layout.firsts.take(block)) << _STRENGTH_BITS
    keys |= (0x7FFFFFFF - strength.view(np.int32)) >> 31 - _STRENGTH_BITS
    keys, counts = keys << _ID_BITS | partner, np.tile(weight if layout.detail == "forward" else detail, 2)
    return (
        (number, (keys.take(own), counts.take(own))) for number, own in route(block, len(layout.firsts) - 1)
    )


def strongest(parts: Iterable[tuple[np.ndarray, np.ndarray]], rows: int) -> Partners:
    """Of one block."""
    keys, counts = map(np.concatenate, zip((np.empty(0, np.int64), np.empty(0, "f")), *parts, strict=True))
    order = np.argsort(keys)
    lengths = np.bincount(keys >> _ID_BITS + _STRENGTH_BITS, minlength=rows)
    order = order.take(spans(offsets_of(lengths)[:-1], lengths := np.minimum(lengths, KEPT)))
    keys, kept = keys.take(order), np.empty(len(order), PARTNER)
    kept["partner"], kept["count"] = keys & (1 << _ID_BITS) - 1, counts.take(order)
    bits = (keys >> _ID_BITS & (1 << _STRENGTH_BITS) - 1).astype(np.int32)
    kept["strength"] = (0x7FFFFFFF - (bits << 31 - _STRENGTH_BITS)).view(np.float32)
    return Partners(offsets_of(lengths), kept)
