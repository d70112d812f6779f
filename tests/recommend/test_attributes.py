"""--attributes gives vectors to the items that nobody has had, and steadies those that few have."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shoppers
from helpers import smallest_cosine
from shoppers import FIT, FLAGS, events_of, products

import pmivec_spark as pmivec
from pmivec_spark.api.model import Model, stored_in
from pmivec_spark.lake import Lake
from pmivec_spark.read import attributes_stage
from pmivec_spark.recommend import ranking


@pytest.fixture(scope="module")
def described(grocer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("attributes")
    pmivec.fit(
        grocer, folder / "model", **FIT, attributes=shoppers.write(folder / "products.parquet", products())
    )
    return folder / "model"


def aisles_of(answers):
    return {item[:2] for item, _ in answers}


def test_a_new_item_can_be_asked_about_and_recommended(described):
    model = pmivec.load(described)
    assert model.info()["figures"]["new_items"] == 20
    assert model.is_new("a3-20") and not model.is_new("a3-19")
    assert aisles_of(model.neighbors("a3-20")) == aisles_of(model.recommend(["a3-20"])) == {"a3"}
    assert {item for item, _ in model.recommend(["a3-01"], 2, only_new=True)} == {"a3-20", "a3-21"}
    assert not any(model.is_new(item) for item, _ in model.recommend(["a3-01"], 220, min_count=1))
    assert not any(model.is_new(item) for item, _ in model.recommend([], 100))
    assert model.pair("a3-20", "a3-01").count is None


def test_the_commands_mark_a_new_item_and_take_its_name_from_the_table(cli, described, grocer):
    [row] = cli("recommend", described, "a3-01", "--allow", "a3-20", "--json").json
    assert (row["label"], row["new"]) == ("Thing 20 of kind3", True)
    assert "\tnew; near a3-01" in cli("recommend", described, "a3-01", "--only-new").out
    assert cli("neighbors", described, "a3-01", "--only-new", "--top", 1).out.endswith("\tnew\n")
    assert cli("search", described, "a3-21").out == "a3-21\tThing 21 of kind3\tnew\n"
    assert cli("verify", described).code == 0
    assert "--attributes" in cli.refuses("recommend", grocer, "--only-new")


def test_a_rare_item_moves_towards_its_kind_and_a_frequent_one_hardly_moves(tmp_path):
    # The item a3-20 is sold once, to a customer of another aisle.
    events = events_of(range(400))
    events.append(events[0] | {"item": "a3-20"})
    log = shoppers.write(tmp_path / "log.parquet", events)
    plain = pmivec.train(log, tmp_path / "plain", **FLAGS, **FIT)
    table = shoppers.write(tmp_path / "products.parquet", products())
    steadied = pmivec.fit(tmp_path / "plain", tmp_path / "steadied", **FIT, attributes=table)

    assert plain.pmi("a3-20", "a3-01") < 0
    assert steadied.pmi("a3-20", "a3-01") > plain.pmi("a3-20", "a3-01") + 1
    frequent = plain.words[0]
    assert np.linalg.norm(steadied[frequent] - plain[frequent]) < 0.1 * np.linalg.norm(plain[frequent])


def test_every_format_of_the_table_gives_the_same_model(described, grocer, tmp_path):
    rows = products()[::-1]
    lines = [
        "\ufeffProducts",
        "Item;AISLE;Name",
        *(" {item};{aisle} ;{name}".format(**row) for row in rows),
        ";;",
    ]
    (tmp_path / "products.csv").write_text("\r\n".join(lines), encoding="utf-8")
    nested = (
        {
            "id": row["item"],
            "name": row["name"],
            "place": {"tags": [row["aisle"].upper().replace("A", "\uff21")]},
        }
        for row in rows
    )
    (tmp_path / "products.jsonl").write_text("\n".join(map(json.dumps, nested)))

    for name in ("products.csv", "products.jsonl"):
        model = pmivec.fit(grocer, tmp_path / "model", **FIT, attributes=tmp_path / name)
        assert smallest_cosine(model, pmivec.load(described)) > 0.999
        assert model.label("a3-20") == "Thing 20 of kind3"


@pytest.mark.slow
def test_the_table_may_be_in_spark_s_catalog(spark, described, grocer, tmp_path):
    spark.createDataFrame(products()).createOrReplaceTempView("products")
    model = pmivec.fit(grocer, tmp_path / "model", **FIT, attributes="table:products")
    assert smallest_cosine(model, pmivec.load(described)) > 0.999


def test_ids_keep_their_zeros_and_floats_become_whole(tmp_path):
    rows = [{"user": user, "item": item, "time": 1} for user in range(9) for item in ("007", "501")]
    log = shoppers.write(tmp_path / "log.parquet", rows)
    (tmp_path / "a.csv").write_text("item,brand\n007,x\n501,x\n008,x\n")
    assert pmivec.train(log, tmp_path / "a", **FLAGS, **FIT, attributes=tmp_path / "a.csv").words[2:] == [
        "008"
    ]
    floats = shoppers.write(
        tmp_path / "b.parquet", [{"item": 501.0, "brand": 1}, {"item": 502.0, "brand": 1}]
    )
    assert pmivec.train(log, tmp_path / "b", **FLAGS, **FIT, attributes=floats).words[2:] == ["502"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "sku,brand\na0-00,x\n", "no column 'item'"),
        ("a.csv", "item\na0-00\n", "only the column"),
        ("a.csv", "item,brand\n", "no rows"),
        ("a.csv", "item,brand\nA0-00,x\n", "'A0-00'"),
        ("a.csv", "item,brand\n" + "a0-00,x\n" * 11, "over 10 rows"),
        ("a.txt", "a0-00 x\n", "needs a table"),
        ("a.parquet", "PAR1", "damaged"),
    ],
)
def test_a_bad_table_is_refused(cli, grocer, tmp_path, monkeypatch, name, content, cause):
    monkeypatch.setattr(attributes_stage, "MOST_ROWS", 10)
    (tmp_path / name).write_text(content)
    assert cause in cli.refuses(
        "fit", grocer, "--dim", 4, "--attributes", tmp_path / name, "--out", tmp_path / "out"
    )


def test_a_changed_table_is_read_again_by_a_rerun_and_by_a_lake(groceries, tmp_path):
    table = shoppers.write(tmp_path / "products.parquet", products())
    lake = Lake(tmp_path / "lake")
    lake.ingest(groceries, "all", **FLAGS)
    lake.refresh(**FIT, attributes=table)
    pmivec.train(groceries, tmp_path / "model", **FLAGS, **FIT, attributes=table)
    assert lake.refresh()["status"] == "unchanged"

    shoppers.write(table, products(range(23)))
    assert pmivec.train(groceries, tmp_path / "model", **FLAGS, **FIT, attributes=table).is_new("a0-22")
    assert lake.refresh()["drift"] < 0.01
    assert pmivec.load(tmp_path / "lake").is_new("a0-22")

    # Once it sells, the item is new no more.
    sales = [event | {"item": "a0-22"} for event in events_of([800])[:1]] + events_of(range(800, 900))
    lake.ingest(shoppers.write(tmp_path / "more.parquet", sales), "more", **FLAGS)
    lake.refresh(force=True)
    assert not pmivec.load(tmp_path / "lake").is_new("a0-22")
    assert lake.check()["status"] == "sound"


def test_every_new_item_is_a_candidate_when_only_those_are_asked_for(described, monkeypatch):
    monkeypatch.setattr(ranking, "POPULAR_CANDIDATES", 4)
    model = pmivec.load(described)
    assert aisles_of(model.recommend(["a9-01"], 2, only_new=True)) == {"a9"}
    with pytest.raises(pmivec.InputError, match="never seen"):
        model.recommend([], only_new=True, since="2026-01-01")


def test_a_model_without_a_rule_scores_new_items_like_the_others(described):
    stored = stored_in(pmivec.load(described))
    plain = Model(replace(stored, record=replace(stored.record, rule=None)))
    assert "a0-20" in dict(plain.recommend(["a0-01"], 21))


def test_a_lake_finds_its_table_from_any_folder_and_can_do_without_it(groceries, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = shoppers.write(tmp_path / "products.parquet", products())
    lake = Lake(tmp_path / "lake")
    lake.ingest(groceries, "all", **FLAGS)
    lake.ingest(shoppers.write(tmp_path / "more.parquet", events_of(range(800, 900))), "more", **FLAGS)
    lake.refresh(**FIT, attributes="products.parquet", force=True)

    monkeypatch.chdir(groceries.parent)
    assert lake.refresh()["status"] == "unchanged"
    assert lake.refresh(attributes="off", force=True)["words"] == 200
    assert lake.refresh(attributes=table, force=True)["words"] == 220
    table.unlink()
    lake.erase("more")
    assert len(pmivec.load(tmp_path / "lake")) == 200
