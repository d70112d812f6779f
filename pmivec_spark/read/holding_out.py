"""Choosing rows to hold out by their tokens, so that equal rows fall on one side, on any cluster.

A *trial* is a history of items, and the hidden items that `recommend` should find from it: the last step of
a sequence, or one item of a basket.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import mixed, pack_pair
from pmivec_spark.counting.vocabulary import word_hashes
from pmivec_spark.storage.schemas import TRIALS
from pmivec_spark.text.token_rows import TokenRows

MOST_TRIALS = 30_000
_LONGEST_HISTORY = 1000


def row_draws(rows: TokenRows, in_order: bool) -> np.ndarray:
    """A number from 0 to 1 for each row, and 1 for an empty one."""
    hashes = word_hashes(rows.words)[rows.codes]
    if in_order:
        hashes *= (2 * rows.step_numbers() + 1).astype(np.uint64)
    sums = np.append(np.uint64(0), np.cumsum(hashes))
    return np.where(rows.lengths > 0, mixed(np.diff(sums[rows.offsets])) / 2**32, 1)


def hide_last_step(rows: TokenRows, baskets: bool) -> tuple[TokenRows, pa.Table]:
    """The rows without their last steps, or baskets without one item that their content draws; and trials.

    A row of one step keeps it. A hidden item that its history has too is not sought, since `recommend`
    leaves those out.
    """
    rows = rows.as_baskets() if baskets else rows.with_steps_as_sets()
    draws = row_draws(rows, in_order=not baskets)
    if baskets:
        rows = _shuffled(rows, draws)

    hidden = (rows.later_tokens() == 0) & (rows.step_numbers() > 0)
    rest = rows.some_tokens(~hidden)

    row_and_item = pack_pair(rows.row_of_token, rows.codes)
    sought = hidden.copy()
    sought[hidden] = ~np.isin(row_and_item[hidden], row_and_item[~hidden])
    answers = rows._replace(tied=None).some_tokens(sought)

    tried = answers.lengths > 0
    if tried.sum() > MOST_TRIALS:
        tried &= draws <= np.partition(draws[tried], MOST_TRIALS)[MOST_TRIALS]
    histories = rest.some_rows(tried).last_tokens(_LONGEST_HISTORY)
    ties = pa.LargeListArray.from_arrays(histories.offsets, pa.array(histories.ties))
    columns = [histories.as_lists(), ties, answers.some_rows(tried).as_lists(), draws[tried]]
    return rest, pa.table(columns, TRIALS.names).cast(TRIALS)


def _shuffled(baskets: TokenRows, draws: np.ndarray) -> TokenRows:
    """Each basket in an order that its own content decides."""
    row_of_token = baskets.row_of_token
    seeds = (draws * 2**32).astype(np.uint64)[row_of_token]
    random_ranks = mixed(word_hashes(baskets.words)[baskets.codes] ^ seeds)
    order = np.argsort(pack_pair(row_of_token, random_ranks))
    return baskets._replace(codes=baskets.codes[order])


def single_item_cases(histories: pa.Array, items: pa.Array) -> pa.Table:
    """Trials that each hide one item after a history without ties."""
    histories = histories.cast(TRIALS.field("history").type)
    offsets = histories.offsets.to_numpy()
    ties = pa.ListArray.from_arrays(offsets, pa.array(np.zeros(offsets[-1], bool)))
    hidden = pa.ListArray.from_arrays(np.arange(len(items) + 1, dtype=np.int32), items)
    return pa.table([histories, ties, hidden, np.zeros(len(items))], TRIALS.names).cast(TRIALS)


def first_cases(parts: Iterable[pa.Table]) -> pa.Table:
    """Those with the lowest draws, which are the same however the rows were divided."""
    cases = TRIALS.empty_table()
    for part in parts:
        cases = pa.concat_tables([cases, part]).sort_by("draw")[:MOST_TRIALS]
    return cases
