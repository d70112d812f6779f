"""From rows to a vocabulary and pair counts, against the plain loops of `reference.py`."""

from collections import Counter
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from item_pairs import weights_by_items

from pmivec_spark import InputError
from pmivec_spark.arrays import route, strings
from pmivec_spark.config import Settings
from pmivec_spark.counting import chunks as chunk_kinds
from pmivec_spark.counting import pair_keys, pair_sums
from pmivec_spark.counting.pair_keys import KeyLayout
from pmivec_spark.counting.pairs import Pairs, counted_pmi, sqrt_expected_of
from pmivec_spark.counting.vocabulary import WordCounts, merge_words, pairs_in
from pmivec_spark.counting.word_index import WordIndex
from pmivec_spark.lake.counts import condensing
from pmivec_spark.read import pieces, spreading
from pmivec_spark.text import unicode_words
from pmivec_spark.text.tokenizers import Tokenizer

WORDS = st.sampled_from(["a", "b", "c", "dd", "é", "null", "nan", "<unk>", "中文"])
ROWS = st.lists(st.lists(WORDS, max_size=25), min_size=1, max_size=12)
WHITESPACE = Tokenizer("whitespace")


def as_text(rows):
    return {"value": strings([" ".join(row) for row in rows])}


def as_lists(rows):
    return {"value": pa.array(rows, pa.list_(pa.string()))}


def pieces_of(columns, settings, piece_bytes, tokenizer=WHITESPACE):
    with patch.object(pieces, "PIECE_BYTES", piece_bytes):
        return list(pieces.cut(pa.RecordBatch.from_pydict(columns), "test", settings, tokenizer))


def chunks_of(columns, settings, piece_bytes=pieces.PIECE_BYTES, tokenizer=WHITESPACE):
    cut = pieces_of(columns, settings, piece_bytes, tokenizer)
    return [pieces.to_chunk(piece, settings, tokenizer) for piece in cut]


def vocabulary_of(chunks, min_count=1):
    total = merge_words(map(WordCounts.of, chunks))
    frequent = total.take(np.flatnonzero(total.counts >= min_count))
    return frequent.most_frequent(None).words.to_pylist()


def weights_of(chunks, min_count=1, shards=1):
    """{(word, word): weight}, by the steps that the pairs stage takes."""
    words = vocabulary_of(chunks, min_count)
    if not words:
        return {}
    layout = KeyLayout(len(words))
    received = [[] for _ in range(shards)]
    for keys in pair_sums.combine(pairs_in(chunks, WordIndex.of(strings(words))), layout):
        for shard, shard_keys in keys.sharded(shards):
            received[shard].append(shard_keys)

    weights = {}
    for parts in received:
        pairs = pair_sums.merge(parts, layout)
        for a, b, weight in zip(pairs.a, pairs.b, pairs.weight, strict=True):
            pair = tuple(sorted((words[a], words[b])))
            assert a < b
            assert pair not in weights
            weights[pair] = weight
    return weights


@given(
    rows=ROWS,
    window=st.integers(1, 7),
    flat=st.booleans(),
    min_count=st.integers(1, 4),
    shards=st.integers(1, 7),
    piece_bytes=st.sampled_from([6, 20, 1 << 20]),
    form=st.sampled_from([as_text, as_lists]),
)
def test_counts_are_the_reference_s_however_rows_are_cut_and_sharded(
    rows, window, flat, min_count, shards, piece_bytes, form
):
    chunks = chunks_of(form(rows), Settings.of(window=window, flat_window=flat), piece_bytes)
    chunks.reverse()
    words = vocabulary_of(chunks, min_count)
    with (
        patch.multiple(pair_sums, BUFFERED_PAIRS=15, STRIDE=4),
        patch.object(pair_keys, "STRIDE", 4),
        patch.object(chunk_kinds, "STRIDE", 5),
    ):
        weights = weights_of(chunks, min_count, shards)
    assert words == reference.vocabulary(rows, min_count)
    assert weights == reference.pair_weights(rows, window, set(words), flat)

    tally = sum((chunk.tally for chunk in chunks), Counter())
    assert tally["rows"] == len(rows)
    assert tally["tokens"] == sum(map(len, rows))
    assert tally["empty_rows"] == rows.count([])


@given(st.text("ab3 é\u0301,.;-—", max_size=120), st.integers(1, 6))
def test_a_long_row_of_raw_text_counts_the_same_in_pieces(text, window):
    chunks = chunks_of({"value": strings([text])}, Settings.of(window=window), 4, Tokenizer("unicode"))
    tokens = unicode_words.find_words(unicode_words.fold(text, 3), 3)
    assert weights_of(chunks) == reference.pair_weights([tokens], window)


@given(ROWS, st.booleans(), st.data())
def test_row_weights_and_baskets(rows, baskets, data):
    weights = data.draw(st.lists(st.sampled_from([0, 1, 2.5, 3e9]), min_size=len(rows), max_size=len(rows)))
    settings = Settings.of(window=3, baskets=baskets, weight_column="w")
    chunks = chunks_of(as_lists(rows) | {"weight": pa.array(weights, pa.float64())}, settings, 30)
    thousandths = [int(weight * 1000) for weight in weights]
    assert weights_of(chunks) == reference.pair_weights(rows, 3, baskets=baskets, weights=thousandths)


def test_counts_pass_31_bits_exactly():
    columns = {
        "a": strings(["x", "y", "x", "x", ""]),
        "b": strings(["y", "x", "z", "x", "x"]),
        "weight": pa.array([2**31, 2**39 + 1, 7, 1, 1]),
    }
    [chunk] = chunks_of(columns, Settings.of(pairs=True))
    assert weights_of([chunk]) == {("x", "y"): (2**31 + 2**39 + 1) * 1000, ("x", "z"): 7000}
    assert chunk.tally["self_pairs"] == 1
    assert chunk.tally["empty_rows"] == 1


def test_a_ready_pair_of_items_says_which_came_first():
    columns = {"a": strings(["x", "y", "z"]), "b": strings(["y", "x", "y"]), "weight": pa.array([5, 2, 1])}
    weights = weights_by_items(chunks_of(columns, Settings.of(pairs=True, items=True)))
    assert weights == {
        ("x", "y"): (7000, 5000),
        ("y", "x"): (7000, 2000),
        ("z", "y"): (1000, 1000),
        ("y", "z"): (1000, 0),
    }


@given(ROWS, ROWS)
def test_condensed_counts_add_and_subtract_exactly(staying, removed):
    def condensed(rows, piece_bytes):
        return list(condensing.condense(chunks_of(as_text(rows), Settings.of(window=3), piece_bytes)))

    def digest_of(chunks):
        return sum(map(condensing.digest, chunks)) % 2**64

    taken_back = [condensing.scaled(chunk, -1, -1) for chunk in condensed(removed, 1000)]
    remainder = condensed(staying + removed, 10) + taken_back
    assert vocabulary_of(remainder) == reference.vocabulary(staying)
    assert weights_of(remainder) == reference.pair_weights(staying, 3)
    assert digest_of(remainder) == digest_of(condensed(staying[::-1], 7))
    assert digest_of(remainder) != digest_of(condensed([*staying, ["a"]], 7))


def test_counted_pmi_is_the_log_of_count_over_expectation():
    counts = np.array([[0, 4, 1], [4, 0, 9], [1, 9, 0]])
    a, b = np.triu_indices(3, 1)
    pairs = Pairs(a, b, counts[a, b])
    wanted = np.log(pairs.weight / reference.expected(counts)[a, b])
    assert counted_pmi(pairs, sqrt_expected_of(pairs.marginals(3))) == pytest.approx(wanted)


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


def chunks_by_task(columns, tasks):
    """The chunks that each task makes, when the rows are spread over the tasks in pieces."""
    settings = Settings.of(window=3)
    received = [[] for _ in range(tasks)]
    with patch.object(pieces, "PIECE_BYTES", 20):
        for piece in pieces_of(columns, settings, 20):
            for key, part in spreading.route_piece(piece, tasks):
                received[key % tasks].append(part)
    return [
        [pieces.to_chunk(piece, settings, WHITESPACE) for piece in spreading.join_small_pieces(parts)]
        for parts in received
    ]


@given(ROWS, st.sampled_from([as_text, as_lists]), st.integers(1, 5), st.randoms())
def test_a_row_is_spread_to_the_same_task_in_whatever_order_it_comes(rows, form, tasks, random):
    in_order = chunks_by_task(form(rows), tasks)
    shuffled = chunks_by_task(form(random.sample(rows, len(rows))), tasks)
    assert list(map(vocabulary_of, in_order)) == list(map(vocabulary_of, shuffled))
    assert list(map(weights_of, in_order)) == list(map(weights_of, shuffled))

    all_chunks = [chunk for chunks in in_order for chunk in chunks]
    assert weights_of(all_chunks) == reference.pair_weights(rows, 3)
