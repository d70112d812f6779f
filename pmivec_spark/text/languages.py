"""What --token-rules 3 knows of particular languages. No rule needs to be told a text's language."""

import unicodedata
from functools import cache
from typing import Any, NamedTuple

# French, Italian and Catalan write these short words with an apostrophe, and join them to the next word.
_FRENCH = "c d j l m n s t qu jusqu lorsqu puisqu quoiqu"
_ITALIAN = (
    "v ch gl un all coll dall dell nell pell sull agl dagl degl negl sugl "
    "anch bell com cos dov nessun quand quell quest sant senz trent tutt vent"
)
_ELIDED_WORDS = "|".join(f"{_FRENCH} {_ITALIAN}".split())
# Only a vowel or an h causes an elision, so English keeps all's and c'mon.
ELISION = rf"(?:{_ELIDED_WORDS})(?='[aeiouyhàáâäæèéêëìíîïòóôöœùúûüÿ])"

# Writers leave these out at will, so they do not make another word.
_ARABIC_VOWELS_AND_TATWEEL = "[\u0610-\u061a\u0640\u064b-\u0652\u0656-\u065f\u0670\u06d6-\u06dc\u06df-\u06e4]"
_HEBREW_POINTS = "[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7]"
_CYRILLIC_STRESS = r"\u0301(?<=\p{Cyrillic}[\p{M}\u0640]+)"

# NFKC takes these letters of Thai, Lao and Armenian apart, into sequences that are not their usual spelling.
_LETTER_OF_PARTS = {"\u0e4d\u0e32": "\u0e33", "\u0ecd\u0eb2": "\u0eb3", "\u0565\u0582": "\u0587"}


class _Patterns(NamedTuple):
    """Compiled patterns of the `regex` library, which has no type hints."""

    optional_mark: Any
    final_sigma: Any
    letter_apostrophe: Any


@cache
def _patterns() -> _Patterns:
    import regex

    return _Patterns(
        optional_mark=regex.compile(f"{_ARABIC_VOWELS_AND_TATWEEL}|{_HEBREW_POINTS}|{_CYRILLIC_STRESS}"),
        final_sigma=regex.compile(r"Σ(?<=\p{Greek}\p{M}*Σ)(?!\p{L})"),
        letter_apostrophe=regex.compile(r"\u02bc(?<=\p{L}\u02bc)(?=\p{L})"),
    )


def lower(text: str) -> str:
    """Lower the case. Only its own word decides whether a capital sigma is final, unlike in `str.lower`."""
    return _patterns().final_sigma.sub("ς", text).replace("Σ", "σ").lower()


def usual_spelling(lowered: str) -> str:
    """Of the ways to write a word in lower case and in NFKC, the one that people usually type."""
    patterns = _patterns()
    text, removed_count = patterns.optional_mark.subn("", lowered)
    if removed_count:
        # A letter and a hamza that a tatweel had parted now compose.
        text = unicodedata.normalize("NFC", text)
    text = patterns.letter_apostrophe.sub("'", text)
    for parts, letter in _LETTER_OF_PARTS.items():
        text = text.replace(parts, letter)
    return text
