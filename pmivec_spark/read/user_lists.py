"""Reading the two lists that a user may supply: --user-dictionary and --phrase-list."""

import re

from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read.formats.opening import open_text
from pmivec_spark.text.chinese import installed_simplification
from pmivec_spark.text.tokenizers import Tokenizer, UserWords

# This is jieba's own layout: a word, then perhaps a frequency, then perhaps a part of speech. Commas and
# semicolons separate too, since a spreadsheet saves the list with those.
_DICTIONARY_LINE = re.compile(
    r"(?P<word>[^\s,;]+)(?:[\s,;]+(?P<frequency>\d{1,15}))?(?:[\s,;]+[a-zA-Z]{1,4})?[\s,;]*"
)


def tokenizer_of(settings: Settings) -> Tokenizer:
    """The tokenizer that the settings ask for, with the words of the user's dictionary in it."""
    counts = settings.counts
    if counts.tokenizer != "chinese":
        return Tokenizer(counts.tokenizer, rules=counts.token_rules)
    user_words = _read_dictionary(counts.user_dictionary) if counts.user_dictionary else ()
    simplification = installed_simplification() if counts.simplify else None
    return Tokenizer("chinese", counts.simplify, user_words, counts.token_rules, simplification)


def _read_dictionary(path: str) -> UserWords:
    """The words are sorted, so that the order of the lines does not make it another tokenizer."""
    frequencies: dict[str, int | None] = {}
    for number, line in enumerate(_stripped_lines(path), start=1):
        if not line.strip(",;") or line.startswith("#"):
            continue
        entry = _DICTIONARY_LINE.fullmatch(line)
        if entry is None:
            raise InputError(
                f"Line {number} of {path} is {line[:40]!r}. "
                "Write one word a line, with no spaces in it, and perhaps a frequency after it."
            )
        frequencies[entry["word"]] = int(entry["frequency"]) if entry["frequency"] else None
    return tuple(sorted(frequencies.items()))


def listed_phrases(settings: Settings) -> list[str]:
    """The phrases of --phrase-list, without blank lines and comments.

    What follows a tab is left out, so that the output of `pmivec phrases` can be edited and given back.
    """
    if not settings.counts.phrase_list:
        return []
    phrases = [line.partition("\t")[0] for line in _stripped_lines(settings.counts.phrase_list)]
    return [phrase for phrase in phrases if phrase.strip(' ,;"') and not phrase.startswith("# ")]


def _stripped_lines(path: str) -> list[str]:
    with open_text(path) as file:
        return [line.strip() for line in file]
