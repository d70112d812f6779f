"""The quick hash of words, and the index of a vocabulary."""

from unittest.mock import patch

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from pmivec_spark.arrays import strings
from pmivec_spark.counting import word_index
from pmivec_spark.counting.word_index import WordIndex, encode_words, quick_hashes

WORDS = st.lists(st.text("ab\0é", max_size=20))
# These leave none of a hash, all of it, or two bits.
HASH_MASKS = st.sampled_from([0, 2**64 - 1, 3 << 62])


@given(WORDS)
def test_a_hash_depends_on_its_word_and_not_on_the_neighbours(words):
    alone = [quick_hashes(strings([word]))[0] for word in words]
    with patch.object(word_index, "STRIDE", 3):
        assert quick_hashes(strings(["before", *words])[1:]).tolist() == alone
    assert len(set(alone)) == len(set(words))


def test_a_hash_is_the_same_whatever_the_width_of_the_offsets():
    words = ["a", "bb", "ccc"]
    assert quick_hashes(pa.array(words, pa.string())).tolist() == quick_hashes(strings(words)).tolist()


def test_ids_that_differ_little_have_different_hashes_that_spread_evenly():
    ids = [f"{first:08}{second:08}" for first in range(300) for second in range(300)]
    hashes = quick_hashes(strings(ids))
    assert len(np.unique(hashes)) == len(ids)
    assert np.bincount((hashes % np.uint64(9)).astype(int)).min() > 9_500


@given(WORDS, WORDS, HASH_MASKS)
def test_words_are_found_however_many_hashes_are_equal(known, unknown, hash_mask):
    vocabulary = list(dict.fromkeys(known))
    asked = unknown + known
    with patch.object(word_index, "quick_hashes", lambda words: quick_hashes(words) & np.uint64(hash_mask)):
        ids = WordIndex.of(strings(vocabulary)).ids_of(strings(asked))
    assert ids.tolist() == [vocabulary.index(word) if word in vocabulary else -1 for word in asked]


@given(WORDS, HASH_MASKS)
def test_distinct_words_are_found_however_many_hashes_are_equal(words, hash_mask):
    words = words + words[::2]
    with patch.object(word_index, "quick_hashes", lambda words: quick_hashes(words) & np.uint64(hash_mask)):
        distinct_words, codes = encode_words(strings(words))
    assert distinct_words.to_pylist() == list(dict.fromkeys(words))
    assert distinct_words.take(codes).to_pylist() == words
