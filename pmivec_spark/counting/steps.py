"""Pairs of sequences in which some events have the same time.

Such a sequence is a series of *steps*, each a set of items. A pair weighs what it would on average if
each step's items came in a random order. So the ids decide nothing, a pair within a step has no direction,
and a large step weighs no more than as many single events do.

With a window of 2, whose distances 1 and 2 weigh 2 and 1, the sequence {a, b}, {c} gives:

    a → b and b → a    1 each, since they are always neighbours, and either may come first
    a → c and b → c    1.5 each, since each is 1 or 2 places before c
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from pmivec_spark.arrays import offsets_of, spans, strides
from pmivec_spark.counting.chunks import Sequences
from pmivec_spark.counting.pairs import STRIDE, Pairs, directed, ordered


def step_offsets(tied: np.ndarray) -> np.ndarray:
    """Where each step starts, and where the last one ends."""
    return np.append(np.flatnonzero(~tied), len(tied))


@dataclass
class Steps(Sequences):
    """`tied[k]` says that token k is in the same step as the token before it."""

    tied: np.ndarray = field(kw_only=True)

    def pairs(self, ids: np.ndarray) -> Iterator[Pairs]:
        found = self._directed_pairs(ids.take(self.codes))
        return found if self.second_weight_kind else (ordered(*pairs) for pairs in found)

    def _directed_pairs(self, tokens: np.ndarray) -> Iterator[Pairs]:
        bounds = step_offsets(self.tied)
        sizes = np.diff(bounds)
        reach = self._reach(bounds)
        weights = self._step_weights(bounds)

        for span in strides(len(sizes), STRIDE):
            steps = np.arange(span.start, span.stop)
            shared = steps[sizes[steps] > 1]
            within = weights[shared] * mean_weight_within(self.slope, sizes[shared])
            yield from _all_pairs(tokens, bounds, shared, shared, within)

            for ahead in range(1, len(self.slope) + 1):
                steps = steps[steps + ahead < reach[steps]]
                later = steps + ahead
                between = bounds[later] - bounds[steps + 1]
                across = weights[steps] * mean_weight_across(self.slope, sizes[steps], between, sizes[later])
                yield from _all_pairs(tokens, bounds, steps, later, across)

    def pair_events(self) -> int:
        """How many pairs `pairs` goes through, with a step's own counted once."""
        bounds = step_offsets(self.tied)
        sizes = np.diff(bounds)
        followers = bounds[self._reach(bounds)] - bounds[1:]
        return int(sizes @ followers + sizes @ (sizes - 1) // 2)

    def _reach(self, bounds: np.ndarray) -> np.ndarray:
        """For each step, the first later one that lies wholly outside its window or its row."""
        row_ends = self.offsets[self._rows(bounds) + 1]
        return np.searchsorted(bounds, np.minimum(bounds[1:] + len(self.slope), row_ends))

    def _rows(self, bounds: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets, bounds[:-1], "right") - 1

    def _step_weights(self, bounds: np.ndarray) -> np.ndarray:
        if self.row_weights is None:
            return np.ones(len(bounds) - 1, np.int64)
        return self.row_weights[self._rows(bounds)]


def _sums_from(slope: np.ndarray, x: np.ndarray | int) -> np.ndarray:
    """T(x) = Σ_{k ≥ x} (k − x + 1) slope[k]. Any sum of the slope over two steps is a few of these."""
    sums = np.cumsum(np.cumsum(slope[::-1]))[::-1]
    return np.append(sums, 0).take(x, mode="clip")


def mean_weight_within(slope: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The mean weight of one direction of a pair, in a step of this size."""
    total = size * slope.sum() - _sums_from(slope, 0) + _sums_from(slope, size)
    return total / (size * (size - 1))


def mean_weight_across(
    slope: np.ndarray, first_size: np.ndarray, between: np.ndarray, second_size: np.ndarray
) -> np.ndarray:
    """The mean weight of a pair from one step to a later one, with `between` events between the two."""
    total = _sums_from(slope, between) + _sums_from(slope, between + first_size + second_size)
    total -= _sums_from(slope, between + first_size) + _sums_from(slope, between + second_size)
    return total / (first_size * second_size)


def _all_pairs(
    tokens: np.ndarray, bounds: np.ndarray, first: np.ndarray, second: np.ndarray, weights: np.ndarray
) -> Iterator[Pairs]:
    """Every item of each `first` step with every item of the `second` step beside it."""
    # Counts are whole numbers, and a pair that was seen must not round to nothing.
    weights = np.maximum(np.rint(weights), 1).astype(np.int64)
    first_sizes = bounds[first + 1] - bounds[first]
    second_sizes = bounds[second + 1] - bounds[second]

    # In most logs nearly every step is one event, and those pairs need no expanding.
    single = first_sizes * second_sizes == 1
    yield directed(tokens[bounds[first[single]]], tokens[bounds[second[single]]], weights[single])

    several = np.flatnonzero(~single)
    lefts = tokens[spans(bounds[first[several]], first_sizes[several])]
    step_pair_of = several.repeat(first_sizes[several])
    pairs_before = offsets_of(second_sizes[step_pair_of])[:-1]
    cuts = np.flatnonzero(np.diff(pairs_before // STRIDE)) + 1
    for left, step_pair in zip(np.split(lefts, cuts), np.split(step_pair_of, cuts), strict=True):
        partner_counts = second_sizes[step_pair]
        right = tokens[spans(bounds[second[step_pair]], partner_counts)]
        yield directed(left.repeat(partner_counts), right, weights[step_pair].repeat(partner_counts))
