"""Linear algebra on whole tables of vectors: their moments, their signs, and their alignment.

Every sum over a table's rows weighs row j by a_j, the word's unseen weight in `objective.py`.
"""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import strides
from pmivec_spark.fitting.int16_factor import ROWS_AT_ONCE, Int16Factor

# A dimension that is weaker than this share of the strongest one has died out, and has no sign.
_DEAD_SHARE = 1e-4
# An alignment is drawn towards no rotation with this share of the overlap's largest entry.
_PULL_TO_IDENTITY = 1e-6


class Moments(NamedTuple):
    """The sums over a table's rows that stand for all the unseen pairs. They add up over blocks."""

    gram: np.ndarray  # G = Σ a_j v_j v_jᵀ
    weighted_sum: np.ndarray  # Σ a_j v_j
    weight_sum: float  # Σ a_j

    @classmethod
    def zero(cls, width: int) -> "Moments":
        return cls(np.zeros((width, width)), np.zeros(width), 0.0)

    @classmethod
    def of(cls, rows: np.ndarray, unseen_weight: np.ndarray) -> "Moments":
        """The moments of rows in float32, which should be few enough to fit in the processor's cache."""
        scaled = rows * np.sqrt(unseen_weight)[:, None]
        return cls(scaled.T @ scaled, unseen_weight @ rows, float(unseen_weight.sum(dtype=np.float64)))

    @classmethod
    def of_factor(cls, factor: Int16Factor, unseen_weight: np.ndarray) -> "Moments":
        spans = strides(factor.row_count, ROWS_AT_ONCE)
        parts = (cls.of(factor.rows(span), unseen_weight[span]) for span in spans)
        return cls.total(parts, factor.width)

    @classmethod
    def total(cls, parts: Iterable["Moments"], width: int) -> "Moments":
        return reduce(cls.plus, parts, cls.zero(width))

    def plus(self, other: "Moments") -> "Moments":
        return Moments(
            self.gram + other.gram, self.weighted_sum + other.weighted_sum, self.weight_sum + other.weight_sum
        )

    def mapped(self, matrix: np.ndarray) -> "Moments":
        """The moments of the rows times a matrix."""
        return Moments(matrix.T @ self.gram @ matrix, self.weighted_sum @ matrix, self.weight_sum)


def signs_between(before: np.ndarray, after: np.ndarray, unseen_weight: np.ndarray) -> np.ndarray:
    """The sign for each dimension of the signed form, with the positive ones first.

    `after` is each word's best vector against the vectors `before`, with every sign positive. Along an axis
    on which the PMI needs a negative sign, the two tables point opposite ways.
    """
    overlap = (before.T * unseen_weight) @ after
    agreement = np.linalg.eigvalsh(overlap + overlap.T)[::-1]
    is_negative = agreement < -_DEAD_SHARE * np.abs(agreement).max()
    return np.where(is_negative, -1, 1).astype(np.float32)


def alignment(vectors: np.ndarray, targets: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The rotation that brings the vectors nearest to the targets (the orthogonal Procrustes problem).

    It mixes only dimensions of one sign, and so changes no predicted PMI. It leaves alone the directions that
    the vectors do not span, as when there are fewer of them than dimensions.
    """
    overlap = vectors.T.astype(np.float64) @ targets
    overlap += np.eye(len(signs)) * _PULL_TO_IDENTITY * (np.abs(overlap).max() or 1)
    rotation = np.zeros(overlap.shape, np.float32)
    for sign in np.unique(signs):
        same_sign = np.ix_(signs == sign, signs == sign)
        left, _, right = np.linalg.svd(overlap[same_sign])
        rotation[same_sign] = left @ right
    return rotation
