from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pmivec_spark.arrays import strings
from pmivec_spark.counting.chunks import Counted
from pmivec_spark.counting.pairs import Keys, Pairs, keys_of_distinct, merge, merge_distinct
from pmivec_spark.lake.counts import packing, running_totals

WORDS = list("abcdefgh")
PAIRS = st.dictionaries(
    st.permutations(range(8)).map(lambda ids: tuple(ids[:2])), st.integers(1, 2**40), max_size=20
)
BATCHES = st.lists(
    st.tuples(st.permutations(WORDS), PAIRS, st.floats(0.01, 1), st.booleans()), min_size=1, max_size=5
)


def chunk_of(words, pairs):
    a, b = np.array(list(pairs), np.int32).reshape(-1, 2).T
    return Counted(
        strings(words), np.bincount(a, minlength=8), Pairs(a, b, np.array(list(pairs.values()), np.int64))
    )


def spelled(words, a, b, detail):
    """A pair as no dictionary's order changes it."""
    return (
        (words[a], words[b])
        if detail == "forward"
        else (*sorted((words[a], words[b])), bool(detail and a > b))
    )


@given(BATCHES, st.integers(1, 3), st.sampled_from([None, "forward", "undamped"]))
def test_totals_after_adding_and_taking_back_are_those_of_what_is_left(batches, grid, detail):
    shards = [running_totals.Sums.empty(True) for _ in range(grid * grid)]
    for sign, (words, pairs, weight, _) in [
        *((1, each) for each in batches),
        *((-1, each) for each in batches if each[3]),
    ]:
        for shard, own in running_totals.sharded(chunk_of(words, pairs), grid):
            change = running_totals.net([running_totals.Change(own, (sign, sign * weight))], True, detail)
            summed = running_totals.without_zeros(running_totals.added(shards[shard], [change], detail))[0]
            shards[shard] = packing.sums_in(packing.totals_row(shard, summed))
    exact, faded, counts, found, found_counts = Counter(), Counter(), Counter(), {}, {}
    for words, pairs, weight, _ in (each for each in batches if not each[3]):
        for (a, b), count in pairs.items():
            exact[spelled(words, a, b, detail)] += count
            faded[spelled(words, a, b, detail)] += count * weight
            counts[words[a]] += 1
    for sums in shards:
        words, (a, b, _) = sums.words.to_pylist(), sums.pairs()
        assert (np.diff(sums.keys) > 0).all() and set(range(len(words))) == {
            *a,
            *b,
            *np.flatnonzero(sums.occurrences[0]),
        }
        found_counts |= {word: count for word, count in zip(words, sums.occurrences[0], strict=True) if count}
        for left, right, *weights in zip(a, b, *sums.weights, strict=True):
            assert found.setdefault(spelled(words, left, right, detail), weights) is weights
    assert {pair: own[0] for pair, own in found.items()} == exact and found_counts == counts
    assert {pair: own[1] for pair, own in found.items()} == pytest.approx(faded, abs=0.01)


@given(PAIRS, st.sampled_from([8, 2**20, 2**26]))
def test_distinct_pairs_merge_as_any_do(pairs, words):
    whole = chunk_of(WORDS, pairs).counts
    parts = [Pairs(*(column[part::2] for column in whole)) for part in range(2)]
    quick, usual = (
        merge_distinct(keys_of_distinct(parts, words), words),
        merge([Keys.of(whole, words)], words),
    )
    assert [column.tolist() for column in quick] == [column.tolist() for column in usual]
