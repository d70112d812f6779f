"""Queries that rank the whole vocabulary. For a query word q, a candidate word w has the plain score

    neighbors   the cosine of v_q and v_w; `analogy`, `combine` and `nearest` put another vector for v_q
    related     the predicted PMI(q, w)
    similar     the correlation of PMI(q, c) with PMI(w, c), over the frequent words c

By default that is discounted for w's lack of evidence (`evidence.py`). A query's own words are never among
its answers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pmivec_spark.arrays import strides
from pmivec_spark.errors import InputError
from pmivec_spark.model import search, word_forms
from pmivec_spark.model.answers import Scored
from pmivec_spark.model.evidence import Discount, expected_count_of_sum
from pmivec_spark.model.query_words import Word, checked_list, require_nonzero_words
from pmivec_spark.model.search import checked_top
from pmivec_spark.model.stored import StoredModel

# `similar` compares two words by their PMI with this many of the most frequent words.
_CONTEXT_WORDS = 10_000
_VECTORS_AT_ONCE = 50_000


class Ranking(NamedTuple):
    """What a user asked of a ranked list, apart from the query itself."""

    top: int
    # This is a mask of the words that may be answers, or None to allow them all.
    allowed: np.ndarray | None = None
    # With this, scores are not discounted.
    plain: bool = False
    skip_forms: bool = False


class _Queries(NamedTuple):
    """Each field has a line for each query."""

    vectors: np.ndarray
    expected_counts: np.ndarray
    # These are the query's own words, as they were given and as rows.
    words: Sequence[Sequence[Word]]
    rows: np.ndarray


def neighbors(model: StoredModel, words: Sequence[Word], ranking: Ranking) -> list[list[Scored]]:
    return _rank_by_cosine(model, _single_words(model, words), ranking)


def analogies(
    model: StoredModel, questions: Sequence[Sequence[Word]], ranking: Ranking
) -> list[list[Scored]]:
    """For each question (a, b, c), the nearest words to b − a + c, with each of the three at length 1."""
    triples = [list(checked_list(question)) for question in checked_list(questions)]
    if any(len(triple) != 3 for triple in triples):
        raise InputError("Each analogy needs three words. Write [('man', 'king', 'woman')].")

    words = require_nonzero_words(model, [word for triple in triples for word in triple])
    a = search.unit_vectors(words.vectors[0::3])
    b = search.unit_vectors(words.vectors[1::3])
    c = search.unit_vectors(words.vectors[2::3])
    counts = words.evidence.reshape(-1, 3)
    expected_counts = expected_count_of_sum(added=counts[:, 1:], subtracted=counts[:, :1])
    queries = _Queries(b - a + c, expected_counts, triples, words.rows.reshape(-1, 3))
    return _rank_by_cosine(model, queries, ranking)


def combine(
    model: StoredModel, plus: Sequence[Word], minus: Sequence[Word], ranking: Ranking
) -> list[Scored]:
    """The nearest words to a sum, with each of its words at length 1."""
    plus = list(checked_list(plus))
    minus = list(checked_list(minus))
    if not (plus or minus):
        raise InputError("A sum needs at least one word.")

    added = require_nonzero_words(model, plus)
    subtracted = require_nonzero_words(model, minus)
    total = search.unit_vectors(added.vectors).sum(axis=0)
    total -= search.unit_vectors(subtracted.vectors).sum(axis=0)
    expected_counts = expected_count_of_sum(added.evidence[None], subtracted.evidence[None])
    rows = np.append(added.rows, subtracted.rows)
    query = _Queries(total[None], expected_counts, [plus + minus], rows[None])
    return _rank_by_cosine(model, query, ranking)[0]


def nearest(model: StoredModel, vector: ArrayLike, ranking: Ranking) -> list[Scored]:
    """A bare vector has no count, so its answers are expected to have the mean count of a word."""
    query = np.asarray(vector, np.float32)
    if query.shape != (model.dim,) or not np.isfinite(query).all():
        raise InputError(f"The vector must be {model.dim} finite numbers.")
    mean_count = np.array([model.token_count / model.trained_word_count])
    no_rows = np.empty((1, 0), np.int64)
    return _rank_by_cosine(model, _Queries(query[None], mean_count, [[]], no_rows), ranking)[0]


def related(model: StoredModel, words: Sequence[Word], ranking: Ranking) -> list[list[Scored]]:
    queries = _single_words(model, words)
    return _rank(model, queries._replace(vectors=queries.vectors * model.signs), None, ranking)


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


def similar(
    model: StoredModel, space: ContextSpace, words: Sequence[Word], ranking: Ranking
) -> list[list[Scored]]:
    queries = _single_words(model, words)
    # Both factors of `root` go on the queries, so that the model's vectors need no transformed copy.
    transformed = search.unit_vectors(queries.vectors @ space.root) @ space.root.T
    return _rank(model, queries._replace(vectors=transformed), space.inverse_lengths, ranking)


def _single_words(model: StoredModel, words: Sequence[Word]) -> _Queries:
    """A query for each of the words."""
    words = list(checked_list(words))
    found = require_nonzero_words(model, words)
    return _Queries(found.vectors, found.evidence, [[word] for word in words], found.rows[:, None])


def _rank_by_cosine(model: StoredModel, queries: _Queries, ranking: Ranking) -> list[list[Scored]]:
    unit_queries = queries._replace(vectors=search.unit_vectors(queries.vectors))
    return _rank(model, unit_queries, model.inverse_lengths, ranking)


def _rank(
    model: StoredModel, queries: _Queries, scale: np.ndarray | None, ranking: Ranking
) -> list[list[Scored]]:
    """Rank every word by its inner product with each query, times its `scale`."""
    top = checked_top(ranking.top)
    discount = None if ranking.plain else Discount.of(model.evidence, queries.expected_counts)

    def best_words(count: int) -> list[list[Scored]]:
        found = search.top_rows(
            queries.vectors, model.vectors, count, queries.rows, scale, ranking.allowed, discount
        )
        return _as_answers(model, *found)

    if not ranking.skip_forms:
        return best_words(top)

    word_forms.check_has_forms(model)
    count = top + word_forms.SPARE_ANSWERS
    while True:
        lines = zip(best_words(count), queries.words, strict=True)
        answers = [_without_forms(model, line, words)[:top] for line, words in lines]
        if count >= len(model) or all(len(line) == top for line in answers):
            return answers
        count *= 4


def _without_forms(model: StoredModel, answers: list[Scored], words: Sequence[Word]) -> list[Scored]:
    spellings = [model.spelling_of(str(word)) for word in words]
    return [
        answer
        for answer in answers
        if not any(word_forms.are_forms(answer.word, spelling) for spelling in spellings)
    ]


def _as_answers(model: StoredModel, rows: np.ndarray, scores: np.ndarray) -> list[list[Scored]]:
    """A list of words for each line of `search.top_rows`, without the excluded rows that pad a short line."""
    words = model.words
    answers = []
    for line_rows, line_scores in zip(rows.tolist(), scores.tolist(), strict=True):
        line = zip(line_rows, line_scores, strict=True)
        answers.append([Scored(words[row], score) for row, score in line if score > -np.inf])
    return answers
