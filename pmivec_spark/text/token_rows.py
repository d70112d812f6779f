"""Rows of tokens, and ways to take a part of them that keep each step whole.

A *step* is the events of a row that have the same time. They are a set, and their order here means nothing.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import offsets_of, spans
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

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def row_of_token(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1), self.lengths)

    @property
    def ties(self) -> np.ndarray:
        """`tied`, but never None."""
        return np.zeros(len(self.codes), bool) if self.tied is None else self.tied

    def step_sizes(self) -> np.ndarray:
        """For each token, the number of tokens in its step."""
        sizes = np.diff(step_offsets(self.ties))
        return sizes.repeat(sizes)

    def step_numbers(self) -> np.ndarray:
        """For each token, the number of steps before its own in its row."""
        if self.tied is None:
            return spans(np.zeros_like(self.lengths), self.lengths)
        steps_before = offsets_of(~self.tied)
        return steps_before[1:] - 1 - steps_before[self.offsets[:-1]].repeat(self.lengths)

    def later_tokens(self) -> np.ndarray:
        """For each token, the number of tokens in the later steps of its row."""
        bounds = step_offsets(self.ties)
        return self.offsets[1:].repeat(self.lengths) - bounds[1:].repeat(np.diff(bounds))

    def some_tokens(self, chosen: np.ndarray) -> "TokenRows":
        """`chosen` is a mask, which must keep the first token of every step that it keeps any of."""
        tied = None if self.tied is None else self.tied[chosen]
        return TokenRows(self.words, self.codes[chosen], offsets_of(chosen)[self.offsets], tied)

    def some_rows(self, chosen: np.ndarray) -> "TokenRows":
        tokens = self.some_tokens(chosen.repeat(self.lengths))
        return tokens._replace(offsets=offsets_of(self.lengths[chosen]))

    def last_tokens(self, most: int) -> "TokenRows":
        """The last `most` tokens of each row, with the rest of the step that the first of them is in."""
        return self.some_tokens(self.later_tokens() < most)

    def as_baskets(self) -> "TokenRows":
        """Each row as a set."""
        return TokenRows(self.words, *distinct_in_rows(self.codes, self.offsets))

    def with_steps_as_sets(self) -> "TokenRows":
        """Without the repeats in each step. A step's tokens must be sorted, so that equal ones adjoin."""
        if self.tied is None:
            return self
        repeats = self.tied & (self.codes == np.roll(self.codes, 1))
        return self.some_tokens(~repeats)

    def as_lists(self) -> pa.Array:
        return pa.LargeListArray.from_arrays(self.offsets, self.words.take(self.codes))
