"""The rules of a pair's second weight: how it is counted, how it follows new ids, and how it is summed.

`config.SecondWeight` says what the two kinds mean. Wherever a function here takes a `kind` of None, the
pairs are of words and have only one weight.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.config import SecondWeight
from pmivec_spark.counting.pairs import Pairs, is_pair, select_weights, word_pairs


def sequence_pairs(
    earlier: np.ndarray,
    later: np.ndarray,
    weight: np.ndarray,
    kind: SecondWeight | None,
    wanted: np.ndarray | bool = True,
) -> Pairs:
    """The `wanted` pairs of tokens that came in this order. Pairs of items remember that order."""
    if kind is None:
        return word_pairs(earlier, later, weight, wanted)
    is_counted = is_pair(earlier, later) & wanted
    earlier = earlier[is_counted]
    later = later[is_counted]
    weight = select_weights(weight, is_counted)
    forward = _zero_unless(earlier < later, weight)
    return Pairs(np.minimum(earlier, later), np.maximum(earlier, later), weight, forward)


def _zero_unless(mask: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """This is `np.where(mask, weight, 0)` without a branch, which an irregular mask would make slow."""
    return np.multiply(weight, mask)


def renumbered(pairs: Pairs, ids: np.ndarray, kind: SecondWeight | None) -> Pairs:
    """The pairs with `ids[k]` in place of each id k, less those of a word whose new id is -1."""
    left = ids[pairs.a]
    right = ids[pairs.b]
    if pairs.second_weight is None:
        return word_pairs(left, right, pairs.weight)

    second_weight = pairs.second_weight
    if kind is SecondWeight.FORWARD:
        # Where a and b change places, what went backward becomes the forward weight.
        second_weight = np.where(left < right, second_weight, pairs.weight - second_weight)
    result = Pairs(np.minimum(left, right), np.maximum(left, right), pairs.weight, second_weight)
    return result.take(is_pair(left, right))


class WeightParts(NamedTuple):
    """Pairs with a single weight each, which is the first or the second *part* of a pair's two weights.

    Sorting and summing carry only one number beside each pair, so the two weights travel as two parts:

        kind       first part                 second part
        FORWARD    the forward weight         the rest of the weight, in which b came first
        UNDAMPED   the weight                 the undamped weight

    A part of 0 is left out. So one event of a sequence, which has one direction, is still one row.
    """

    a: np.ndarray
    b: np.ndarray
    is_second: np.ndarray
    weight: np.ndarray


def split(pairs: Pairs, kind: SecondWeight) -> list[WeightParts]:
    """The parts of the pairs' weights. If no pair has both parts, they keep the order of the pairs."""
    assert pairs.second_weight is not None
    if kind is SecondWeight.FORWARD:
        first = pairs.second_weight
        second = pairs.weight - pairs.second_weight
    else:
        first = np.broadcast_to(pairs.weight, pairs.a.shape)
        second = pairs.second_weight

    has_first = first != 0
    has_second = second != 0
    if (has_first != has_second).all():
        return [WeightParts(pairs.a, pairs.b, has_second, first + second)]
    return [
        _one_part(pairs, first, has_first, is_second=False),
        _one_part(pairs, second, has_second, is_second=True),
    ]


def _one_part(pairs: Pairs, weight: np.ndarray, has_part: np.ndarray, is_second: bool) -> WeightParts:
    part = Pairs(pairs.a, pairs.b, weight)
    if not has_part.all():
        part = part.take(has_part)
    return WeightParts(part.a, part.b, np.full(len(part.a), is_second), part.weight)


def unsplit(parts: WeightParts, kind: SecondWeight) -> Pairs:
    """A pair for each part. Summing the equal ones gives back the pairs that were split."""
    first = _zero_unless(~parts.is_second, parts.weight)
    if kind is SecondWeight.FORWARD:
        return Pairs(parts.a, parts.b, parts.weight, first)
    return Pairs(parts.a, parts.b, first, parts.weight - first)
