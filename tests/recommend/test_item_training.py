"""Every way of training on an event log gives the same model of items."""

import gzip
import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reference
from helpers import SHARED, smallest_cosine, write_rows
from ladders import EVENTS, FIT, HISTORIES, LOG, LOG_FLAGS, stored_item_weights, write_log

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in
from pmivec_spark.lake import Lake


def write_json_lines(path, events):
    path.write_text("".join(json.dumps(event, default=str) + "\n" for event in events))
    return path


def assert_same_model(model, expected):
    assert stored_item_weights(model) == stored_item_weights(expected)
    assert smallest_cosine(model, expected) > 0.999


def assert_same_partners(model, expected):
    assert np.array_equal(stored_in(model).partners.entries, stored_in(expected).partners.entries)


def test_a_spreadsheet_s_log_gives_the_reference_counts_and_its_labels(clicks):
    model = pmivec.load(clicks)
    assert stored_item_weights(model) == reference.item_weights(HISTORIES, 3, 100, False)
    assert model.info()["figures"]["groupless_rows"] == 1
    assert model.label("SKU-B03") == "<b>Rung</b> B03"


def test_a_log_in_json_lines_gives_the_same_model(clicks, tmp_path):
    files = [
        write_json_lines(tmp_path / "a.jsonl", EVENTS[:900]),
        write_json_lines(tmp_path / "b.jsonl", EVENTS[900:]),
    ]
    model = pmivec.train(files, tmp_path / "model", **LOG, **FIT, partitions=3)
    assert_same_model(model, pmivec.load(clicks))
    assert_same_partners(model, pmivec.load(clicks))


@pytest.mark.end_to_end
@pytest.mark.parametrize("route", ["cluster"], indirect=True)
def test_a_log_in_parquet_and_json_lines_together_gives_the_same_model(clicks, route, tmp_path):
    folder = tmp_path / "log"
    folder.mkdir()
    table = pa.Table.from_pylist(EVENTS[:900])
    in_nanoseconds = table.set_column(2, "time", table["time"].cast("timestamp[ns]"))
    pq.write_table(in_nanoseconds, folder / "a.parquet", version="2.6")
    pq.write_table(pa.Table.from_pylist(EVENTS[900:1200]), folder / "b.parquet")
    write_json_lines(folder / "c.jsonl", EVENTS[1200:])

    model = pmivec.train(folder, tmp_path / "model", **LOG, **FIT, partitions=3)
    assert_same_model(model, pmivec.load(clicks))
    assert_same_partners(model, pmivec.load(clicks))


def test_where_gives_a_csv_file_s_columns_their_types(spark, cli, log, tmp_path):
    count_where = ("count", log, *LOG_FLAGS, "--out", tmp_path / "counts", "--where")
    said = cli(*count_where, "price > 0 AND user <> '0001' AND sku NOT LIKE 'SKU-D%'")
    assert "99 groups, 495 events, 12 items" in said.err
    assert "as text" in cli.refuses(*count_where, "'2026-01-05' <= time")
    assert "Price" in cli.refuses(*count_where, "cost > 0")
    assert "--date-order" in cli.refuses(*count_where, "user < '0200'")
    assert cli("plan", log, *LOG_FLAGS, "--json", "--where", "price > 0").json["words"] == 24


def test_a_plan_counts_a_log_s_items(cli, log):
    assert cli("plan", log, *LOG_FLAGS, "--json").json["words"] == 48


@pytest.mark.parametrize("name", ["clicks", "shop"])
def test_a_lake_of_events_has_the_counts_of_train(request, name, tmp_path):
    lake = Lake(tmp_path / "lake")
    for half in (0, 1):
        events = [event for event in EVENTS if int(event["user"]) % 2 == half]
        file = write_log(tmp_path / f"{half}.csv", events)
        lake.ingest(file, str(half), **LOG, baskets=name == "shop", date_order="dmy")
    lake.refresh(**FIT)

    model = pmivec.load(tmp_path / "lake")
    expected = pmivec.load(request.getfixturevalue(name))
    assert_same_model(model, expected)
    assert model.label("SKU-A04") == expected.label("SKU-A04")
    # The score rests on the vectors, which agree only to rounding. The rest of a reason is exact.
    [reason] = model.explain(["SKU-A04"], 1)
    [expected_reason] = expected.explain(["SKU-A04"], 1)
    assert reason._replace(score=0) == expected_reason._replace(score=0)


def test_counts_fit_and_new_items_fold_in(clicks, tmp_path):
    fitted = pmivec.fit(clicks, tmp_path / "fitted", **FIT)
    assert fitted.recommend(["SKU-A04"]) == pmivec.load(clicks).recommend(["SKU-A04"])

    more = write_rows(tmp_path / "more.txt", [["SKU-A04", "NEW", "SKU-A05"]] * 9)
    model = pmivec.fold_in(tmp_path / "fitted", more, tmp_path / "new")
    assert model.recommend(["NEW"], 1)[0].word.startswith("SKU-A")
    assert model.recommend(["SKU-A04"], 1)[0].word == "SKU-A05"


def test_pairs_outside_the_core_count(tmp_path):
    rare_pairs = [["x", "y"], ["p", "q"]] * 3
    file = write_rows(tmp_path / "a.txt", HISTORIES + rare_pairs)
    model = pmivec.train(file, tmp_path / "model", preset="items", dim=16, core_words=7)

    assert model.vectors.any(axis=1).all()
    assert model.neighbors("x", 1)[0].word == "y"
    for item in model.words[:48]:
        ladder = item[: len("SKU-A")]
        assert model.neighbors(item, 1)[0].word.startswith(ladder)


@pytest.mark.skipif(not (SHARED / "items").exists(), reason="the item sets are not beside the checkout")
def test_real_listening_histories(tmp_path):
    data = SHARED / "items/lastfm.txt.gz"
    with gzip.open(data, "rt") as file:
        # The scorer validates and tests on each history's last two items.
        write_rows(tmp_path / "train.txt", [line.split()[:-2] for line in file])
    pmivec.train(tmp_path / "train.txt", tmp_path / "model", preset="items")

    command = [sys.executable, SHARED / "score_items.py", "validate", data, tmp_path / "model"]
    assert json.loads(subprocess.check_output(command))["hr"] > 0.09
