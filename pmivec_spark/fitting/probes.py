"""Probes: the entries by which the solver judges a row's curvature, for its line search.

They are all the entries of a short row, and a weighted sample of a long one. The curvature only sets the
length of a step, so a sample changes the path to the solution and not the solution. It spares the solver a
second reading of most entries, since most of them are in long rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import offsets_of

MAX_PROBES = 192
# Work on a block's entries goes about this many at a time, so that its temporaries stay in cache.
ENTRIES_AT_ONCE = 1 << 15


class Probes(NamedTuple):
    """A sparse matrix in the form of a block's own: row i has the places from `offsets[i]` to the next."""

    offsets: np.ndarray
    columns: np.ndarray
    weights: np.ndarray

    def of_rows(self, rows: slice) -> "Probes":
        offsets = self.offsets[rows.start : rows.stop + 1]
        span = slice(offsets[0], offsets[-1])
        return Probes(offsets - offsets[0], self.columns[span], self.weights[span])


def is_sampled(row_lengths: np.ndarray) -> np.ndarray:
    return row_lengths > MAX_PROBES


def choose_probes(offsets: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> Probes:
    """The probes of a block's entries, whose rows come shortest first."""
    lengths = np.diff(offsets)
    if not is_sampled(lengths).any():
        return Probes(offsets, columns, weights)
    probe_offsets = offsets_of(np.minimum(lengths, MAX_PROBES))
    probe_count = probe_offsets[-1]
    probes = Probes(probe_offsets, np.empty(probe_count, np.int32), np.empty(probe_count, np.float32))

    long_rows = np.flatnonzero(is_sampled(lengths))
    short_row_count = len(lengths) - len(long_rows)
    short_entries = slice(0, offsets[short_row_count])
    probes.columns[short_entries] = columns[short_entries]
    probes.weights[short_entries] = weights[short_entries]

    for rows in row_batches(long_rows, offsets):
        sampled_entries, sample_weights = _sample(rows, offsets, weights)
        span = entry_span(rows, probe_offsets)
        probes.columns[span] = columns[sampled_entries].ravel()
        probes.weights[span] = sample_weights.ravel()
    return probes


def _sample(rows: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of these neighbouring rows, the places of `MAX_PROBES` entries and the weight of each.

    A row is sampled at even steps of its running absolute weight, so that no heavy entry is missed.
    Each probe stands for one step's weight.
    """
    span = entry_span(rows, offsets)
    running_weight = np.cumsum(np.abs(weights[span]), dtype=np.float64)
    at_row_end = running_weight[offsets[rows + 1] - span.start - 1]
    step = np.diff(at_row_end, prepend=0)[:, None] / MAX_PROBES
    steps_before_end = np.arange(MAX_PROBES - 0.5, 0, -1)
    marks = at_row_end[:, None] - step * steps_before_end
    entries = span.start + np.searchsorted(running_weight, marks)
    return entries, np.sign(weights[entries]) * step


def row_batches(rows: np.ndarray, offsets: np.ndarray) -> Iterator[np.ndarray]:
    """Neighbouring rows, in batches that have about `ENTRIES_AT_ONCE` entries."""
    batch_of_row = offsets[rows] // ENTRIES_AT_ONCE
    batch_starts = np.flatnonzero(np.diff(batch_of_row)) + 1
    return (batch for batch in np.split(rows, batch_starts) if len(batch))


def entry_span(rows: np.ndarray, offsets: np.ndarray) -> slice:
    """The places of all the entries of these neighbouring rows."""
    return slice(offsets[rows[0]], offsets[rows[-1] + 1])
