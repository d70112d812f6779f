"""Exact search for the best rows of a matrix, for many queries at once and in bounded memory."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np

from pmivec_spark.arrays import dots, strides
from pmivec_spark.errors import InputError
from pmivec_spark.model.evidence import Discount

# Queries are scored in batches of this many float32 scores, which is 64 MB.
_SCORES_AT_ONCE = 16_000_000
# This many stay in the processor's cache.
_SCORES_IN_CACHE = 100_000
# numpy takes the maximum of shorter runs of scores than this slowly.
_LEAST_GROUPS = 128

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
    allowed: np.ndarray | None = None,
    discount: Discount | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the `top` rows with the highest `scale[row] * ⟨query, vectors[row]⟩`, and their scores.

    A `discount` multiplies the scores too. Both results have a line for each query, the best first. A row
    that is excluded, or is not in the mask `allowed`, scores -inf, and appears only if there are too few
    others. Within a line, equal scores go in the order of the rows.
    """
    # Rare words come last, so a minimum count spares most of the work.
    barred_at_end = 0 if allowed is None else int(allowed[::-1].argmax())
    used = slice(len(vectors) - barred_at_end)
    vectors = vectors[used]
    factors = None if scale is None else scale[used]
    if discount is not None:
        # The factors carry the discount's n, which leaves each score to be divided by n + k.
        evidence = discount.evidence[used]
        factors = evidence if factors is None else factors * evidence

    top = min(top, len(vectors))
    best_rows = np.empty((len(queries), top), np.int64)
    best_scores = np.empty((len(queries), top), np.float32)
    queries_at_once = max(1, _SCORES_AT_ONCE // len(vectors))
    # Fresh memory for each batch would be slow to fault in.
    buffer = np.empty((min(queries_at_once, len(queries)), len(vectors)), np.float32)
    for batch in strides(len(queries), queries_at_once):
        scores = buffer[: batch.stop - batch.start]
        np.matmul(queries[batch].astype(np.float32), vectors.T, out=scores)
        # A few lines at a time stay in the processor's cache through all the steps below.
        for lines in strides(len(scores), max(1, _SCORES_IN_CACHE // len(vectors))):
            places = slice(batch.start + lines.start, batch.start + lines.stop)
            line_scores = scores[lines]
            if factors is not None:
                line_scores *= factors
            if discount is not None:
                line_scores /= evidence + discount.priors[places, None]
            if allowed is not None:
                np.copyto(line_scores, -np.inf, where=~allowed[used])
            _exclude(line_scores, excluded[places])
            best_rows[places], best_scores[places] = _highest_in_each_line(line_scores, top)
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

    maxima = group_maxima(scores, top)
    cutoffs = np.partition(maxima, -top, axis=1)[:, -top]
    lines, places = places_reaching(cutoffs, scores, maxima)
    order = np.lexsort((places, -scores[lines, places], lines))
    best_places = places[order[places_in_groups(lines) < top]].reshape(-1, top)
    return best_places, np.take_along_axis(scores, best_places, axis=1)


def group_maxima(scores: np.ndarray, top: int) -> np.ndarray:
    """For each line, the highest score in each of at least `top` groups of its columns, if it has so many.

    With g groups, column c is in group c % g. A line's `top` highest scores lie in its `top` highest groups,
    which are far quicker to choose among than all its columns.
    """
    line_count, column_count = scores.shape
    group_count = max(_LEAST_GROUPS, math.isqrt(top * column_count))
    if group_count >= column_count:
        return scores
    group_size, left_over = divmod(column_count, group_count)
    whole_rounds = scores[:, : group_size * group_count].reshape(line_count, group_size, group_count)
    maxima = whole_rounds.max(axis=1)
    np.maximum(maxima[:, :left_over], scores[:, column_count - left_over :], out=maxima[:, :left_over])
    return maxima


def places_reaching(
    cutoffs: np.ndarray, scores: np.ndarray, maxima: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The line and the column of every score that reaches its line's cutoff, in the order of the lines.

    `maxima` is from `group_maxima`. Only the groups whose maximum reaches the cutoff are read.
    """
    column_count = scores.shape[1]
    group_count = max(maxima.shape[1], 1)
    lines, groups = np.divmod(np.flatnonzero(maxima >= cutoffs[:, None]), group_count)
    columns = groups[:, None] + np.arange(0, column_count, group_count)

    # Some groups are one column short, and what is read past their end is not counted.
    group_scores = scores.take(lines[:, None] * column_count + columns, mode="clip")
    reaches = (group_scores >= cutoffs[lines, None]) & (columns < column_count)
    return lines.repeat(reaches.sum(axis=1)), columns[reaches]


def places_in_groups(sorted_groups: np.ndarray) -> np.ndarray:
    """Each entry's place among the equal ones, from 0. For [4, 4, 4, 7, 7] it is [0, 1, 2, 0, 1]."""
    return np.arange(len(sorted_groups)) - np.searchsorted(sorted_groups, sorted_groups)


def checked_top(top: int) -> int:
    """The number of answers that a user asked for, which must be a whole number from 1 up."""
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"--top must be a whole number from 1 up, not {top!r}.")
    return top
