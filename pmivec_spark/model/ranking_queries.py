"""Queries that rank the whole vocabulary. For a query word q, a candidate word w scores

    neighbors   the cosine of v_q and v_w; `analogy`, `combine` and `nearest` put another vector for v_q
    related     the predicted PMI(q, w)
    similar     the correlation of PMI(q, c) with PMI(w, c), over the frequent words c

A query's own words are never among its answers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pmivec_spark.arrays import strides
from pmivec_spark.errors import InputError
from pmivec_spark.model import search
from pmivec_spark.model.answers import Scored
from pmivec_spark.model.query_words import Word, checked_list, require_nonzero_words
from pmivec_spark.model.search import ExcludedRows, checked_top
from pmivec_spark.model.stored import StoredModel

# `similar` compares two words by their PMI with this many of the most frequent words.
_CONTEXT_WORDS = 10_000
_VECTORS_AT_ONCE = 50_000


def neighbors(
    model: StoredModel, words: Sequence[Word], top: int, allowed: np.ndarray | None = None
) -> list[list[Scored]]:
    """`allowed` is a mask of the words that may be answers, or None to allow them all."""
    queries = require_nonzero_words(model, words)
    return _rank_by_cosine(model, queries.vectors, top, queries.rows[:, None], allowed)


def analogies(model: StoredModel, questions: Sequence[Sequence[Word]], top: int) -> list[list[Scored]]:
    """For each question (a, b, c), the nearest words to b − a + c, with each of the three at length 1."""
    triples = [list(checked_list(question)) for question in checked_list(questions)]
    if any(len(triple) != 3 for triple in triples):
        raise InputError("Each analogy needs three words. Write [('man', 'king', 'woman')].")

    words = require_nonzero_words(model, [word for triple in triples for word in triple])
    a = search.unit_vectors(words.vectors[0::3])
    b = search.unit_vectors(words.vectors[1::3])
    c = search.unit_vectors(words.vectors[2::3])
    return _rank_by_cosine(model, b - a + c, top, excluded=words.rows.reshape(-1, 3))


def combine(model: StoredModel, plus: Sequence[Word], minus: Sequence[Word], top: int) -> list[Scored]:
    """The nearest words to a sum, with each of its words at length 1."""
    added = require_nonzero_words(model, plus)
    subtracted = require_nonzero_words(model, minus)
    rows = np.append(added.rows, subtracted.rows)
    if len(rows) == 0:
        raise InputError("A sum needs at least one word.")

    total = search.unit_vectors(added.vectors).sum(axis=0) - search.unit_vectors(subtracted.vectors).sum(
        axis=0
    )
    return _rank_by_cosine(model, total[None], top, excluded=[rows])[0]


def nearest(model: StoredModel, vector: ArrayLike, top: int) -> list[Scored]:
    query = np.asarray(vector, np.float32)
    if query.shape != (model.dim,) or not np.isfinite(query).all():
        raise InputError(f"The vector must be {model.dim} finite numbers.")
    return _rank_by_cosine(model, query[None], top, excluded=[[]])[0]


def related(model: StoredModel, words: Sequence[Word], top: int, min_count: int) -> list[list[Scored]]:
    queries = require_nonzero_words(model, words)

    # The vocabulary is sorted by count, so cutting off its end removes nearly all the rare words.
    # Words that were folded in later are out of order, and any rare words before them are excluded by row.
    is_rare = model.counts < min_count
    end = int(np.flatnonzero(~is_rare).max(initial=0)) + 1
    rare_rows = np.flatnonzero(is_rare[:end]).tolist()
    excluded = [[row, *rare_rows] for row in queries.rows]

    signed_queries = queries.vectors * model.signs
    rows, scores = search.top_rows(signed_queries, model.vectors[:end], checked_top(top), excluded)
    return _as_answers(model, rows, scores)


class ContextSpace(NamedTuple):
    """A space in which the cosine of two words is the correlation of their PMI with the frequent words.

    With C the covariance of the frequent words' signed vectors, the covariance of two words' PMI with them
    is v_a C v_b. So if C = root · rootᵀ, the correlation is the cosine of v_a · root and v_b · root.
    """

    root: np.ndarray
    # For each word, one over the length of v · root.
    inverse_lengths: np.ndarray

    @classmethod
    def of(cls, model: StoredModel) -> "ContextSpace":
        contexts = model.vectors[:_CONTEXT_WORDS] * model.signs
        covariance = np.atleast_2d(np.cov(contexts, rowvar=False, bias=True))
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).astype(np.float32)

        spans = strides(len(model), _VECTORS_AT_ONCE)
        inverse_lengths = [search.inverse_lengths(model.vectors[span] @ root) for span in spans]
        return cls(root, np.concatenate(inverse_lengths))


def similar(model: StoredModel, space: ContextSpace, words: Sequence[Word], top: int) -> list[list[Scored]]:
    queries = require_nonzero_words(model, words)
    # Both factors of `root` go on the queries, so that the model's vectors need no transformed copy.
    transformed = search.unit_vectors(queries.vectors @ space.root) @ space.root.T
    excluded = queries.rows[:, None]
    rows, scores = search.top_rows(
        transformed, model.vectors, checked_top(top), excluded, space.inverse_lengths
    )
    return _as_answers(model, rows, scores)


def _rank_by_cosine(
    model: StoredModel,
    queries: np.ndarray,
    top: int,
    excluded: ExcludedRows,
    allowed: np.ndarray | None = None,
) -> list[list[Scored]]:
    unit_queries = search.unit_vectors(queries)
    rows, scores = search.top_rows(
        unit_queries, model.vectors, checked_top(top), excluded, model.inverse_lengths, allowed
    )
    return _as_answers(model, rows, scores)


def _as_answers(model: StoredModel, rows: np.ndarray, scores: np.ndarray) -> list[list[Scored]]:
    """A list of words for each line of `search.top_rows`, without the excluded rows that pad a short line."""
    words = model.words
    answers = []
    for line_rows, line_scores in zip(rows.tolist(), scores.tolist(), strict=True):
        line = zip(line_rows, line_scores, strict=True)
        answers.append([Scored(words[row], score) for row, score in line if score > -np.inf])
    return answers
