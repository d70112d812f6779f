"""Linear algebra on factors: Gram matrices, changes of basis, signs and alignment."""

from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import strides
from pmivec_spark.fitting.int16_factor import Int16Factor

MOST_EXCESS = 3.0  # medians


def gram(vectors: np.ndarray, unseen_weight: np.ndarray) -> np.ndarray:
    """Σ a_j v_j v_jᵀ."""
    total = np.zeros((vectors.shape[1],) * 2)
    for rows in strides(len(vectors), 1024):
        scaled = vectors[rows] * np.sqrt(unseen_weight[rows, None])
        total += scaled.T @ scaled
    return total


class Moments(NamedTuple):
    """Σ a_j v_j v_jᵀ, Σ a_j v_j and Σ a_j, which add up over blocks."""

    gram: np.ndarray
    centre: np.ndarray
    mass: float

    @classmethod
    def of(cls, vectors: Int16Factor, unseen_weight: np.ndarray) -> "Moments":
        (codes, units), mass = vectors, float(unseen_weight.sum(dtype=np.float64))
        centre = np.zeros(codes.shape[1])
        for rows in strides(len(codes), 1024):
            centre += (unseen_weight[rows] * units[rows]) @ codes[rows].astype(np.float32)
        return cls(gram(codes, unseen_weight * units * units), centre, mass)

    @classmethod
    def total(cls, parts: Iterable["Moments"]) -> "Moments":
        return reduce(lambda one, other: cls(*map(add, one, other)), parts)


class Fixed(NamedTuple):
    """The map from the fixed factor's stored rows to its eigenbasis, its moments there, and e."""

    basis: np.ndarray
    spectrum: np.ndarray
    centre: np.ndarray
    mass: float
    excess: np.ndarray


def fixed_factor(basis: np.ndarray, spectrum: np.ndarray, strength: np.ndarray, stored: Moments) -> Fixed:
    """`strength` is the spectrum of the two factors together, which the levelling goes by."""
    # Measured from the median and bounded by it, so that neither a flat spectrum nor one of low rank has any.
    median = np.median(np.abs(strength))
    excess = np.clip(strength - median, 0, MOST_EXCESS * median) / stored.mass
    basis, spectrum, centre, excess = (
        np.ascontiguousarray(each, np.float32)
        for each in (basis, np.maximum(spectrum, 0), stored.centre @ basis, excess)
    )
    return Fixed(basis, spectrum, centre, stored.mass, excess)


def diagonalized(vectors: Int16Factor, unseen_weight: np.ndarray) -> Fixed:
    return in_eigenbasis(Moments.of(vectors, unseen_weight))


def in_eigenbasis(moments: Moments) -> Fixed:
    spectrum, basis = np.linalg.eigh(moments.gram)
    return fixed_factor(basis, spectrum, spectrum, moments)


def balance(gram_u: np.ndarray, gram_v: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Maps for U and V that leave U Vᵀ as it is and give both one diagonal Gram matrix; and that."""
    root_u, root_v = _root(gram_u), _root(gram_v)
    left, spectrum, right = np.linalg.svd(root_u.T @ root_v)
    return root_v @ right.T / np.sqrt(spectrum), root_u @ left / np.sqrt(spectrum), spectrum


def _root(matrix: np.ndarray) -> np.ndarray:
    # Fewer words than dimensions make the matrix singular, and so does a dimension that died out.
    values, basis = np.linalg.eigh(matrix)
    return basis * np.sqrt(np.maximum(values, 0) + 1e-6 * max(values[-1], 1e-12))


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def signed_vectors(u: np.ndarray, v: np.ndarray, unseen_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """X and signs σ for which X diag(σ) Xᵀ is nearest, by a-weights, to (U Vᵀ + V Uᵀ) / 2.

    Positive dimensions come first, and each dimension points the way that its vectors skew.
    """
    dim, both = u.shape[1], np.hstack([u, v])
    values, basis = np.linalg.eigh(gram(both, unseen_weight))
    lengths = np.sqrt(np.maximum(values, 0) + 1e-7 * max(values[-1], 1e-12))
    swap = np.roll(np.eye(2 * dim), dim, axis=1) / 2
    eigenvalues, directions = np.linalg.eigh((basis * lengths).T @ swap @ (basis * lengths))
    kept = np.sort(np.argsort(-np.abs(eigenvalues))[:dim])[::-1]
    mixing = (basis / lengths) @ directions[:, kept] * np.sqrt(np.abs(eigenvalues[kept]))
    vectors = both @ mixing.astype(np.float32)
    vectors *= np.where(unseen_weight @ (vectors * np.abs(vectors)) < 0, np.float32(-1), np.float32(1))
    return vectors, np.where(eigenvalues[kept] < 0, -1, 1).astype(np.float32)


def alignment(vectors: np.ndarray, earlier: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The rotation that brings vectors nearest to earlier ones and changes no predicted PMI."""
    overlap, rotation = vectors.T.astype(np.float64) @ earlier, np.zeros((len(signs),) * 2, np.float32)
    for sign in np.unique(signs):
        group = np.ix_(signs == sign, signs == sign)
        rotation[group] = nearest_rotation(overlap[group])
    return rotation
