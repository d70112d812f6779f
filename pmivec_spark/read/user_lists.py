"""A user's dictionary for the chinese tokenizer, and list of phrases."""

import re

from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read.formats.opening import opened
from pmivec_spark.text.tokenizers import Tokenizer

# jieba's own layout: a word, then perhaps a frequency, then perhaps a part of speech.
_LINE = re.compile(r"([^\s,;]+)(?:[\s,;]+(\d{1,15}))?(?:[\s,;]+[a-zA-Z]{1,4})?[\s,;]*")


def tokenizer_of(settings: Settings) -> Tokenizer:
    if settings.counts.tokenizer != "chinese":
        return Tokenizer(settings.counts.tokenizer, rules=settings.counts.token_rules)
    words: dict[str, int | None] = {}
    if settings.counts.user_dictionary:
        with opened(settings.counts.user_dictionary) as text:
            lines = [line.strip() for line in text]
        for number, line in enumerate(lines, 1):
            if not line.strip(",;") or line.startswith("#"):
                continue
            if not (found := _LINE.fullmatch(line)):
                raise InputError(
                    f"Line {number} of {settings.counts.user_dictionary} is {line[:40]!r}. "
                    "Write one word a line, with no spaces in it, and perhaps a frequency after it."
                )
            words[found[1]] = int(found[2]) if found[2] else None
    return Tokenizer(
        "chinese", settings.counts.simplify, tuple(sorted(words.items())), settings.counts.token_rules
    )


def listed_phrases(settings: Settings) -> list[str]:
    """What follows a tab is left out, so that the output of `pmivec phrases` can be edited and given back."""
    if not settings.counts.phrase_list:
        return []
    with opened(settings.counts.phrase_list) as text:
        lines = (line.strip().partition("\t")[0] for line in text)
        return [line for line in lines if line.strip(' ,;"') and not line.startswith("# ")]
