"""Spell a model's keys for the text formats, in which white space ends a key."""

import re

import numpy as np

from pmivec_spark.errors import InputError
from pmivec_spark.model.stored import StoredModel

# These match what would end a key early, or be stripped from it by the format's usual reader.
_UNFIT_BETWEEN_SPACES = re.compile(r"[ \t\n\r\v\f]")
_UNFIT_BETWEEN_TABS = re.compile(r"[\t\n\r]|^\s+$")


def keys_for(model: StoredModel, format: str, escape: bool) -> list[str]:
    """A key for each word. White space that the format cannot hold is refused, unless it is to be escaped."""
    is_tab_separated = format == "projector"
    unfit = _UNFIT_BETWEEN_TABS if is_tab_separated else _UNFIT_BETWEEN_SPACES
    if escape:
        return _percent_escaped(model.words, unfit)

    keys = model.words if is_tab_separated else _with_underscored_phrases(model)
    refused = list(filter(unfit.search, keys))
    if refused:
        raise InputError(
            f"The {format} format cannot hold the white space in {len(refused):,} keys, "
            f"such as {refused[0]!r}. "
            "Use --format parquet, or --escape to write it as in a URL (%20)."
        )
    return keys


def _percent_escaped(words: list[str], unfit: re.Pattern[str]) -> list[str]:
    def escape(match: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in match[0].encode())

    # The percent sign is escaped too, so that no two keys become one.
    pattern = re.compile(f"%|{unfit.pattern}")
    return [pattern.sub(escape, word) for word in words]


def _with_underscored_phrases(model: StoredModel) -> list[str]:
    """Phrases as word2vec writes them: new_york, or new__york if new_york is a word of its own."""
    if not model.phrases:
        return model.words

    keys = list(model.words)
    taken = set(keys)
    for row in np.flatnonzero(model.vocabulary["parts"].is_valid()).tolist():
        phrase = keys[row]
        if " " not in phrase:  # as in Chinese, whose phrases are joined without spaces
            continue
        joiner = "_"
        while phrase.replace(" ", joiner) in taken:
            joiner += "_"
        keys[row] = phrase.replace(" ", joiner)
        taken.add(keys[row])
    return keys
