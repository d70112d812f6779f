"""Splitting text into tokens.

Every tokenizer works in two steps, for speed. A coarse split, in compiled code, cuts all the text into
*fragments*, nearly all of which are words already. The slow Unicode rules then run on the others, once for
each distinct fragment and not once for each occurrence:

    text        The café—the Café, it's open
    fragments   the | café—the | café | it's | open
    tokens      the | café | the | café | it's | open

The rules themselves are in `unicode_words.py`, and those of --token-rules 1 in `simple_words.py`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import offsets_of, spans, string_bytes, strings, trues
from pmivec_spark.errors import require
from pmivec_spark.text import chinese, simple_words, unicode_words

# The words of --user-dictionary, each with its frequency if the user gave one.
UserWords = tuple[tuple[str, int | None], ...]

_BYTE_ORDER_MARK = "\ufeff".encode()


class Split(NamedTuple):
    """Tokenized rows. Row r is `words[codes[offsets[r]:offsets[r + 1]]]`.

    The rows "a b a" and "c" have the words [a, b, c], the codes [0, 1, 0, 2] and the offsets [0, 3, 4].
    """

    words: pa.Array
    codes: np.ndarray
    offsets: np.ndarray

    def tokens(self) -> pa.Array:
        """The tokens of all the rows, end to end."""
        return self.words.take(self.codes)


@dataclass(frozen=True)
class Tokenizer:
    """All that decides a text's tokens. A model stores it, so that a query is tokenized as training was."""

    name: str  # a choice of --tokenizer, or "none" for input that came as ready tokens
    simplify: bool = False  # whether Traditional Chinese is folded into Simplified
    user_words: UserWords = ()
    rules: int = 3  # --token-rules
    # This is how training's OpenCC folded each character. Models of earlier releases lack it.
    simplification: chinese.Simplification | None = field(default=None, compare=False)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Tokenizer":
        user_words = tuple((word, frequency) for word, frequency in stored["user_words"])
        # The first release stored no number for its rules.
        rules = stored.get("rules", 1)
        simplification = stored.get("simplification") and chinese.Simplification(**stored["simplification"])
        return cls(stored["name"], stored["simplify"], user_words, rules, simplification)

    def to_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = {
            "name": self.name,
            "simplify": self.simplify,
            "user_words": [[word, frequency] for word, frequency in self.user_words],
            "rules": self.rules,
        }
        if self.simplification:
            stored["simplification"] = self.simplification._asdict()
        return stored

    @property
    def boundary(self) -> re.Pattern[bytes]:
        """A pattern for UTF-8. Text cut just before a match gives the same tokens as it does whole."""
        if self.name == "chinese":
            pattern = r"\s|。"
        elif self.name != "unicode":
            pattern = r"\s"
        elif self.rules == 1:
            pattern = r"[\s,.;]|。|，"
        else:  # A point or a comma may be inside a word, as in 3.14 and 1,000.
            pattern = r"[\s;]|。|,(?=[A-Za-z])"
        return re.compile(pattern.encode())

    def normalize(self, text: str) -> str:
        """Spell text as the vocabulary does, without splitting it."""
        if self.name in ("none", "whitespace"):
            return text
        text = simple_words.fold(text) if self.rules == 1 else unicode_words.fold(text, self.rules)
        return chinese.simplify(text, self.simplification) if self.simplify else text

    def split(self, rows: pa.Array) -> Split:
        """Tokenize an array of large strings, none of which is null."""
        if self.name == "chinese":
            return self._split_chinese(rows)
        fragments = self._split_at_separators(rows)
        if self.name != "unicode":
            return drop_blanks(fragments)

        needs_rules = pc.match_substring_regex(fragments.words, unicode_words.NOT_PLAIN)
        normalized = []
        if trues(needs_rules):
            # One call for all the fragments is much faster than a call for each.
            lines = "\n".join(fragments.words.filter(needs_rules).to_pylist())
            normalized = self.normalize(lines).split("\n")
        return _replace_fragments(fragments, needs_rules, self._apply_rules(normalized))

    def _split_at_separators(self, rows: pa.Array) -> Split:
        """The coarse split. Separators become as many spaces as they had bytes, so the rows' offsets hold."""
        offsets, view = string_bytes(rows)
        blanked = self._blank_separators(bytes(view).replace(_BYTE_ORDER_MARK, b"   "))
        texts = pa.LargeStringArray.from_buffers(len(rows), pa.py_buffer(offsets), pa.py_buffer(blanked))
        return encode(pc.ascii_split_whitespace(texts))

    def _blank_separators(self, utf8: bytes) -> bytes | np.ndarray:
        if self.name != "unicode":
            return utf8
        if self.rules == 1:
            return simple_words.blank_separators(utf8)
        return unicode_words.blank_separators(utf8)

    def _apply_rules(self, fragments: list[str]) -> Split:
        """Split normalized fragments by the slow rules, into a row of words for each."""
        if self.rules == 1:
            return drop_blanks(encode(pc.split_pattern_regex(strings(fragments), simple_words.SEPARATOR)))
        lines = "".join([fragment.replace("\n", " ") + "\n" for fragment in fragments])
        words_and_line_ends = strings(unicode_words.find_words(lines, self.rules))
        is_line_end = pc.equal(words_and_line_ends, "\n").to_numpy(zero_copy_only=False)
        offsets = np.append(0, np.flatnonzero(is_line_end) + 1)
        words_and_blanks = pc.utf8_trim(words_and_line_ends, "\n")
        return drop_blanks(encode(pa.LargeListArray.from_arrays(offsets, words_and_blanks)))

    def _split_chinese(self, rows: pa.Array) -> Split:
        """jieba makes the fragments, from all the rows in one call. Line ends then part the rows again."""
        lines = "\n".join(pc.replace_substring_regex(rows, r"[\n\x00]", " ").to_pylist()) + "\n"
        if self.rules >= 3:
            lines = chinese.blank_commas(lines)
        user_words = strings([self.normalize(word) for word, _frequency in self.user_words])
        encoded = strings(_segmenter(self).cut(self.normalize(lines))).dictionary_encode()
        if self.rules >= 3:
            encoded = chinese.rejoin_other_scripts(encoded, user_words)
        words = encoded.dictionary
        codes = encoded.indices.to_numpy()
        ends_line = pc.ends_with(words, "\n").to_numpy(zero_copy_only=False)
        row_ends = np.flatnonzero(ends_line[codes]) + 1
        fragments = Split(words, codes, np.append(0, row_ends[: len(rows)]))

        # A user's word stays whole even if it has a sign in it, as AT&T does.
        sign_pattern = simple_words.SEPARATOR if self.rules == 1 else r"[^\pL\pN]"
        has_sign = pc.match_substring_regex(words, sign_pattern)
        needs_rules = pc.and_not(has_sign, pc.is_in(words, user_words))
        replacements = self._apply_rules(words.filter(needs_rules).to_pylist())
        return _replace_fragments(fragments, needs_rules, replacements)


def encode(lists: pa.Array) -> Split:
    """Turn lists of strings or integers into a `Split`. A null item becomes the empty word."""
    encoded = lists.flatten().dictionary_encode(null_encoding="encode")
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return Split(strings(encoded.dictionary).fill_null(""), encoded.indices.to_numpy(), offsets_of(lengths))


def drop_blanks(split: Split) -> Split:
    """Remove the empty word from the dictionary and from every row."""
    is_word = pc.not_equal(split.words, "").to_numpy(zero_copy_only=False)
    if is_word.all():
        return split
    blank_positions = np.flatnonzero(~is_word[split.codes])
    new_code_of = np.cumsum(is_word, dtype=np.int32) - 1
    codes = new_code_of[np.delete(split.codes, blank_positions)]
    offsets = split.offsets - np.searchsorted(blank_positions, split.offsets)
    return Split(split.words.filter(pa.array(is_word)), codes, offsets)


class _Expansions(NamedTuple):
    """What each distinct fragment becomes. Fragment f is `words[codes[starts[f]:starts[f] + lengths[f]]]`."""

    words: pa.Array
    codes: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray


def _replace_fragments(fragments: Split, is_replaced: pa.Array, replacements: Split) -> Split:
    """Drop the blank fragment, and put a row of `replacements` in place of each fragment that `is_replaced`.

    That row may have no word, one or several. Nearly every fragment is one word, so one look-up recodes
    those, and only the rest are expanded.
    """
    expansions = _expansions_of(fragments.words, is_replaced, replacements)
    is_one_word = expansions.lengths == 1
    code_of_fragment = np.full(len(fragments.words), -1, np.int32)
    code_of_fragment[is_one_word] = expansions.codes[expansions.starts[is_one_word]]
    codes = code_of_fragment.take(fragments.codes)

    irregular_positions = np.flatnonzero(codes < 0)
    irregular_fragments = fragments.codes[irregular_positions]
    word_counts = expansions.lengths[irregular_fragments]
    inserted_codes = expansions.codes[spans(expansions.starts[irregular_fragments], word_counts)]
    # The irregular fragments are taken out first, which moves each one's position down by those before it.
    insert_positions = irregular_positions - np.arange(len(irregular_positions))
    codes = np.insert(codes[codes >= 0], insert_positions.repeat(word_counts), inserted_codes)

    growth = offsets_of(word_counts - 1)
    offsets = fragments.offsets + growth[np.searchsorted(irregular_positions, fragments.offsets)]
    return Split(expansions.words, codes, offsets)


def _expansions_of(fragments: pa.Array, is_replaced: pa.Array, replacements: Split) -> _Expansions:
    """Put the fragments that are words already, and the words of the replacements, in one dictionary."""
    is_plain = pc.and_not(pc.not_equal(fragments, ""), is_replaced)
    plain_words = fragments.filter(is_plain)
    plain_count = len(plain_words)
    merged = pa.concat_arrays([plain_words, replacements.words]).dictionary_encode()
    plain_codes, code_of_replacement_word = np.split(merged.indices.to_numpy(), [plain_count])
    codes = np.append(plain_codes, code_of_replacement_word[replacements.codes])

    starts = np.zeros(len(fragments), np.int64)
    lengths = np.zeros(len(fragments), np.int64)
    plain = is_plain.to_numpy(zero_copy_only=False)
    starts[plain] = np.arange(plain_count)
    lengths[plain] = 1
    replaced = is_replaced.to_numpy(zero_copy_only=False)
    starts[replaced] = plain_count + replacements.offsets[:-1]
    lengths[replaced] = np.diff(replacements.offsets)
    return _Expansions(merged.dictionary, codes, starts, lengths)


@lru_cache(maxsize=2)
def _segmenter(tokenizer: Tokenizer) -> Any:
    """A jieba that knows the user's words. Loading its dictionary is slow, so a process keeps it."""
    jieba = require("rjieba", "chinese").Jieba()
    for word, frequency in tokenizer.user_words:
        jieba.add_word(tokenizer.normalize(word), frequency, None)
    return jieba
