"""Which rows --dedupe takes for equal, and where equal rows are sent."""

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from pmivec_spark.arrays import batch_of, strings
from pmivec_spark.read import duplicates, spreading
from pmivec_spark.read.pieces import Piece

TEXTS = st.lists(st.text("abé ", min_size=1, max_size=3), min_size=1, max_size=30)


def is_first(**columns):
    return duplicates.is_first_occurrence(duplicates.row_keys(batch_of(columns))).tolist()


def test_line_ends_make_no_difference_and_empty_rows_all_stay():
    texts = strings(["\ufeffa b\r\n", "a b\n", "a b", "a  b", "\n", "\n"])
    assert is_first(value=texts) == [True, False, False, True, True, True]


def test_lists_are_equal_item_by_item():
    lists = pa.array([["a", "b"], ["ab"], ["b", "a"], ["a", "b"]])
    assert is_first(value=lists) == [True, True, True, False]


def test_a_weight_is_part_of_its_row_whatever_its_type():
    assert is_first(value=strings(["a"] * 3), weight=pa.array([1, 2, 1])) == [True, True, False]
    as_integer = batch_of({"value": strings(["a"]), "weight": pa.array([2])})
    as_float = batch_of({"value": strings(["a"]), "weight": pa.array([2.0])})
    assert duplicates.row_keys(as_integer) == duplicates.row_keys(as_float)


@given(TEXTS)
def test_a_batch_sends_each_row_once_to_a_shard_that_its_content_decides(texts):
    sent = []
    dropped = 0
    for shard, distinct in duplicates.distinct_rows_by_shard(batch_of({"value": strings(texts)}), 3):
        dropped += distinct.dropped
        for text in distinct.rows["value"].to_pylist():
            sent.append(text)
            [(shard_when_alone, _)] = duplicates.distinct_rows_by_shard(
                batch_of({"value": strings([text])}), 3
            )
            assert shard == shard_when_alone
    assert sorted(sent) == sorted(set(texts))
    assert dropped == len(texts) - len(sent)


@given(TEXTS)
def test_spreading_loses_no_row_and_ignores_their_order(texts):
    def spread(rows):
        parts = spreading.route_piece(Piece(batch_of({"value": strings(rows)}), "a.txt"), 3)
        return {partition: sorted(piece.rows["value"].to_pylist()) for partition, piece in parts}

    rows_by_partition = spread(texts)
    assert rows_by_partition == spread(texts[::-1])
    assert sorted(text for rows in rows_by_partition.values() for text in rows) == sorted(texts)
