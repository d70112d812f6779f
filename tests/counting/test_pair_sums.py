"""Sums of packed pairs are exact, with either kind of second weight and with weights of any size."""

from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pmivec_spark.config import SecondWeight
from pmivec_spark.counting import pair_keys, pair_sums
from pmivec_spark.counting.pair_keys import KeyLayout
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.counting.second_weights import renumbered

KINDS = [None, *SecondWeight]
IDS = st.tuples(st.integers(0, 4), st.integers(5, 8))


def pairs_of(rows, kind):
    """From rows of (a, b, weight, second weight)."""
    a, b, weight, second_weight = np.array(rows, np.int64).reshape(-1, 4).T
    return Pairs(a, b, weight, second_weight if kind else None)


def rows_of(pairs):
    columns = [pairs.a, pairs.b, pairs.weight]
    if pairs.second_weight is not None:
        columns.append(pairs.second_weight)
    return np.column_stack(columns).tolist()


def summed_rows(rows, kind):
    """What `rows_of` should give for the sum of these rows: each pair that is left, in the order of (b, a)."""
    weights = Counter()
    second_weights = Counter()
    for a, b, weight, second_weight in rows:
        weights[b, a] += weight
        second_weights[b, a] += second_weight
    summed = []
    for b, a in sorted(weights):
        sums = [weights[b, a], second_weights[b, a]] if kind else [weights[b, a]]
        if any(sums):
            summed.append([a, b, *sums])
    return summed


def test_weights_too_large_for_the_spare_bits_of_a_large_vocabulary():
    a = np.array([0, 5], np.int32)
    b = np.array([2**26 - 1, 9], np.int32)
    heavy = Pairs(a, b, np.array([2**40, 1]))
    light = Pairs(a, b, np.array([3]))
    summed = pair_sums.sum_pairs([heavy, light, heavy], KeyLayout(2**26))
    assert rows_of(summed) == [[5, 9, 5], [0, 2**26 - 1, 2**41 + 3]]


@pytest.mark.parametrize("kind", KINDS)
@given(
    events=st.lists(
        st.tuples(IDS, st.sampled_from([1, 2**9, 2**10, 2**40, -1]), st.sampled_from([0, 1, 2**9, -1])),
        min_size=1,
    ),
    word_count=st.sampled_from([9, 2**26]),
)
def test_sums_that_outgrow_their_bits_and_their_marginals_are_exact(events, word_count, kind):
    rows = [(a, b, weight, second_weight) for (a, b), weight, second_weight in events]
    layout = KeyLayout(word_count, kind)
    sent = []
    marginals = Counter()
    with patch.multiple(pair_sums, BUFFERED_PAIRS=12, STRIDE=3), patch.object(pair_keys, "STRIDE", 3):
        for keys in pair_sums.combine([pairs_of([row], kind) for row in rows], layout):
            sent += [shard_keys for _, shard_keys in keys.sharded(2)]
            ids, sums = keys.marginals()
            marginals.update(dict(zip(ids, sums, strict=True)))
        merged = pair_sums.merge(sent, layout)
    assert rows_of(merged) == summed_rows(rows, kind)

    wanted_marginals = Counter()
    for a, b, weight, _ in rows:
        wanted_marginals.update({a: weight, b: weight})
    assert marginals == wanted_marginals


@pytest.mark.parametrize("kind", KINDS)
@given(
    weights=st.dictionaries(IDS, st.tuples(st.integers(1, 2**40), st.integers(0, 2**40)), max_size=20),
    word_count=st.sampled_from([9, 2**20, 2**26]),
)
def test_distinct_pairs_need_only_sorting(weights, word_count, kind):
    rows = [(*ids, *both_weights) for ids, both_weights in weights.items()]
    layout = KeyLayout(word_count, kind)
    parts = [pairs_of(rows[0::2], kind), pairs_of(rows[1::2], kind)]
    merged = pair_sums.merge(pair_sums.pack_all(parts, layout), layout)
    assert rows_of(merged) == summed_rows(rows, kind)


@pytest.mark.parametrize(("kind", "swapped_weight"), [(SecondWeight.FORWARD, 6), (SecondWeight.UNDAMPED, 4)])
def test_a_second_weight_follows_its_items_to_new_ids(kind, swapped_weight):
    pairs = pairs_of([(0, 1, 10, 4), (0, 2, 10, 4), (0, 3, 10, 4)], kind)
    new_ids = np.array([5, 7, 2, -1])
    assert rows_of(renumbered(pairs, new_ids, kind)) == [[5, 7, 10, 4], [2, 5, 10, swapped_weight]]


@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_pair_goes_to_the_shard_of_its_rarer_word(is_sorted):
    rows = [(a, b, 1, 0) for a in range(9) for b in range(10, 20)]
    if is_sorted:
        rows.sort(key=lambda row: row[1])
    layout = KeyLayout(20)
    [keys] = pair_keys.pack(pairs_of(rows, None), layout)
    received = {shard: rows_of(pair_sums.merge([part], layout)) for shard, part in keys.sharded(6)}
    expected = {shard: summed_rows([row for row in rows if row[1] % 6 == shard], None) for shard in range(6)}
    assert received == expected
