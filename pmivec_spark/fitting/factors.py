"""Linear algebra on whole factors: their moments, changes of basis, signs and alignment.

Every sum over a factor's rows weighs row j by a_j, the word's unseen weight in `objective.py`.
"""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import strides
from pmivec_spark.fitting.int16_factor import ROWS_AT_ONCE, Int16Factor
from pmivec_spark.fitting.objective import excess_strength


def gram_matrix(vectors: np.ndarray, unseen_weight: np.ndarray) -> np.ndarray:
    """G = Σ a_j v_j v_jᵀ."""
    dim = vectors.shape[1]
    gram = np.zeros((dim, dim))
    for rows in strides(len(vectors), ROWS_AT_ONCE):
        scaled = vectors[rows] * np.sqrt(unseen_weight[rows, None])
        gram += scaled.T @ scaled
    return gram


class Moments(NamedTuple):
    """The sums over a factor's rows that stand for all the unseen pairs. They add up over blocks."""

    gram: np.ndarray  # Σ a_j v_j v_jᵀ
    weighted_sum: np.ndarray  # Σ a_j v_j
    weight_sum: float  # Σ a_j

    @classmethod
    def of(cls, factor: Int16Factor, unseen_weight: np.ndarray) -> "Moments":
        # The units go into the weights, which spares a copy of the whole factor in float32.
        codes, units = factor
        gram = gram_matrix(codes, unseen_weight * units * units)
        weighted_sum = np.zeros(codes.shape[1])
        for rows in strides(len(codes), ROWS_AT_ONCE):
            weighted_sum += (unseen_weight[rows] * units[rows]) @ codes[rows].astype(np.float32)
        return cls(gram, weighted_sum, float(unseen_weight.sum(dtype=np.float64)))

    @classmethod
    def total(cls, parts: Iterable["Moments"]) -> "Moments":
        return reduce(cls.plus, parts)

    def plus(self, other: "Moments") -> "Moments":
        return Moments(
            self.gram + other.gram, self.weighted_sum + other.weighted_sum, self.weight_sum + other.weight_sum
        )


class FixedSummary(NamedTuple):
    """What the solver needs of the fixed factor beside its rows, in the basis where G is diagonal."""

    # A stored row times this matrix is the row in that basis.
    basis: np.ndarray
    eigenvalues: np.ndarray  # G's diagonal
    weighted_sum: np.ndarray  # Σ a_j v_j
    weight_sum: float  # Σ a_j
    excess: np.ndarray  # the levelling's e_k

    @classmethod
    def in_basis(
        cls, basis: np.ndarray, eigenvalues: np.ndarray, strengths: np.ndarray, moments: Moments
    ) -> "FixedSummary":
        """`moments` are of the stored rows. The levelling goes by `strengths`, which are on G's scale."""
        return cls(
            basis=_float32(basis),
            eigenvalues=_float32(np.maximum(eigenvalues, 0)),
            weighted_sum=_float32(moments.weighted_sum @ basis),
            weight_sum=moments.weight_sum,
            excess=_float32(excess_strength(strengths) / moments.weight_sum),
        )

    @classmethod
    def of(cls, moments: Moments) -> "FixedSummary":
        """The summary of finished vectors, which have no second factor to be balanced with."""
        eigenvalues, basis = np.linalg.eigh(moments.gram)
        return cls.in_basis(basis, eigenvalues, eigenvalues, moments)


def _float32(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)


class CommonBasis(NamedTuple):
    """A map for each factor's rows. Together they change no ⟨u_i, v_j⟩, and they make G diagonal."""

    moving_map: np.ndarray
    fixed_map: np.ndarray
    eigenvalues: np.ndarray


def balance(moving_gram: np.ndarray, fixed_gram: np.ndarray) -> CommonBasis:
    """The basis in which both factors have the same diagonal Gram matrix.

    The loss does not change if one factor grows along an axis as the other shrinks, but the penalties do.
    """
    moving_root = _square_root(moving_gram)
    fixed_root = _square_root(fixed_gram)
    left, singular_values, right = np.linalg.svd(moving_root.T @ fixed_root)
    moving_map = fixed_root @ right.T / np.sqrt(singular_values)
    fixed_map = moving_root @ left / np.sqrt(singular_values)
    return CommonBasis(moving_map, fixed_map, singular_values)


def _square_root(gram: np.ndarray) -> np.ndarray:
    """An invertible R for which R Rᵀ is the Gram matrix, nearly."""
    eigenvalues, basis = np.linalg.eigh(gram)
    return basis * _positive_roots(eigenvalues, floor=1e-6)


def _positive_roots(eigenvalues: np.ndarray, floor: float) -> np.ndarray:
    """The square roots of ascending eigenvalues, after `floor` times the largest is added to each.

    Fewer words than dimensions make a Gram matrix singular, and so does a dimension that died out.
    """
    return np.sqrt(np.maximum(eigenvalues, 0) + floor * max(eigenvalues[-1], 1e-12))


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """The orthogonal matrix that is nearest to this one."""
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def signed_vectors(u: np.ndarray, v: np.ndarray, unseen_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signed form's one table of vectors X, and the sign σ of each dimension.

    X diag(σ) Xᵀ is the matrix of rank d that is nearest to (U Vᵀ + V Uᵀ) / 2, by the weights a_i a_j.
    The positive dimensions come first.
    """
    dim = u.shape[1]
    # That matrix is B S Bᵀ, where B is the factors side by side and S swaps its halves and divides by 2.
    side_by_side = np.hstack([u, v])
    swap = np.roll(np.eye(2 * dim), dim, axis=1) / 2

    # In a basis where B is orthonormal, the eigenproblem has only 2d rows.
    gram_eigenvalues, basis = np.linalg.eigh(gram_matrix(side_by_side, unseen_weight))
    scales = _positive_roots(gram_eigenvalues, floor=1e-7)
    eigenvalues, directions = np.linalg.eigh((basis * scales).T @ swap @ (basis * scales))

    largest = np.argsort(-np.abs(eigenvalues))[:dim]
    positive_first = np.sort(largest)[::-1]
    eigenvalues = eigenvalues[positive_first]
    mixing = (basis / scales) @ directions[:, positive_first] * np.sqrt(np.abs(eigenvalues))
    vectors = side_by_side @ mixing.astype(np.float32)

    # An eigenvector could point either way, so each dimension is made to point the way that it skews.
    skew = unseen_weight @ (vectors * np.abs(vectors))
    vectors *= _signs_of(skew)
    return vectors, _signs_of(eigenvalues)


def _signs_of(values: np.ndarray) -> np.ndarray:
    return np.where(values < 0, -1, 1).astype(np.float32)


def alignment(vectors: np.ndarray, targets: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The rotation that brings the vectors nearest to the targets (the orthogonal Procrustes problem).

    It mixes only dimensions of one sign, and so changes no predicted PMI.
    """
    overlap = vectors.T.astype(np.float64) @ targets
    rotation = np.zeros(overlap.shape, np.float32)
    for sign in np.unique(signs):
        same_sign = np.ix_(signs == sign, signs == sign)
        rotation[same_sign] = nearest_rotation(overlap[same_sign])
    return rotation
