"""Rows of text on their way to a chunk: what is held out, what is dropped, and what looks misread."""

import pytest
from item_pairs import weights_by_items

from pmivec_spark import InputError, config
from pmivec_spark.arrays import batch_of, strings
from pmivec_spark.read import pieces
from pmivec_spark.read.notices import WARNING
from pmivec_spark.text.tokenizers import Tokenizer


def chunk_of(rows, **flags):
    settings = config.resolve(config.given(None, flags))
    piece = pieces.Piece(batch_of({"value": strings(rows)}), "a.txt")
    return pieces.to_chunk(piece, settings, Tokenizer(settings.counts.tokenizer))


def test_a_part_of_a_long_row_carries_the_window_that_follows_it(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 5)
    rows = batch_of({"value": strings(["a b c d e f"])})
    first, second = pieces.cut(rows, "a.txt", config.Settings.of(window=2), Tokenizer("unicode"))
    assert first.rows["value"].to_pylist() == ["a b c"]
    assert (first.following, first.continues_row) == (("d", "e"), False)
    assert second.rows["value"].to_pylist() == [" d e f"]
    assert (second.following, second.continues_row) == ((), True)


def test_a_huge_basket_keeps_its_items_and_makes_no_pairs():
    chunk = chunk_of(["a b c d", "a b"], preset="items", baskets=True, max_basket=3)
    assert chunk.tally["huge_baskets"] == 1
    assert len(chunk.words) == 4
    assert set(weights_by_items([chunk])) == {("a", "b"), ("b", "a")}


def test_the_last_item_is_hidden_from_the_counts():
    chunk = chunk_of(["a b c", "d", "a b a"], preset="items", hold_out_last=True)
    cases = chunk.cases.drop_columns(["time", "draw"]).to_pylist()
    assert cases == [{"history": ["a", "b"], "tied": [False, False], "hidden": [item]} for item in "ca"]
    assert chunk.occurrences.tolist() == [2000, 2000, 0, 1000]
    assert chunk.tally["held_out_items"] == 2


def test_a_basket_hides_the_same_item_in_whatever_order_it_is_written():
    sorted_basket = chunk_of(["a b c d"], preset="items", baskets=True, hold_out_last=True)
    shuffled_basket = chunk_of(["d c a b"], preset="items", baskets=True, hold_out_last=True)
    assert sorted_basket.cases["hidden"] == shuffled_basket.cases["hidden"]


def doubts_about(row, flags):
    return [key for key in chunk_of([row] * 3, **flags).tally if key.startswith(WARNING)]


@pytest.mark.parametrize(
    ("row", "flags", "advice"),
    [
        ("SKU-A0", {}, "--group-by"),
        ("sku", {"preset": "items"}, "--group-by"),
        ("SKU-A0 SKU-B1", {}, "--preset items"),
        ("a b 2.5", {}, "--pairs"),
    ],
)
def test_rows_that_look_like_something_else_name_the_flag(row, flags, advice):
    [doubt] = doubts_about(row, flags)
    assert advice in doubt


@pytest.mark.parametrize(
    ("row", "flags"),
    [("The 3 bears [sic] ate 12", {}), ("12 7 9 11", {"preset": "items"}), ("[verse] la la [end]", {})],
)
def test_ordinary_rows_raise_no_doubt(row, flags):
    assert doubts_about(row, flags) == []


@pytest.mark.parametrize(
    "row",
    ["['a', 'b']", '["a b","c"]', "[1, 2]", "[1 2 3]", "{a,b}", "('a',)", str(["abc"] * 900)],
    ids=lambda row: row[:12],
)
def test_lists_written_as_text_are_refused(row):
    with pytest.raises(InputError, match="lists written as text"):
        chunk_of([row] * 3)
