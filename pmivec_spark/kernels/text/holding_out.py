"""Choosing rows to hold out by their tokens, so that equal rows fall on one side, on any cluster."""

import numpy as np

from ..arrays import mixed, offsets_of, spans
from ..counting.vocabulary import word_hashes
from .tokenizers import Split


def row_draws(split: Split, in_order: bool) -> np.ndarray:
    """A number from 0 to 1 for each row, and 1 for an empty one."""
    lengths = np.diff(split.offsets)
    places = spans(0 * lengths, lengths).astype(np.uint64) * np.uint64(2 * in_order) + np.uint64(1)
    sums = np.append(np.uint64(0), np.cumsum(word_hashes(split.words)[split.codes] * places))
    return np.where(lengths > 0, mixed(np.diff(sums[split.offsets])) / 2**32, 1)


def some_rows(split: Split, chosen: np.ndarray) -> Split:
    lengths = np.diff(split.offsets)
    return Split(split.words, split.codes[chosen.repeat(lengths)], offsets_of(lengths[chosen]))
