"""A batch in a few thousand words and pairs, by which a lake's gate judges it without a fit.

Each task sketches the chunks that it reads. Two sketches merge into one that is no larger, so the driver gets
only one small sketch for each batch.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.counting.chunks import CountedPairs
from pmivec_spark.counting.vocabulary import WordCounts, sum_words, word_hashes
from pmivec_spark.lake.counts.stored_pairs import in_order_of_time

# The most rows in a weighted sample, and the most words whose exact counts are kept.
_SAMPLE_SIZE = 20_000
_COUNTED_WORDS = 2_000


class WeightedSample(NamedTuple):
    """Rows of one word or two. Each stands for its weight of the whole from which it was drawn."""

    columns: list[pa.Array]
    weights: np.ndarray

    @classmethod
    def of(cls, words: pa.Array, id_columns: list[np.ndarray], weights: np.ndarray) -> "WeightedSample":
        rows, sample_weights = _draw(weights)
        return cls([words.take(ids[rows]) for ids in id_columns], sample_weights)

    def merged(self, other: "WeightedSample") -> "WeightedSample":
        rows, sample_weights = _draw(np.append(self.weights, other.weights))
        columns = [
            pa.concat_arrays([ours, theirs]).take(rows)
            for ours, theirs in zip(self.columns, other.columns, strict=True)
        ]
        return WeightedSample(columns, sample_weights)


def _draw(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A systematic sample: the rows at even steps of the running weight, and the weight of their steps.

    It uses no random numbers, so a rerun judges a batch in the same way. A few rows are kept as they are.
    """
    running = np.cumsum(weights, dtype=float)
    if len(weights) <= _SAMPLE_SIZE or running[-1] == 0:
        rows = np.flatnonzero(weights)
        return rows, weights[rows].astype(float)
    step = running[-1] / _SAMPLE_SIZE
    marks = (np.arange(_SAMPLE_SIZE) + 0.5) * step
    rows, times_drawn = np.unique(np.searchsorted(running, marks), return_counts=True)
    return rows, times_drawn * step


class Sketch(NamedTuple):
    """Samples of a batch's tokens and of its pairs, and the counts of some of its words.

    `words` are those with the lowest hashes. Every chunk keeps the same ones, so their counts are exact.
    """

    tokens: WeightedSample
    pairs: WeightedSample
    words: WordCounts

    @classmethod
    def of(cls, chunk: CountedPairs) -> "Sketch":
        words = strings(chunk.words)
        # The gate compares the pairs with the same two columns paired at random, so their order matters.
        pairs = in_order_of_time(chunk.counts, chunk.second_weight_kind)
        return cls(
            tokens=WeightedSample.of(words, [np.arange(len(words))], chunk.occurrences),
            pairs=WeightedSample.of(words, [pairs.a, pairs.b], pairs.weight),
            words=_with_lowest_hashes(WordCounts(words, chunk.occurrences).without_zeros()),
        )

    def merged(self, other: "Sketch") -> "Sketch":
        words = _with_lowest_hashes(sum_words([self.words, other.words]))
        return Sketch(self.tokens.merged(other.tokens), self.pairs.merged(other.pairs), words)


def _with_lowest_hashes(counts: WordCounts) -> WordCounts:
    by_hash = np.argsort(word_hashes(counts.words))
    return counts.take(by_hash[:_COUNTED_WORDS])


def merge_sketches(parts: Iterable[dict[str, Sketch]]) -> dict[str, Sketch]:
    """Merge the sketches that have the same batch's name."""
    merged: dict[str, Sketch] = {}
    for part in parts:
        for name, sketch in part.items():
            merged[name] = merged[name].merged(sketch) if name in merged else sketch
    return merged
