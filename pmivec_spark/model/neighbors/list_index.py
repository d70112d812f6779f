"""An index that finds most of a word's nearest candidates, and scores only some of them.

It is faiss's inverted file. k-means sorts the candidates into *lists* of similar vectors, and each vector is
stored as a code of two bits a dimension (product quantization), which faiss scans quickly. A search has two
steps:

1. The word's nearest list is scored exactly. The lowest score that the word keeps is the one to beat, τ.
2. Every other list that may well beat τ is searched.

Take a list whose vectors have the mean μ, and lie at a root-mean-square distance σ from it. Their lengths,
which are their discounts, are near 1, so they differ from μ mostly at right angles to it. For a query at the
angle θ to μ, their scores therefore vary around ⟨query, μ⟩ in proportion to the list's *spread*, and its
*gap* says how far off τ is:

    spread = σ · √(sin²θ + (σ/2)² · cos²θ)
    gap    = (τ − ⟨query, μ⟩) / spread

Step 2 takes the lists with a small gap, so a word that has close neighbours already searches little. Where
the spread is narrow, as among near-duplicates, the codes cannot tell the vectors apart, and the list is
scored exactly. faiss scans the codes of the rest, and its shortlist is scored exactly.
"""

import math
from collections.abc import Iterable
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from pmivec_spark.arrays import dots, offsets_of, strides
from pmivec_spark.model.neighbors.candidates import Candidates, Nearest
from pmivec_spark.model.search import inverse_lengths

_LISTS_PER_ROOT_OF_ROWS = 1.2
_TRAINING_ROWS_PER_LIST = 50
# faiss's fast scan takes only codes whose parts have this many bits.
_BITS_PER_PART = 4
# Each part has only 16 values to learn, and this many rows for each are plenty.
_TRAINING_ROWS_PER_CODE_VALUE = 256
_ROWS_ADDED_AT_ONCE = 50_000
# Scores from the codes are rough, so the shortlist is longer than the answer by this factor, and this many.
_SHORTLIST_FACTOR = 5
_SHORTLIST_EXTRA = 100
# Step 1 takes more lists than one if it needs them to hold about this many rows for each neighbour.
_FIRST_ROWS_PER_NEIGHBOR = 10
# A list of equal vectors has a radius of 0, by which a gap cannot be divided.
_LEAST_RADIUS = 1e-3


class Effort(NamedTuple):
    """Step 2 searches the lists up to `widest_gap`, exactly if their spread is below `exact_spread`."""

    widest_gap: float
    exact_spread: float


class Prospects(NamedTuple):
    """What step 1 leaves for step 2, with a line for each word and a column for each list."""

    gaps: np.ndarray  # A list that is done has an infinite gap.
    spreads: np.ndarray


class ListIndex(NamedTuple):
    """A finished index, as plain arrays that can be sent to tasks."""

    serialized: np.ndarray
    # List i has the rows `rows[offsets[i]:offsets[i + 1]]`.
    rows: np.ndarray
    offsets: np.ndarray
    means: np.ndarray  # μ
    radii: np.ndarray  # σ

    @property
    def list_count(self) -> int:
        return len(self.means)


@cache
def _faiss() -> ModuleType:
    """Import faiss only in the tasks that use it. With one thread, its answers are the same in every run."""
    import faiss

    faiss.omp_set_num_threads(1)
    return faiss


def can_import_faiss() -> bool:
    try:
        _faiss()
    except ImportError:
        return False
    return True


def _padded(vectors: np.ndarray) -> np.ndarray:
    """Each part of a code stands for two dimensions, so an odd number of them gets a column of zeros."""
    return np.pad(vectors, [(0, 0), (0, vectors.shape[1] % 2)])


# Building. The parts are filled by separate tasks, and every index on the way is in faiss's serialized form.


def train_empty_index(candidates: Candidates) -> np.ndarray:
    """Choose the lists and the codes, from a sample of the candidates."""
    faiss = _faiss()
    list_count = math.ceil(_LISTS_PER_ROOT_OF_ROWS * math.sqrt(len(candidates.rows)))
    sample = np.random.default_rng(0).permutation(candidates.rows)[: list_count * _TRAINING_ROWS_PER_LIST]
    vectors = _padded(candidates.indexed_vectors(sample))

    dim = vectors.shape[1]
    # A code stands for a vector less its list's centroid. Lists by Euclidean distance keep that rest short.
    centroids = faiss.IndexFlatL2(dim)
    index = faiss.IndexIVFPQ(centroids, dim, list_count, dim // 2, _BITS_PER_PART, faiss.METRIC_INNER_PRODUCT)
    index.cp.spherical = False
    index.pq.cp.max_points_per_centroid = _TRAINING_ROWS_PER_CODE_VALUE
    index.train(vectors)
    return faiss.serialize_index(index)


def fill_part(empty_index: np.ndarray, candidates: Candidates, part: slice) -> np.ndarray:
    """An index of one slice of the candidates."""
    index = _faiss().deserialize_index(empty_index)
    rows = candidates.rows[part]
    for span in strides(len(rows), _ROWS_ADDED_AT_ONCE):
        index.add_with_ids(_padded(candidates.indexed_vectors(rows[span])), rows[span])
    return _faiss().serialize_index(index)


def join_parts(parts: Iterable[np.ndarray], candidates: Candidates) -> ListIndex:
    faiss = _faiss()
    indexes = map(faiss.deserialize_index, parts)
    index = next(indexes)
    for part in indexes:
        index.merge_from(part, 0)

    lists = [_rows_of_list(index, number) for number in range(index.nlist)]
    means = np.zeros((len(lists), candidates.vectors.shape[1]), np.float32)
    radii = np.full(len(lists), _LEAST_RADIUS, np.float32)
    for number, rows in enumerate(lists):
        if len(rows):
            vectors = candidates.indexed_vectors(rows)
            means[number] = vectors.mean(axis=0)
            vectors -= means[number]
            radii[number] = max(math.sqrt(dots(vectors, vectors).mean()), _LEAST_RADIUS)

    offsets = offsets_of(np.array([len(rows) for rows in lists]))
    # The codes are packed for quick scanning only once their lists are whole.
    packed = faiss.IndexIVFPQFastScan(index)
    return ListIndex(faiss.serialize_index(packed), np.concatenate(lists), offsets, means, radii)


def _rows_of_list(index: Any, number: int) -> np.ndarray:
    size = index.invlists.list_size(number)
    if size == 0:
        return np.empty(0, np.int64)
    return _faiss().rev_swig_ptr(index.invlists.get_ids(number), size).copy()


# Searching.


class Searcher:
    """An index that a task has opened."""

    def __init__(self, index: ListIndex, candidates: Candidates) -> None:
        self.index = index
        self.candidates = candidates
        self._codes = _faiss().deserialize_index(index.serialized)
        self._codes.nprobe = index.list_count
        self._centroids = self._codes.quantizer.reconstruct_n(0, index.list_count)

    def search(self, words: np.ndarray, top: int, effort: Effort) -> Nearest:
        nearest = Nearest(self.candidates, words, top)
        prospects = self.score_nearest_lists(nearest)
        self.search_other_lists(nearest, prospects, effort)
        return nearest

    def score_nearest_lists(self, nearest: Nearest) -> Prospects:
        """Take step 1."""
        index = self.index
        mean_scores = nearest.queries @ index.means.T
        # Of two means, the one with the higher closeness is at the smaller distance from the query.
        closeness = mean_scores - dots(index.means, index.means) / 2
        rows_per_list = len(index.rows) / index.list_count
        count = min(math.ceil(_FIRST_ROWS_PER_NEIGHBOR * nearest.top / rows_per_list), index.list_count)
        is_nearest = closeness >= np.partition(closeness, -count, axis=1)[:, [-count]]
        self._score_exactly(nearest, is_nearest)

        squared_cosines = np.minimum((mean_scores * inverse_lengths(index.means)) ** 2, 1)
        squared_sines = 1 - squared_cosines
        spreads = index.radii * np.sqrt(squared_sines + (index.radii / 2) ** 2 * squared_cosines)
        # A word with too few neighbours so far has only -inf to beat, so it searches every list.
        gaps = (nearest.scores[:, -1:] - mean_scores) / spreads
        gaps[is_nearest] = np.inf
        return Prospects(gaps, spreads)

    def search_other_lists(self, nearest: Nearest, prospects: Prospects, effort: Effort) -> None:
        """Take step 2."""
        is_promising = prospects.gaps <= effort.widest_gap
        is_narrow = prospects.spreads < effort.exact_spread
        self._score_exactly(nearest, is_promising & is_narrow)
        self._scan_codes(nearest, is_promising & ~is_narrow)

    def _score_exactly(self, nearest: Nearest, is_chosen: np.ndarray) -> None:
        offsets = self.index.offsets
        for number in np.flatnonzero(is_chosen.any(axis=0)):
            rows = self.index.rows[offsets[number] : offsets[number + 1]]
            nearest.offer_rows(np.flatnonzero(is_chosen[:, number]), rows)

    def _scan_codes(self, nearest: Nearest, is_chosen: np.ndarray) -> None:
        if not is_chosen.any():
            return
        queries = _padded(nearest.queries)
        # faiss passes over the list -1, and adds the score of a list's centroid to those of its codes.
        lists = np.where(is_chosen, np.arange(self.index.list_count), -1)
        centroid_scores = queries @ self._centroids.T
        length = _SHORTLIST_FACTOR * nearest.top + _SHORTLIST_EXTRA
        _, shortlists = self._codes.search_preassigned(queries, length, lists, centroid_scores)
        nearest.offer_shortlists(shortlists)
