"""Choosing rows to hold out by their tokens, so that equal rows fall on one side, on any cluster.

A *trial* is a row of items with one hidden, for `recommend` to find.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ...storage.schemas import TRIALS
from ..arrays import mixed, offsets_of, spans
from ..counting.chunks import distinct_in_rows
from ..counting.vocabulary import word_hashes
from .tokenizers import Split

MOST_TRIALS = 30_000
_LONGEST_HISTORY = 1000


def row_draws(split: Split, in_order: bool) -> np.ndarray:
    """A number from 0 to 1 for each row, and 1 for an empty one."""
    lengths = np.diff(split.offsets)
    places = spans(0 * lengths, lengths).astype(np.uint64) * np.uint64(2 * in_order) + np.uint64(1)
    sums = np.append(np.uint64(0), np.cumsum(word_hashes(split.words)[split.codes] * places))
    return np.where(lengths > 0, mixed(np.diff(sums[split.offsets])) / 2**32, 1)


def some_rows(split: Split, chosen: np.ndarray) -> Split:
    lengths = np.diff(split.offsets)
    return Split(split.words, split.codes[chosen.repeat(lengths)], offsets_of(lengths[chosen]))


def some_tokens(split: Split, chosen: np.ndarray) -> Split:
    return Split(split.words, split.codes[chosen], offsets_of(chosen)[split.offsets])


def last_tokens(split: Split, most: int | np.ndarray) -> Split:
    lengths = np.minimum(np.diff(split.offsets), most)
    return Split(split.words, split.codes[spans(split.offsets[1:] - lengths, lengths)], offsets_of(lengths))


def hiding_one(split: Split, baskets: bool) -> tuple[Split, pa.Table]:
    """The rows without their last items, or baskets without one that their content draws; and the trials.

    A row of one item keeps it. An item that its row has twice makes no trial, since `recommend` omits those.
    """
    if baskets:
        split = Split(split.words, *distinct_in_rows(split.codes, split.offsets))
    lengths, draws = np.diff(split.offsets), row_draws(split, not baskets)
    rows, long = np.repeat(np.arange(len(lengths)), lengths), lengths > 1
    if baskets:
        lots = mixed(word_hashes(split.words)[split.codes] ^ (draws * 2**32).astype(np.uint64)[rows])
        split = split._replace(codes=split.codes[np.argsort(rows << 32 | lots)])
    kept, hidden = np.ones(len(rows), bool), np.full(len(lengths), -1)
    kept[split.offsets[1:][long] - 1] = False
    hidden[long] = split.codes[~kept]
    long[rows[kept & (split.codes == hidden[rows])]] = False
    if long.sum() > MOST_TRIALS:
        long &= draws <= np.partition(draws[long], MOST_TRIALS)[MOST_TRIALS]
    rest = some_tokens(split, kept)
    _, codes, offsets = last_tokens(some_rows(rest, long), _LONGEST_HISTORY)
    histories = pa.LargeListArray.from_arrays(offsets, split.words.take(codes))
    return rest, pa.table([histories, split.words.take(hidden[long]), draws[long]], TRIALS.names).cast(TRIALS)


def first_trials(parts: Iterable[pa.Table]) -> pa.Table:
    """Those with the lowest draws, which are the same however the rows were divided."""
    trials = TRIALS.empty_table()
    for part in parts:
        trials = pa.concat_tables([trials, part]).sort_by([("draw", "ascending"), ("item", "ascending")])
        trials = trials[:MOST_TRIALS]
    return trials
