"""Words by Unicode's rules: its word boundaries (UAX #29) and its case folding (NFKC_Casefold).

The characters' classes are the `regex` library's. We depart from the rules in that a colon or a semicolon
joins nothing, an underscore must stand inside a word, c++ and c# are words, joiners inside a word are kept,
İ folds to i, and a run of a script without spaces stays whole.
"""

import unicodedata
from functools import cache
from typing import Any

import numpy as np

_LETTER, _DIGIT = r"[\p{WB=ALetter}\p{WB=Hebrew_Letter}]", r"\p{WB=Numeric}"
_RUN = r"[\p{L}\p{N}][\p{L}\p{N}\p{Mn}\p{Mc}]*"
_JOINTS = (
    r"[\p{WB=ExtendNumLet}\u200c\u200d]",
    rf"(?<={_LETTER}\p{{M}}*)(?!:)[\p{{WB=MidLetter}}\p{{WB=MidNumLet}}'](?={_LETTER})",
    rf"(?<={_DIGIT})(?!;)[\p{{WB=MidNum}}\p{{WB=MidNumLet}}'](?={_DIGIT})",
    r'(?<=\p{WB=Hebrew_Letter}\p{M}*)"(?=\p{WB=Hebrew_Letter})',
)
_WORD = (
    rf"[a-z]#(?![\p{{L}}\p{{N}}#])|{_RUN}(?:[\u200c\u200d]+[\p{{Mn}}\p{{Mc}}][\p{{L}}\p{{N}}\p{{Mn}}\p{{Mc}}]*"
    rf"|(?:{'|'.join(_JOINTS)}){_RUN})*(?:(?<=[a-z])\+\+(?!\+))?"
)
_SIGNS = b"'.,_\"+#"  # the ASCII that a word may hold, beside letters and digits
# Lowers ASCII letters, and blanks the ASCII that no word holds.
_ASCII_FOLD = bytes(ord(chr(c).lower()) if chr(c).isalnum() or c in _SIGNS else 32 for c in range(128))
_ASCII_FOLD += bytes(range(128, 256))
_IS_SIGN = bytes(c in _SIGNS for c in range(256))
NOT_PLAIN = "[^a-z0-9]"  # a fragment without it is a word as it stands


@cache
def _patterns() -> tuple[Any, Any, Any]:
    import regex

    unseen = r"(?V1)[\p{Default_Ignorable_Code_Point}--[\u200c\u200d]]+"
    return regex.compile("[\u200b\ufeff™℠]"), regex.compile(unseen), regex.compile(rf"{_WORD}|\n")


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    parting, unseen, _ = _patterns()
    text = unicodedata.normalize("NFKC", unseen.sub("", parting.sub(" ", text))).casefold()
    return unicodedata.normalize("NFKC", text.replace("i\u0307", "i").replace("’", "'"))


def in_lines(folded: str) -> list[str]:
    """The words, and the ends of the lines."""
    return _patterns()[2].findall(folded)


def coarse(data: bytes) -> np.ndarray:
    """UTF-8 of the same length and words, with most signs blanked: those that plainly join nothing."""
    text = np.frombuffer(bytearray(b" " + data.translate(_ASCII_FOLD) + b" "), np.uint8)
    places = np.flatnonzero(np.frombuffer(data.translate(_IS_SIGN), bool)) + 1
    before, sign, after = text[places - 1], text[places], text[places + 1]
    trailing = (sign == ord("+")) | (sign == ord("#"))
    idle = (before == 32) | ~trailing & (after == 32) | (sign == ord('"')) & (before < 128)
    text[places[idle]] = 32
    return text[1:-1]
