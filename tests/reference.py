"""The model's definition, written densely and slowly: the oracle for counts, PMI and the fit."""

import unicodedata
from collections import Counter
from itertools import combinations, combinations_with_replacement, groupby, product

import numpy as np


def tokens(text):
    folded = unicodedata.normalize("NFC", text.lower())
    runs = groupby(folded, lambda character: unicodedata.category(character)[0] in "LMN")
    return ["".join(run) for is_word, run in runs if is_word]


def vocabulary(rows, min_count=1):
    seen = Counter(word for row in rows for word in row)
    return sorted((word for word in seen if seen[word] >= min_count), key=lambda word: (-seen[word], word))


def pair_weights(rows, window, words=None, flat=False, baskets=False, weights=None):
    """{(a, b): integer weight}, with a < b as strings."""
    found = Counter()
    for row, weight in zip(rows, weights or [1] * len(rows), strict=True):
        if baskets:
            events = [(a, b, 1) for a, b in combinations(set(row), 2)]
        else:
            near = ((a, b, d) for d in range(1, window + 1) for a, b in zip(row, row[d:], strict=False))
            events = [(a, b, 1 if flat else window - d + 1) for a, b, d in near]
        for a, b, slope in events:
            if a != b and (words is None or {a, b} <= words) and weight:
                found[min(a, b), max(a, b)] += slope * weight
    return dict(found)


def matrix(weights, words, unit):
    counts = np.zeros((len(words), len(words)))
    for (a, b), weight in weights.items():
        counts[words.index(a), words.index(b)] = counts[words.index(b), words.index(a)] = weight / unit
    return counts


def expected(counts):
    return np.outer(counts.sum(axis=1), counts.sum(axis=1)) / counts.sum()


def weights_and_targets(c, objective):
    e, alpha, s, seen = expected(c), objective.weight_power, objective.smoothing, c > 0
    with np.errstate(all="ignore"):
        target = np.where(seen, np.log((c + s) / (e + s)), objective.unseen_pmi)
        if objective.seen_only:
            return np.where(seen, (c / 100) ** alpha, 0), target
        return np.where(seen, (1 / c + 1 / (1300 * (e + 0.12))) ** -alpha, e ** (0.9 * alpha)), target


def loss(c, u, v, objective):
    weight, target = weights_and_targets(c, objective)
    return (weight * (u @ v.T - target) ** 2).sum(axis=1)


def half_sweep(c, v, objective, tie=0.0):
    """Each row's exact least-squares solution against v."""
    solved, unseen_weight = [], (c.sum(axis=1) / np.sqrt(c.sum())) ** (0.9 * objective.weight_power)
    spectrum, basis = np.linalg.eigh((v.T * unseen_weight) @ v / unseen_weight.sum())
    excess = basis * np.clip(spectrum - np.median(spectrum), 0, 3 * np.median(spectrum)) @ basis.T
    for w, t, own in zip(*weights_and_targets(c, objective), v, strict=True):
        prior = 0 if objective.seen_only else min(2200, 30 * w.sum())
        system = (v.T * w) @ v + (objective.ridge * (w.sum() + prior) + tie * w.sum()) * np.eye(v.shape[1])
        system += objective.levelling * w.sum() ** 2 / (w.sum() + 3500) * excess
        solved.append(np.linalg.solve(system, (w * t) @ v + tie * w.sum() * own))
    return np.array(solved)


def item_weights(rows, window, damp, baskets):
    """{(a, b): (weight, detail)} in both orders, in thousandths. The detail is the forward or the undamped weight."""
    found = {}
    for row in rows:
        share = round(1000 * min(1, damp / max(len(row), 1)))
        for place, a in enumerate(row):
            for distance, b in enumerate(row[place + 1 : None if baskets else place + 1 + window]):
                weight = share if baskets else share * (window - distance)
                details = (1000, 1000) if baskets else (weight, 0)
                for pair, detail in zip(((a, b), (b, a)), details, strict=True) if a != b else ():
                    before = found.get(pair, (0, 0))
                    found[pair] = before[0] + weight, before[1] + detail
    return found


def step_weights(rows, window, damp):
    """As `item_weights`, for rows of steps that are sets: each pair's mean over the places of its two items."""
    forward = Counter()
    for steps in rows:
        share = round(1000 * min(1, damp / max(sum(map(len, steps)), 1)))
        ends = np.cumsum([len(step) for step in steps], dtype=int)
        places = [range(end - len(step), end) for step, end in zip(steps, ends, strict=True)]
        for first, second in combinations_with_replacement(range(len(steps)), 2):
            distances = [j - i for i in places[first] for j in places[second] if i != j]
            slopes = [window - distance + 1 for distance in distances if 1 <= distance <= window]
            for a, b in product(steps[first], steps[second]):
                if slopes and a != b:
                    forward[a, b] += max(round(share * (sum(slopes) / len(distances))), 1)
    both_orders = {pair for a, b in forward for pair in ((a, b), (b, a))}
    return {(a, b): (forward[a, b] + forward[b, a], forward[a, b]) for a, b in both_orders}


def joined(row, phrases):
    keys, place = [], 0
    while place < len(row):
        fitting = [n for n in range(2, len(row) - place + 1) if " ".join(row[place : place + n]) in phrases]
        keys.append(" ".join(row[place : (place := place + max(fitting, default=1))]))
    return keys
