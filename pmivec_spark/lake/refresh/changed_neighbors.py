"""Which frequent words' nearest neighbours changed most between two versions.

Counting the neighbours that differ would mostly find words with many near ties. So a word is ranked by how
much further off each version puts the other version's neighbours than its own.
"""

from typing import NamedTuple

import numpy as np

from pmivec_spark.model import search
from pmivec_spark.model.stored import StoredModel

# The 10 nearest neighbours of the 3,000 most frequent words are sought among the 30,000 most frequent.
_NEIGHBORS = 10
_QUERY_WORDS = 3000
_CANDIDATE_WORDS = 30_000
# A word must have this count in both versions, since a rarer word's neighbours change by chance.
_LEAST_COUNT = 20


class NeighborChange(NamedTuple):
    """A word, how many neighbours it kept, and those that it gained and lost, as rows of the new model."""

    row: int
    kept_count: int
    gained: np.ndarray
    lost: np.ndarray


def find_changed_neighbors(
    old: StoredModel, new: StoredModel, rows_in_old: np.ndarray, top: int
) -> list[NeighborChange]:
    """The largest changes first. `rows_in_old` has the old row of each new word, or -1."""
    is_frequent_in_both = (rows_in_old >= 0) & (
        np.minimum(new.counts, old.counts[rows_in_old]) >= _LEAST_COUNT
    )
    rows = np.flatnonzero(is_frequent_in_both)[:_CANDIDATE_WORDS]
    # Of two words, each is the other's neighbour whatever their vectors are.
    if len(rows) < 3:
        return []

    # From here on, a word is known by its place in `rows`.
    old_units = search.unit_vectors(np.asarray(old.vectors[rows_in_old[rows]]))
    new_units = search.unit_vectors(np.asarray(new.vectors[rows]))
    old_neighbors = _nearest(old_units)
    new_neighbors = _nearest(new_units)
    lead_in_old = _cosines(old_units, old_neighbors) - _cosines(old_units, new_neighbors)
    both_leads = lead_in_old + _cosines(new_units, new_neighbors) - _cosines(new_units, old_neighbors)
    change = both_leads.mean(axis=1) / 2

    changes = []
    for word in np.argsort(-change)[:top]:
        before = old_neighbors[word]
        after = new_neighbors[word]
        gained = after[~np.isin(after, before)]
        lost = before[~np.isin(before, after)]
        if len(gained):
            changes.append(NeighborChange(rows[word], len(after) - len(gained), rows[gained], rows[lost]))
    return changes


def _nearest(units: np.ndarray) -> np.ndarray:
    """A row of neighbours for each of the first words. No word is its own neighbour."""
    queries = np.arange(min(len(units), _QUERY_WORDS))
    neighbor_count = min(_NEIGHBORS, len(units) - 1)
    return search.top_rows(units[queries], units, neighbor_count, queries[:, None])[0]


def _cosines(units: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """The cosine of each of the first words with each word in its row of `neighbors`."""
    return np.einsum("wd,wnd->wn", units[: len(neighbors)], units[neighbors])
