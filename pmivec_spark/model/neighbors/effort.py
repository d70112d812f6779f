"""Choose how hard to search an index, from samples of words whose exact neighbours are known.

*Recall* is the share of the exact neighbours that a search finds. Vectors with clear clusters reach a high
recall in a few lists, and vectors that are spread evenly need most of them, so no one effort suits all.

Within a model, an effort that is enough for the many rare words misses too much for the frequent
ones, which matter most. So each *band* has its own: the 1,000 most frequent words, the rest of the first
10,000, the rest of the first 100,000, and so on.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.model.neighbors.candidates import Nearest, search_exactly
from pmivec_spark.model.neighbors.list_index import Effort, Searcher

# The recall that a sample must reach. It is a point above 0.95, to allow for the sample's own error.
_LEAST_RECALL = 0.96
_SAMPLE_SIZE = 1000
_FIRST_BAND_SIZE = 1000
_BAND_GROWTH = 10
# Two float32 sums of the same products can differ by this much.
_ROUNDING = 1e-6


class _Attempt(NamedTuple):
    # This share of the sample's exact neighbours may lie in lists that are not searched.
    share_given_up: float
    exact_spread: float


# Each attempt costs more than the one before. The last one finds all of the sample's neighbours.
_ATTEMPTS = (
    _Attempt(0.03, 0.3),
    _Attempt(0.03, 0.4),
    _Attempt(0.02, 0.4),
    _Attempt(0.01, 0.5),
    _Attempt(0.01, 0.7),
    _Attempt(0.0, np.inf),
)


class Band(NamedTuple):
    """The words from `first_row` to `last_row` inclusive, their effort, and the recall that it reached."""

    first_row: int
    last_row: int
    word_count: int
    effort: Effort
    recall: float


def choose_efforts(searcher: Searcher, top: int) -> list[Band]:
    """Split the words into bands, and find the least effort that is enough for each."""
    rows = searcher.candidates.words
    random = np.random.default_rng(1)
    bands = []
    start = 0
    end = _FIRST_BAND_SIZE
    while start < len(rows):
        words = rows[start:end]
        effort, recall = _least_effort(searcher, random.permutation(words)[:_SAMPLE_SIZE], top)
        bands.append(Band(int(words[0]), int(words[-1]), len(words), effort, recall))
        start = end
        end *= _BAND_GROWTH
    return bands


def estimate_recall(bands: list[Band]) -> float:
    """The recall over all words, going by the bands' samples."""
    return float(np.average([band.recall for band in bands], weights=[band.word_count for band in bands]))


def _least_effort(searcher: Searcher, sample: np.ndarray, top: int) -> tuple[Effort, float]:
    exact = search_exactly(searcher.candidates, sample, top)
    needed_gaps = _needed_gaps(searcher, exact)
    for attempt in _ATTEMPTS:
        widest_gap = np.quantile(needed_gaps, 1 - attempt.share_given_up, method="higher")
        effort = Effort(float(widest_gap), attempt.exact_spread)
        found = searcher.search(sample, top, effort)
        # A neighbour that ties with the last exact one is as good as that one.
        recall = float(np.mean(found.scores >= exact.scores[:, -1:] - _ROUNDING))
        if recall >= _LEAST_RECALL:
            break
    return effort, recall


def _needed_gaps(searcher: Searcher, exact: Nearest) -> np.ndarray:
    """For each exact neighbour, the gap of its list, or -inf if step 1 finds it or one that is as good."""
    index = searcher.index
    list_of_row = np.zeros(len(searcher.candidates.vectors), np.int64)
    list_of_row[index.rows] = np.repeat(np.arange(index.list_count), np.diff(index.offsets))

    found = Nearest(searcher.candidates, exact.words, exact.top)
    prospects = searcher.score_nearest_lists(found)
    gaps = np.take_along_axis(prospects.gaps, list_of_row[exact.rows], axis=1)
    beats_step_one = exact.scores > found.scores[:, -1:] + _ROUNDING
    return np.where(beats_step_one & (gaps < np.inf), gaps, -np.inf)
