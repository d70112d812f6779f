"""The steps to which the rule is fitted: the last one of each group in the sample of `read/group_sample.py`.

Vectors and counts that had seen such a step would seem to predict it, and would get too much weight. So the
pairs of some steps are *withheld*. The vectors are fitted without them, and `withholding.py` takes them out
of the counts while the rule is fitted. The stored counts have them all.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import find_keys, pack_pair, strings
from pmivec_spark.config import WEIGHT_RESOLUTION, Settings
from pmivec_spark.counting.chunks import Baskets, Chunk
from pmivec_spark.counting.pair_keys import KeyLayout
from pmivec_spark.counting.pair_sums import sum_pairs
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.counting.steps import Steps
from pmivec_spark.counting.vocabulary import ids_in
from pmivec_spark.read import group_sample
from pmivec_spark.read.row_chunks import slope_of
from pmivec_spark.recommend.histories import Histories
from pmivec_spark.text.token_rows import TokenRows

# The withheld steps have at most this share of the log's events.
MOST_WITHHELD_SHARE = 0.02
# The time of the rule's fit grows with the items in the histories, of which it reads about this many of each.
_LONGEST_HISTORY = 50
_MOST_HISTORY_ITEMS = 100_000
# Fewer groups than this would teach the rule nothing, so none of them is withheld.
LEAST_GROUPS = 50
# A group is not withheld if one of the items at its end would be left with less than this share of its pairs.
_LEAST_KEPT_SHARE = 0.25


class Validation(NamedTuple):
    """For each group of the sample, its history and the last step that followed it."""

    histories: Histories
    last_steps: Histories
    is_withheld: np.ndarray
    # These are in the unit of the model's counts, and in the order of (b, a).
    withheld_pairs: Pairs

    @classmethod
    def of(cls, sample: pa.Table, vocabulary: pa.Table, counted_with: Settings, unit: int) -> "Validation":
        groups = group_sample.rows_of(sample)
        ids = ids_in(groups.words, strings(vocabulary["word"]))
        later_tokens = groups.later_tokens()
        is_last = later_tokens == 0

        event_count = vocabulary["count"].to_numpy().sum()
        step_sizes = groups.some_tokens(is_last).lengths
        is_withheld = np.cumsum(step_sizes) <= MOST_WITHHELD_SHARE * event_count

        is_withheld &= np.cumsum(np.minimum(groups.lengths, _LONGEST_HISTORY)) <= _MOST_HISTORY_ITEMS

        # Only the items within a window of the last step have pairs with it.
        reach = len(groups.codes) if counted_with.kind.is_unordered else counted_with.counts.window
        ends = groups.some_tokens(later_tokens < step_sizes.repeat(groups.lengths) + reach)
        counter = _StepPairs(
            ends, sample["group_weight"].to_numpy(), ids, len(vocabulary), counted_with, unit
        )
        is_withheld &= ~_would_starve_an_item(counter, is_withheld, vocabulary["marginal"].to_numpy())
        is_withheld &= is_withheld.sum() >= LEAST_GROUPS

        return cls(
            histories=_as_histories(groups.some_tokens(~is_last), ids),
            last_steps=_as_histories(groups.some_tokens(is_last), ids),
            is_withheld=is_withheld,
            withheld_pairs=counter.of_groups(is_withheld),
        )


def _as_histories(rows: TokenRows, ids: np.ndarray) -> Histories:
    return Histories.from_rows(ids[rows.codes], rows.offsets, rows.tied)


class _StepPairs(NamedTuple):
    """It counts the pairs that groups owe to their last steps, just as training counted them."""

    ends: TokenRows
    group_weights: np.ndarray
    ids: np.ndarray
    item_count: int
    settings: Settings
    unit: int

    def of_groups(self, is_chosen: np.ndarray) -> Pairs:
        """The pairs of these groups with their last steps, less their pairs without them."""
        whole = self.ends.some_rows(is_chosen)
        weights = np.maximum(np.rint(self.group_weights[is_chosen] * WEIGHT_RESOLUTION), 1).astype(np.int64)
        layout = KeyLayout(self.item_count, self.settings.kind.second_weight_kind)
        pairs = sum_pairs(self._pairs(whole, weights), layout)
        earlier = sum_pairs(self._pairs(whole.some_tokens(whole.later_tokens() > 0), weights), layout)
        assert pairs.second_weight is not None and earlier.second_weight is not None

        earlier_places, places = find_keys(pack_pair(earlier.b, earlier.a), pack_pair(pairs.b, pairs.a))
        pairs.weight[places] -= earlier.weight[earlier_places]
        pairs.second_weight[places] -= earlier.second_weight[earlier_places]

        # These weights are in thousandths, and the counts may have a coarser unit or a finer one.
        scale = self.unit * self.settings.resolution / (WEIGHT_RESOLUTION * self.settings.weight_unit)
        weight, second_weight = (
            np.rint(scale * each).astype(np.int64) for each in (pairs.weight, pairs.second_weight)
        )
        return Pairs(pairs.a, pairs.b, weight, second_weight).take(weight > 0)

    def _pairs(self, rows: TokenRows, weights: np.ndarray) -> Iterator[Pairs]:
        kind = self.settings.kind
        occurrences = np.zeros(len(rows.words), np.int64)
        shape = (rows.words, occurrences, rows.codes, rows.offsets, weights)
        chunk: Chunk
        if kind.is_unordered:
            chunk = Baskets(*shape, np.full(len(weights), WEIGHT_RESOLUTION), event_weights=rows.weights)
        else:
            chunk = Steps(*shape, slope_of(self.settings.counts), tied=rows.ties, event_weights=rows.weights)
        chunk.second_weight_kind = kind.second_weight_kind
        return chunk.pairs(self.ids)


def _would_starve_an_item(counter: _StepPairs, is_withheld: np.ndarray, marginals: np.ndarray) -> np.ndarray:
    """For each group, whether withholding all these would take most of the pairs of an item at its end."""
    lost = counter.of_groups(is_withheld).marginals(len(marginals))
    # The last entry stands for the id -1 of an item outside the vocabulary.
    is_starved = np.append(lost > (1 - _LEAST_KEPT_SHARE) * marginals, False)
    ends = counter.ends
    return ends.some_tokens(is_starved[counter.ids[ends.codes]]).lengths > 0
