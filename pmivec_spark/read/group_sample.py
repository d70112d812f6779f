"""A sample of a log's groups, to which the rule of `recommend` is fitted.

The rule learns to predict a group's last step from the steps before it. For a basket, one item takes the
place of that step. The sample is the groups with the lowest draws (see `holding_out.py`), so it is the same
on any cluster. It has no user's id and no time.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import offsets_of, spans
from pmivec_spark.counting.word_index import quick_hashes
from pmivec_spark.read.holding_out import row_draws, shuffle_baskets
from pmivec_spark.storage.schemas import GROUP_SAMPLE
from pmivec_spark.text.token_rows import TokenRows
from pmivec_spark.text.tokenizers import encode

MOST_GROUPS = 4000
# The sample has about this many of a group's last events.
_MOST_EVENTS = 1000
# A group whose last step is larger than this, or a basket that is, is not typical, and is passed over.
_LARGEST_STEP = 200


def draw(rows: TokenRows, group_weights: np.ndarray, baskets: bool) -> pa.Table:
    """Sample some rows, whose baskets or steps must already be sets."""
    draws = row_draws(rows, not baskets, quick_hashes)
    last_step_sizes = _last_step_sizes(rows)
    largest_steps = rows.lengths if baskets else last_step_sizes
    usable = np.flatnonzero((rows.lengths > last_step_sizes) & (largest_steps <= _LARGEST_STEP))
    chosen = usable[np.argsort(draws[usable])[:MOST_GROUPS]]

    lengths = rows.lengths[chosen]
    groups = rows.at(spans(rows.offsets[chosen], lengths), offsets_of(lengths))
    groups = (
        shuffle_baskets(groups, draws[chosen], quick_hashes) if baskets else groups.last_tokens(_MOST_EVENTS)
    )

    weights = np.ones(len(groups.codes)) if groups.weights is None else groups.weights
    columns = [
        groups.as_lists(),
        pa.LargeListArray.from_arrays(groups.offsets, pa.array(groups.ties)),
        pa.LargeListArray.from_arrays(groups.offsets, pa.array(weights)),
        group_weights[chosen],
        draws[chosen],
    ]
    return pa.table(columns, schema=GROUP_SAMPLE)


def _last_step_sizes(rows: TokenRows) -> np.ndarray:
    if rows.tied is None or not len(rows.codes):
        return np.ones(len(rows.lengths), np.int64)
    step_starts = np.flatnonzero(~rows.tied)
    row_ends = rows.offsets[1:]
    return row_ends - step_starts[np.searchsorted(step_starts, np.maximum(row_ends, 1)) - 1]


def merge(samples: Iterable[pa.Table]) -> pa.Table:
    """The sample of all the groups that these samples were drawn from."""
    merged = GROUP_SAMPLE.empty_table()
    for sample in samples:
        both = pa.concat_tables([merged, sample])
        # Groups with the same items have the same draw.
        order = np.lexsort([both["group_weight"].to_numpy(), both["draw"].to_numpy()])
        merged = both.take(order[:MOST_GROUPS])
    return merged


def rows_of(sample: pa.Table) -> TokenRows:
    """A row for each group of the sample."""
    tied = sample["tied"].combine_chunks().flatten().to_numpy(zero_copy_only=False)
    weights = sample["weights"].combine_chunks().flatten().to_numpy()
    return TokenRows(*encode(sample["items"].combine_chunks()), tied, weights=weights)


def without_other_items(sample: pa.Table, words: pa.Array) -> pa.Table:
    """The sample with a blank for each item that is not among the words, so that --min-count keeps it out."""
    lists = sample["items"].combine_chunks()
    items = lists.flatten()
    blanked = pc.if_else(pc.is_in(items, words), items, pa.scalar("", items.type))
    offsets = offsets_of(pc.list_value_length(lists).to_numpy())
    return sample.set_column(0, "items", pa.LargeListArray.from_arrays(offsets, blanked))
