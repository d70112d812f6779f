"""Joining known phrases in tokenized text."""

from itertools import pairwise

import pyarrow as pa
import reference
from hypothesis import given
from hypothesis import strategies as st

from pmivec_spark.arrays import strings
from pmivec_spark.text.phrases import Phrases
from pmivec_spark.text.tokenizers import Tokenizer

WORDS = st.sampled_from("abcd")
PHRASE = st.lists(WORDS, min_size=2, max_size=4).map(" ".join)
ROW = st.lists(WORDS, max_size=20)


def joined(phrase_list, lines, segmented=False):
    no_scores = pa.nulls(len(phrase_list), pa.float32())
    phrases = Phrases.of(strings(phrase_list), no_scores, segmented)
    words, codes, offsets = phrases.joined(Tokenizer("whitespace").split(strings(lines)))
    return [words.take(codes[start:stop]).to_pylist() for start, stop in pairwise(offsets)]


@given(st.lists(PHRASE, max_size=6), st.lists(ROW, max_size=4))
def test_the_longest_phrase_is_taken_from_the_left(phrase_list, rows):
    lines = [" ".join(row) for row in rows]
    assert joined(phrase_list, lines) == [reference.joined(row, phrase_list) for row in rows]


def test_what_a_segmenter_parted_is_joined_without_a_space():
    rows = joined(["哈利 波特", "new york"], ["哈利 波特 在 new york"], segmented=True)
    assert rows == [["哈利波特", "在", "new york"]]
