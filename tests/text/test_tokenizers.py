"""The tokens that each tokenizer gives."""

import json
import unicodedata
from importlib.metadata import version
from itertools import pairwise

import pytest
import reference
import samples
from hypothesis import given, settings
from hypothesis import strategies as st

from pmivec_spark.arrays import strings
from pmivec_spark.config import Settings
from pmivec_spark.read.user_lists import tokenizer_of
from pmivec_spark.text import chinese, unicode_words
from pmivec_spark.text.tokenizers import Tokenizer

UNICODE = Tokenizer("unicode")
FIRST_RULES = Tokenizer("unicode", rules=1)
SECOND_RULES = Tokenizer("unicode", rules=2)
CHINESE = Tokenizer("chinese", simplify=True)

# These have characters that change with case or normalization, and white space of several kinds.
TEXTS = st.lists(
    st.text("aZ9 _-'\t\n\r\0=<é\u0301\u0338İıßЖж中ह\u093f\u094d’—\u00a0\ufeff²🙂", max_size=30), max_size=6
)


# These have the signs and invisible characters that may stand inside a word.
SIGNS = st.lists(st.text("aC3 '.,_\"+#:-’é\u00ad\u200c\u200d\u2060\ufe0fאﬁＧ", max_size=20), max_size=4)
LANGUAGES = st.lists(st.text("Ldeh ':.ΣσςΑßاكـ\u064e\u0654ж\u0301", max_size=12), max_size=4)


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


@pytest.mark.parametrize(("text", "wanted"), [
    ("L'eau, d’eau et l'eau qu'il n'a plus aujourd'hui", "l eau d eau et l eau qu il n a plus aujourd'hui"),
    ("Jusqu'à l'hôtel; l'Œuvre de quelqu'un", "jusqu à l hôtel l œuvre de quelqu'un"),
    ("dell'acqua un'altra c'è po' dʼoro", "dell acqua un altra c è po d oro"),
    ("I won't, it's all's O'Brien's c'mon ma'am", "i won't it's all's o'brien's c'mon ma'am"),
    ("Maße Masse Straße STRAẞE", "maße masse straße straße"),
    ("της ΤΗΣ ΤΗΣ:ΩΣ Σοφός Δσ", "της της της ως σοφός δσ"),
    ("كَتَبَ كتب كـــتب أَحْمَد", "كتب كتب كتب أحمد"),
    ("שָׁלוֹם Москва́ й ѓ", "שלום москва й ѓ"),
    ("น้ำ և", "น้ำ և"),
])  # fmt: skip
def test_keys_are_the_spellings_that_people_use(text, wanted):
    assert split(UNICODE, text) == [wanted.split()]


def test_the_second_rules_stay_as_their_models_were_trained():
    assert split(SECOND_RULES, "L'eau Straße της كَتَب") == [["l'eau", "strasse", "τησ", "كَتَب"]]
    assert split(Tokenizer("chinese", rules=2), "在café") == [["在", "caf", "é"]]


@pytest.mark.parametrize("tokenizer", [SECOND_RULES, UNICODE])
@given(SIGNS | LANGUAGES)
@settings(max_examples=600)
def test_the_fast_path_gives_the_words_of_the_rules(tokenizer, rows):
    folded = [unicode_words.fold(row, tokenizer.rules) for row in rows]
    assert split(tokenizer, *rows) == [unicode_words.find_words(row, tokenizer.rules) for row in folded]


@given(SIGNS | LANGUAGES)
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


def test_chinese_keeps_the_words_of_other_scripts_whole():
    rows = [
        "我在Café喝Nestlé咖啡",
        "Москва和서울",
        "他说don't，用node.js和C++",
        "1990，200,2021和1,000.5元",
        "穿T恤",
        "",
    ]
    assert split(CHINESE, *rows) == [
        ["我", "在", "café", "喝", "nestlé", "咖啡"],
        ["москва", "和", "서울"],
        ["他", "说", "don't", "用", "node.js", "和", "c++"],
        ["1990", "200", "2021", "和", "1,000.5", "元"],
        ["穿", "t", "恤"],
        [],
    ]


def test_a_model_folds_chinese_as_the_opencc_of_its_training_did():
    """This training's OpenCC left 機 alone, and folded 山, which no real one does."""
    forms = chinese.installed_simplification().as_dict() | {"山": "岳"}
    del forms["機"]
    other = chinese.Simplification("0.1", "".join(forms), "".join(forms.values()))
    trained = Tokenizer.from_json(
        json.loads(json.dumps(Tokenizer("chinese", True, simplification=other).to_json()))
    )
    assert trained.normalize("機場在山上，乾隆") == "機场在岳上,乾隆"
    assert CHINESE.normalize("機場在山上，乾隆") == "机场在山上,乾隆"


def test_training_stores_how_opencc_folds():
    stored = tokenizer_of(Settings.of(tokenizer="chinese")).to_json()["simplification"]
    assert stored["version"] == version("opencc")
    assert stored["simplified"][stored["traditional"].index("機")] == "机"
