from itertools import pairwise

import pyarrow as pa
import reference
from hypothesis import given
from hypothesis import strategies as st

from pmivec_spark.arrays import strings
from pmivec_spark.text.phrases import Phrases
from pmivec_spark.text.tokenizers import Tokenizer

WORDS = st.sampled_from("abcd")


def joined(phrases, rows, segmented=False):
    found = Phrases.of(strings(phrases), pa.nulls(len(phrases), pa.float32()), segmented)
    words, codes, offsets = found.joined(Tokenizer("whitespace").split(strings(rows)))
    return [words.take(codes[start:stop]).to_pylist() for start, stop in pairwise(offsets)]


@given(
    st.lists(st.lists(WORDS, min_size=2, max_size=4), max_size=6),
    st.lists(st.lists(WORDS, max_size=20), max_size=4),
)
def test_the_longest_phrase_is_taken_from_the_left(phrases, rows):
    phrases = [" ".join(each) for each in phrases]
    assert joined(phrases, [" ".join(row) for row in rows]) == [
        reference.joined(row, phrases) for row in rows
    ]


def test_what_a_segmenter_parted_is_joined_without_a_space():
    assert joined(["哈利 波特", "new york"], ["哈利 波特 在 new york"], True) == [
        ["哈利波特", "在", "new york"]
    ]
