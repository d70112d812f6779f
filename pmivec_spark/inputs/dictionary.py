"""A user's dictionary for the chinese tokenizer, and list of phrases."""

import re

from ..config import Settings
from ..errors import InputError
from ..kernels.text.tokenizers import Tokenizer
from .opening import opened

# jieba's own layout: a word, then perhaps a frequency, then perhaps a part of speech.
_LINE = re.compile(r"([^\s,;]+)(?:[\s,;]+(\d{1,15}))?(?:[\s,;]+[a-zA-Z]{1,4})?[\s,;]*")


def tokenizer_of(settings: Settings) -> Tokenizer:
    if settings.tokenizer != "chinese":
        return Tokenizer(settings.tokenizer, rules=settings.token_rules)
    words: dict[str, int | None] = {}
    if settings.user_dictionary:
        with opened(settings.user_dictionary) as text:
            lines = [line.strip() for line in text]
        for number, line in enumerate(lines, 1):
            if not line.strip(",;") or line.startswith("#"):
                continue
            if not (found := _LINE.fullmatch(line)):
                raise InputError(
                    f"Line {number} of {settings.user_dictionary} is {line[:40]!r}. "
                    "Write one word a line, with no spaces in it, and perhaps a frequency after it."
                )
            words[found[1]] = int(found[2]) if found[2] else None
    return Tokenizer("chinese", settings.simplify, tuple(sorted(words.items())), settings.token_rules)


def listed_phrases(settings: Settings) -> list[str]:
    """What follows a tab is left out, so that the output of `pmivec phrases` can be edited and given back."""
    if not settings.phrase_list:
        return []
    with opened(settings.phrase_list) as text:
        lines = (line.strip().partition("\t")[0] for line in text)
        return [line for line in lines if line.strip(' ,;"') and not line.startswith("# ")]
