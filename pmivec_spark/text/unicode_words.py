"""What a word is from --token-rules 2 on: Unicode's word boundaries (UAX #29) and its case folding.

`fold` and then `find_words` are the rules, and `blank_separators` is a fast first step that changes no word.
The classes of characters are those of the `regex` library. We depart from Unicode's rules in these ways:

- A colon or a semicolon joins nothing, and an underscore must stand inside a word.
- c++ and c# are words.
- Zero-width joiners inside a word are kept.
- İ folds to i.
- A run of a script that has no spaces stays whole.

Version 2 folds by NFKC_Casefold. Version 3 adds what `languages.py` has: it splits elisions, and its keys are
spellings that people use.
"""

import unicodedata
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pmivec_spark.text import languages

# "WB" is a character's Word_Break property, by which UAX #29 states its rules.
_LETTER = r"[\p{WB=ALetter}\p{WB=Hebrew_Letter}]"
_HEBREW_LETTER = r"\p{WB=Hebrew_Letter}"
_DIGIT = r"\p{WB=Numeric}"
_MARK = r"[\p{Mn}\p{Mc}]"
_REST_OF_RUN = r"[\p{L}\p{N}\p{Mn}\p{Mc}]*"
# A run is letters and digits with their marks. A word is one or more runs, with a connector between each two.
_RUN = rf"[\p{{L}}\p{{N}}]{_REST_OF_RUN}"
_CONNECTOR = "|".join(
    [
        r"[\p{WB=ExtendNumLet}\u200c\u200d]",  # new_york
        rf"(?<={_LETTER}\p{{M}}*)(?!:)[\p{{WB=MidLetter}}\p{{WB=MidNumLet}}'](?={_LETTER})",  # won't
        rf"(?<={_DIGIT})(?!;)[\p{{WB=MidNum}}\p{{WB=MidNumLet}}'](?={_DIGIT})",  # 3.14 and 1,000
        rf'(?<={_HEBREW_LETTER}\p{{M}}*)"(?={_HEBREW_LETTER})',  # the quote in a Hebrew acronym
    ]
)
# Indic scripts put a zero-width joiner before a mark, to choose a letter's shape.
_JOINED_MARK = rf"[\u200c\u200d]+{_MARK}{_REST_OF_RUN}"
_C_SHARP = r"[a-z]#(?![\p{L}\p{N}#])"
_PLUS_PLUS = r"(?<=[a-z])\+\+(?!\+)"
_WORD = rf"{_C_SHARP}|{_RUN}(?:{_JOINED_MARK}|(?:{_CONNECTOR}){_RUN})*(?:{_PLUS_PLUS})?"

# After `blank_separators`, a fragment without a match of this is one word as it stands.
NOT_PLAIN = "[^a-z0-9]"

_SPACE = ord(" ")
# A word may hold these ASCII signs, beside letters and digits.
_WORD_SIGNS = b"'.,_\"+#"
_IS_WORD_SIGN = bytes(byte in _WORD_SIGNS for byte in range(256))


def ascii_folding_table(signs: bytes) -> bytes:
    """A table for `bytes.translate` that lowers ASCII letters, and blanks all ASCII signs but these.

    The bytes of other characters stay as they are.
    """
    table = bytearray(bytes(range(256)).lower())
    for byte in range(128):
        if not chr(byte).isalnum() and byte not in signs:
            table[byte] = _SPACE
    return bytes(table)


_ASCII_FOLDING = ascii_folding_table(_WORD_SIGNS)


class _Patterns(NamedTuple):
    """Compiled patterns of the `regex` library, which has no type hints."""

    separator: Any
    invisible: Any
    word_or_line_end: Any
    elision_word_or_line_end: Any


@cache
def _patterns() -> _Patterns:
    """These are compiled on first use, since commands that tokenize nothing should not wait for that."""
    import regex

    return _Patterns(
        # These part words. Folding would delete the zero-width spaces, and make letters of ™ and ℠.
        separator=regex.compile("[\u200b\ufeff™℠]"),
        invisible=regex.compile(r"(?V1)[\p{Default_Ignorable_Code_Point}--[\u200c\u200d]]+"),
        word_or_line_end=regex.compile(rf"{_WORD}|\n"),
        elision_word_or_line_end=regex.compile(rf"{languages.ELISION}|{_WORD}|\n"),
    )


def fold(text: str, rules: int) -> str:
    """Fold case and compatibility forms, so that ＧＰＵ is gpu, and delete invisible characters."""
    if text.isascii():
        return text.lower()
    patterns = _patterns()
    text = patterns.separator.sub(" ", text)
    text = patterns.invisible.sub("", text)
    text = unicodedata.normalize("NFKC", text)
    text = text.casefold() if rules == 2 else languages.lower(text)
    text = text.replace("i\u0307", "i")  # İ has folded to an i with a second dot.
    text = text.replace("’", "'")
    text = unicodedata.normalize("NFKC", text)
    return text if rules == 2 else languages.usual_spelling(text)


def find_words(folded: str, rules: int) -> list[str]:
    """The words of folded text, with a line feed among them wherever a line ends."""
    patterns = _patterns()
    pattern = patterns.word_or_line_end if rules == 2 else patterns.elision_word_or_line_end
    return pattern.findall(folded)


def blank_separators(utf8: bytes) -> np.ndarray:
    """Lower ASCII letters, and blank the ASCII signs that plainly join nothing. The length stays the same.

    Then splitting at spaces gives most words as they are, and few fragments need the rules:

        Well, it's 3.14!  ->  well  it's 3.14
    """
    # A space at each end gives every sign two neighbours.
    text = np.frombuffer(bytearray(b" " + utf8.translate(_ASCII_FOLDING) + b" "), np.uint8)
    positions = np.flatnonzero(np.frombuffer(utf8.translate(_IS_WORD_SIGN), bool)) + 1
    signs = text[positions]
    before = text[positions - 1]
    after = text[positions + 1]

    is_leading = before == _SPACE
    may_end_word = (signs == ord("+")) | (signs == ord("#"))
    is_trailing = (after == _SPACE) & ~may_end_word
    is_quote_after_ascii = (signs == ord('"')) & (before < 128)  # A quote joins only Hebrew letters.
    text[positions[is_leading | is_trailing | is_quote_after_ascii]] = _SPACE
    return text[1:-1]
