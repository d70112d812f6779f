"""What the Chinese tokenizer does around jieba: simplifying, and mending the words of other scripts."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import offsets_of
from pmivec_spark.errors import require

# These are the Chinese characters of Unicode's basic plane.
_CHARACTERS = range(0x3400, 0xA000)
# A word of another script is made of tokens that have only these characters, and no Chinese one.
_PART_OF_A_WORD = r"""^[\pL\pM\pN'.,_"+#·\x{200c}\x{200d}]+$"""
_CHINESE_CHARACTER = r"\p{Han}"
_PARTING_COMMA = re.compile(r"[,﹐︐](?!\d{3}(?!\d))")


class Simplification(NamedTuple):
    """How one version of OpenCC folds each single character. Versions differ, so a model stores this."""

    version: str
    # These two have the characters that change, in the same order.
    traditional: str
    simplified: str

    def as_dict(self) -> dict[str, str]:
        return dict(zip(self.traditional, self.simplified, strict=True))


@lru_cache(maxsize=1)
def _converter() -> Any:
    """OpenCC's converter from Traditional to Simplified Chinese."""
    return require("opencc", "chinese").OpenCC("t2s")


def _installed_version() -> str:
    return require("opencc", "chinese").__version__


@lru_cache(maxsize=1)
def installed_simplification() -> Simplification:
    characters = [chr(code) for code in _CHARACTERS]
    # With a line for each character, one call folds them all, and none is read as part of a word.
    folded = _converter().convert("\n".join(characters)).split("\n")
    changes = {old: new for old, new in zip(characters, folded, strict=True) if old != new}
    return Simplification(_installed_version(), "".join(changes), "".join(changes.values()))


def simplify(text: str, trained: Simplification | None) -> str:
    """Fold Traditional Chinese. Where this OpenCC disagrees with training's on a character, that one wins."""
    if trained is None or trained.version == _installed_version():
        return _converter().convert(text)

    disputed, trained_form = _disputed_characters(trained)
    # Splitting at a group leaves the disputed characters at the odd places.
    pieces = disputed.split(text) if trained_form else [text]
    pieces[0::2] = map(_converter().convert, pieces[0::2])
    pieces[1::2] = [trained_form[character] for character in pieces[1::2]]
    return "".join(pieces)


@lru_cache(maxsize=2)
def _disputed_characters(trained: Simplification) -> tuple[re.Pattern[str], dict[str, str]]:
    """A pattern for the characters that the installed OpenCC folds otherwise, and training's form of each."""
    trained_forms = trained.as_dict()
    differences = trained_forms.items() ^ installed_simplification().as_dict().items()
    trained_form = {old: trained_forms.get(old, old) for old, _ in differences}
    return re.compile(f"({'|'.join(trained_form)})"), trained_form


def blank_commas(text: str) -> str:
    """Blank every comma but that of 1,000. Chinese puts no space after one, so it would join 2019,2020."""
    return _PARTING_COMMA.sub(" ", text.replace("，", " "))


def rejoin_other_scripts(tokens: pa.DictionaryArray, user_words: pa.Array) -> pa.DictionaryArray:
    """Join each run of tokens that may be one word of another script, for the Unicode rules to split.

    jieba cuts at most signs, and around every letter that is neither Chinese nor ASCII:

        喝 | caf | é | 和 | don | ' | t    ->    喝 | café | 和 | don't
    """
    words = tokens.dictionary
    codes = tokens.indices.to_numpy()
    is_whole = pc.or_(pc.match_substring_regex(words, _CHINESE_CHARACTER), pc.is_in(words, user_words))
    is_part = pc.and_not(pc.match_substring_regex(words, _PART_OF_A_WORD), is_whole)
    is_part = is_part.to_numpy(zero_copy_only=False)[codes]

    joins_next = np.append(is_part[:-1] & is_part[1:], False)
    joins_previous = np.append(False, joins_next[:-1])
    run_starts = np.flatnonzero(joins_next & ~joins_previous)
    run_ends = np.flatnonzero(joins_previous & ~joins_next) + 1
    parts = words.take(codes[joins_next | joins_previous])
    runs = pa.LargeListArray.from_arrays(offsets_of(run_ends - run_starts), parts)
    joined = pc.binary_join(runs, pa.scalar("", pa.large_string()))

    codes = codes.copy()
    codes[run_starts] = len(words) + np.arange(len(run_starts))
    merged = pa.concat_arrays([words, joined]).dictionary_encode()
    return merged.take(codes[~joins_previous])
