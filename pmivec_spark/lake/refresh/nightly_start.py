"""How much of a fit a night's change in the counts is worth: how many passes, and which rare words."""

import math
from functools import partial

import numpy as np

from pmivec_spark.counting.vocabulary import word_hashes
from pmivec_spark.fitting.warm_start import TailCounts, WarmStart
from pmivec_spark.model.stored import StoredModel

SMALL_TURNOVER = 0.25
FEW_PASSES = 3
# A rare word whose marginal changed by more than this share is solved at once.
_LARGE_CHANGE = 0.15
# Every other rare word has its turn at least this often, on average.
_MOST_NIGHTS = 30
_GOLDEN_RATIO = 0.6180339887


def start_from(current: StoredModel, cold: bool, turnover: float, night: int) -> WarmStart:
    """`turnover` is the weight added and taken back since the current model, over all that there is now."""
    start = WarmStart(current.vocabulary, current.vectors, current.signs, only_coordinates=cold)
    if not cold and turnover < SMALL_TURNOVER:
        start.passes = FEW_PASSES
        start.choose_tail_words = partial(_words_due, current, turnover, night)
    return start


def _words_due(current: StoredModel, turnover: float, night: int, tail: TailCounts) -> np.ndarray:
    """A mask of the rare words to solve again: those whose counts jumped, and those whose turn it is.

    Between a word's turns, about `SMALL_TURNOVER` of the counts changes.
    """
    unit = current.record.counts.weight_unit
    before = current.vocabulary["marginal"].to_numpy()[tail.start_rows] / unit
    has_jumped = np.abs(tail.marginals - before) > _LARGE_CHANGE * before

    nights_between_turns = min(math.floor(SMALL_TURNOVER / max(turnover, 1e-9)), _MOST_NIGHTS)
    # The golden ratio spreads the turns evenly, even as their number changes from night to night.
    phases = word_hashes(tail.words) / 2.0**64
    has_its_turn = (phases + night * _GOLDEN_RATIO) % 1 < 1 / nights_between_turns
    return has_jumped | has_its_turn
