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
from pmivec_spark.counting.chunks import Sequences, with_event_weights
from pmivec_spark.counting.pairs import STRIDE, Pairs
from pmivec_spark.counting.second_weights import sequence_pairs


def step_offsets(tied: np.ndarray) -> np.ndarray:
    """Where each step starts, and where the last one ends."""
    return np.append(np.flatnonzero(~tied), len(tied))


@dataclass
class Steps(Sequences):
    """Sequences with ties. `tied[k]` says that token k is in the same step as the token before it.

    In the methods, step s is the tokens from `bounds[s]` up to `bounds[s + 1]`.
    """

    tied: np.ndarray = field(kw_only=True)

    def pairs(self, ids: np.ndarray) -> Iterator[Pairs]:
        tokens = ids.take(self.codes)
        bounds = step_offsets(self.tied)
        sizes = np.diff(bounds)
        first_out_of_reach = self._first_steps_out_of_reach(bounds)
        row_weights = self._row_weights_of_steps(bounds)

        for span in strides(len(sizes), STRIDE):
            steps = np.arange(span.start, span.stop)
            crowded = steps[sizes[steps] > 1]
            weights = row_weights[crowded] * mean_weight_within(self.slope, sizes[crowded])
            yield from self._pairs_between(tokens, bounds, crowded, crowded, weights)

            for steps_ahead in range(1, len(self.slope) + 1):
                steps = steps[steps + steps_ahead < first_out_of_reach[steps]]
                later = steps + steps_ahead
                events_between = bounds[later] - bounds[steps + 1]
                mean_weights = mean_weight_across(self.slope, sizes[steps], events_between, sizes[later])
                weights = row_weights[steps] * mean_weights
                yield from self._pairs_between(tokens, bounds, steps, later, weights)

    def pair_events(self) -> int:
        """How many pairs of tokens `pairs` goes through, counting those within a step once."""
        bounds = step_offsets(self.tied)
        sizes = np.diff(bounds)
        followers = bounds[self._first_steps_out_of_reach(bounds)] - bounds[1:]
        across_steps = sizes @ followers
        within_steps = sizes @ (sizes - 1) // 2
        return int(across_steps + within_steps)

    def _first_steps_out_of_reach(self, bounds: np.ndarray) -> np.ndarray:
        """For each step, the first later one that lies wholly outside its window or its row."""
        row_ends = self.offsets[self._rows_of_steps(bounds) + 1]
        window_ends = bounds[1:] + len(self.slope)
        return np.searchsorted(bounds, np.minimum(window_ends, row_ends))

    def _rows_of_steps(self, bounds: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets, bounds[:-1], "right") - 1

    def _row_weights_of_steps(self, bounds: np.ndarray) -> np.ndarray:
        if self.row_weights is None:
            return np.ones(len(bounds) - 1, np.int64)
        return self.row_weights[self._rows_of_steps(bounds)]

    def _pairs_between(
        self,
        tokens: np.ndarray,
        bounds: np.ndarray,
        first: np.ndarray,
        second: np.ndarray,
        weights: np.ndarray,
    ) -> Iterator[Pairs]:
        """Pair each token of the step `first[k]` with each token of `second[k]`, at `weights[k]`."""
        # Counts are whole numbers, and a pair that was seen must not round to nothing.
        weights = np.maximum(np.rint(weights), 1).astype(np.int64)
        first_sizes = bounds[first + 1] - bounds[first]
        second_sizes = bounds[second + 1] - bounds[second]

        # In most logs nearly every step is one event, and those pairs need no expanding.
        is_single = first_sizes * second_sizes == 1
        yield self._pairs_at(tokens, bounds[first[is_single]], bounds[second[is_single]], weights[is_single])

        # For the other steps, list each place of a first step beside its k, and expand that list by strides.
        others = np.flatnonzero(~is_single)
        first_places = spans(bounds[first[others]], first_sizes[others])
        k_of_place = others.repeat(first_sizes[others])
        pairs_before = offsets_of(second_sizes[k_of_place])[:-1]
        cuts = np.flatnonzero(np.diff(pairs_before // STRIDE)) + 1
        for places, k in zip(np.split(first_places, cuts), np.split(k_of_place, cuts), strict=True):
            partner_counts = second_sizes[k]
            earlier = places.repeat(partner_counts)
            later = spans(bounds[second[k]], partner_counts)
            yield self._pairs_at(tokens, earlier, later, weights[k].repeat(partner_counts))

    def _pairs_at(
        self, tokens: np.ndarray, earlier: np.ndarray, later: np.ndarray, weights: np.ndarray
    ) -> Pairs:
        """The pairs of the tokens at these places."""
        weights = with_event_weights(weights, self.event_weights, earlier, later)
        return sequence_pairs(tokens.take(earlier), tokens.take(later), weights, self.second_weight_kind)


def _tail_sums(slope: np.ndarray, x: np.ndarray | int) -> np.ndarray:
    """T(x) = Σ_{k ≥ x} (k − x + 1) slope[k].

    That is the weight of all the pairs between two endless steps with x events between them. The weight
    between two finite steps is a sum and difference of a few such terms.
    """
    sums = np.cumsum(np.cumsum(slope[::-1]))[::-1]
    return np.append(sums, 0).take(x, mode="clip")


def mean_weight_within(slope: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The mean weight of one direction of a pair, in a step of this size."""
    total = size * slope.sum() - _tail_sums(slope, 0) + _tail_sums(slope, size)
    return total / (size * (size - 1))


def mean_weight_across(
    slope: np.ndarray, first_size: np.ndarray, between: np.ndarray, second_size: np.ndarray
) -> np.ndarray:
    """The mean weight of a pair from one step to a later one, with `between` events between the two."""
    total = _tail_sums(slope, between) + _tail_sums(slope, between + first_size + second_size)
    total -= _tail_sums(slope, between + first_size) + _tail_sums(slope, between + second_size)
    return total / (first_size * second_size)
