"""The discount by which a ranked list weighs the evidence for each word, as well as its vector.

A rare word's vector is noisy, and most words are rare. So by chance alone, some of them lie nearer to any
query than its true neighbours do. A candidate that was seen n times therefore keeps this share of its score:

    discount = n / (n + k),  where  k = √m / 1.5

That is the weight which n observations have against a prior that is worth k of them, and which says that the
two words are unrelated. Here m is the count that a good answer is expected to have, which for one word is its
own count. A frequent word's answers are mostly frequent, so it asks for more evidence than a rare word does:

    m          9      900     90,000
    k          2      20      200

The discount thus grows with the corpus, and a rare word or item keeps its rare neighbours.
"""

from typing import NamedTuple

import numpy as np

# A good answer's count goes under a root, and then over this number, to give the prior k.
PRIOR_DIVISOR = 1.5


class Discount(NamedTuple):
    """The evidence n for each row of a model, and the prior k of each of some queries."""

    evidence: np.ndarray
    priors: np.ndarray

    @classmethod
    def of(cls, evidence: np.ndarray, expected_counts: np.ndarray) -> "Discount":
        return cls(evidence, priors_for(expected_counts))


def priors_for(expected_counts: np.ndarray) -> np.ndarray:
    """Each query's k, from its m."""
    return (np.sqrt(expected_counts) / PRIOR_DIVISOR).astype(np.float32)


def discounts(evidence: np.ndarray, priors: np.ndarray | float) -> np.ndarray:
    """n / (n + k). The two arguments are broadcast against each other."""
    totals = evidence + priors
    return np.divide(evidence, totals, out=totals)


def expected_count_of_sum(added: np.ndarray, subtracted: np.ndarray) -> np.ndarray:
    """m for sums of words. The last axis of each argument has the counts of one sum's words.

    An analogy holds for counts too: queen is about as much rarer than king as woman is than man. A sum that
    is no analogy gets the geometric mean of all its words' counts.
    """
    if added.shape[-1] == subtracted.shape[-1] + 1:
        return np.exp(np.log(added).sum(axis=-1) - np.log(subtracted).sum(axis=-1))
    return np.exp(np.log(np.concatenate([added, subtracted], axis=-1)).mean(axis=-1))
