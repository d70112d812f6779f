import json
import subprocess
import sys

import numpy as np
import pytest
import reference
from helpers import SHARED, stored_weights, topic_rows, write_parquet, write_rows

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in
from pmivec_spark.evaluate import pmi_checks
from pmivec_spark.lake import Lake
from pmivec_spark.model import pair_counts


def test_evaluate_agrees_with_the_independent_scorer(cli, wikipedia_model, tmp_path):
    if not (SHARED / "score.py").exists():
        pytest.skip("the independent scorer and its sets are not beside the checkout")
    cli("export", wikipedia_model, tmp_path / "vectors.txt")
    theirs = json.loads(
        subprocess.check_output([sys.executable, SHARED / "score.py", tmp_path / "vectors.txt"])
    )
    ours = cli("evaluate", wikipedia_model, SHARED / "eval" / "en", "--json").json
    scores = {"words": theirs["words"], "sim": ours["sim"]} | {
        each["name"]: each["score"] for each in ours["sets"]
    }
    assert scores == pytest.approx(theirs, abs=6e-4)
    assert all(0 < each["covered"] < each["total"] for each in ours["sets"])


def test_evaluate_tests_the_model_s_claim_on_held_out_text(cli, tmp_path):
    training, held_out = (topic_rows(2500, seed, topics=20, each=40) for seed in (0, 1))
    model = pmivec.train(write_rows(tmp_path / "a.txt", training), tmp_path / "model", dim=24, window=4)
    found = cli(
        "evaluate", tmp_path / "model", "--held-out", write_rows(tmp_path / "b.txt", held_out), "--json"
    ).json
    pairs = reference.pair_weights(held_out, 4, set(model.words))
    assert found["held_out"]["pairs"] == len(pairs)
    assert found["held_out"]["unseen"]["pairs"] == len(pairs.keys() - stored_weights(model).keys())
    assert found["held_out"]["unseen"]["auc"] > 0.9
    share = reference.matrix(stored_weights(model), model.words, 4).sum(axis=1)
    z = np.exp(model.pmi_matrix(model.words, model.words)) @ share / share.sum()
    assert found["training"]["z"]["median"] == pytest.approx(np.median(z), rel=1e-3)

    seen, held = (reference.matrix(each, model.words, 4) for each in (stored_weights(model), pairs))
    words, predicted = (
        np.arange(len(model) // 20, len(model))[:, None],
        model.pmi_matrix(model.words, model.words),
    )
    np.fill_diagonal(predicted, -np.inf)
    for key, lift in (("ratio", np.exp(predicted)), ("by_counts", seen / reference.expected(seen))):
        top = words, np.argsort(-lift, kind="stable")[words[:, 0], :10]
        ratio = (reference.expected(held) * lift)[top].sum() / held[top].sum()
        assert found["held_out"]["top"][key] == pytest.approx(ratio, rel=1e-2)
    first = seen[words[:, 0], predicted[words[:, 0]].argmax(axis=1)]
    assert found["training"]["first_related_unseen"] == pytest.approx(np.mean(first == 0))
    well = np.triu(seen) >= 10
    slope = np.polyfit(np.log(seen[well] / reference.expected(seen)[well]), predicted[well], 1)[0]
    assert found["training"]["pmi_slope"] == pytest.approx(slope, abs=1e-3)
    assert model.evaluate(held_out=tmp_path / "b.txt") == found


@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
def test_rows_held_out_are_counted_apart_and_judge_the_model(route, cli, tmp_path):
    rows, out = topic_rows(6000), tmp_path / "model"
    said = cli("train", write_rows(tmp_path / "a.txt", rows), "--out", out, "--hold-out", 0.25, "--dim", 8)
    model = pmivec.load(out)
    held, count = stored_in(model).set_aside_counts(), model.info()["figures"]["held_out_rows"]
    assert count == pytest.approx(1500, abs=120) and f"{count:,} rows held out" in said.err
    assert model.counts.sum() == 9 * (6000 - count)
    a, b = np.triu_indices(len(model), 1)
    whole, seen = (
        reference.matrix(x, model.words, 6) for x in (reference.pair_weights(rows, 6), stored_weights(model))
    )
    assert held.at(a, b) == pytest.approx((whole - seen)[a, b])
    assert cli("evaluate", out).out.startswith("On held-out data: ")
    assert cli("evaluate", out, "--json").json["held_out"]["pairs"] == np.count_nonzero(held.at(a, b))
    next(out.glob("tables-*/held-out/pmi/*.parquet")).unlink()
    assert "held-out counts" in cli.refuses("evaluate", out)


def test_a_close_training_fit_is_poor_on_unlike_data_which_is_read_as_the_model_read_its_own(
    spark, cli, tmp_path
):
    def baskets(name, shuffle):
        rows = topic_rows(4000, shuffle, topics=3)
        names = sorted({word for row in rows for word in row})
        renamed = dict(
            zip(names, np.random.default_rng(0).permutation(names) if shuffle == 2 else names, strict=True)
        )
        mixed = [
            [renamed[word] for word in row + other[:2]] for row, other in zip(rows, rows[::-1], strict=True)
        ]
        return write_parquet(tmp_path / name, text=["a decoy"] * 4000, cart=mixed, n=[2.0] * 4000)

    out = tmp_path / "model"
    cli(
        "train",
        baskets("a.parquet", 0),
        "--column",
        "cart",
        "--weight-column",
        "n",
        "--baskets",
        "--dim",
        8,
        "--out",
        out,
    )
    alone = cli("evaluate", out, "--json").json
    assert alone["training"]["pmi_correlation"] > 0.9 and alone["verdict"]["grade"] == "untested"
    like, unlike = (
        cli("evaluate", out, "--held-out", baskets(f"{n}.parquet", n), "--json").json for n in (1, 2)
    )
    assert like["verdict"] == {"grade": "good", "advice": []}
    assert unlike["verdict"]["grade"] == "poor" and "largest baskets" in " ".join(unlike["verdict"]["advice"])
    cli("report", out, "--out", tmp_path / "page.html", "--held-out", tmp_path / "2.parquet")
    assert "On held-out data: poor" in (tmp_path / "page.html").read_text()
    assert cli(
        "evaluate", out, "--held-out", write_rows(tmp_path / "plain.txt", topic_rows(99, topics=3)), "--json"
    ).json["held_out"]["pairs"]


def test_holding_out_is_refused_where_nothing_would_be_judged(cli, topics, tmp_path):
    assert "Raise --hold-out" in cli.refuses("count", topics, "--out", tmp_path / "a", "--hold-out", 1e-9)
    assert "Leave out --hold-out" in cli.refuses(
        "count", topics, "--out", tmp_path / "a", "--hold-out", 0.1, "--pairs"
    )
    with pytest.raises(pmivec.InputError, match="holds no rows out"):
        Lake(tmp_path / "lake").ingest(topics, "day", hold_out=0.1)


def test_spelling_leaves_the_top_of_related_to_words_that_were_seen_together(wikipedia_model):
    model = pmivec.load(wikipedia_model)
    stored, (a, b) = stored_in(model), pmi_checks.look_alike_pairs(stored_in(model))
    assert model.evaluate()["training"]["first_related_unseen"] < 0.25
    lift = np.exp(pmi_checks.predicted_pmi(stored, a, b))
    assert 1 / 1.5 < pmi_checks.count_ratio(stored.training_counts(), a, b, lift) < 1.5


def test_past_a_limit_the_well_counted_pairs_are_sampled(cli, wikipedia_model, monkeypatch):
    whole = cli("evaluate", wikipedia_model, "--json").json["training"]
    monkeypatch.setattr(pair_counts, "CHECKED_PAIRS", limit := whole["pmi_pairs"] // 3)
    model = stored_in(pmivec.load(wikipedia_model))
    predicted, counted, total = pmi_checks.well_counted_pairs(model, model.training_counts())
    assert total == whole["pmi_pairs"] > 1000 and len(counted) == pytest.approx(limit, rel=0.1)
    assert np.corrcoef(predicted, counted)[0, 1] == pytest.approx(whole["pmi_correlation"], abs=0.02)
