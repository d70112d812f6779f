"""Phrases: runs of words, such as "new york", that are counted and looked up as one key.

`phrases_stage.py` finds them. This module joins them in tokenized text, for training and for queries alike.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import offsets_of, spans, strings
from pmivec_spark.counting.chunks import Chunk, Sequences, count_occurrences
from pmivec_spark.storage.schemas import PHRASES
from pmivec_spark.text.phrases_trie import Matches, PhraseTrie
from pmivec_spark.text.tokenizers import Split

_SPACE_BETWEEN_HAN = re.compile(r"(?<=[\u3400-\u9fff]) (?=[\u3400-\u9fff])")


@dataclass
class Phrases:
    """A set of phrases, in a `table` with the schema `PHRASES`.

    A phrase's `parts` are its words with spaces between them, and its `word` is the key that replaces them.
    """

    table: pa.Table

    @classmethod
    def of(cls, parts: pa.Array, scores: pa.Array, segmented: bool) -> "Phrases":
        """A phrase that comes twice keeps its first score.

        `segmented` says that a Chinese segmenter made the words. Keys then have no space between characters.
        """
        codes = parts.dictionary_encode().indices.to_numpy()
        _, first_places = np.unique(codes, return_index=True)
        parts = parts.take(first_places)
        keys = parts
        if segmented:
            keys = [_SPACE_BETWEEN_HAN.sub("", phrase) for phrase in parts.to_pylist()]
        table = pa.table([strings(keys), parts, scores.take(first_places)], PHRASES.names)
        return cls(table.cast(PHRASES).sort_by("parts"))

    @cached_property
    def _trie(self) -> PhraseTrie:
        return PhraseTrie(strings(self.table["parts"]))

    def joined(self, split: Split) -> Split:
        """The text with a key in place of each phrase. From the left, the longest that fits is taken."""
        matches = self._trie.longest_matches(split).without_overlaps()
        words, codes = self._with_keys(split, matches)
        swallowed = spans(matches.starts + 1, matches.lengths - 1)
        remains = np.ones(len(codes), bool)
        remains[swallowed] = False
        offsets = split.offsets - np.searchsorted(swallowed, split.offsets)
        return Split(words, codes[remains], offsets)

    def overlapping(self, split: Split) -> Split:
        """The text as Spark's NGram gives it: every phrase, and the words that are in none."""
        matches = self._trie.longest_matches(split)
        words, codes = self._with_keys(split, matches)
        remains = np.ones(len(codes), bool)
        remains[spans(matches.starts, matches.lengths)] = False
        remains[matches.starts] = True
        return Split(words, codes[remains], offsets_of(remains)[split.offsets])

    def _with_keys(self, split: Split, matches: Matches) -> tuple[pa.Array, np.ndarray]:
        """The text's words and codes, with each match's key in place of its first token."""
        used_phrases, key_codes = np.unique(matches.phrases, return_inverse=True)
        keys = strings(self.table["word"]).take(used_phrases)
        codes = split.codes.copy()
        codes[matches.starts] = len(split.words) + key_codes
        return pa.concat_arrays([split.words, keys]), codes

    def in_chunk(self, chunk: Chunk) -> Chunk:
        """The chunk with its phrases joined, and its words counted again."""
        if not isinstance(chunk, Sequences):
            return chunk
        if chunk.borrowed:
            # The borrowed tokens are joined as a row apart, as they will be in the piece that owns them.
            token_count = len(chunk.codes)
            two_rows = np.array([0, token_count - chunk.borrowed, token_count])
            words, codes, two_rows = self.joined(Split(chunk.words, chunk.codes, two_rows))
            counted_offsets = two_rows[:2]
            offsets = np.array([0, len(codes)])
        else:
            words, codes, offsets = self.joined(Split(chunk.words, chunk.codes, chunk.offsets))
            counted_offsets = offsets
        return replace(
            chunk,
            words=words,
            occurrences=count_occurrences(codes, counted_offsets, chunk.row_weights, len(words)),
            codes=codes,
            offsets=offsets,
            borrowed=len(codes) - int(counted_offsets[-1]),
            held_out=self.in_chunk(chunk.held_out) if chunk.held_out else None,
        )

    def add_to_vocabulary(self, vocabulary: pa.Table) -> pa.Table:
        """The vocabulary with the columns `parts` and `score`, which are null for a single word."""
        places = pc.index_in(vocabulary["word"], value_set=self.table["word"].combine_chunks())
        for name in ("parts", "score"):
            vocabulary = vocabulary.append_column(name, self.table[name].take(places))
        return vocabulary
