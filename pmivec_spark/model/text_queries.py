"""Queries about texts. A text's vector is the sum of its words' vectors."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from pmivec_spark.errors import InputError
from pmivec_spark.model import search
from pmivec_spark.model.answers import Phrase, Scored
from pmivec_spark.model.query_words import Word, checked_list
from pmivec_spark.model.search import checked_top
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.text.tokenizers import Split

# A text is a string to be tokenized, or a list of ready tokens.
Text = str | Sequence[Word]


def tokenize(model: StoredModel, text: Text) -> list[str]:
    split = _split_texts(model, [text])
    return split.words.take(split.codes).to_pylist()


def unknown_words(model: StoredModel, text: Text) -> list[str]:
    return [word for word in _distinct_words(model, text) if model.find(word) < 0]


def embed(model: StoredModel, texts: Sequence[Text]) -> np.ndarray:
    """A vector for each text. It is all zeros for a text with no usable word."""
    split = _split_texts(model, checked_list(texts))
    text_vectors, _ = model.sum_texts(split)
    return text_vectors


def require_text_vector(model: StoredModel, text: Text) -> np.ndarray:
    """The vector of a text, which must have a known or a guessed word."""
    split = _split_texts(model, [text])
    text_vectors, word_vectors = model.sum_texts(split)
    if not word_vectors.usable[split.codes].any():
        cure = "Give a text like the training text"
        if model.could_guess:
            cure += ", or add --guess"
        raise InputError(f"No word of {str(text)[:40]!r} is in the vocabulary. {cure}.")
    return text_vectors[0]


def text_similarity(model: StoredModel, a: Text, b: Text) -> float:
    unit_a = search.unit_vectors(require_text_vector(model, a))
    unit_b = search.unit_vectors(require_text_vector(model, b))
    return float(unit_a @ unit_b)


def keywords(model: StoredModel, text: Text, top: int) -> list[Scored]:
    """The text's words, ranked by their predicted PMI with the whole text."""
    text_vector = require_text_vector(model, text)
    words = _distinct_words(model, text)
    rows, vectors, usable = model.look_up(words)

    # Two spellings of one key give one entry. Going by row puts the more frequent word first in a tie.
    scores = {}
    for place in np.argsort(rows):
        if usable[place]:
            is_known = rows[place] >= 0
            key = model.words[rows[place]] if is_known else words[place]
            scores[key] = float((vectors[place] * model.signs) @ text_vector)

    ranked = [Scored(word, score) for word, score in scores.items()]
    ranked.sort(key=lambda keyword: keyword.score, reverse=True)
    return ranked[: checked_top(top)]


def list_phrases(model: StoredModel) -> list[Phrase]:
    """The vocabulary's phrases. Those that were only listed come first, and then the highest scores."""
    if not model.phrases:
        return []
    table = model.vocabulary.filter(model.vocabulary["parts"].is_valid())
    rows = table.select(["word", "score", "count"]).to_pylist()
    phrases = [Phrase(row["word"], row["score"], row["count"]) for row in rows]
    phrases.sort(key=lambda phrase: math.inf if phrase.score is None else phrase.score, reverse=True)
    return phrases


def _distinct_words(model: StoredModel, text: Text) -> list[str]:
    """The text's tokens, each once, in the order of their first occurrence."""
    split = _split_texts(model, [text])
    return split.words.take(split.codes).unique().to_pylist()


def _split_texts(model: StoredModel, texts: Iterable[Text]) -> Split:
    try:
        return model.split(pa.array(texts))
    except MemoryError:  # Arrow's is an ArrowException too, but it is no fault of the texts
        raise
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError("Texts must be all valid strings, or all lists of tokens of one type.") from error
