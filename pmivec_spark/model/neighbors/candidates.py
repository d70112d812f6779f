"""The words that may be neighbours, and the exact search among them, a tile of scores at a time."""

import math
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import dots, strides
from pmivec_spark.model.evidence import discounts, priors_for
from pmivec_spark.model.search import group_maxima, unit_vectors
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.model.word_forms import SPARE_ANSWERS

# A tile of this many float32 scores, which is 8 MB, stays in the processor's cache.
_QUERIES_IN_A_TILE = 500
_ROWS_IN_A_TILE = 4096
# This many vectors are gathered at once to score shortlists.
_VECTORS_AT_ONCE = 4096


class TableRequest(NamedTuple):
    """What a user asked of the table. These mean what they do for the query `neighbors`."""

    top: int
    min_count: int = 0
    plain: bool = False
    skip_forms: bool = False

    @property
    def searched(self) -> int:
        """How many neighbours a search must find for each word."""
        return self.top + SPARE_ANSWERS if self.skip_forms else self.top


class Candidates(NamedTuple):
    """Each of the model's `rows` scores its cosine with a word, times its discount for that word."""

    vectors: np.ndarray
    inverse_lengths: np.ndarray
    rows: np.ndarray
    # These two are n and k of `evidence.py`, for every word of the model. Plain cosines have priors of 0.
    evidence: np.ndarray
    priors: np.ndarray
    # An index serves every word, so its vectors have the discount of this prior, which most words are near.
    typical_prior: float

    @classmethod
    def of(cls, model: StoredModel, request: TableRequest) -> "Candidates":
        rows = np.flatnonzero(model.was_seen(request.min_count) & (model.inverse_lengths > 0))
        priors = np.zeros_like(model.evidence) if request.plain else priors_for(model.evidence)
        vectors = np.asarray(model.vectors)
        return cls(vectors, model.inverse_lengths, rows, model.evidence, priors, float(np.median(priors)))

    @property
    def words(self) -> np.ndarray:
        """The rows that get neighbours, which are all but those with a vector of zeros."""
        return np.flatnonzero(self.inverse_lengths)

    def scaled_vectors(self, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """The vectors of these rows, with `factors` as their lengths."""
        vectors = self.vectors.take(rows, axis=0)
        vectors *= (self.inverse_lengths[rows] * factors)[:, None]
        return vectors

    def indexed_vectors(self, rows: np.ndarray) -> np.ndarray:
        return self.scaled_vectors(rows, discounts(self.evidence[rows], self.typical_prior))


class Nearest:
    """The best candidates so far for each of some words, with their exact scores.

    `rows` and `scores` have a line for each word, the best first. A line that is not full ends in scores of
    -inf. A word is never its own neighbour. No candidate may be offered to the same word twice.
    """

    def __init__(self, candidates: Candidates, words: np.ndarray, top: int) -> None:
        self.words = words
        self.queries = unit_vectors(candidates.vectors[words])
        self.top = top
        self.rows = np.full((len(words), top), -1, np.int64)
        self.scores = np.full((len(words), top), -np.inf, np.float32)
        self._candidates = candidates
        self._priors = candidates.priors[words, None]

    def offer_rows(self, lines: np.ndarray, rows: np.ndarray) -> None:
        """Score all these rows for the words of these lines."""
        for row_span in strides(len(rows), _ROWS_IN_A_TILE):
            tile_rows = rows[row_span]
            evidence = self._candidates.evidence[tile_rows]
            # The vectors carry the discount's n, which leaves each score to be divided by n + k.
            vectors = self._candidates.scaled_vectors(tile_rows, evidence)
            for line_span in strides(len(lines), _QUERIES_IN_A_TILE):
                tile_lines = lines[line_span]
                scores = self.queries[tile_lines] @ vectors.T
                priors = self._priors[tile_lines]
                # Rare words share their count with thousands of others, so one prior often serves a tile.
                if (priors == priors[0]).all():
                    priors = priors[0]
                scores /= evidence + priors
                self._offer_tile(tile_lines, tile_rows, scores)

    def offer_shortlists(self, shortlists: np.ndarray) -> None:
        """Score a line of rows for each word. The row -1 is padding."""
        scores = np.empty(shortlists.shape, np.float32)
        for span in strides(len(shortlists), math.ceil(_VECTORS_AT_ONCE / shortlists.shape[1])):
            vectors = self._candidates.vectors.take(shortlists[span], axis=0)
            scores[span] = dots(vectors, self.queries[span, None])
        scores *= self._candidates.inverse_lengths[shortlists]
        scores *= discounts(self._candidates.evidence[shortlists], self._priors)
        scores[shortlists < 0] = -np.inf
        self._merge(np.arange(len(shortlists)), shortlists, scores)

    def _offer_tile(self, lines: np.ndarray, rows: np.ndarray, scores: np.ndarray) -> None:
        # After the first few tiles, most words find nothing better than they have.
        maxima = group_maxima(scores, self.top + 1)
        improved = np.flatnonzero(maxima.max(axis=1) > self.scores[lines, -1])
        if len(improved) == 0:
            return

        # One more than `top` is needed, since one may be the word itself.
        groups = _highest_columns(maxima[improved], self.top + 1)
        group_steps = np.arange(0, len(rows), maxima.shape[1])
        columns = (group_steps[:, None] + groups[:, None, :]).reshape(len(improved), -1)
        # Some groups are one column short.
        is_past_end = columns >= len(rows)
        columns[is_past_end] = 0
        finalists = scores.take(improved[:, None] * len(rows) + columns)
        finalists[is_past_end] = -np.inf

        best = _highest_columns(finalists, self.top + 1)
        best_rows = rows[np.take_along_axis(columns, best, axis=1)]
        self._merge(lines[improved], best_rows, np.take_along_axis(finalists, best, axis=1))

    def _merge(self, lines: np.ndarray, rows: np.ndarray, scores: np.ndarray) -> None:
        scores[rows == self.words[lines, None]] = -np.inf
        rows = np.hstack([self.rows[lines], rows])
        scores = np.hstack([self.scores[lines], scores])
        best = np.argsort(-scores, axis=1, kind="stable")[:, : self.top]
        self.rows[lines] = np.take_along_axis(rows, best, axis=1)
        self.scores[lines] = np.take_along_axis(scores, best, axis=1)


def search_exactly(candidates: Candidates, words: np.ndarray, top: int) -> Nearest:
    """Score every candidate for each of the words."""
    nearest = Nearest(candidates, words, top)
    nearest.offer_rows(np.arange(len(words)), candidates.rows)
    return nearest


def _highest_columns(scores: np.ndarray, count: int) -> np.ndarray:
    """The columns of each line's `count` highest scores, in rising order, or all if there are no more."""
    count = min(count, scores.shape[1])
    return np.sort(np.argpartition(scores, -count, axis=1)[:, -count:], axis=1)
