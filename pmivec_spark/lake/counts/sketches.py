"""A batch in a few thousand words and pairs, by which a lake's gate judges it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.counting.chunks import Counted
from pmivec_spark.counting.vocabulary import WordCounts, summed, word_hashes

DRAWS, WORDS = 20_000, 2_000


class Drawn(NamedTuple):
    """Rows of words, each of which stands for its weight."""

    columns: list[pa.Array]
    weights: np.ndarray

    @classmethod
    def of(cls, words: pa.Array, ids: list[np.ndarray], weights: np.ndarray) -> "Drawn":
        rows, weights = _draw(weights)
        return cls([words.take(own[rows]) for own in ids], weights)

    def plus(self, other: "Drawn") -> "Drawn":
        rows, weights = _draw(np.append(self.weights, other.weights))
        both = zip(self.columns, other.columns, strict=True)
        return Drawn([pa.concat_arrays(list(own)).take(rows) for own in both], weights)


def _draw(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At even steps of the running weight."""
    if len(weights) <= DRAWS or not (running := np.cumsum(weights, dtype=float))[-1]:
        return (rows := np.flatnonzero(weights)), weights[rows].astype(float)
    step = running[-1] / DRAWS
    rows, times = np.unique(np.searchsorted(running, (np.arange(DRAWS) + 0.5) * step), return_counts=True)
    return rows, times * step


class Sketch(NamedTuple):
    tokens: Drawn
    pairs: Drawn
    words: WordCounts  # those of the lowest hashes, which every chunk keeps, so their counts are exact

    @classmethod
    def of(cls, chunk: Counted) -> "Sketch":
        (a, b, weight), words = chunk.counts, strings(chunk.words)
        pairs = Drawn.of(
            words, [a, b], weight * (a < b) if chunk.second_weight_kind == "undamped" else weight
        )
        counted = WordCounts(words, chunk.occurrences).take(np.flatnonzero(chunk.occurrences))
        return cls(Drawn.of(words, [np.arange(len(words))], chunk.occurrences), pairs, _lowest(counted))

    def plus(self, other: "Sketch") -> "Sketch":
        words = _lowest(summed([self.words, other.words]))
        return Sketch(self.tokens.plus(other.tokens), self.pairs.plus(other.pairs), words)


def _lowest(counts: WordCounts) -> WordCounts:
    return counts.take(np.argsort(word_hashes(counts.words))[:WORDS])


def by_name(parts: Iterable[dict[str, Sketch]]) -> dict[str, Sketch]:
    found: dict[str, Sketch] = {}
    for name, sketch in (each for part in parts for each in part.items()):
        found[name] = found[name].plus(sketch) if name in found else sketch
    return found
