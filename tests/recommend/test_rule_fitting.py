"""Training fits the rule to the log's own last steps, without letting the model see them first."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import shoppers
from helpers import write_rows
from ladders import stored_item_weights
from scipy.optimize import minimize
from shoppers import FIT, FLAGS, events_of, visits_of

import pmivec_spark as pmivec
from pmivec_spark import config
from pmivec_spark.api.model import stored_in
from pmivec_spark.lake import Lake
from pmivec_spark.recommend import likelihoods, validation, withholding
from pmivec_spark.recommend.validation import Validation


def rule_in(folder):
    return pmivec.load(folder).info()["rule"]


def sample_in(folder):
    [file] = folder.glob("tables-*/sample.parquet")
    return pq.read_table(file)


def test_probabilities_match_what_other_customers_do(grocer):
    model = pmivec.load(grocer)
    probabilities = []
    outcomes = []
    for user in range(1000, 1400):
        *earlier, last = visits_of(user)[1]
        for item, probability in model.recommend(shoppers.items_of(earlier), keep_seen=True):
            probabilities.append(probability)
            outcomes.append(item in last)

    probabilities = np.array(probabilities)
    for low, high in ((0, 0.1), (0.1, 0.4), (0.4, 1)):
        is_in_band = (probabilities >= low) & (probabilities < high)
        assert is_in_band.sum() > 100
        assert np.array(outcomes)[is_in_band].mean() == pytest.approx(
            probabilities[is_in_band].mean(), abs=0.08
        )


def test_the_summary_has_the_share_of_repeats(cli, groceries, tmp_path):
    events = events_of(range(800))
    share = 1 - len({(event["user"], event["item"]) for event in events}) / len(events)
    flags = ("--column", "item", "--group-by", "user", "--order-by", "time", "--dim", 4)
    said = cli("train", groceries, *flags, "--out", tmp_path / "model")
    assert f"repeats: {share:.1%} of the events" in said.err
    assert "rule:    fitted to" in said.err


def test_the_rule_learns_which_item_of_a_history_matters(tmp_path):
    """Each row is a noise item and a signal item, in either order, and then the signal's successor."""
    random = np.random.default_rng(0)
    for signal_is_last in (True, False):
        rows = []
        for signal, noise in random.integers(60, size=(6000, 2)):
            history = [noise, signal] if signal_is_last else [signal, noise]
            rows.append([f"i{item}" for item in (*history, (signal + 1) % 60)])
        file = write_rows(tmp_path / f"{signal_is_last}.txt", rows)
        model = pmivec.train(file, tmp_path / str(signal_is_last), preset="items", dim=8)
        [(item, probability)] = model.recommend(["i10", "i30"], 1)
        assert item == ("i31" if signal_is_last else "i11")
        assert probability > 0.7


def test_noise_earns_no_confidence(tmp_path):
    """A model that had seen the steps would seem to predict them, since each of their pairs is rare."""
    rows = np.random.default_rng(0).integers(1500, size=(5000, 6))
    file = write_rows(tmp_path / "noise.txt", [[f"i{item}" for item in row] for row in rows])
    model = pmivec.train(file, tmp_path / "model", preset="items", dim=32)
    assert model.info()["figures"]["rule_groups"] == 600

    histories = [
        [f"i{item}" for item in row] for row in np.random.default_rng(1).integers(1500, size=(200, 5))
    ]
    best = [answers[0].score for answers in model.recommend_batch(histories, 1)]
    assert np.mean(best) < 3 / 1500


@pytest.mark.parametrize("baskets", [False, True])
def test_the_withheld_pairs_are_just_what_the_last_steps_added(tmp_path, monkeypatch, baskets):
    monkeypatch.setattr(validation, "MOST_WITHHELD_SHARE", 1)
    monkeypatch.setattr(validation, "_LEAST_KEPT_SHARE", 0)
    random = np.random.default_rng(0)
    events = [event | {"weight": float(random.integers(1, 5))} for event in events_of(range(200))]
    settings = FLAGS | FIT | {"weight_column": "weight", "damp": 0, "baskets": baskets}
    whole = pmivec.train(shoppers.write(tmp_path / "log.parquet", events), tmp_path / "whole", **settings)
    stored = stored_in(whole)
    sample = sample_in(tmp_path / "whole")
    counted_with = config.Settings.of(**whole.settings)
    chosen = Validation.of(sample, stored.vocabulary, counted_with, stored.record.counts.weight_unit)
    assert chosen.is_withheld.all()

    if baskets:
        hidden = {(frozenset(items), items[-1]) for items in sample["items"].to_pylist()}
        basket_of = {user: frozenset(shoppers.items_of(visits_of(user)[1])) for user in range(200)}
        earlier = [event for event in events if (basket_of[event["user"]], event["item"]) not in hidden]
    else:
        earlier = [event for event in events if not event["invoice"].endswith("-9")]
    without = pmivec.train(shoppers.write(tmp_path / "less.parquet", earlier), tmp_path / "less", **settings)

    left = {pair: weight for pair, (weight, _) in stored_item_weights(whole).items()}
    pairs = chosen.withheld_pairs
    for a, b, weight in zip(pairs.a, pairs.b, pairs.weight, strict=True):
        left[whole.words[a], whole.words[b]] -= weight
        left[whole.words[b], whole.words[a]] -= weight
    expected = {pair: weight for pair, (weight, _) in stored_item_weights(without).items()}
    assert {pair: weight for pair, weight in left.items() if weight} == expected

    def strengths(model, item):
        row = model.find(item)
        entries = model.partners.entries[model.partners.offsets[row] : model.partners.offsets[row + 1]]
        return {model.words[partner]: strength for partner, strength, _ in entries}

    trial = withholding.model_without(stored, chosen)
    assert strengths(trial, "a3-07") == pytest.approx(strengths(stored_in(without), "a3-07"), rel=0.01)


def test_no_item_loses_its_vector_to_the_rule(tmp_path):
    rows = [[f"i{row % 20}", f"i{row % 7}", f"once{row}" if row % 3 else "i1"] for row in range(6000)]
    model = pmivec.train(write_rows(tmp_path / "a.txt", rows), tmp_path / "model", preset="items", dim=8)
    assert model.info()["figures"]["zero_vectors"] == 0


def test_the_sample_names_no_item_that_the_vocabulary_left_out(tmp_path):
    file = write_rows(tmp_path / "a.txt", [["a", f"secret{row}", "b"] for row in range(20)])
    pmivec.train(file, tmp_path / "model", preset="items", dim=2, min_count=2)
    assert sample_in(tmp_path / "model")["items"].to_pylist() == [["a", "", "b"]] * 20


def test_the_rule_is_the_same_however_the_log_is_divided_or_counted(grocer, tmp_path):
    events = events_of(range(800))[::-1]
    files = [shoppers.write(tmp_path / f"{part}.parquet", events[part::3]) for part in range(3)]
    pmivec.count(files, tmp_path / "counts", **FLAGS, partitions=3)
    pmivec.fit(tmp_path / "counts", tmp_path / "model", **FIT, partitions=3)

    assert sample_in(tmp_path / "counts").equals(sample_in(grocer))
    for part in ("weights", "repeat_weights"):
        assert rule_in(tmp_path / "model")[part] == pytest.approx(rule_in(grocer)[part], abs=0.02)


def test_a_tiny_log_keeps_the_default_order_with_a_level_of_its_own(clicks):
    model = pmivec.load(clicks)
    assert rule_in(clicks)["groups"] == 0
    # Three users in four take one rung at a time.
    [(item, probability)] = model.recommend(["SKU-A01", "SKU-A02", "SKU-A03", "SKU-A04"], 1)
    assert item == "SKU-A05"
    assert 0.5 < probability < 0.9


def test_a_lake_refits_its_rule_to_new_batches_and_forgets_an_erased_one(tmp_path):
    path = tmp_path / "lake"
    lake = Lake(path)
    for name, users in (("north", range(600)), ("south", range(600, 700))):
        lake.ingest(shoppers.write(tmp_path / f"{name}.parquet", events_of(users)), name, **FLAGS)
        lake.refresh(**FIT, force=True)
    first, second = (pmivec.load(path, version).info()["rule"] for version in (1, 2))
    assert first["groups"] > 100 >= second["groups"] > 50
    assert first["weights"] != second["weights"]

    # A refresh that has no new groups keeps the rule.
    lake.refresh(ridge=0.004)
    assert rule_in(path) == second

    lake.erase("south")
    assert len(list((path / "activity").iterdir())) == 1
    assert [len(pq.read_table(file)) for file in path.rglob("sample.parquet")] == [600, 600]


def test_the_softmax_reaches_the_optimum_that_scipy_finds():
    random = np.random.default_rng(0)
    features = random.normal(size=(200, 5, 3)).astype(np.float32)
    is_right = np.eye(5, dtype=bool)[(features @ [1, -2, 0] + random.gumbel(size=(200, 5))).argmax(axis=1)]

    def loss(weights):
        scores = features @ weights
        return np.log(np.exp(scores).sum(axis=1)).sum() - scores[is_right].sum() + 3 * weights @ weights / 2

    offsets = np.arange(0, 1001, 5)
    fitted = likelihoods.fit_softmax(features.reshape(-1, 3), offsets, is_right.ravel(), np.full(3, 3.0))
    assert fitted == pytest.approx(minimize(loss, np.zeros(3)).x, abs=0.03)
