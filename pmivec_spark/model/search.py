"""Exact search for the best rows of a matrix, for many queries at once and in bounded memory."""

from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np

from pmivec_spark.arrays import dots, strides
from pmivec_spark.errors import InputError

# Queries are scored in batches of this many float32 scores, which is 64 MB.
_SCORES_AT_ONCE = 16_000_000

# For each query, the rows that may not be its answer. A row outside the matrix, such as -1, is ignored.
ExcludedRows = Sequence[Iterable[int]] | np.ndarray


def inverse_lengths(vectors: np.ndarray) -> np.ndarray:
    """One over each vector's length. A vector of zeros gets 0, so its cosine with anything is 0."""
    lengths = np.sqrt(dots(vectors, vectors))
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    """The vectors at length 1. A vector of zeros stays as it is."""
    return vectors * inverse_lengths(vectors)[..., None]


def top_rows(
    queries: np.ndarray,
    vectors: np.ndarray,
    top: int,
    excluded: ExcludedRows,
    scale: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the `top` rows with the highest `scale[row] * ⟨query, vectors[row]⟩`, and their scores.

    Both results have a line for each query, the best first. An excluded row scores -inf, and appears only
    if there are too few others. Within a line, equal scores go in the order of the rows.
    """
    top = min(top, len(vectors))
    best_rows = np.empty((len(queries), top), np.int64)
    best_scores = np.empty((len(queries), top), np.float32)

    queries_at_once = max(1, _SCORES_AT_ONCE // len(vectors))
    for batch in strides(len(queries), queries_at_once):
        scores = queries[batch].astype(np.float32) @ vectors.T
        if scale is not None:
            scores *= scale
        _exclude(scores, excluded[batch])
        best_rows[batch], best_scores[batch] = _highest_in_each_line(scores, top)
    return best_rows, best_scores


def _exclude(scores: np.ndarray, excluded: ExcludedRows) -> None:
    row_count = scores.shape[1]
    for query_scores, rows in zip(scores, excluded, strict=True):
        rows_in_matrix = [row for row in rows if 0 <= row < row_count]
        query_scores[rows_in_matrix] = -np.inf


def _highest_in_each_line(scores: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """The places of each line's `top` highest scores, the highest first, and those scores."""
    if top == 1:  # `argmax` is quicker than a partition, and needs no sort
        places = scores.argmax(axis=1)[:, None]
        return places, np.take_along_axis(scores, places, axis=1)

    places = np.argpartition(scores, -top, axis=1)[:, -top:]
    highest = np.take_along_axis(scores, places, axis=1)
    order = np.lexsort((places, -highest), axis=1)
    return np.take_along_axis(places, order, axis=1), np.take_along_axis(highest, order, axis=1)


def places_in_groups(sorted_groups: np.ndarray) -> np.ndarray:
    """Each entry's place among the equal ones, from 0. For [4, 4, 4, 7, 7] it is [0, 1, 2, 0, 1]."""
    return np.arange(len(sorted_groups)) - np.searchsorted(sorted_groups, sorted_groups)


def checked_top(top: int) -> int:
    """The number of answers that a user asked for, which must be a whole number from 1 up."""
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"--top must be a whole number from 1 up, not {top!r}.")
    return top
