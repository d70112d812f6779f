"""The figures of `evaluate` agree with plain computations, and its grade follows held-out data alone."""

import json
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
import reference
from helpers import SHARED, stored_weights, topic_rows, write_parquet, write_rows

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in
from pmivec_spark.evaluate import pmi_checks
from pmivec_spark.lake import Lake
from pmivec_spark.model import pair_counts


@pytest.mark.skipif(not (SHARED / "score.py").exists(), reason="the scorer is not beside the checkout")
def test_evaluate_agrees_with_the_independent_scorer(cli, wikipedia_model, tmp_path):
    cli("export", wikipedia_model, tmp_path / "vectors.txt")
    scorer_output = subprocess.check_output([sys.executable, SHARED / "score.py", tmp_path / "vectors.txt"])
    expected = json.loads(scorer_output)
    del expected["words"]

    result = cli("evaluate", wikipedia_model, SHARED / "eval" / "en", "--json").json
    scores = {entry["name"]: entry["score"] for entry in result["sets"]}
    assert scores | {"sim": result["sim"]} == pytest.approx(expected, abs=6e-4)
    assert all(0 < entry["covered"] < entry["total"] for entry in result["sets"])


def test_evaluate_tests_the_model_s_claim_on_held_out_text(cli, tmp_path):
    training_file = write_rows(tmp_path / "a.txt", topic_rows(2500, 0, topics=20, each=40))
    held_out_rows = topic_rows(2500, 1, topics=20, each=40)
    held_out_file = write_rows(tmp_path / "b.txt", held_out_rows)
    model = pmivec.train(training_file, tmp_path / "model", dim=24, window=4)
    result = cli("evaluate", tmp_path / "model", "--held-out", held_out_file, "--json").json
    assert model.evaluate(held_out=held_out_file) == result

    training_pairs = stored_weights(model)
    held_out_pairs = reference.pair_weights(held_out_rows, 4, set(model.words))
    assert result["held_out"]["pairs"] == len(held_out_pairs)
    assert result["held_out"]["unseen"]["pairs"] == len(held_out_pairs.keys() - training_pairs.keys())
    assert result["held_out"]["unseen"]["auc"] > 0.9

    training = reference.matrix(training_pairs, model.words, 4)
    held_out = reference.matrix(held_out_pairs, model.words, 4)
    counted_lift = training / reference.expected(training)
    predicted = model.pmi_matrix(model.words, model.words)
    z = np.exp(predicted) @ training.sum(axis=1) / training.sum()
    assert result["training"]["z"]["median"] == pytest.approx(np.median(z), rel=1e-3)

    is_pair = np.triu(np.ones(predicted.shape, bool), 1)
    predicted_counts = reference.expected(held_out) * np.exp(predicted)
    edges = [-np.inf, -1, -0.5, 0, 0.5, 1, 2, 3, 4, np.inf]
    for band, (low, high) in zip(result["held_out"]["calibration"], pairwise(edges), strict=True):
        in_band = is_pair & (predicted >= low) & (predicted < high)
        assert band["pairs"] == pytest.approx(in_band.sum(), abs=2)
        assert band["counted"] == pytest.approx(held_out[in_band].sum(), rel=1e-3)
        assert band["predicted"] == pytest.approx(predicted_counts[in_band].sum(), rel=1e-3)
    *_, strongest = (band for band in result["held_out"]["calibration"] if band["ratio"] is not None)
    assert strongest["ratio"] == strongest["counted"] / strongest["predicted"]
    shown = cli("evaluate", tmp_path / "model", "--held-out", held_out_file).out
    assert f"{strongest['ratio']:.3f}  counted over predicted; pairs: {strongest['pairs']:,}" in shown

    # A word is never its own partner, and the commonest twentieth of the words are passed over.
    np.fill_diagonal(predicted, -np.inf)
    words = np.arange(len(model) // 20, len(model))
    for key, lift in (("ratio", np.exp(predicted)), ("by_counts", counted_lift)):
        top_tens = words[:, None], np.argsort(-lift, kind="stable")[words, :10]
        predicted_counts = reference.expected(held_out) * lift
        ratio = predicted_counts[top_tens].sum() / held_out[top_tens].sum()
        assert result["held_out"]["top"][key] == pytest.approx(ratio, rel=1e-2)

    first_related = predicted[words].argmax(axis=1)
    share_unseen = np.mean(training[words, first_related] == 0)
    assert result["training"]["first_related_unseen"] == pytest.approx(share_unseen)


@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
def test_rows_held_out_are_counted_apart_and_grade_the_model(route, cli, tmp_path):
    rows = topic_rows(6000)
    out = tmp_path / "model"
    said = cli("train", write_rows(tmp_path / "a.txt", rows), "--out", out, "--hold-out", 0.25, "--dim", 8)
    model = pmivec.load(out)

    held_out_rows = model.info()["figures"]["held_out_rows"]
    assert held_out_rows == pytest.approx(1500, abs=120)
    assert f"{held_out_rows:,} rows held out" in said.err
    assert model.counts.sum() == 9 * (6000 - held_out_rows)

    all_counts = reference.matrix(reference.pair_weights(rows, 6), model.words, 6)
    training_counts = reference.matrix(stored_weights(model), model.words, 6)
    a, b = np.triu_indices(len(model), 1)
    held_out_counts = stored_in(model).held_out_counts().count_of(a, b)
    assert held_out_counts == pytest.approx((all_counts - training_counts)[a, b])

    assert cli("evaluate", out).out.startswith("On held-out data: ")
    assert cli("evaluate", out, "--json").json["held_out"]["pairs"] == np.count_nonzero(held_out_counts)

    next(out.glob("tables-*/held-out/pmi/*.parquet")).unlink()
    assert "held-out counts" in cli.refuses("evaluate", out)


def topic_baskets(seed, shuffle_names=False):
    """Baskets that are mostly of one topic. Shuffling the items' names makes the topics other ones."""
    rows = topic_rows(4000, seed, topics=3)
    baskets = [row + other_row[:2] for row, other_row in zip(rows, reversed(rows), strict=True)]
    if not shuffle_names:
        return baskets
    names = sorted({item for row in rows for item in row})
    new_names = dict(zip(names, np.random.default_rng(0).permutation(names), strict=True))
    return [[new_names[item] for item in basket] for basket in baskets]


@pytest.fixture(scope="module")
def basket_model(tmp_path_factory):
    """It read the column `cart` with the weights `n`, and passed over a column of text."""
    folder = tmp_path_factory.mktemp("baskets")
    lines = [json.dumps({"text": "a decoy", "cart": basket, "n": 2.0}) for basket in topic_baskets(0)]
    (folder / "a.jsonl").write_text("\n".join(lines))
    pmivec.train(folder / "a.jsonl", folder / "model", column="cart", weight_column="n", baskets=True, dim=8)
    return folder / "model"


def write_baskets(path, baskets):
    return write_parquet(path, text=["a decoy"] * len(baskets), cart=baskets, n=[2.0] * len(baskets))


def test_a_close_training_fit_alone_is_untested(cli, basket_model):
    result = cli("evaluate", basket_model, "--json").json
    assert result["training"]["pmi_correlation"] > 0.9
    assert result["verdict"]["grade"] == "untested"


def test_like_data_is_read_as_the_model_read_its_own_and_grades_it_good(cli, basket_model, tmp_path):
    like = write_baskets(tmp_path / "like.parquet", topic_baskets(1))
    result = cli("evaluate", basket_model, "--held-out", like, "--json").json
    assert result["verdict"] == {"grade": "good", "advice": []}


def test_unlike_data_grades_the_model_poor(cli, basket_model, tmp_path):
    unlike = write_baskets(tmp_path / "unlike.parquet", topic_baskets(2, shuffle_names=True))
    verdict = cli("evaluate", basket_model, "--held-out", unlike, "--json").json["verdict"]
    assert verdict["grade"] == "poor"
    assert "largest baskets" in " ".join(verdict["advice"])

    cli("report", basket_model, "--out", tmp_path / "page.html", "--held-out", unlike)
    assert "On held-out data: poor" in (tmp_path / "page.html").read_text()


def test_held_out_text_needs_none_of_the_model_s_columns(cli, basket_model, tmp_path):
    text = write_rows(tmp_path / "plain.txt", topic_rows(99, topics=3))
    assert cli("evaluate", basket_model, "--held-out", text, "--json").json["held_out"]["pairs"]


def test_holding_out_is_refused_where_nothing_would_be_evaluated(cli, topics, tmp_path):
    count = ("count", topics, "--out", tmp_path / "a")
    assert "Raise --hold-out" in cli.refuses(*count, "--hold-out", 1e-9)
    assert "Leave out --hold-out" in cli.refuses(*count, "--hold-out", 0.1, "--pairs")
    with pytest.raises(pmivec.InputError, match="holds no rows out"):
        Lake(tmp_path / "lake").ingest(topics, "day", hold_out=0.1)


def test_spelling_leaves_the_top_of_related_to_words_that_were_seen_together(wikipedia_model):
    model = pmivec.load(wikipedia_model)
    assert model.evaluate()["training"]["first_related_unseen"] < 0.25

    stored = stored_in(model)
    a, b = pmi_checks.look_alike_pairs(stored)
    lift = np.exp(pmi_checks.predicted_pmi(stored, a, b))
    assert 1 / 1.5 < pmi_checks.count_ratio(stored.training_counts(), a, b, lift) < 1.5


def test_past_a_limit_the_well_counted_pairs_are_sampled(wikipedia_model, monkeypatch):
    model = pmivec.load(wikipedia_model)
    whole = model.evaluate()["training"]
    assert whole["pmi_pairs"] > 1000

    limit = whole["pmi_pairs"] // 3
    monkeypatch.setattr(pair_counts, "SAMPLE_SIZE", limit)
    sample = stored_in(model).training_counts().sample(min_count=10)
    assert len(sample.pairs.a) == pytest.approx(limit, rel=0.1)

    sampled = model.evaluate()["training"]
    assert sampled["pmi_pairs"] == whole["pmi_pairs"]
    assert sampled["pmi_correlation"] == pytest.approx(whole["pmi_correlation"], abs=0.02)
