"""Linear algebra on whole factors: Gram matrices, changes of basis, signs and alignment."""

import numpy as np

from .arrays import Rounded
from .solver import Fixed

MOST_EXCESS = 3.0  # medians
_MIRRORED_WORDS = 5000


def gram(vectors: np.ndarray, presence: np.ndarray) -> np.ndarray:
    """Σ a_j v_j v_jᵀ."""
    total = np.zeros((vectors.shape[1],) * 2)
    for top in range(0, len(vectors), 4096):
        scaled = vectors[top : top + 4096] * np.sqrt(presence[top : top + 4096, None])
        total += scaled.T @ scaled
    return total


def fixed_factor(
    vectors: np.ndarray, spectrum: np.ndarray, strength: np.ndarray, presence: np.ndarray
) -> Fixed:
    """`strength` is the spectrum of the two factors together, which the levelling goes by."""
    spectrum, mass = np.maximum(spectrum, 0).astype(np.float32), float(presence.sum())
    # Measured from the median and bounded by it, so that neither a flat spectrum nor one of low rank has any.
    median = np.median(np.abs(strength))
    excess = (np.clip(strength - median, 0, MOST_EXCESS * median) / mass).astype(np.float32)
    return Fixed(Rounded.of(vectors), spectrum, presence @ vectors, mass, excess)


def diagonalized(vectors: np.ndarray, presence: np.ndarray) -> tuple[Fixed, np.ndarray]:
    """The factor in the eigenbasis of its Gram matrix, and the rotation that took it there."""
    spectrum, basis = np.linalg.eigh(gram(vectors, presence))
    basis = basis.astype(np.float32)
    return fixed_factor(vectors @ basis, spectrum, spectrum, presence), basis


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


def mirror(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The rotation or reflection that takes one factor's frequent words nearest to the other's."""
    return nearest_rotation(source[:_MIRRORED_WORDS].T @ target[:_MIRRORED_WORDS])


def signed_vectors(u: np.ndarray, v: np.ndarray, presence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """X and signs σ for which X diag(σ) Xᵀ is nearest, by a-weights, to (U Vᵀ + V Uᵀ) / 2.

    Positive dimensions come first, and each dimension points the way that its vectors skew.
    """
    dim, both = u.shape[1], np.hstack([u, v])
    values, basis = np.linalg.eigh(gram(both, presence))
    lengths = np.sqrt(np.maximum(values, 0) + 1e-7 * max(values[-1], 1e-12))
    swap = np.roll(np.eye(2 * dim), dim, axis=1) / 2
    eigenvalues, directions = np.linalg.eigh((basis * lengths).T @ swap @ (basis * lengths))
    kept = np.sort(np.argsort(-np.abs(eigenvalues))[:dim])[::-1]
    mixing = (basis / lengths) @ directions[:, kept] * np.sqrt(np.abs(eigenvalues[kept]))
    vectors = both @ mixing.astype(np.float32)
    vectors *= np.where(presence @ (vectors * vectors * vectors) < 0, np.float32(-1), np.float32(1))
    return vectors, np.where(eigenvalues[kept] < 0, -1, 1).astype(np.float32)


def alignment(vectors: np.ndarray, earlier: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The rotation that brings vectors nearest to earlier ones and changes no predicted PMI."""
    overlap, rotation = vectors.T.astype(np.float64) @ earlier, np.zeros((len(signs),) * 2, np.float32)
    for sign in np.unique(signs):
        group = np.ix_(signs == sign, signs == sign)
        rotation[group] = nearest_rotation(overlap[group])
    return rotation
