"""Split texts into a model's keys, and sum the keys' vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strings
from pmivec_spark.text.phrases import Phrases
from pmivec_spark.text.tokenizers import Split, Tokenizer, drop_blanks, encode

_WORDS_BETWEEN_SPACES = r"^\S+( \S+)+$"


def text_tokenizer(tokenizer: Tokenizer) -> Tokenizer:
    """The tokenizer for running text. A model that was trained on ready tokens splits text at spaces."""
    return Tokenizer("whitespace") if tokenizer.name == "none" else tokenizer


def split_column(values: pa.Array, tokenizer: Tokenizer) -> Split:
    """Tokenize a column of text, or take a column of token arrays as it is."""
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        return drop_blanks(encode(values))
    return text_tokenizer(tokenizer).split(strings(values).fill_null(""))


@dataclass
class TextSplitter:
    """Tokenizes as a model's training did, and then joins the words that are one key of its vocabulary."""

    tokenizer: Tokenizer
    phrases: Phrases | None
    keys: pa.ChunkedArray

    def split(self, values: pa.Array) -> Split:
        split = split_column(values, self.tokenizer)

        is_text = not pa.types.is_nested(values.type)
        if is_text and self._ngrams is not None:
            # If every key is an n-gram, they came from a sliding window, and so they overlap in a text.
            if len(self._ngrams.table) == len(self.keys):
                return self._ngrams.overlapping(split)
            return self._ngrams.joined(split)

        if self.phrases:
            return self.phrases.joined(split)
        return split

    @cached_property
    def _ngrams(self) -> Phrases | None:
        """The ready tokens that have spaces in them, such as those of Spark's NGram."""
        if self.tokenizer.name != "none":
            return None
        ngrams = self.keys.filter(pc.match_substring_regex(self.keys, _WORDS_BETWEEN_SPACES))
        if len(ngrams) == 0:
            return None
        return Phrases(pa.table({"word": ngrams, "parts": ngrams}))


def sum_vectors(split: Split, vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of each text's word vectors. Both arrays have an entry for each of `split.words`."""
    from scipy import sparse

    text_count = len(split.offsets) - 1
    token_weights = weights.take(split.codes)
    bags_of_words = sparse.csr_array((token_weights, split.codes, split.offsets), (text_count, len(vectors)))
    return bags_of_words @ vectors
