"""How a text's words are weighted, so that its vector needs no list of stop words.

The *plain* vector of a text is the sum of its words' vectors. The weighting by *rarity* takes two more steps.

1. Suppose that a text draws most of its words from the whole corpus, and a few from its own topic. A word
   with the share P of the corpus's tokens is then this much evidence of the topic, in nats:

       weight = log(1 + 0.005 / P)

   This is the form that inverse document frequency takes in a smoothed language model (Zhai and Lafferty,
   2001). It is about 0.07 for "the", 4 for "my" and 9 for "kettle", in a corpus of any size.

2. All the vectors lean along a few strong directions, which would swamp the rest in a sum. So the sum is
   *whitened*: it is shortened along the strong directions, and lengthened along the weak ones. It stays in
   the words' own coordinates, near enough to find the words that are nearest to it.
"""

import numpy as np

# A word with this share of all tokens weighs log 2. Commoner words soon weigh nothing.
_COMMON_SHARE = 0.005
# The directions' strengths are measured on this many of the most frequent words.
WHITENING_WORDS = 10_000
# Each strength is raised by this share of the mean one, so that an empty direction is not blown up.
_SHRINKAGE = 0.25


def rarity_weights(counts: np.ndarray, token_count: float) -> np.ndarray:
    """The weights of words with these counts, in a corpus of `token_count` tokens."""
    return np.log1p(_COMMON_SHARE * token_count / counts).astype(np.float32)


def whitening_matrix(vectors: np.ndarray) -> np.ndarray:
    """The symmetric matrix that evens out the vectors' mean squares along all directions (ZCA whitening)."""
    strengths, directions = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    if not strengths.any():
        return np.eye(len(strengths), dtype=np.float32)
    relative_strengths = (strengths / strengths.mean() + _SHRINKAGE) / (1 + _SHRINKAGE)
    return ((directions / np.sqrt(relative_strengths)) @ directions.T).astype(np.float32)
