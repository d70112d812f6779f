"""Choosing what to hold out from training, and making test cases of it.

Every random choice is a hash of the row's own tokens, which we call the row's *draw*. So equal rows fall on
the same side, and the choice is the same on any cluster.

A *case* is a history of items, with the hidden items that `recommend` should find from it: the last step of
a sequence, all of its events after a date, or one item of a basket.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import mixed, pack_pair
from pmivec_spark.counting.vocabulary import word_hashes
from pmivec_spark.storage.schemas import HOLDOUT_CASES
from pmivec_spark.text.token_rows import TokenRows

# The cases pass through the driver and are stored with the model, so their number and length are bounded.
MAX_CASES = 30_000
_MAX_HISTORY = 1000
# `mixed` gives hashes from 0 up to this number.
_HASH_RANGE = 2**32


def row_draws(
    rows: TokenRows, in_order: bool, hashes_of: Callable[[pa.Array], np.ndarray] = word_hashes
) -> np.ndarray:
    """A number from 0 to 1 for each row, and 1 for an empty one, which is thus never held out.

    With `in_order`, the same tokens in another order give another number.
    """
    token_hashes = hashes_of(rows.words)[rows.codes]
    if in_order:
        # An odd multiplier loses none of a hash's bits.
        token_hashes *= (2 * rows.step_numbers() + 1).astype(np.uint64)
    running_sums = np.append(np.uint64(0), np.cumsum(token_hashes))
    row_hashes = mixed(np.diff(running_sums[rows.offsets]))
    return np.where(rows.lengths > 0, row_hashes / _HASH_RANGE, 1)


def hide_last_step(rows: TokenRows, baskets: bool) -> tuple[TokenRows, pa.Table]:
    """Hide the last step of each sequence, or a random item of each basket. A row of one step keeps it.

    Returns the rows that are left to train on, and the cases.
    """
    if baskets:
        rows = rows.as_baskets()
        draws = row_draws(rows, in_order=False)
        rows = shuffle_baskets(rows, draws)
    else:
        rows = rows.with_steps_as_sets()
        draws = row_draws(rows, in_order=True)

    is_hidden = (rows.later_tokens() == 0) & (rows.step_numbers() > 0)
    visible = rows.some_tokens(~is_hidden)
    return visible, _make_cases(visible, rows.some_tokens(is_hidden), draws)


def hide_period(rows: TokenRows, late: np.ndarray) -> pa.Table:
    """A case for each sequence that has both early and `late` tokens. It hides the items of the late ones."""
    histories = rows.some_tokens(~late).with_steps_as_sets()
    answers = rows.some_tokens(late & (histories.lengths > 0).repeat(rows.lengths)).as_baskets()
    return _make_cases(histories, answers, row_draws(histories, in_order=True))


def shuffle_baskets(
    baskets: TokenRows, draws: np.ndarray, hashes_of: Callable[[pa.Array], np.ndarray] = word_hashes
) -> TokenRows:
    """Put each basket in an order that its own content decides."""
    row_of_token = baskets.row_of_token
    seeds = (draws * _HASH_RANGE).astype(np.uint64)[row_of_token]
    random_ranks = mixed(hashes_of(baskets.words)[baskets.codes] ^ seeds)
    order = np.argsort(pack_pair(row_of_token, random_ranks))
    return baskets.at(order, baskets.offsets)


def _make_cases(histories: TokenRows, answers: TokenRows, draws: np.ndarray) -> pa.Table:
    """Make a case of each row that has an answer. Of too many, those with the lowest draws are taken."""
    is_case = answers.lengths > 0
    if is_case.sum() > MAX_CASES:
        highest_draw = np.partition(draws[is_case], MAX_CASES)[MAX_CASES]
        is_case &= draws <= highest_draw
    histories = histories.some_rows(is_case).last_tokens(_MAX_HISTORY)
    ties = pa.LargeListArray.from_arrays(histories.offsets, pa.array(histories.ties))
    answers = answers.some_rows(is_case)
    times = np.full(len(answers.lengths), -np.inf)
    if answers.times is not None:
        np.maximum.at(times, answers.row_of_token, answers.times)
    return _table_of_cases(histories.as_lists(), ties, answers.as_lists(), times, draws[is_case])


def single_item_cases(histories: pa.Array, items: pa.Array) -> pa.Table:
    """Make cases that each hide one item, after a history in which no items are tied."""
    histories = histories.cast(HOLDOUT_CASES.field("history").type)
    offsets = histories.offsets.to_numpy()
    ties = pa.ListArray.from_arrays(offsets, pa.array(np.zeros(offsets[-1], bool)))
    hidden = pa.ListArray.from_arrays(np.arange(len(items) + 1, dtype=np.int32), items)
    return _table_of_cases(histories, ties, hidden, np.full(len(items), -np.inf), np.zeros(len(items)))


def _table_of_cases(
    histories: pa.Array, ties: pa.Array, hidden: pa.Array, times: np.ndarray, draws: np.ndarray
) -> pa.Table:
    return pa.table([histories, ties, hidden, times, draws], HOLDOUT_CASES.names).cast(HOLDOUT_CASES)


def first_cases(parts: Iterable[pa.Table]) -> pa.Table:
    """The cases with the lowest draws, which are the same however the rows were divided into parts."""
    cases = HOLDOUT_CASES.empty_table()
    for part in parts:
        cases = pa.concat_tables([cases, part]).sort_by("draw")[:MAX_CASES]
    return cases
