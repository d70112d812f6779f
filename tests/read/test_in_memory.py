"""Lists and tables that Python holds, given to `train` and to a lake."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from exports import shoppers, write_log
from helpers import stored_weights, write_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake

QUICK = {"dim": 2, "passes": 1, "min_count": 1, "quiet": True}
LOG = {"column": "item", "group_by": "user", "order_by": "time"}
ROWS = [["a", "b", "7"], ["b", "7"], []]
TOKENS = {
    "lists": lambda: ROWS,
    "a generator of tuples": lambda: (tuple(row) for row in ROWS),
    "arrays": lambda: [np.array(row) for row in ROWS[:2]],
    "mixed types": lambda: [["a", "b", 7], ["b", None, 7], None],
    "a series of texts": lambda: pd.Series(map(" ".join, ROWS)),
    "a frame": lambda: pd.DataFrame({"text": ROWS, "other": [object(), 1, "x"]}),
    "an Arrow table": lambda: pa.table({"words": ROWS}),
    "an Arrow batch": lambda: pa.record_batch([pa.array(ROWS)], ["words"]),
}


@pytest.fixture(scope="module")
def weights_from_a_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    return stored_weights(pmivec.train(write_rows(folder / "a.txt", ROWS), folder / "model", **QUICK))


@pytest.mark.parametrize("kind", TOKENS)
def test_tokens_in_memory_count_as_a_file_s_do(tmp_path, kind, weights_from_a_file):
    assert stored_weights(pmivec.train(TOKENS[kind](), tmp_path / "model", **QUICK)) == weights_from_a_file


def log_as_pandas_has_it():
    """A null has made floats of the items, the users are the index, and the times are in nanoseconds."""
    frame = pd.DataFrame([*shoppers(spell=int), (1, None, 0)], columns=["user", "item", "time"])
    frame["time"] = pd.to_datetime(frame["time"], unit="s")
    return frame.astype({"user": "category"}).set_index("user")


def test_a_log_in_pandas_counts_as_its_file_does_also_in_a_lake(tmp_path):
    expected = stored_weights(
        pmivec.train(write_log(tmp_path / "a.csv", shoppers()), tmp_path / "a", **LOG, **QUICK)
    )
    assert stored_weights(pmivec.train(log_as_pandas_has_it(), tmp_path / "b", **LOG, **QUICK)) == expected
    Lake(tmp_path / "lake").nightly(log_as_pandas_has_it(), "2026-03-01", **LOG, dim=2, passes=1)
    assert sorted(pmivec.load(tmp_path / "lake").words) == sorted(
        {item for pair in expected for item in pair}
    )


@pytest.mark.parametrize("route", ["cluster"], indirect=True)
def test_a_table_in_memory_reaches_executors_and_can_be_filtered(route, tmp_path):
    everything = pmivec.train(log_as_pandas_has_it(), tmp_path / "a", **LOG, **QUICK)
    assert len(everything) == 7
    where = "user = 1 AND time > '2026-01-01'"
    filtered = pmivec.train(log_as_pandas_has_it(), tmp_path / "b", where=where, **LOG, **QUICK)
    assert sorted(filtered.words) == ["501", "502", "505"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (7, "a list of token lists"),
        ({"text": ["a b"]}, "a list of token lists"),
        ([["a"], "b c"], "Split each text"),
        ([], "empty"),
        (pd.DataFrame({"x": ["a"], "y": ["b"]}), "no column 'text'; it has 'x', 'y'"),
        (pd.DataFrame({"text": []}), "empty"),
    ],
)
def test_other_things_are_refused(tmp_path, data, message):
    with pytest.raises(pmivec.InputError, match=message):
        pmivec.train(data, tmp_path / "model", **QUICK)


def test_tuples_of_events_and_broken_strings_are_refused(tmp_path):
    with pytest.raises(pmivec.InputError, match="look like events"):
        pmivec.train(shoppers(), tmp_path / "model", preset="items")
    with pytest.raises(pmivec.InputError, match="no valid text"):
        pmivec.train([["a\udc80", "b"]] * 9, tmp_path / "model")


def test_a_series_of_frozen_sets_is_of_baskets(tmp_path):
    baskets = pd.Series([frozenset([1, 2]), frozenset([2, 3])])
    model = pmivec.train(baskets, tmp_path / "model", preset="items", baskets=True, dim=2)
    assert sorted(model.words) == ["1", "2", "3"]
