"""Rows of tokens in which some may share a time, and ways to take a part of them.

A *step* is the events of a row that have the same time. They are a set, and their order here means nothing.
For a user who bought a and b together, then c, and then d and e together:

    tokens          a  b  c  d  e
    tied            0  1  0  0  1
    step_numbers    0  0  1  2  2
    step_sizes      2  2  1  2  2
    later_tokens    3  3  2  0  0
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import offsets_of, pack_pair, spans
from pmivec_spark.counting.chunks import distinct_in_rows
from pmivec_spark.counting.steps import step_offsets


class TokenRows(NamedTuple):
    """Row r is `words[codes[offsets[r]:offsets[r + 1]]]`.

    `tied[k]` says that token k is in the same step as the token before it. It is None where every token is
    a step of its own, as in text.
    """

    words: pa.Array
    codes: np.ndarray
    offsets: np.ndarray
    tied: np.ndarray | None = None
    # The events of a log may each have a Unix time in seconds, which is -inf where it is unknown.
    times: np.ndarray | None = None
    # With --weight-column, each event has a weight.
    weights: np.ndarray | None = None

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def row_of_token(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1), self.lengths)

    @property
    def ties(self) -> np.ndarray:
        """The same as `tied`, but all False where that is None."""
        return np.zeros(len(self.codes), bool) if self.tied is None else self.tied

    def step_sizes(self) -> np.ndarray:
        """For each token, the number of tokens in its step."""
        sizes = np.diff(step_offsets(self.ties))
        return sizes.repeat(sizes)

    def step_numbers(self) -> np.ndarray:
        """For each token, the number of steps before its own in its row."""
        if self.tied is None:
            return spans(np.zeros_like(self.lengths), self.lengths)
        steps_begun = offsets_of(~self.tied)
        step_of_token = steps_begun[1:] - 1
        first_step_of_row = steps_begun[self.offsets[:-1]]
        return step_of_token - first_step_of_row.repeat(self.lengths)

    def later_tokens(self) -> np.ndarray:
        """For each token, the number of tokens in the later steps of its row."""
        step_bounds = step_offsets(self.ties)
        end_of_step = step_bounds[1:].repeat(np.diff(step_bounds))
        end_of_row = self.offsets[1:].repeat(self.lengths)
        return end_of_row - end_of_step

    def some_tokens(self, mask: np.ndarray) -> "TokenRows":
        """Keep the tokens in a mask, and every row even if it becomes empty.

        If the mask keeps any token of a step, it must keep the first, or the rest would join the step before.
        """
        return self.at(mask, offsets_of(mask)[self.offsets])

    def at(self, chosen: np.ndarray, offsets: np.ndarray) -> "TokenRows":
        """The tokens that a mask or an array of positions chooses, as rows with these offsets."""
        extras = [
            None if values is None else values[chosen] for values in (self.tied, self.times, self.weights)
        ]
        return TokenRows(self.words, self.codes[chosen], offsets, *extras)

    def some_rows(self, mask: np.ndarray) -> "TokenRows":
        """Keep the rows in a mask."""
        with_emptied_rows = self.some_tokens(mask.repeat(self.lengths))
        return with_emptied_rows._replace(offsets=offsets_of(self.lengths[mask]))

    def last_tokens(self, count: int) -> "TokenRows":
        """Keep the last `count` tokens of each row, and the rest of the step that the first of them is in."""
        return self.some_tokens(self.later_tokens() < count)

    def as_baskets(self) -> "TokenRows":
        """Make each row a set, without repeats or steps."""
        if self.times is None and self.weights is None:
            return TokenRows(self.words, *distinct_in_rows(self.codes, self.offsets))
        keys = pack_pair(self.row_of_token, self.codes)
        order = np.argsort(keys)
        is_repeat = np.diff(keys[order], prepend=-1) == 0
        return self._replace(tied=None).at(order, self.offsets)._with_repeats_merged(is_repeat)

    def with_steps_as_sets(self) -> "TokenRows":
        """Drop the repeats within each step. A step's tokens must be sorted, so that repeats are adjacent."""
        if self.tied is None:
            return self
        return self._with_repeats_merged(self.tied & (self.codes == np.roll(self.codes, 1)))

    def _with_repeats_merged(self, is_repeat: np.ndarray) -> "TokenRows":
        """Make one token of each token and its repeats, with their latest time and their largest weight."""
        if not is_repeat.any():
            return self
        firsts = np.flatnonzero(~is_repeat)
        times = None if self.times is None else np.maximum.reduceat(self.times, firsts)
        weights = None if self.weights is None else np.maximum.reduceat(self.weights, firsts)
        return self.some_tokens(~is_repeat)._replace(times=times, weights=weights)

    def as_lists(self) -> pa.Array:
        """The rows as Arrow lists of strings."""
        return pa.LargeListArray.from_arrays(self.offsets, self.words.take(self.codes))
