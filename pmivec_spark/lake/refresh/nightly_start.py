"""The warm start of a night's fit: how many passes the night's change is worth, and which rare words.

A night usually changes a small share of a lake's counts, its turnover. The current vectors are then nearly
right, so the fit has only a few passes, and the words of the tail take turns to move in them.
"""

import math
from functools import partial

import numpy as np

from pmivec_spark.counting.vocabulary import word_hashes
from pmivec_spark.fitting.warm_start import TailCounts, WarmStart
from pmivec_spark.model.stored import StoredModel

# Below this turnover a fit has FEW_PASSES. From it up, the fit runs until the loss settles.
SMALL_TURNOVER = 0.25
FEW_PASSES = 3
# A rare word whose marginal changed by more than this share is solved at once.
_LARGE_CHANGE = 0.15
# Every other rare word has its turn at least this often, on average.
_MAX_NIGHTS_BETWEEN_TURNS = 30
_GOLDEN_RATIO = 0.6180339887


def warm_start_for(current: StoredModel, cold: bool, turnover: float, version_count: int) -> WarmStart:
    """The start for the fit that follows the current model.

    `turnover` is the weight added and taken back since that model, over all the weight that there is.
    `version_count` sets whose turn it is. A `cold` fit keeps only the model's coordinates.
    """
    if cold or turnover >= SMALL_TURNOVER:
        return WarmStart(current.vocabulary, current.vectors, current.signs, only_coordinates=cold)
    return WarmStart(
        current.vocabulary,
        current.vectors,
        current.signs,
        passes=FEW_PASSES,
        choose_tail_words=partial(_words_due, current, turnover, version_count),
    )


def _words_due(current: StoredModel, turnover: float, version_count: int, tail: TailCounts) -> np.ndarray:
    """A mask of the rare words to solve again: those whose counts jumped, and those whose turn it is."""
    return _has_jumped(current, tail) | _has_its_turn(turnover, version_count, tail)


def _has_jumped(current: StoredModel, tail: TailCounts) -> np.ndarray:
    """What this says of a new word does not matter, since the fit solves all of those."""
    unit = current.record.counts.weight_unit
    old_marginals = current.vocabulary["marginal"].to_numpy()[tail.start_rows] / unit
    return np.abs(tail.marginals - old_marginals) > _LARGE_CHANGE * old_marginals


def _has_its_turn(turnover: float, version_count: int, tail: TailCounts) -> np.ndarray:
    """Between a word's turns, about `SMALL_TURNOVER` of the counts changes."""
    nights_for_that_change = math.floor(SMALL_TURNOVER / max(turnover, 1e-9))
    nights_between_turns = min(nights_for_that_change, _MAX_NIGHTS_BETWEEN_TURNS)
    # Each word has a place on a circle, which turns by the golden ratio each night. That spreads a word's
    # turns evenly, even as their number changes from night to night.
    first_places = word_hashes(tail.words) / 2.0**64
    places = (first_places + version_count * _GOLDEN_RATIO) % 1
    return places < 1 / nights_between_turns
