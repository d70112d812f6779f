"""Text to tokens.

Every tokenizer works in two steps. A coarse split, in compiled code, runs over all the text. The
slower Unicode rules then run once for each distinct fragment, not once for each occurrence.
"""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import offsets_of, spans, string_bytes, strings, trues
from pmivec_spark.errors import require
from pmivec_spark.text import unicode_words

_BOM = "\ufeff".encode()
# The rest is for --token-rules 1, which stored models and lakes keep. Rules 2 are in `words.py`.
_NOT_A_WORD = r"[^\pL\pM\pN]+"
# Lowers ASCII letters, blanks the other ASCII that no word holds, and leaves the rest alone.
_ASCII_FOLD = bytes(ord(chr(c).lower()) if chr(c).isalnum() else 32 for c in range(128)) + bytes(
    range(128, 256)
)
# The only ASCII signs that compose with a mark: ≠, ≮ and ≯. The mark must go with its sign.
_STRUCK_SIGN = re.compile(b"[<=>]\xcc\xb8")


class Split(NamedTuple):
    """Row r is `words[codes[offsets[r]:offsets[r + 1]]]`."""

    words: pa.Array
    codes: np.ndarray
    offsets: np.ndarray


@dataclass(frozen=True)
class Tokenizer:
    """`name` is a `--tokenizer` choice, or "none" for input that came as ready tokens."""

    name: str
    simplify: bool = False
    user_words: tuple[tuple[str, int | None], ...] = ()
    rules: int = 2

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Tokenizer":
        return cls(
            stored["name"],
            stored["simplify"],
            tuple(map(tuple, stored["user_words"])),
            stored.get("rules", 1),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "simplify": self.simplify,
            "user_words": list(map(list, self.user_words)),
            "rules": self.rules,
        }

    @property
    def boundary(self) -> re.Pattern[bytes]:
        """Text cut just before a match gives the same tokens as it does whole."""
        if self.name == "unicode":
            return re.compile((r"[\s,.;]|。|，" if self.rules == 1 else r"[\s;]|。|,(?=[A-Za-z])").encode())
        return re.compile(r"\s|。".encode() if self.name == "chinese" else rb"\s")

    def normalize(self, text: str) -> str:
        if self.name in ("none", "whitespace"):
            return text
        text = _fold_case(text) if self.rules == 1 else unicode_words.fold(text)
        return _simplifier().convert(text) if self.simplify else text

    def split(self, rows: pa.Array) -> Split:
        """Tokenize large strings, none of them null."""
        if self.name == "chinese":
            return self._segment(rows)
        offsets, view = string_bytes(rows)
        data: Any = bytes(view).replace(_BOM, b"   ")
        if self.name == "unicode" and self.rules > 1:
            data = unicode_words.coarse(data)
        elif self.name == "unicode":
            data = (_STRUCK_SIGN.sub(b"   ", data) if b"\xcc\xb8" in data else data).translate(_ASCII_FOLD)
        text = pa.LargeStringArray.from_buffers(len(rows), pa.py_buffer(offsets), pa.py_buffer(data))
        coarse = encode(pc.ascii_split_whitespace(text))
        if self.name != "unicode":
            return drop_blanks(coarse)
        odd = pc.match_substring_regex(coarse.words, unicode_words.NOT_PLAIN)
        folded = self.normalize("\n".join(coarse.words.filter(odd).to_pylist()))
        return _refine(coarse, odd, self._words(folded.split("\n") if trues(odd) else []))

    def _words(self, fragments: list[str]) -> Split:
        """Of normalized text."""
        if self.rules == 1:
            return drop_blanks(encode(pc.split_pattern_regex(strings(fragments), _NOT_A_WORD)))
        found = strings(
            unicode_words.in_lines("\n".join([*(each.replace("\n", " ") for each in fragments), ""]))
        )
        ends = pc.equal(found, "\n")
        offsets = np.append(0, np.flatnonzero(ends.to_numpy(zero_copy_only=False)) + 1)
        return drop_blanks(encode(pa.LargeListArray.from_arrays(offsets, pc.utf8_trim(found, "\n"))))

    def _segment(self, rows: pa.Array) -> Split:
        text = "\n".join(pc.replace_substring_regex(rows, r"[\n\x00]", " ").to_pylist()) + "\n"
        tokens = strings(_segmenter(self).cut(self.normalize(text))).dictionary_encode()
        words, codes = tokens.dictionary, tokens.indices.to_numpy()
        row_ends = np.flatnonzero(pc.ends_with(words, "\n").to_numpy(zero_copy_only=False)[codes]) + 1
        kept_whole = strings([self.normalize(word) for word, _ in self.user_words])
        doubtful = _NOT_A_WORD if self.rules == 1 else r"[^\pL\pN]"
        mixed = pc.and_not(pc.match_substring_regex(words, doubtful), pc.is_in(words, kept_whole))
        coarse = Split(words, codes, np.append(0, row_ends[: len(rows)]))
        return _refine(coarse, mixed, self._words(words.filter(mixed).to_pylist()))


def encode(lists: pa.Array) -> Split:
    """Lists of strings or integers as a dictionary and codes. A null item becomes the empty word."""
    encoded = lists.flatten().dictionary_encode(null_encoding="encode")
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return Split(strings(encoded.dictionary).fill_null(""), encoded.indices.to_numpy(), offsets_of(lengths))


def drop_blanks(split: Split) -> Split:
    is_word = pc.not_equal(split.words, "").to_numpy(zero_copy_only=False)
    if is_word.all():
        return split
    blanks = np.flatnonzero(~is_word[split.codes])
    codes = (np.cumsum(is_word, dtype=np.int32) - 1)[np.delete(split.codes, blanks)]
    return Split(
        split.words.filter(pa.array(is_word)), codes, split.offsets - np.searchsorted(blanks, split.offsets)
    )


def _refine(coarse: Split, chosen: pa.Array, inner: Split) -> Split:
    """Drop the blank fragment, and replace each chosen one by its row of `inner`: no word, one or several."""
    is_plain = pc.and_not(pc.not_equal(coarse.words, ""), chosen)
    encoded = pa.concat_arrays([coarse.words.filter(is_plain), inner.words]).dictionary_encode()
    codes, plain = encoded.indices.to_numpy(), np.flatnonzero(is_plain.to_numpy(zero_copy_only=False))
    # Each fragment's words are `lengths` of `pool`, from `starts`.
    pool, refined = np.append(codes, codes[len(plain) + inner.codes]), chosen.to_numpy(zero_copy_only=False)
    starts, lengths = np.zeros((2, len(chosen)), np.int64)
    starts[plain], lengths[plain] = np.arange(len(plain)), 1
    starts[refined], lengths[refined] = len(codes) + inner.offsets[:-1], np.diff(inner.offsets)
    # Nearly every fragment is one word, so only the others are put in one by one.
    tokens = np.where(lengths == 1, np.append(pool, 0)[starts], -1).astype(np.int32).take(coarse.codes)
    odd = np.flatnonzero(tokens < 0)
    counts, before = lengths[coarse.codes[odd]], odd - np.arange(len(odd))
    added = pool[spans(starts[coarse.codes[odd]], counts)]
    offsets = coarse.offsets + offsets_of(counts - 1)[np.searchsorted(odd, coarse.offsets)]
    return Split(encoded.dictionary, np.insert(tokens[tokens >= 0], before.repeat(counts), added), offsets)


def _fold_case(text: str) -> str:
    return unicodedata.normalize("NFC", text.lower())


@lru_cache(maxsize=1)
def _simplifier() -> Any:
    return require("opencc", "chinese").OpenCC("t2s")


@lru_cache(maxsize=2)
def _segmenter(tokenizer: Tokenizer) -> Any:
    jieba = require("rjieba", "chinese").Jieba()
    for word, frequency in tokenizer.user_words:
        jieba.add_word(tokenizer.normalize(word), frequency, None)
    return jieba
