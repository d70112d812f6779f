"""Queries about texts. A text's vector is a sum of its words' vectors, as `text_weights.py` says."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from pmivec_spark import config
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
    return split.tokens().to_pylist()


def unknown_words(model: StoredModel, text: Text) -> list[str]:
    return [word for word in _distinct_words(model, text) if model.find(word) < 0]


def choose_weighting(model: StoredModel, weighting: str | None) -> str:
    """The weighting that the user gave, which is checked, or else the one that the model records."""
    if weighting is None:
        return model.settings["weighting"]
    return config.given(None, {"weighting": weighting})["weighting"]


def embed(model: StoredModel, texts: Sequence[Text], weighting: str | None) -> np.ndarray:
    """A vector for each text. It is all zeros for a text with no usable word."""
    split = _split_texts(model, checked_list(texts))
    text_vectors, _ = model.sum_texts(split, choose_weighting(model, weighting))
    return text_vectors


def require_text_vector(model: StoredModel, text: Text, weighting: str | None) -> np.ndarray:
    """The vector of a text, which must have a known or a guessed word."""
    split = _split_texts(model, [text])
    text_vectors, found = model.sum_texts(split, choose_weighting(model, weighting))
    _check_has_usable_word(model, text, found.usable[split.codes])
    return text_vectors[0]


def _check_has_usable_word(model: StoredModel, text: Text, usable: np.ndarray) -> None:
    if not usable.any():
        cure = "Give a text like the training text"
        if model.could_guess:
            cure += ", or add --guess"
        raise InputError(f"No word of {str(text)[:40]!r} is in the vocabulary. {cure}.")


def text_similarity(model: StoredModel, a: Text, b: Text, weighting: str | None) -> float:
    unit_a = search.unit_vectors(require_text_vector(model, a, weighting))
    unit_b = search.unit_vectors(require_text_vector(model, b, weighting))
    return float(unit_a @ unit_b)


def keywords(model: StoredModel, text: Text, top: int, min_count: int, plain: bool) -> list[Scored]:
    """The text's words, ranked by their weight, and by how near they are to the text's weighted sum.

    With `plain`, they are ranked by their predicted PMI with the plain sum.
    """
    split = _split_texts(model, [text])
    words = split.words.to_pylist()
    found = model.look_up(words)
    occurrences = np.bincount(split.codes, minlength=len(words)).astype(np.float32)
    is_candidate = found.usable & (occurrences > 0)
    _check_has_usable_word(model, text, is_candidate)

    if plain:
        scores = found.vectors @ (occurrences @ found.vectors * model.signs)
    else:
        weights = model.rarity_weights(words, found.evidence)
        text_vector = (occurrences * weights) @ found.vectors
        cosines = search.unit_vectors(found.vectors) @ search.unit_vectors(text_vector)
        # A word that the text repeats is more likely its topic, but each repeat says less than the last.
        scores = np.sqrt(occurrences) * weights * (1 + cosines) / 2
    if min_count != 0:
        is_candidate &= (found.rows >= 0) & model.was_seen(min_count)[found.rows]

    # Two spellings of one key give one entry. Going by row puts the more frequent word first in a tie.
    score_of_key = {}
    for place in np.argsort(found.rows):
        if is_candidate[place]:
            row = found.rows[place]
            key = model.words[row] if row >= 0 else words[place]
            score_of_key[key] = float(scores[place])

    ranked = [Scored(word, score) for word, score in score_of_key.items()]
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
    return split.tokens().unique().to_pylist()


def _split_texts(model: StoredModel, texts: Iterable[Text]) -> Split:
    try:
        return model.split(pa.array(texts))
    except MemoryError:  # Arrow's is an ArrowException too, but it is no fault of the texts
        raise
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError("Texts must be all valid strings, or all lists of tokens of one type.") from error
