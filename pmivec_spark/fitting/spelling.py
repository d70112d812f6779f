"""What a word's other forms say about its vector, applied once the counts have had their say.

**The turn.** A rule's offset is the mean difference of its links' directions, so each end of a link
suggests that the other is one offset away. A word turns towards those suggestions, the less the more
its own counts weigh. Spelling only proposes: a link counts as far as the vectors from the counts
alone put its ends, and those of its rule, near each other. So ear → early counts for nothing.

**The veto.** Forms of one word have near vectors, and so a high inner product, yet seldom occur
together. Wherever two look-alike words now predict more than their own count bears out, they are
moved apart. That holds for every link, whether or not it turned anything.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pmivec_spark.arrays import dots, runs_of, strides
from pmivec_spark.fitting.int16_factor import LENGTH, SHORTEST, Int16Factor
from pmivec_spark.text.lookalikes import Links

LEAST_LINKS = 8  # of a rule
TRUSTED_COUNT = 10  # a word seen this often is believed by half
RULE_DOUBT = 3.0  # links' worth of no evidence that every rule starts with
# A link's weight rises from 0 to 1 over this range of a blend of its own cosine and its rule's.
GATE, OWN_SHARE = (0.11, 0.33), 0.35
OWN_GATE = (0.0, 0.25)  # and over this range of its own cosine, since even a good rule has accidents
# A common word begins many rare ones by chance, as war does wari. So the weight falls to 0 over this
# range of the logarithm of how much commoner the base is.
LOPSIDED = (3.0, 7.0)
PULL, PULL_POWER = 1.7, 0.41  # on a word of weight 1,000, against its own direction; and how that falls
TURNS = 2
# A word far lighter than this weight keeps, of its length, the cosine of its turn to this power.
DOUBTED_WEIGHT, DOUBT_POWER = 500.0, 2.0
PRIOR_COUNT = 0.25  # what the vectors from the counts alone are worth, against a pair's own count
LEAST_BOUND = -1.0  # of PMI: in a large corpus, a pair never seen would ask for any depth
VETO, VETO_POWER = 25.0, 0.75  # a vetoed pair weighs this many times its count to this power
SHORTENING = 0.5  # the share of a veto that shortens a vector; the rest turns it away from its partner
VETO_STEPS = 6
_ENDS_AT_ONCE = 2048


class Words(NamedTuple):
    """By word: how often it was seen, r_i / √N, and W_i, which is infinite for one that may not move."""

    counts: np.ndarray
    sqrt_expected: np.ndarray
    weight: np.ndarray


def respelled(
    free: Int16Factor, signs: np.ndarray, words: Words, links: Links, together: np.ndarray, strength: float
) -> Int16Factor:
    """`free` comes from the counts alone, and `together` is the count of each link's pair.

    A word whose count is given as 0 takes suggestions and gives none.
    """
    directed = (free.units > 2 * SHORTEST / LENGTH) & (words.weight > 0)
    order = np.lexsort(links)  # by rule, and so the same for any blocks
    order = order[(directed[links.base] & directed[links.derived])[order]]
    links, together = links.take(order), together[order]
    turned, once = _turned(free, words, links, strength), links.distinct()
    once = once[np.isfinite(np.minimum(words.weight[links.base], words.weight[links.derived]))[once]]
    return _vetoed(turned, free, signs, words, links.base[once], links.derived[once], together[once])


def _turned(free: Int16Factor, words: Words, links: Links, strength: float) -> Int16Factor:
    trust = words.counts / (words.counts + TRUSTED_COUNT)
    belief, rule = trust[links.base] * trust[links.derived], np.unique(links.rule, return_inverse=True)[1]
    kept = np.bincount(rule, belief > 0)[rule] >= LEAST_LINKS
    base, derived, rule, belief = links.base[kept], links.derived[kept], rule[kept], belief[kept]

    cosine = _products(free, base, free, derived) / LENGTH**2
    of_rule = np.bincount(rule, belief * cosine) / (np.bincount(rule, belief) + RULE_DOUBT)
    gate = np.interp(OWN_SHARE * cosine + (1 - OWN_SHARE) * of_rule[rule], GATE, (0, 1))
    gate *= np.interp(cosine, OWN_GATE, (0, 1))
    gate *= np.interp(np.log(words.sqrt_expected[base] / words.sqrt_expected[derived]), LOPSIDED, (1, 0))
    base, derived, rule, belief, gate = (each[gate > 0] for each in (base, derived, rule, belief, gate))
    rules, rule = np.unique(rule, return_inverse=True)
    in_offset = belief * gate / (np.bincount(rule, belief * gate) + RULE_DOUBT)[rule]

    word, partner, link, side = _ends(base, derived, words.weight)
    share = gate[link] * trust[partner]
    share /= np.maximum(np.bincount(word, share), 1)[word]
    share *= strength * PULL * (1000 / words.weight[word]) ** PULL_POWER
    turned = free
    for _ in range(TURNS):
        before, turned = turned, Int16Factor(free.codes.copy(), free.units)
        offsets = np.zeros((len(rules), free.codes.shape[1]), np.float32)
        for own, span, bounds in runs_of(rule, _ENDS_AT_ONCE):
            differences = _codes(before, derived[span]) - _codes(before, base[span])
            offsets[own] = _sums(bounds, in_offset[span], differences)
        for own, span, bounds in runs_of(word, _ENDS_AT_ONCE):
            suggested = _codes(before, partner[span]) + side[span, None] * offsets[rule[link[span]]]
            turned.codes[own] = Int16Factor.of(
                _codes(free, own) + _sums(bounds, share[span], suggested)
            ).codes
    # As far as spelling overrules the counts, it is less sure of what the word occurs with.
    every = np.arange(len(free.units))
    kept = np.clip(_products(free, every, turned, every) / LENGTH**2, 0.1, 1)
    kept **= DOUBT_POWER * DOUBTED_WEIGHT / (DOUBTED_WEIGHT + words.weight)
    return Int16Factor(turned.codes, (free.units * kept).astype(np.float32))


def _vetoed(
    start: Int16Factor, free: Int16Factor, signs: np.ndarray, words: Words,
    a: np.ndarray, b: np.ndarray, together: np.ndarray,
) -> Int16Factor:  # fmt: skip
    """Each pair pushes with a force, which a few steps bring into balance with what is left of its excess."""

    def predicted(vectors: Int16Factor) -> np.ndarray:
        return np.clip(
            _products(vectors, a, vectors, b, signs) * vectors.units[a] * vectors.units[b], -30, 30
        )

    expected = words.sqrt_expected[a].astype(float) * words.sqrt_expected[b]
    bound = np.log((together + PRIOR_COUNT) / (expected + PRIOR_COUNT * np.exp(-predicted(free))))
    first, bound = predicted(start), np.maximum(bound, LEAST_BOUND)
    a, b, expected, bound, first = (each[first > bound] for each in (a, b, expected, bound, first))
    urgency = np.minimum(4 * (first - bound), 1)  # without a jump, which rounding could fall either side of

    word, partner, pair, _ = _ends(a, b, words.weight)
    squares = np.square(start.units.astype(float) * LENGTH)
    # A word resists as its row of the loss does: by its weight, times the mean square of a coordinate.
    give = len(signs) / (words.weight[word] * np.median(squares[words.counts > 0]))
    shorten, away = SHORTENING * give * first[pair] / squares[word], (1 - SHORTENING) * give
    crowd = np.maximum(np.bincount(word, urgency[pair]), 1)[word] ** 0.75  # pairs that push one word at once
    effect = np.bincount(pair, crowd * (shorten * first[pair] + away * squares[partner]), len(a))
    force, now = np.zeros(len(a)), first
    vectors = Int16Factor(start.codes.copy(), start.units.copy())
    for step in range(VETO_STEPS):
        now = predicted(vectors) if step else first
        weight = VETO * urgency * (expected * np.exp((now + bound) / 2)) ** VETO_POWER
        force = np.maximum(force + (weight * (now - bound) - force) / (weight * effect + 1), 0)
        left = np.clip(1 - np.bincount(word, force[pair] * shorten), 0.1, 1)
        pushes = force[pair] * away * start.units[partner]
        for own, span, bounds in runs_of(word, _ENDS_AT_ONCE):
            moved = _codes(start, own) * (left[own] * start.units[own]).astype(np.float32)[:, None]
            moved -= _sums(bounds, pushes[span], _codes(start, partner[span])) * signs
            vectors.put(own, Int16Factor.of(moved))
        np.minimum(vectors.units, start.units, out=vectors.units)  # a veto lengthens nothing
    return vectors


def _ends(base: np.ndarray, derived: np.ndarray, weight: np.ndarray) -> Iterator[np.ndarray]:
    """The ends that may move, in order: the word, its partner, their link, and +1 if it is derived."""
    word, link = np.append(base, derived), np.tile(np.arange(len(base)), 2)
    order = np.argsort(word, kind="stable")
    order = order[np.isfinite(weight[word[order]])]
    sides = np.array([-1, 1], np.float32).repeat(len(base))
    return (each[order] for each in (word, np.append(derived, base), link, sides))


def _codes(factor: Int16Factor, words: np.ndarray) -> np.ndarray:
    """Their directions, since rows of codes all have one length."""
    return factor.codes.take(words, axis=0).astype(np.float32)


def _products(
    one: Int16Factor, a: np.ndarray, other: Int16Factor, b: np.ndarray, signs: Any = 1
) -> np.ndarray:
    products = np.empty(len(a))
    for span in strides(len(a), 1024):
        products[span] = dots(_codes(one, a[span]) * signs, _codes(other, b[span]))
    return products


def _sums(bounds: np.ndarray, shares: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Σ share × row, between each bound and the next."""
    from scipy import sparse  # only tasks pay for the import

    return sparse.csr_array((shares.astype(np.float32), np.arange(len(rows)), bounds)) @ rows
