"""The best rows of a matrix for many queries, by matrix products in bounded memory."""

from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np

from pmivec_spark.arrays import dots
from pmivec_spark.errors import InputError

_SCORES_AT_ONCE = 16_000_000


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(dots(vectors, vectors))


def inverse_lengths(vectors: np.ndarray) -> np.ndarray:
    """0 for a vector of zeros, whose cosine with anything is then 0."""
    norms = lengths(vectors)
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors * inverse_lengths(vectors)[..., None]


def best(
    queries: np.ndarray, vectors: np.ndarray, top: int, excluded: Sequence[Iterable[int]] | np.ndarray,
    scale: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """For each query, the rows with the highest `scale[row] * ⟨query, vectors[row]⟩`, and the scores.

    A query's `excluded` rows score -inf. Among those found, equal scores go in the order of the rows.
    """
    top = min(top, len(vectors))
    rows, scores = np.empty((len(queries), top), np.int64), np.empty((len(queries), top), np.float32)
    height = max(1, _SCORES_AT_ONCE // len(vectors))
    for first in range(0, len(queries), height):
        batch = slice(first, first + height)
        products = queries[batch].astype(np.float32) @ vectors.T
        if scale is not None:
            products *= scale
        for own, left_out in zip(products, excluded[batch], strict=True):
            own[[row for row in left_out if 0 <= row < len(own)]] = -np.inf
        found = (
            products.argmax(axis=1)[:, None]
            if top == 1
            else np.argpartition(products, -top, axis=1)[:, -top:]
        )
        found_scores = np.take_along_axis(products, found, axis=1)
        order = np.lexsort((found, -found_scores), axis=1)
        rows[batch], scores[batch] = (
            np.take_along_axis(each, order, axis=1) for each in (found, found_scores)
        )
    return rows, scores


def checked_top(top: int) -> int:
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"--top must be a whole number from 1 up, not {top!r}.")
    return top
