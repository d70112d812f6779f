from collections import Counter
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from pmivec_spark import InputError
from pmivec_spark.arrays import route, strings
from pmivec_spark.config import Settings
from pmivec_spark.counting import chunks as chunk_kinds
from pmivec_spark.counting import pairs
from pmivec_spark.counting.vocabulary import WordCounts, merge_words, with_ids
from pmivec_spark.lake.counts import condensing
from pmivec_spark.read import pieces, spreading
from pmivec_spark.text import unicode_words
from pmivec_spark.text.tokenizers import Tokenizer

WORDS = st.sampled_from(["a", "b", "c", "dd", "é", "null", "nan", "<unk>", "中文"])
ROWS = st.lists(st.lists(WORDS, max_size=25), min_size=1, max_size=12)


def chunks_of(columns, settings, piece_bytes=pieces.PIECE_BYTES, tokenizer="whitespace"):
    with patch.object(pieces, "PIECE_BYTES", piece_bytes):
        cut = list(pieces.cut(pa.RecordBatch.from_pydict(columns), "test", settings, Tokenizer(tokenizer)))
    return [pieces.to_chunk(piece, settings, Tokenizer(tokenizer)) for piece in cut]


def counted(chunks, min_count=1, shards=1):
    """The vocabulary and the pairs, by the steps that the Spark stages take."""
    total = merge_words(WordCounts(chunk.words, chunk.occurrences) for chunk in chunks)
    words = total.take(np.flatnonzero(total.counts >= min_count)).most_frequent(None).words
    names, found = words.to_pylist(), {}
    parts = [part for chunk, ids in with_ids(chunks, words) for part in chunk.pairs(ids)] if names else []
    sent = [addressed for part in pairs.combine(parts, len(words)) for addressed in part.sharded(shards)]
    for shard in range(shards):
        for a, b, weight in zip(
            *pairs.merge((part for to, part in sent if to == shard), len(words)), strict=True
        ):
            assert a < b
            assert found.setdefault(tuple(sorted((names[a], names[b]))), weight) is weight
    return names, found


def as_text(rows):
    return {"value": strings([" ".join(row) for row in rows])}


def as_lists(rows):
    return {"value": pa.array(rows, pa.list_(pa.string()))}


@given(
    ROWS,
    st.integers(1, 7),
    st.booleans(),
    st.integers(1, 4),
    st.integers(1, 7),
    st.sampled_from([6, 20, 1 << 20]),
    st.sampled_from([as_text, as_lists]),
)
def test_counts_are_the_reference_s_however_rows_are_cut_and_sharded(
    rows, window, flat, min_count, shards, piece_bytes, form
):
    chunks = chunks_of(form(rows), Settings.of(window=window, flat_window=flat), piece_bytes)
    with patch.multiple(pairs, BUFFERED_PAIRS=15, STRIDE=4), patch.object(chunk_kinds, "STRIDE", 5):
        words, found = counted(chunks[::-1], min_count, shards)
    assert words == reference.vocabulary(rows, min_count)
    assert found == reference.pair_weights(rows, window, set(words), flat)
    tally = sum((chunk.tally for chunk in chunks), Counter())
    assert (tally["rows"], tally["tokens"], tally["empty_rows"]) == (
        len(rows),
        sum(map(len, rows)),
        rows.count([]),
    )


@given(st.text("ab3 é\u0301,.;-—", max_size=120), st.integers(1, 6))
def test_a_long_row_of_raw_text_counts_the_same_in_pieces(text, window):
    chunks = chunks_of({"value": strings([text])}, Settings.of(window=window), 4, "unicode")
    assert counted(chunks)[1] == reference.pair_weights(
        [unicode_words.in_lines(unicode_words.fold(text))], window
    )


@given(ROWS, st.booleans(), st.data())
def test_row_weights_and_baskets(rows, baskets, data):
    weights = data.draw(st.lists(st.sampled_from([0, 1, 2.5, 3e9]), min_size=len(rows), max_size=len(rows)))
    settings = Settings.of(window=3, baskets=baskets, weight_column="w")
    chunks = chunks_of(as_lists(rows) | {"weight": pa.array(weights, pa.float64())}, settings, 30)
    thousandths = [int(weight * 1000) for weight in weights]
    assert counted(chunks)[1] == reference.pair_weights(rows, 3, baskets=baskets, weights=thousandths)


def test_counts_pass_31_bits_exactly():
    columns = {
        "a": strings(["x", "y", "x", "x", ""]),
        "b": strings(["y", "x", "z", "x", "x"]),
        "weight": pa.array([2**31, 2**39 + 1, 7, 1, 1]),
    }
    [chunk] = chunks_of(columns, Settings.of(pairs=True))
    assert counted([chunk])[1] == {("x", "y"): (2**31 + 2**39 + 1) * 1000, ("x", "z"): 7000}
    assert (chunk.tally["self_pairs"], chunk.tally["empty_rows"]) == (1, 1)


def test_weights_too_large_for_the_spare_bits_of_a_large_vocabulary():
    part = pairs.Pairs(np.array([0, 5], np.int32), np.array([2**26 - 1, 9], np.int32), np.array([2**40, 1]))
    light = pairs.Pairs(part.a, part.b, np.array([3]))
    assert [
        column.tolist()
        for column in pairs.merge([pairs.Keys.of(each, 2**26) for each in (part, light, part)], 2**26)
    ] == [
        [5, 0],
        [9, 2**26 - 1],
        [5, 2**41 + 3],
    ]


@given(ROWS, ROWS)
def test_condensed_counts_add_and_subtract_exactly(kept, removed):
    def condensed(rows, piece_bytes):
        return list(condensing.condense(chunks_of(as_text(rows), Settings.of(window=3), piece_bytes)))

    both = condensed(kept + removed, 10) + [
        condensing.scaled(chunk, -1, -1) for chunk in condensed(removed, 1000)
    ]
    assert counted(both) == (reference.vocabulary(kept), reference.pair_weights(kept, 3))
    digests = [
        sum(map(condensing.digest, chunks)) % 2**64
        for chunks in (both, condensed(kept[::-1], 7), condensed([*kept, ["a"]], 7))
    ]
    assert digests[0] == digests[1] != digests[2]


def test_counted_pmi_is_the_log_of_count_over_expectation():
    counts = np.array([[0, 4, 1], [4, 0, 9], [1, 9, 0]])
    table = pairs.Pairs(*np.triu_indices(3, 1), np.array([4, 1, 9]))
    wanted = np.log(table.weight / reference.expected(counts)[table.a, table.b])
    assert pairs.counted_pmi(table, pairs.sqrt_expected_of(table.marginals(3))) == pytest.approx(wanted)


@pytest.mark.parametrize("weight", [-1, float("nan"), float("inf")])
def test_a_weight_out_of_range_is_refused(weight):
    with pytest.raises(InputError, match="from 0 to"):
        chunks_of(as_lists([["a"]]) | {"weight": pa.array([weight])}, Settings.of(weight_column="w"))


def test_a_huge_basket_is_refused():
    with pytest.raises(InputError, match=r"5,001 distinct items.*--max-basket"):
        chunks_of({"value": pa.array([list(range(5001))])}, Settings.of(baskets=True))


@given(st.integers(1, 300), st.lists(st.integers(-1, 299), max_size=50))
def test_routing_sends_each_position_once(parts, wanted):
    destination = np.array([part for part in wanted if part < parts], np.int32)
    sent = {int(position): part for part, positions in route(destination, parts) for position in positions}
    assert sent == {position: part for position, part in enumerate(destination) if part >= 0}


@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.integers(5, 8), st.sampled_from([1, 2**10, 2**40, -1])), min_size=1
    ),
    st.sampled_from([9, 2**26]),
)
def test_sums_that_outgrow_their_bits_and_their_marginals_are_exact(events, words):
    wanted, marginals, found = Counter(), Counter(), Counter()
    for a, b, weight in events:
        wanted[b, a] += weight
        marginals.update({a: weight, b: weight})
    parts = [pairs.Pairs(*np.array([event]).T) for event in events]
    with patch.multiple(pairs, BUFFERED_PAIRS=12, STRIDE=3):
        sent = []
        for keys in pairs.combine(parts, words):
            sent += [part for _, part in keys.sharded(2)]
            found.update(dict(zip(*keys.marginals(words), strict=True)))
        a, b, weight = pairs.merge(sent, words)
    assert list(zip(b, a, weight, strict=True)) == sorted((*pair, w) for pair, w in wanted.items() if w)
    assert found == marginals


@given(ROWS, st.sampled_from([as_text, as_lists]), st.integers(1, 5), st.randoms())
def test_a_row_is_spread_to_the_same_task_in_whatever_order_it_comes(rows, form, tasks, random):
    def received(rows):
        settings, tokenizer, found = (
            Settings.of(window=3),
            Tokenizer("whitespace"),
            [[] for _ in range(tasks)],
        )
        with patch.object(pieces, "PIECE_BYTES", 20):
            for piece in pieces.cut(pa.RecordBatch.from_pydict(form(rows)), "test", settings, tokenizer):
                for key, part in spreading.keyed(piece, tasks):
                    found[key % tasks].append(part)
        return [
            [pieces.to_chunk(piece, settings, tokenizer) for piece in spreading.rejoined(own)]
            for own in found
        ]

    first, again = received(rows), received(random.sample(rows, len(rows)))
    assert list(map(counted, first)) == list(map(counted, again))
    assert counted([chunk for own in first for chunk in own])[1] == reference.pair_weights(rows, 3)
