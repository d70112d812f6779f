"""What a user may ask of a model of items, in Python and on the command line."""

import json

import pyarrow.parquet as pq
import pytest
from ladders import FIT, HISTORIES

import pmivec_spark as pmivec


@pytest.fixture
def model(clicks):
    return pmivec.load(clicks)


def recommended(model, history, top=2, **options):
    return [item for item, _ in model.recommend(history, top, **options)]


def baskets_with(*items):
    return sum(set(items) <= set(basket) for basket in HISTORIES)


def test_unknown_items_are_skipped_and_an_empty_history_gets_the_popular_ones(model):
    assert recommended(model, ["SKU-A03", "no such", "SKU-A04"]) == ["SKU-A05", "SKU-A06"]
    assert set(recommended(model, [], 3)) < set(model.words[:8])
    assert recommended(model, [None], 3) == recommended(model, [], 3)
    assert sum(score for _, score in model.recommend([], 48)) == pytest.approx(1, abs=0.01)
    assert model.recommend_batch([]) == []


def test_filters_leave_items_out(model):
    history = ["SKU-A04"]
    assert recommended(model, history, deny=["SKU-A05"])[0] == "SKU-A06"
    assert recommended(model, history, allow=[]) == []
    assert recommended(model, history, allow={"SKU-C00", "SKU-A04", "SKU-A06"}) == ["SKU-A06", "SKU-C00"]
    assert recommended(model, history, min_count=model.counts[0] + 1) == []


def test_a_history_s_own_items_are_recommended_only_on_request(model):
    assert len(recommended(model, ["SKU-A04"], 99)) == 47
    assert "SKU-A04" in recommended(model, ["SKU-A04"], 99, keep_seen=True)


def test_one_id_in_place_of_a_list_is_refused(model):
    with pytest.raises(pmivec.InputError, match="list"):
        model.recommend("SKU-A04")


def test_the_command_gives_labels_reasons_and_notes(cli, shop, tmp_path):
    stock = tmp_path / "stock.txt"
    stock.write_text("\ufeffSKU-A05\r\n\r\nSKU-B00\r\n", encoding="utf-8")
    said = cli("recommend", shop, "SKU-A04", "gone", "--allow", f"@{stock}", "--json")
    same_ladder, other_ladder = said.json

    together = baskets_with("SKU-A04", "SKU-A05")
    confidence = together / baskets_with("SKU-A04")
    assert same_ladder["item"] == "SKU-A05"
    assert same_ladder["label"] == "<b>Rung</b> A05"
    assert same_ladder["because"] == "SKU-A04"
    assert same_ladder["count"] == together
    assert same_ladder["confidence"] == pytest.approx(confidence)
    assert same_ladder["lift"] == pytest.approx(confidence * len(HISTORIES) / baskets_with("SKU-A05"))
    assert other_ladder["count"] is None
    assert "'gone'" in said.err


def test_weighted_baskets_keep_their_lift(tmp_path):
    baskets = [(["a", "b"], 1.5), (["a", "c"], 1.25), (["c", "d"], 2.5)]
    file = tmp_path / "baskets.jsonl"
    file.write_text("".join(json.dumps({"items": items, "w": weight}) + "\n" for items, weight in baskets))
    model = pmivec.train(file, tmp_path / "model", preset="items", baskets=True, weight_column="w", **FIT)

    [reason] = model.explain(["a"], 1)
    assert reason.count == pytest.approx(1.5)
    assert reason.confidence == pytest.approx(1.5 / 2.75)
    assert reason.lift == pytest.approx(5.25 / 2.75)


def test_items_are_found_and_shown_by_their_labels(cli, shop):
    assert cli("search", shop, "rung", "c07").out == "SKU-C07\t<b>Rung</b> C07\n"
    assert "Rung" in cli("neighbors", shop, "SKU-C07").out


def test_an_item_is_never_guessed_from_its_id(cli, clicks, log, tmp_path):
    assert "--guess" not in cli.refuses("neighbors", clicks, "zzz")
    assert "look alike" in cli.refuses("neighbors", clicks, "SKU-A99", "--guess")
    assert "look alike" in cli.refuses("embed-table", clicks, log, "--out", tmp_path / "out", "--guess")
    with pytest.raises(pmivec.InputError, match="look alike"):
        pmivec.load(clicks, guess=True)


def test_a_pair_has_one_count_of_baskets_in_every_command(cli, shop):
    together = baskets_with("SKU-A04", "SKU-A05")
    assert cli("pmi", shop, "SKU-A04", "SKU-A05", "--json").json["count"] == together
    assert f"{together} baskets" in cli("recommend", shop, "SKU-A04", "--allow", "SKU-A05").out


def test_neighbours_can_be_filtered(cli, model, clicks):
    [nearest, second] = [item for item, _ in model.neighbors("SKU-A04", 2)]
    assert model.neighbors("SKU-A04", 1, deny=[nearest])[0].word == second
    assert [item for item, _ in model.neighbors("SKU-A04", allow=["SKU-B00", "SKU-A04"])] == ["SKU-B00"]

    least = int(model.counts[5])
    said = cli("neighbors", clicks, "SKU-A04", "--min-count", least, "--top", 48, "--deny", "gone", "--json")
    frequent = {item for item, count in zip(model.words, model.counts, strict=True) if count >= least}
    assert {row["word"] for row in said.json} == frequent - {"SKU-A04"}
    assert "'gone'" in said.err


def test_the_parquet_export_has_labels(model, tmp_path):
    model.export(tmp_path / "vectors.parquet")
    rows = pq.read_table(tmp_path / "vectors.parquet").to_pylist()
    assert [row["label"] for row in rows] == [model.label(item) for item in model.words]
