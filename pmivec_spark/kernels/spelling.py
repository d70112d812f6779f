"""What a word's spelling suggests about its vector.

A word's hint is a blend of the mean vectors of the *other* words that start or end as it does.
The blend is fitted by regression, so it comes out near zero where spelling says nothing, as with
most item ids. Hints steer words that have few counts; they are no part of the stored model.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

# In UTF-8 bytes, so that one Chinese character is an affix as three Latin letters are.
PREFIXES = (3, 4, 5, 6, 8)
SUFFIXES = (2, 3)
TRUSTED_COUNT = 50  # a word seen this often counts half as evidence about its affixes
_SAMPLE = 3000


class Spelling:
    def __init__(self, words: pa.Array, counts: np.ndarray) -> None:
        """A word whose count is 0 takes hints and gives none."""
        self.trust = (counts / (counts + TRUSTED_COUNT)).astype(np.float32)
        raw = words.cast(pa.large_binary())
        sizes = pc.binary_length(raw).to_numpy()
        affixes = [(pc.binary_slice(raw, 0, n), n) for n in PREFIXES]
        affixes += [(pc.binary_slice(raw, -n, 2**31), n + 1) for n in SUFFIXES]
        members, kinds = [], []
        for kind, (affix, least_size) in enumerate(affixes):
            group = affix.dictionary_encode().indices.to_numpy()
            sharing = np.flatnonzero((sizes >= least_size) & (np.bincount(group)[group] > 1))
            names, group = np.unique(group[sharing], return_inverse=True)
            ones = np.ones(len(sharing), np.float32)
            members.append(sparse.csr_array((ones, (sharing, group)), shape=(len(words), len(names))))
            kinds.append(np.full(len(names), kind))
        membership = sparse.hstack(members, format="coo")
        self.kinds = np.concatenate(kinds)
        self.gather = sparse.csr_array(membership.T * self.trust)
        self.gather.eliminate_zeros()
        # One more word of nothing in each mean shrinks small groups.
        others = self.gather.sum(axis=1)[membership.col] - self.trust[membership.row]
        self.spread = sparse.csr_array((1 / (others + 1), membership.coords), shape=membership.shape)

    def blend(self, vectors: np.ndarray) -> np.ndarray:
        """How much each kind of affix is worth, by regression on an even sample of the words."""
        sample = slice(0, None, max(1, len(vectors) // _SAMPLE))
        totals, trust = self.gather @ vectors, self.trust[sample, None]
        kinds = np.eye(len(PREFIXES) + len(SUFFIXES), dtype=np.float32)
        design = np.stack([(self._hints(vectors, totals, kind, sample) * trust).ravel() for kind in kinds])
        products = (design @ design.T).astype(np.float64)
        damping = 1e-3 * np.trace(products) / len(kinds) + 1e-9
        return np.linalg.solve(products + damping * kinds, design @ (vectors[sample] * trust).ravel())

    def hints(self, vectors: np.ndarray, blend: np.ndarray) -> np.ndarray:
        return self._hints(vectors, self.gather @ vectors, blend, slice(None))

    def hints_for_rest(self, vectors: np.ndarray, blend: np.ndarray) -> np.ndarray:
        """Hints for the words past the last of `vectors`, whose counts must be 0."""
        return self._blended(blend, slice(len(vectors), None)) @ (self.gather[:, : len(vectors)] @ vectors)

    def _hints(self, vectors: np.ndarray, totals: np.ndarray, blend: np.ndarray, rows: slice) -> np.ndarray:
        spread = self._blended(blend, rows)
        hints = spread @ totals
        hints -= (spread.sum(axis=1) * self.trust[rows])[:, None] * vectors[rows]  # leave the word itself out
        return hints

    def _blended(self, blend: np.ndarray, rows: slice) -> sparse.csr_array:
        spread = self.spread[rows].copy()
        spread.data *= blend.astype(np.float32)[self.kinds[spread.indices]]
        return spread
