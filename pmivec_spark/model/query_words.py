"""Look up the words that a user gave in a query, and refuse those that cannot be answered for."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from pmivec_spark.arrays import strings
from pmivec_spark.errors import InputError, UnknownWordError, did_you_mean
from pmivec_spark.model.label_search import search_items
from pmivec_spark.model.stored import StoredModel, WordVectors

# An item's id may be given as a number.
Word = str | int
T = TypeVar("T")

# "Did you mean" compares spellings one at a time, so it is limited to the frequent words and a short query.
_WORDS_TO_SUGGEST_FROM = 200_000
_MOST_LETTERS_COMPARED = 100
_MOST_SUGGESTIONS = 3


def checked_list(values: Iterable[T]) -> Iterable[T]:
    """Refuse one string where a list is needed, since it would be taken as a list of letters."""
    if isinstance(values, str):
        raise InputError(f"A list is needed here, not one string. Write [{values[:40]!r}].")
    return values


def require_words(model: StoredModel, words: Iterable[Word]) -> WordVectors:
    """The words' rows and vectors. A word that is neither known nor guessed is an `UnknownWordError`."""
    words = list(checked_list(words))
    word_vectors = model.look_up([str(word) for word in words])
    if not word_vectors.usable.all():
        word = words[np.flatnonzero(~word_vectors.usable)[0]]
        raise UnknownWordError(f"{word!r} is not in the vocabulary.{_suggestion(model, str(word))}")
    return word_vectors


def require_vector(model: StoredModel, word: Word) -> np.ndarray:
    """The vector of one word, which must be known or guessed."""
    return require_words(model, [word]).vectors[0]


def require_nonzero_words(model: StoredModel, words: Iterable[Word]) -> WordVectors:
    """As `require_words`, for a query that ranks. Under a vector of zeros, every answer would tie."""
    words = list(checked_list(words))
    word_vectors = require_words(model, words)
    is_zero = ~word_vectors.vectors.any(axis=1)
    if is_zero.any():
        word = str(words[np.flatnonzero(is_zero)[0]])
        raise InputError(f"{word!r} has a vector of zeros, since no pair tells of it. Try another word.")
    return word_vectors


def closest_spellings(model: StoredModel, words: list[str]) -> list[str | None]:
    """For each word, the known word with the largest share in its guess, or None if nothing is like it."""
    shares = model.spelling_shares(words)
    rows = shares.argmax(axis=1).flat
    totals = shares.sum(axis=1).flat
    return [model.words[row] if total else None for row, total in zip(rows, totals, strict=True)]


def _suggestion(model: StoredModel, word: str) -> str:
    """A sentence that follows the refusal of an unknown word, with a space before it."""
    if model.labels is not None:
        items = search_items(model, word, _MOST_SUGGESTIONS)
        if items:
            labels = model.labels_at(model.find_rows(items))
            choices = [f"{item} ({label})" for item, label in zip(items, labels, strict=True)]
            return f" Did you mean {' or '.join(choices)}?"

    spelling = model.tokenizer.normalize(word)[:_MOST_LETTERS_COMPARED]
    if not model.kind.has_items and (advice := _advice_on_several_words(model, spelling)):
        return advice

    near_spellings = did_you_mean(spelling, model.words[:_WORDS_TO_SUGGEST_FROM], _MOST_SUGGESTIONS)
    if near_spellings:
        return near_spellings
    if model.could_guess:
        return " Try another word, --guess, or a lower --min-count."
    return " Try another word, or a lower --min-count."


def _advice_on_several_words(model: StoredModel, spelling: str) -> str | None:
    """Advice for what training would have split, such as "new york" or l'eau. It is no slip for one word."""
    if spelling.isalnum() or not spelling.isprintable():
        return None
    tokens = model.split(strings([spelling])).tokens().to_pylist()
    if len(tokens) < 2:
        return None

    if "".join(tokens) in model.row_of_word:
        near_keys = f" Did you mean {''.join(tokens)!r}?"
    else:
        phrases = [word for word in model.words[:_WORDS_TO_SUGGEST_FROM] if " " in word]
        near_keys = did_you_mean(" ".join(tokens), phrases, _MOST_SUGGESTIONS)
    flag = "--phrase-list" if model.phrases else "--phrases"
    words = " and ".join(map(repr, tokens))
    return f"{near_keys} The model reads it as {words}. Give those to `combine`, or train with {flag}."
