"""The running totals and the stored form of their pairs, without a lake around them."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pmivec_spark.arrays import strings
from pmivec_spark.config import SecondWeight
from pmivec_spark.counting.chunks import CountedPairs
from pmivec_spark.counting.pair_keys import KeyLayout
from pmivec_spark.counting.pair_sums import sum_pairs
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.lake.counts import fading, packing, running_totals
from pmivec_spark.lake.counts.fading import Amounts, Multipliers
from pmivec_spark.lake.counts.sketches import Sketch
from pmivec_spark.lake.counts.stored_pairs import StoredPairs, from_stored, sum_for_storing, to_stored


class Batch(NamedTuple):
    words: list[str]
    entries: dict[tuple[int, int], int]
    weight: float
    expires: bool


POSITIONS = st.permutations(range(8)).map(lambda positions: tuple(positions[:2]))
BATCH = st.builds(
    Batch,
    words=st.permutations("abcdefgh"),
    entries=st.dictionaries(POSITIONS, st.integers(1, 2**40), max_size=20),
    weight=st.floats(0.01, 1),
    expires=st.booleans(),
)


def chunk_of(batch, kind):
    """A word occurs once for each entry whose a it is."""
    a, b = np.array(list(batch.entries), np.int32).reshape(-1, 2).T
    entries = StoredPairs(a, b, np.array(list(batch.entries.values()), np.int64))
    occurrences = np.bincount(a, minlength=len(batch.words))
    return CountedPairs(
        strings(batch.words), occurrences, from_stored(entries, kind), second_weight_kind=kind
    )


def meaning_of(words, a, b, kind):
    """What a stored entry stands for, in a form that no dictionary's order changes."""
    if kind is SecondWeight.FORWARD:
        return words[a], "before", words[b]
    is_undamped = kind is SecondWeight.UNDAMPED and a > b
    return *sorted((words[a], words[b])), is_undamped


def add_batch(shards, batch, sign, grid, kind):
    """Each changed shard goes through its stored row."""
    factors = Multipliers(sign, sign * batch.weight)
    for shard, change in running_totals.changes_by_shard(chunk_of(batch, kind), factors, grid):
        net_change = running_totals.sum_changes([change], True, kind)
        sums = running_totals.without_zeros(running_totals.add_sums(shards[shard], [net_change], kind))
        shards[shard] = packing.sums_in(packing.totals_row(shard, sums))


def contents_of(shards, kind):
    """The words' counts, the entries' whole weights, and their faded weights."""
    occurrences = {}
    whole = {}
    faded = {}
    for sums in shards:
        words = sums.words.to_pylist()
        a, b = sums.positions()
        counted = np.flatnonzero(sums.occurrences.whole)
        assert (np.diff(sums.keys) > 0).all()
        assert {*a, *b, *counted} == set(range(len(words)))
        for position in counted:
            occurrences[words[position]] = sums.occurrences.whole[position]
        for place in range(len(a)):
            meaning = meaning_of(words, a[place], b[place], kind)
            assert meaning not in whole
            whole[meaning] = sums.weights.whole[place]
            faded[meaning] = sums.weights.faded[place]
    return occurrences, whole, faded


@given(st.lists(BATCH, min_size=1, max_size=5), st.integers(1, 3), st.sampled_from([None, *SecondWeight]))
def test_totals_after_adding_and_taking_back_are_those_of_what_is_left(batches, grid, kind):
    shards = [running_totals.Sums.empty(True) for _ in range(grid * grid)]
    for batch in batches:
        add_batch(shards, batch, 1, grid, kind)
    for batch in batches:
        if batch.expires:
            add_batch(shards, batch, -1, grid, kind)

    wanted_occurrences = Counter()
    wanted_whole = Counter()
    wanted_faded = Counter()
    for batch in batches:
        if not batch.expires:
            for (a, b), weight in batch.entries.items():
                wanted_occurrences[batch.words[a]] += 1
                wanted_whole[meaning_of(batch.words, a, b, kind)] += weight
                wanted_faded[meaning_of(batch.words, a, b, kind)] += weight * batch.weight

    occurrences, whole, faded = contents_of(shards, kind)
    assert occurrences == wanted_occurrences
    assert whole == wanted_whole
    assert faded == pytest.approx(wanted_faded, abs=0.01)


@pytest.mark.parametrize(
    ("kind", "second_weight", "stored"),
    [
        (SecondWeight.FORWARD, 4, [[7, 3, 6], [3, 7, 4]]),
        (SecondWeight.FORWARD, 10, [[3, 7, 10]]),
        (SecondWeight.FORWARD, 0, [[7, 3, 10]]),
        (SecondWeight.UNDAMPED, 25, [[7, 3, 25], [3, 7, 10]]),
    ],
)
def test_a_pair_of_items_is_stored_as_every_lake_format_has_it(kind, second_weight, stored):
    pair = Pairs(np.array([3]), np.array([7]), np.array([10]), np.array([second_weight]))
    [summed] = sum_for_storing([pair], 8, kind)
    entries = to_stored(summed, kind)
    assert np.column_stack(entries).tolist() == stored

    read = sum_pairs([from_stored(entries, kind)], KeyLayout(8, kind))
    assert np.column_stack([read.a, read.b, read.weight, read.second_weight]).tolist() == [
        [3, 7, 10, second_weight]
    ]


def test_a_sketch_of_sequences_has_the_earlier_item_first():
    batch = Batch(["x", "y", "z"], {(1, 0): 5, (1, 2): 2}, weight=1, expires=False)
    sample = Sketch.of(chunk_of(batch, SecondWeight.FORWARD)).pairs
    assert [column.to_pylist() for column in sample.columns] == [["y", "y"], ["x", "z"]]
    assert sample.weights.tolist() == [5, 2]


def test_the_worked_example_of_fading():
    counts = {"1 March": np.array([8]), "8 March": np.array([4])}
    weights_by_week = [{"1 March": 1.0}, {"1 March": 0.5, "8 March": 1.0}, {"8 March": 0.5}]
    totals = Amounts.zeros(1, fades=True)
    weights_before = {}
    history = []
    for weights in weights_by_week:
        update = fading.plan_update(weights_before, weights)
        totals = totals.aged(update.decay)
        for write, factors in update.writes.items():
            change = Amounts.of(counts[write], factors, fades=True)
            totals = Amounts(totals.whole + change.whole, totals.faded + change.faded)
        history.append((list(update.writes), totals.whole[0], totals.faded[0]))
        weights_before = weights
    assert history == [(["1 March"], 8, 8), (["8 March"], 12, 8), (["1 March"], 4, 2)]
