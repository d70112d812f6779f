"""The known words that an unknown one is spelled most like.

A word's features are its runs of letters, and itself with any one letter left out, which a slip of
the keys leaves in common. Each weighs by its rarity. All come from the vocabulary, so nothing is stored.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import offsets_of, spans, strides

LONGEST_WORD = 40  # letters; the rest of a longer one is not looked at
RUNS = range(1, 7)  # letters, with a mark for each end of the word
SHORTEST_RUN = 3  # bytes, so that one Chinese character will do
SHORTEST_SLIP = 5  # letters of a word that one may be left out of
SLIP_WEIGHT = 0.8  # what a shared slip adds to the cosine of two words' runs
SLIPPED_COUNT = 300  # and by half for a word seen this often, since common words are mistyped most
NEAREST, SHARPNESS, LEAST_LIKENESS = 150, 2, 0.03
FREQUENCY_POWER = 0.05
_BASE = 0x9E3779B97F4A7C15  # of the hash; it is odd, and so has an inverse


def _features(words: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each feature of each word: the word's place, a hash, and whether it is a run."""
    words = pc.utf8_slice_codeunits(words, 0, LONGEST_WORD)
    lengths = pc.utf8_length(words).to_numpy() + 2
    marked = "\2" + "\3\2".join(words.to_pylist()) + "\3"
    letters = np.frombuffer(marked.encode("utf-32-le"), "<u4")
    bounds, word = offsets_of(lengths), np.arange(len(words)).repeat(lengths)
    up, down = (
        np.cumprod(np.full(len(letters) + 1, each, np.uint64)) for each in (_BASE, pow(_BASE, -1, 2**64))
    )
    sums = np.append(np.uint64(0), np.cumsum(letters * up[:-1]))  # any run's hash is a difference of two
    sizes = offsets_of(1 + np.searchsorted([0x80, 0x800], letters, "right"))
    found = []
    for length in RUNS:
        start = spans(bounds[:-1], np.maximum(lengths - length + 1, 0))
        start = start[sizes[start + length] - sizes[start] >= SHORTEST_RUN]
        found.append((word[start], (sums[start + length] - sums[start]) * down[start]))
    # Leaving out the closing mark stands for leaving out nothing, so the mark is in none of these.
    gap = spans(bounds[:-1] + 1, (lengths - 1) * (lengths - 2 >= SHORTEST_SLIP - 1))
    gap = gap[(lengths[word[gap]] - 2 >= SHORTEST_SLIP) | (gap + 1 == bounds[word[gap] + 1])]
    start, end = bounds[word[gap]], bounds[word[gap] + 1] - 1
    after = (sums[end] - sums[np.minimum(gap + 1, end)]) * down[start + 1]
    found.append((word[gap], ~((sums[gap] - sums[start]) * down[start] + after)))
    place, key = map(np.concatenate, zip(*found, strict=True))
    return place, key, np.arange(len(key)) < len(key) - len(gap)


class Resemblance:
    def __init__(self, words: pa.Array, counts: np.ndarray) -> None:
        place, key, is_run = _features(words)
        self.keys, column = np.unique(key, return_inverse=True)
        self.rarity = np.log((len(words) + 1) / np.bincount(column))
        slip = SLIP_WEIGHT * (counts / (counts + SLIPPED_COUNT))[place]
        self.index = self._matrix(place, column, self.rarity[column], is_run, slip, len(words))[
            :, :-1
        ].T.tocsr()
        self.favour = np.maximum(counts, 1) ** FREQUENCY_POWER

    def _matrix(
        self,
        place: np.ndarray,
        column: np.ndarray,
        rarity: np.ndarray,
        is_run: np.ndarray,
        slip: Any,
        words: int,
    ) -> Any:
        """Words by features. A word's runs have length 1, and a last column holds any that no word has."""
        from scipy import sparse

        lengths = np.sqrt(np.bincount(place, is_run * rarity**2, words))
        values = np.where(is_run, rarity / np.maximum(lengths, 1e-9)[place], slip)
        return sparse.csr_array((values.astype(np.float32), (place, column)), (words, len(self.keys) + 1))

    def likest(self, words: pa.Array) -> Any:
        """A sparse matrix, these words by the known ones. A row adds up to 1, unless nothing is like it."""
        from scipy import sparse

        return sparse.vstack([self._likest(words[span]) for span in strides(len(words), 256)], "csr")

    def _likest(self, words: pa.Array) -> Any:
        from scipy import sparse

        place, key, is_run = _features(words)
        column = np.minimum(np.searchsorted(self.keys, key), len(self.keys) - 1)
        known = self.keys[column] == key
        rarity = np.where(known, self.rarity[column], self.rarity.max())
        own = self._matrix(place, np.where(known, column, len(self.keys)), rarity, is_run, 1, len(words))
        found = (own[:, :-1] @ self.index).tocoo()
        word, other, likeness = (
            each[found.data >= LEAST_LIKENESS] for each in (found.row, found.col, found.data)
        )
        share = (likeness * self.favour[other]) ** SHARPNESS
        order = np.lexsort((other, -share, word))
        order = order[np.arange(len(order)) - np.searchsorted(word[order], word[order]) < NEAREST]
        word, other, share = word[order], other[order], share[order]
        share = (share / np.bincount(word, share)[word]).astype(np.float32)
        return sparse.csr_array((share, (word, other)), found.shape)
