"""The tokens that each tokenizer gives."""

import unicodedata
from itertools import pairwise

import pytest
import reference
import samples
from hypothesis import given, settings
from hypothesis import strategies as st

from pmivec_spark.arrays import strings
from pmivec_spark.text import unicode_words
from pmivec_spark.text.tokenizers import Tokenizer

UNICODE = Tokenizer("unicode")
FIRST_RULES = Tokenizer("unicode", rules=1)
CHINESE = Tokenizer("chinese", simplify=True)

# These have characters that change with case or normalization, and white space of several kinds.
TEXTS = st.lists(
    st.text("aZ9 _-'\t\n\r\0=<é\u0301\u0338İıßЖж中ह\u093f\u094d’—\u00a0\ufeff²🙂", max_size=30), max_size=6
)


# These have the signs and invisible characters that may stand inside a word.
SIGNS = st.lists(st.text("aC3 '.,_\"+#:-’é\u00ad\u200c\u200d\u2060\ufe0fאﬁＧ", max_size=20), max_size=4)


def split(tokenizer, *rows):
    """Each row's tokens. The rows are passed as a slice, whose offsets do not start at 0."""
    words, codes, offsets = tokenizer.split(strings(["before", *rows])[1:])
    return [words.take(codes[start:stop]).to_pylist() for start, stop in pairwise(offsets)]


@given(TEXTS)
def test_the_first_rules_are_the_reference_s(rows):
    assert split(FIRST_RULES, *rows) == list(map(reference.tokens, rows))


@pytest.mark.parametrize("tokenizer", [FIRST_RULES, UNICODE])
@given(TEXTS)
def test_decomposed_accents_change_nothing(tokenizer, rows):
    decomposed = [unicodedata.normalize("NFD", row) for row in rows]
    assert split(tokenizer, *decomposed) == split(tokenizer, *rows)


def test_hindi_turkish_and_greek_words_come_through_whole():
    assert split(FIRST_RULES, "हिन्दी भाषा, İstanbul'da ışık ΟΔΟΣ") == [
        ["हिन्दी", "भाषा", "i̇stanbul", "da", "ışık", "οδος"]
    ]


@pytest.mark.parametrize(("text", "wanted"), samples.WORDS)
def test_words_are_what_a_reader_would_call_them(text, wanted):
    assert split(UNICODE, text) == [wanted.split()]


@given(SIGNS)
@settings(max_examples=600)
def test_the_fast_path_gives_the_words_of_the_rules(rows):
    assert split(UNICODE, *rows) == [unicode_words.find_words(unicode_words.fold(row)) for row in rows]


@given(SIGNS)
def test_a_word_is_its_own_token(rows):
    words = [word for row in split(UNICODE, *rows) for word in row]
    assert split(UNICODE, *words) == [[word] for word in words]


def test_whitespace_keeps_tokens_as_they_are():
    assert split(Tokenizer("whitespace"), "\ufeff<unk>  NaN\tNew\u00a0York,\r\n", "") == [
        ["<unk>", "NaN", "New\u00a0York,"],
        [],
    ]


def test_chinese_is_segmented_folded_and_kept_in_its_rows():
    assert split(CHINESE, "我們在火車站，\r\n等GPS。", "", "。\r", "机场") == [
        ["我们", "在", "火车站", "等", "gps"],
        [],
        [],
        ["机场"],
    ]
    assert split(Tokenizer("chinese"), "機場") == [["機場"]]


@pytest.mark.parametrize("word", ["云原生", "AT&T"])
def test_a_user_s_words_are_kept_whole(word):
    text = f"我喜欢{word}技术"
    with_dictionary = Tokenizer("chinese", simplify=True, user_words=((word, None),))
    assert word.lower() not in split(CHINESE, text)[0]
    assert word.lower() in split(with_dictionary, text)[0]
