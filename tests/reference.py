"""The definition of tokens, counts and PMI, written slowly and plainly, as an oracle for the tests.

It shares no code with the package. The fit's own plain form is `pmivec_spark/fitting/exact_solver.py`.
"""

import unicodedata
from collections import Counter
from itertools import combinations, combinations_with_replacement, groupby, product

import numpy as np


def tokens(text):
    """By the first token rules, a word is a run of letters, marks and numbers."""

    def is_in_word(character):
        return unicodedata.category(character)[0] in "LMN"

    folded = unicodedata.normalize("NFC", text.lower())
    return ["".join(run) for is_word, run in groupby(folded, is_in_word) if is_word]


def joined(row, phrases):
    """The row with its phrases as single keys. From left to right, the longest phrase wins."""
    keys = []
    start = 0
    while start < len(row):
        phrase_ends = [end for end in range(start + 2, len(row) + 1) if " ".join(row[start:end]) in phrases]
        end = max(phrase_ends, default=start + 1)
        keys.append(" ".join(row[start:end]))
        start = end
    return keys


def vocabulary(rows, min_count=1):
    """The words in order of id: the most frequent first, and equal ones by their spelling."""
    counts = Counter(word for row in rows for word in row)
    frequent_words = [word for word in counts if counts[word] >= min_count]
    return sorted(frequent_words, key=lambda word: (-counts[word], word))


def _pairs_in_window(row, window, flat=False):
    """Each (earlier word, later word, weight) of a row. Neighbours weigh `window`, and the farthest 1."""
    for distance in range(1, window + 1):
        weight = 1 if flat else window - distance + 1
        for a, b in zip(row, row[distance:], strict=False):
            yield a, b, weight


def _pairs_in_basket(items):
    return [(a, b, 1) for a, b in combinations(items, 2)]


def pair_weights(rows, window, words=None, flat=False, baskets=False, weights=None):
    """{(a, b): integer weight}, with a < b as strings. `words` is the vocabulary, and `weights` are the rows'."""
    totals = Counter()
    for row, row_weight in zip(rows, weights or [1] * len(rows), strict=True):
        pairs = _pairs_in_basket(set(row)) if baskets else _pairs_in_window(row, window, flat)
        for a, b, weight in pairs:
            is_in_vocabulary = words is None or {a, b} <= words
            if a != b and is_in_vocabulary and row_weight:
                totals[min(a, b), max(a, b)] += weight * row_weight
    return dict(totals)


def matrix(weights, words, unit):
    """The symmetric matrix of counts, from `pair_weights`."""
    counts = np.zeros((len(words), len(words)))
    for (a, b), weight in weights.items():
        counts[words.index(a), words.index(b)] = weight / unit
    return counts + counts.T


def expected(counts):
    """The counts that chance would give."""
    marginals = counts.sum(axis=1)
    return np.outer(marginals, marginals) / counts.sum()


def _damped_thousandths(row_length, damp):
    return round(1000 * min(1, damp / max(row_length, 1)))


def item_weights(rows, window, damp, baskets):
    """{(a, b): (weight, second weight)} in both orders, in thousandths.

    The second weight is the undamped one for baskets, and for sequences the part in which a came first.
    """
    weights = Counter()
    second_weights = Counter()
    for row in rows:
        share = _damped_thousandths(len(row), damp)
        pairs = _pairs_in_basket(row) if baskets else _pairs_in_window(row, window)
        for a, b, weight in pairs:
            if a == b:
                continue
            weights[a, b] += share * weight
            weights[b, a] += share * weight
            if baskets:
                second_weights[a, b] += 1000
                second_weights[b, a] += 1000
            else:
                second_weights[a, b] += share * weight
    return {pair: (weights[pair], second_weights[pair]) for pair in weights}


def step_weights(rows, window, damp):
    """As `item_weights`, for rows of steps that are sets: each pair's mean over the places of its two items."""
    forward = Counter()
    for steps in rows:
        lengths = [len(step) for step in steps]
        share = _damped_thousandths(sum(lengths), damp)
        ends = np.cumsum(lengths, dtype=int)
        places = [range(end - length, end) for length, end in zip(lengths, ends, strict=True)]
        for first, second in combinations_with_replacement(range(len(steps)), 2):
            distances = [j - i for i in places[first] for j in places[second] if i != j]
            window_weights = [window - distance + 1 for distance in distances if 1 <= distance <= window]
            if not window_weights:
                continue
            mean_weight = sum(window_weights) / len(distances)
            for a, b in product(steps[first], steps[second]):
                if a != b:
                    forward[a, b] += max(round(share * mean_weight), 1)
    both_orders = set(forward) | {(b, a) for a, b in forward}
    return {(a, b): (forward[a, b] + forward[b, a], forward[a, b]) for a, b in both_orders}
