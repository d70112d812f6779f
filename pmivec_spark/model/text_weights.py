"""How a text's words are weighted, so that its vector needs no list of stop words.

The *plain* vector of a text is the sum of its words' vectors. The weighting by *rarity* takes two more steps.

1. Suppose that a text draws most of its words from the whole corpus, and a few from its own topic. A word
   with the share P of the corpus's tokens is then this much evidence of the topic, in nats:

       weight = log(1 + 0.005 / P)

   This is the form that inverse document frequency takes in a smoothed language model (Zhai and Lafferty,
   2001). It is about 0.07 for "the" and 8 for "kettle", in a corpus of any size.

   A very short word is common in its language, even if one corpus has little use for it, as an encyclopedia
   has for "my". That is Zipf's law of abbreviation. So P is raised by 0.01 for a word of one byte, by 0.001
   for one of two or for a contraction, and so on.

2. All the vectors lean along a few strong directions, which would swamp the rest in a sum. So the sum is
   *whitened*: it is shortened along the strong directions, and lengthened along the weak ones. It stays in
   the words' own coordinates, near enough to find the words that are nearest to it.
"""

import re
from collections.abc import Sequence

import numpy as np

# A word with this share of all tokens weighs log 2. Commoner words soon weigh nothing.
_COMMON_SHARE = 0.005
# The directions' strengths are measured on this many of the most frequent words.
WHITENING_WORDS = 10_000
# Each strength is raised by this share of the mean one, so that an empty direction is not blown up.
_SHRINKAGE = 0.25
_CONTRACTION = re.compile(r"(n't|'m|'re|'ve|'ll|'d)$")


def word_lengths(words: Sequence[str]) -> np.ndarray:
    """The lengths in bytes by which words are taken to be common."""
    shortened = (_shortened(word) if "'" in word else word for word in words)
    return np.fromiter(map(len, map(str.encode, shortened)), np.int64, len(words))


def _shortened(word: str) -> str:
    """A contraction, such as didn't, goes by its last two letters. Both it's and moon's go by their stems."""
    return word[-2:] if _CONTRACTION.search(word) else word.removesuffix("'s")


def rarity_weights(shares: np.ndarray, lengths: np.ndarray | None) -> np.ndarray:
    """The weights of words with these shares of the tokens. `lengths` are in bytes, or None for ids."""
    if lengths is not None:
        shares = shares + 0.1 ** (lengths + 1)
    return np.log1p(_COMMON_SHARE / shares).astype(np.float32)


def whitening_matrix(vectors: np.ndarray) -> np.ndarray:
    """The symmetric matrix that evens out the vectors' mean squares along all directions (ZCA whitening)."""
    strengths, directions = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    if not strengths.any():
        return np.eye(len(strengths), dtype=np.float32)
    relative_strengths = (strengths / strengths.mean() + _SHRINKAGE) / (1 + _SHRINKAGE)
    return ((directions / np.sqrt(relative_strengths)) @ directions.T).astype(np.float32)
