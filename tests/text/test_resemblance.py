"""The known words that an unknown word is spelled like."""

import numpy as np
import pytest

from pmivec_spark.arrays import strings
from pmivec_spark.text.resemblance import Resemblance

WORDS = ["house", "horse", "receive", "recipe", "garden", "gardener", "火车", "机场"]


def shares_of(unknown, counts=None):
    counts = np.full(len(WORDS), 1000) if counts is None else np.array(counts)
    [shares] = Resemblance(strings(WORDS), counts).shares_of_known_words(strings([unknown])).toarray()
    return dict(zip(WORDS, shares, strict=True))


@pytest.mark.parametrize(
    ("unknown", "known"),
    [("recieve", "receive"), ("huose", "house"), ("gardeners", "gardener"), ("火车站", "火车")],
)
def test_a_typo_or_a_longer_form_is_most_like_its_word(unknown, known):
    shares = shares_of(unknown)
    assert max(shares, key=shares.get) == known
    assert sum(shares.values()) == pytest.approx(1)


def test_a_word_like_no_other_gets_no_shares():
    assert sum(shares_of("zzz").values()) == 0


def test_a_typo_goes_to_the_commoner_of_two_words():
    mostly_houses = shares_of("hoxse", [1000, 5, 5, 5, 5, 5, 5, 5])
    mostly_horses = shares_of("hoxse", [5, 1000, 5, 5, 5, 5, 5, 5])
    assert mostly_houses["house"] > mostly_houses["horse"]
    assert mostly_horses["horse"] > mostly_horses["house"]
