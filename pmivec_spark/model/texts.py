"""Texts as sums of word vectors."""

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.text.tokenizers import Split, Tokenizer, drop_blanks, encode


def text_tokenizer(tokenizer: Tokenizer) -> Tokenizer:
    """A model that was trained on ready tokens splits text at spaces."""
    return Tokenizer("whitespace") if tokenizer.name == "none" else tokenizer


def split_column(values: pa.Array, tokenizer: Tokenizer) -> Split:
    """Tokenize a column of text, or take a column of token arrays as it is."""
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        return drop_blanks(encode(values))
    return text_tokenizer(tokenizer).split(strings(values).fill_null(""))


def sums(split: Split, vectors: np.ndarray) -> np.ndarray:
    """Each text's sum, where `vectors[k]` is that of `split.words[k]`."""
    from scipy import sparse

    shape = len(split.offsets) - 1, len(vectors)
    return (
        sparse.csr_array((np.ones(len(split.codes), np.float32), split.codes, split.offsets), shape) @ vectors
    )
