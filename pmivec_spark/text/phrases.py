"""Phrases: runs of words that are one key. From the left, the longest that fits is taken."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import offsets_of, pack_pair, spans, strings
from pmivec_spark.counting.chunks import Chunk, Sequences, occurrences
from pmivec_spark.counting.pairs import Detailed
from pmivec_spark.counting.vocabulary import ids_in
from pmivec_spark.storage.schemas import PHRASES
from pmivec_spark.text.tokenizers import Split, encode

LEAST_COUNT = 5
_HAN_JOINT = re.compile(r"(?<=[\u3400-\u9fff]) (?=[\u3400-\u9fff])")


def scored(pairs: Detailed, counts: np.ndarray, least: float, threshold: float) -> tuple[np.ndarray, ...]:
    """From adjacent pairs and word counts in one unit: each phrase's two words, and its score.

    That is the normalised PMI, log(P(ab) / (P(a) P(b))) / −log P(ab), which is 1 for words that never part.
    """
    first, second = np.append(pairs.a, pairs.b), np.append(pairs.b, pairs.a)
    together = np.append(pairs.second_weight, pairs.weight - pairs.second_weight)
    first, second, together = (each[together >= least] for each in (first, second, together))
    total = counts.sum(dtype=float)
    score = np.log(together * total / counts[first] / counts[second]) / np.log(total / together)
    return first[score >= threshold], second[score >= threshold], score[score >= threshold]


@dataclass
class Phrases:
    """`table` has the schema `PHRASES`. A phrase's `parts` are its words with spaces between them."""

    table: pa.Table

    @classmethod
    def of(cls, parts: pa.Array, scores: pa.Array, segmented: bool) -> "Phrases":
        """Words that a segmenter parted are joined again without a space."""
        first = np.unique(parts.dictionary_encode().indices.to_numpy(), return_index=True)[1]
        parts = parts.take(first)
        keys = (
            _HAN_JOINT.sub("", "\n".join(parts.to_pylist())).split("\n")
            if segmented and len(parts)
            else parts
        )
        table = pa.table([strings(keys), parts, scores.take(first)], PHRASES.names)
        return cls(table.cast(PHRASES).sort_by("parts"))

    @cached_property
    def _tree(self) -> tuple[pa.Array, np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
        """The phrases' words; which of them start one; and each later place's sorted steps and their phrases.

        A step is the number of the step before, or at first the first word, and then the next word.
        """
        words, codes, offsets = encode(pc.split_pattern(strings(self.table["parts"]), " "))
        lengths, alive, states, levels = np.diff(offsets), np.arange(len(self.table)), codes[offsets[:-1]], []
        starts = np.bincount(states, minlength=len(words) + 1) > 0  # the last is for a word of no phrase
        for place in range(1, int(lengths.max(initial=0))):
            alive, states = alive[lengths[alive] > place], states[lengths[alive] > place]
            keys = pack_pair(states, codes[offsets[alive] + place])
            steps, states = np.unique(keys, return_inverse=True)
            ended = np.full(len(steps), -1)
            ended[states[lengths[alive] == place + 1]] = alive[lengths[alive] == place + 1]
            levels.append((steps, ended))
        return words, starts, levels

    def matches(self, split: Split) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Wherever a phrase starts, the longest: its place, length and row in `table`. They may overlap."""
        words, starts, levels = self._tree
        tokens, ends = ids_in(split.words, words).take(split.codes), np.zeros(len(split.codes) + 1, bool)
        ends[split.offsets] = True
        places = np.flatnonzero(starts.take(tokens))
        alive, states = np.arange(len(places)), tokens[places].astype(np.int64)
        lengths, found = np.zeros((2, len(places)), np.int64)
        for ahead, (steps, ended) in enumerate(levels, 1):
            nexts = places[alive] + ahead
            going = np.flatnonzero(~ends[nexts] & (tokens.take(nexts, mode="clip") >= 0))
            keys = pack_pair(states[going], tokens[nexts[going]])
            states = ids_in(pa.array(keys), pa.array(steps)).astype(np.int64)
            alive, states = alive[going][states >= 0], states[states >= 0]
            whole = ended[states] >= 0
            lengths[alive[whole]], found[alive[whole]] = ahead + 1, ended[states[whole]]
        return places[lengths > 0], lengths[lengths > 0], found[lengths > 0]

    def _keyed(self, split: Split, found: np.ndarray) -> tuple[pa.Array, np.ndarray]:
        used, codes = np.unique(found, return_inverse=True)
        words = pa.concat_arrays([split.words, strings(self.table["word"]).take(used)])
        return words, (codes + len(split.words)).astype(np.int32)

    def joined(self, split: Split) -> Split:
        places, lengths, found = self.matches(split)
        # Each match leads to the first that starts after its end. Doubling those leaps finds the chain.
        leaps, taken = (
            np.append(np.searchsorted(places, places + lengths), len(places)),
            np.zeros(1, np.int64),
        )
        while taken[-1] < len(places):
            taken, leaps = np.append(taken, leaps[taken]), leaps[leaps]
        taken = taken[taken < len(places)]
        codes, kept = split.codes.copy(), np.ones(len(split.codes), bool)
        words, codes[places[taken]] = self._keyed(split, found[taken])
        kept[gone := spans(places[taken] + 1, lengths[taken] - 1)] = False
        return Split(words, codes[kept], split.offsets - np.searchsorted(gone, split.offsets))

    def overlapping(self, split: Split) -> Split:
        """As Spark's NGram makes them: every phrase, and the words that are in none."""
        places, lengths, found = self.matches(split)
        codes, kept = split.codes.copy(), np.ones(len(split.codes), bool)
        words, codes[places] = self._keyed(split, found)
        kept[spans(places, lengths)], kept[places] = False, True
        return Split(words, codes[kept], offsets_of(kept)[split.offsets])

    def in_chunk(self, chunk: Chunk) -> Chunk:
        if not isinstance(chunk, Sequences):
            return chunk
        own, weights = len(chunk.codes) - chunk.borrowed, chunk.row_weights
        offsets = np.array([0, own, len(chunk.codes)]) if chunk.borrowed else chunk.offsets
        words, codes, offsets = self.joined(Split(chunk.words, chunk.codes, offsets))
        counted, borrowed = (offsets[:2], int(offsets[2] - offsets[1])) if chunk.borrowed else (offsets, 0)
        return replace(
            chunk,
            words=words,
            codes=codes,
            offsets=offsets[::2] if chunk.borrowed else offsets,
            borrowed=borrowed,
            occurrences=occurrences(codes, counted, weights, len(words)),
            held_out=chunk.held_out and self.in_chunk(chunk.held_out),
        )

    def beside(self, vocabulary: pa.Table) -> pa.Table:
        """The vocabulary, with each phrase's `parts` and `score`."""
        places = pc.index_in(vocabulary["word"], value_set=self.table["word"].combine_chunks())
        for name in ("parts", "score"):
            vocabulary = vocabulary.append_column(name, self.table[name].take(places))
        return vocabulary


def adjacent(chunk: Chunk) -> Chunk:
    """The chunk, counting only neighbours, in their order."""
    return (
        replace(chunk, slope=np.ones(1, np.int64), second_weight_kind="forward")
        if isinstance(chunk, Sequences)
        else chunk
    )
