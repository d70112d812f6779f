"""Finding the known words that an unknown word is spelled most like, so that it can borrow their vectors.

A word has two kinds of feature. With ^ and $ for the marks at its ends, those of "house" include:

    character n-grams   ^ho  hou  ous  use  se$  ^hou  hous ...
    deletions           ^house  ^ouse  ^huse  ^hose  ^houe  ^hous

Two words' *likeness* is the cosine of their n-grams, each weighted by its inverse document frequency (IDF),
plus a bonus for each deletion that they share. Words that are one typo apart share a deletion. The features
all come from the vocabulary, so a model stores nothing for this.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import offsets_of, spans, strides

if TYPE_CHECKING:  # scipy is slow to import, so that waits until a word is unknown.
    from scipy.sparse import csr_array

# The letters of a word beyond this many are not looked at.
_MAX_WORD_LETTERS = 40
# An n-gram's length is in characters, which include the marks. Its least size is in UTF-8 bytes, so that one
# Chinese character is enough, and so are three Latin letters.
_NGRAM_LENGTHS = range(1, 7)
_MIN_NGRAM_BYTES = 3
# In a shorter word, a changed letter too often gives another word.
_MIN_LETTERS_FOR_DELETION = 5
# A shared deletion adds up to this much to the likeness. Common words are mistyped most, so a known word gets
# half of it at the count below, and nearly all of it at a far higher one.
_TYPO_BONUS = 0.8
_COUNT_FOR_HALF_BONUS = 300
# A known word's share of an unknown one goes as (likeness × count ** _COUNT_POWER) ** _SHARPNESS.
_COUNT_POWER = 0.05
_SHARPNESS = 2
_MIN_LIKENESS = 0.03
_MAX_NEIGHBORS = 150
# Taking this many unknown words at a time bounds the size of their product with the vocabulary.
_WORDS_AT_ONCE = 256
# The base of the polynomial hash is odd, and so has an inverse modulo 2⁶⁴.
_HASH_BASE = 0x9E3779B97F4A7C15


class Resemblance:
    """An index of the known words by their features."""

    def __init__(self, words: pa.Array, counts: np.ndarray) -> None:
        features = _features_of(words)
        # A feature's column is its position among these sorted hashes.
        self._hashes, columns = np.unique(features.hashes, return_inverse=True)
        self._idf = np.log((len(words) + 1) / np.bincount(columns))
        typo_bonus = _TYPO_BONUS * (counts / (counts + _COUNT_FOR_HALF_BONUS))[features.word]
        words_by_features = self._matrix(features, columns, self._idf[columns], typo_bonus, len(words))
        self._features_by_words = words_by_features.T.tocsr()
        self._count_factor = np.maximum(counts, 1) ** _COUNT_POWER

    def shares_of_known_words(self, words: pa.Array) -> "csr_array":
        """The known words' shares of each of these. A row adds up to 1, unless nothing is like its word."""
        from scipy import sparse

        blocks = [self._shares(words[span]) for span in strides(len(words), _WORDS_AT_ONCE)]
        return sparse.vstack(blocks, "csr")

    def _shares(self, words: pa.Array) -> "csr_array":
        from scipy import sparse

        likeness = (self._query_matrix(words) @ self._features_by_words).tocoo()
        is_alike = likeness.data >= _MIN_LIKENESS
        queries = likeness.row[is_alike]
        known_words = likeness.col[is_alike]
        scores = (likeness.data[is_alike] * self._count_factor[known_words]) ** _SHARPNESS

        best = _best_of_each_query(queries, known_words, scores)
        queries = queries[best]
        scores = scores[best]
        shares = scores / np.bincount(queries, scores)[queries]
        return sparse.csr_array((shares.astype(np.float32), (queries, known_words[best])), likeness.shape)

    def _query_matrix(self, words: pa.Array) -> "csr_array":
        """A feature that no known word has matches nothing, but it lowers the cosine as the rarest would."""
        features = _features_of(words)
        feature_count = len(self._hashes)
        nearest_columns = np.minimum(np.searchsorted(self._hashes, features.hashes), feature_count - 1)
        is_known = self._hashes[nearest_columns] == features.hashes
        idf = np.where(is_known, self._idf[nearest_columns], self._idf.max())
        columns = np.where(is_known, nearest_columns, feature_count)
        return self._matrix(features, columns, idf, deletion_weight=1, word_count=len(words))

    def _matrix(
        self,
        features: "_Features",
        columns: np.ndarray,
        idf: np.ndarray,
        deletion_weight: np.ndarray | float,
        word_count: int,
    ) -> "csr_array":
        """A matrix of words by features, in which each word's n-grams form a unit vector.

        Unknown features have the column after the last, which is dropped at the end.
        """
        from scipy import sparse

        norms = np.sqrt(np.bincount(features.word, np.where(features.is_ngram, idf**2, 0), word_count))
        ngram_weights = idf / np.maximum(norms, 1e-9)[features.word]
        weights = np.where(features.is_ngram, ngram_weights, deletion_weight).astype(np.float32)
        shape = (word_count, len(self._hashes) + 1)
        return sparse.csr_array((weights, (features.word, columns)), shape)[:, :-1]


def _best_of_each_query(queries: np.ndarray, known_words: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The positions of each query's highest scores. Of equal ones, the earlier word's comes first."""
    order = np.lexsort((known_words, -scores, queries))
    sorted_queries = queries[order]
    rank_in_query = np.arange(len(order)) - np.searchsorted(sorted_queries, sorted_queries)
    return order[rank_in_query < _MAX_NEIGHBORS]


class _Features(NamedTuple):
    """An entry for each feature of each word."""

    word: np.ndarray  # the word's position
    hashes: np.ndarray
    is_ngram: np.ndarray  # False for a deletion


class _MarkedWords:
    """Words end to end, each between its two marks, with a rolling hash that makes any substring's cheap.

    The hash of the characters c₀, c₁, ... is Σ cᵢ × baseⁱ, modulo 2⁶⁴. So a substring's hash is the
    difference of two prefix sums, divided by the power of the base at its start.
    """

    def __init__(self, words: pa.Array) -> None:
        words = pc.utf8_slice_codeunits(words, 0, _MAX_WORD_LETTERS)
        self.letter_counts = pc.utf8_length(words).to_numpy()
        self.lengths = self.letter_counts + 2
        self.offsets = offsets_of(self.lengths)
        self.word_at = np.arange(len(words)).repeat(self.lengths)

        # ASCII's "start of text" and "end of text" are the marks.
        text = "\2" + "\3\2".join(words.to_pylist()) + "\3"
        characters = np.frombuffer(text.encode("utf-32-le"), "<u4")
        utf8_sizes = 1 + np.searchsorted([0x80, 0x800], characters, "right")
        self.byte_offsets = offsets_of(utf8_sizes)

        powers = _powers(_HASH_BASE, len(characters))
        self._prefix_sums = np.append(np.uint64(0), np.cumsum(characters * powers))
        self._inverse_powers = _powers(pow(_HASH_BASE, -1, 2**64), len(characters) + 1)

    def hash(self, start: np.ndarray, end: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """What the characters from `start` to `end` add to the hash of a string that begins at `origin`."""
        return (self._prefix_sums[end] - self._prefix_sums[start]) * self._inverse_powers[origin]


def _powers(base: int, count: int) -> np.ndarray:
    return np.cumprod(np.full(count, base, np.uint64))


def _features_of(words: pa.Array) -> _Features:
    marked = _MarkedWords(words)
    parts = [_ngrams(marked, length) for length in _NGRAM_LENGTHS]
    parts.append(_deletions(marked))
    return _Features(
        np.concatenate([part.word for part in parts]),
        np.concatenate([part.hashes for part in parts]),
        np.concatenate([part.is_ngram for part in parts]),
    )


def _ngrams(words: _MarkedWords, length: int) -> _Features:
    starts = spans(words.offsets[:-1], np.maximum(words.lengths - length + 1, 0))
    byte_sizes = words.byte_offsets[starts + length] - words.byte_offsets[starts]
    starts = starts[byte_sizes >= _MIN_NGRAM_BYTES]
    hashes = words.hash(starts, starts + length, origin=starts)
    return _Features(words.word_at[starts], hashes, is_ngram=np.ones(len(starts), bool))


def _deletions(words: _MarkedWords) -> _Features:
    """Each word without each one of its letters, and the whole word, which a longer one's deletion may equal.

    The closing mark is in none of these, so deleting it stands for deleting nothing.
    """
    closing_marks = words.offsets[1:] - 1
    # A word's deletions are at its last positions: none, the closing mark alone, or its letters too.
    deletion_counts = np.zeros(len(closing_marks), np.int64)
    deletion_counts[words.letter_counts == _MIN_LETTERS_FOR_DELETION - 1] = 1
    is_long = words.letter_counts >= _MIN_LETTERS_FOR_DELETION
    deletion_counts[is_long] = words.letter_counts[is_long] + 1
    deleted = spans(closing_marks + 1 - deletion_counts, deletion_counts)

    word = words.word_at[deleted]
    start = words.offsets[word]
    end = closing_marks[word]
    before = words.hash(start, deleted, origin=start)
    # The letters after the deleted one move one position towards the start.
    after = words.hash(np.minimum(deleted + 1, end), end, origin=start + 1)
    # Inverting the bits keeps a deletion apart from an n-gram of the same letters.
    return _Features(word, ~(before + after), is_ngram=np.zeros(len(deleted), bool))
