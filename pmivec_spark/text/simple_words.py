"""What a word is under --token-rules 1: a run of letters, marks and digits, in lower case and in NFC.

The first release had these rules, and the models and lakes that it made still tokenize by them.
"""

import re
import unicodedata

from pmivec_spark.text.unicode_words import ascii_folding_table

SEPARATOR = r"[^\pL\pM\pN]+"

_ASCII_FOLDING = ascii_folding_table(signs=b"")
# These three are the only ASCII signs that compose with a mark, into ≮, ≠ and ≯. Blanking the sign alone
# would leave its mark behind as a word.
_COMBINING_SLASH = "\u0338".encode()
_NEGATED_SIGN = re.compile(b"[<=>]" + _COMBINING_SLASH)


def fold(text: str) -> str:
    return unicodedata.normalize("NFC", text.lower())


def blank_separators(utf8: bytes) -> bytes:
    """Lower ASCII letters and blank all ASCII signs. The length and the words stay the same."""
    if _COMBINING_SLASH in utf8:
        utf8 = _NEGATED_SIGN.sub(b"   ", utf8)
    return utf8.translate(_ASCII_FOLDING)
