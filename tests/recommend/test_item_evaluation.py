"""`evaluate` tests a model of items on holdout cases."""

import datetime as dt
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import reference
import shoppers
from ladders import EVENTS, FIT, HISTORIES, LOG, stored_item_weights, write_log

import pmivec_spark as pmivec
from pmivec_spark.api.model import Model, stored_in

BY_USER_AND_TIME = {"group_by": "user", "order_by": "time", "preset": "items"}


def write_events(path, events):
    """Each event is a user, an item, and a day of March."""
    lines = [f"{user},{item},2026-03-{day:02}\n" for user, item, day in events]
    path.write_text("user,item,time\n" + "".join(lines))
    return path


def test_a_model_is_evaluated_on_the_last_steps_of_its_own_log(cli, clicks, log):
    result = cli("evaluate", clicks, "--log", log, "--json").json
    figures = result["recommendations"]
    assert result["verdict"]["grade"] == "good"
    assert figures["trials"] == 400
    assert figures["recommend"]["hr"] > 0.99
    assert figures["popularity"]["hr"] < 0.3
    assert figures["recommend"]["coverage"] == 1
    assert figures["popularity"]["coverage"] < 1


def test_events_after_a_date_are_held_out_for_evaluate_and_report(cli, log, tmp_path):
    folder = tmp_path / "early"
    model = pmivec.train(log, folder, **LOG, **FIT, hold_out_after=dt.date(2026, 1, 10))
    assert stored_item_weights(model) == reference.item_weights(HISTORIES[:240], 3, 100, False)

    later = write_log(tmp_path / "later.csv", [event for event in EVENTS if event["user"] >= "0240"])
    assert model.evaluate()["recommendations"] == model.evaluate(held_out=later)["recommendations"]
    assert "counts alone" in cli("evaluate", folder).out

    cli("report", folder, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "160 items were hidden" in page
    assert "48 items in" in page
    assert "<b>Rung" not in page


def test_noise_with_tied_times_is_graded_poor(tmp_path):
    random = np.random.default_rng(0)
    events = [
        (user, item, day)
        for user in range(600)
        for day in (1, 2)
        for item in random.choice(400, 5, replace=False)
    ]
    log = write_events(tmp_path / "log.csv", events)
    result = pmivec.train(log, tmp_path / "model", **BY_USER_AND_TIME, **FIT, hold_out_last=True).evaluate()

    assert result["verdict"]["grade"] == "poor"
    assert result["recommendations"]["hidden"] > 2900
    assert result["recommendations"]["recommend"]["hr"] == pytest.approx(10 / 400, abs=0.01)


def test_a_log_whose_groups_have_one_time_each_is_untested_and_says_why(cli, tmp_path):
    events = [(user, user % 7 + item, user % 9 + 1) for user in range(200) for item in range(4)]
    log = write_events(tmp_path / "log.csv", events)
    pmivec.train(log, tmp_path / "model", **BY_USER_AND_TIME, **FIT)

    result = cli("evaluate", tmp_path / "model", "--log", log, "--json").json
    assert result["verdict"]["grade"] == "untested"
    assert "train with --baskets" in result["verdict"]["advice"][0]
    assert "recommendations" not in result


def test_a_model_of_baskets_is_evaluated_after_a_date(cli, log, tmp_path):
    pmivec.train(log, tmp_path / "model", column="sku", group_by="user", baskets=True, **FIT)
    evaluate = ("evaluate", tmp_path / "model", "--log", log, "--hold-out-after", "2026-01-10")
    assert "Add --order-by" in cli.refuses(*evaluate)
    assert cli(*evaluate, "--order-by", "time", "--json").json["recommendations"]["trials"] == 160


def test_repeats_are_tested_apart_and_beside_the_customer_s_own_most_bought(cli, grocer, groceries):
    said = cli("evaluate", grocer, "--log", groceries, "--json")
    figures = said.json["recommendations"]
    visits = [shoppers.visits_of(user)[1] for user in range(800)]
    repeats = [set(own[-1]) & set(shoppers.items_of(own[:-1])) for own in visits]
    assert figures["all"]["hidden"] == sum(len(own[-1]) for own in visits)
    assert figures["repeats"]["hidden"] == sum(map(len, repeats))
    assert figures["hidden"] == figures["all"]["hidden"] - figures["repeats"]["hidden"]
    assert figures["all"]["best_baseline"].startswith("most_bought")
    assert "recent_popularity" in figures

    # Items that were had equally often may come in any order, which changes a few hits.
    most_bought = [dict(Counter(shoppers.items_of(own[:-1])).most_common(10)) for own in visits]
    hits = [len(set(own[-1]) & top.keys()) for own, top in zip(visits, most_bought, strict=True)]
    assert figures["all"]["most_bought"]["precision"] == pytest.approx(np.mean(hits) / 10, abs=0.003)


def test_a_model_that_loses_to_the_most_bought_is_not_good(groceries, tmp_path):
    model = pmivec.train(groceries, tmp_path / "model", **shoppers.FLAGS, **shoppers.FIT, hold_out_last=True)
    stored = stored_in(model)
    without_rule = Model(replace(stored, record=replace(stored.record, rule=None))).evaluate()
    new_items = without_rule["recommendations"]
    assert new_items["recommend"]["hr"] > 5 * new_items["popularity"]["hr"]
    assert without_rule["verdict"]["grade"] == "poor"
    assert "own most bought" in without_rule["verdict"]["advice"][0]


@pytest.mark.parametrize("baskets", [False, True])
def test_a_date_hides_each_customer_s_whole_next_period(cli, groceries, tmp_path, baskets):
    settings = shoppers.FLAGS | ({"group_by": "invoice", "baskets": True} if baskets else {})
    pmivec.train(groceries, tmp_path / "model", **settings, **shoppers.FIT)
    evaluate = (
        "evaluate",
        tmp_path / "model",
        "--log",
        groceries,
        *(("--customer", "user") if baskets else ()),
    )
    figures = cli(*evaluate, "--hold-out-after", "2026-02-28", "--json").json["recommendations"]["all"]

    march = {
        (event["user"], event["item"]) for event in shoppers.events_of(range(800)) if event["time"].month == 3
    }
    assert (figures["trials"], figures["hidden"]) == (800, len(march))
    assert figures["recommend"]["hr"] > 0.7
    if baskets:
        assert "--hold-out-after" in cli.refuses(*evaluate)


def test_the_report_opens_on_examples_and_states_the_rule(cli, grocer, tmp_path):
    cli("report", grocer, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index("Example recommendations") < page.index("On held-out data") < page.index("The rule")
    assert "An item that it has" in page
    assert "<td>window</td>" in page
    assert "<td>phrase_threshold</td>" not in page and "<td>spelling</td>" not in page


def test_an_old_basket_is_not_judged_by_what_sells_today(tmp_path):
    """Each month has items of its own, and every basket has three of one aisle."""
    random = np.random.default_rng(0)
    events = [
        {"user": basket, "item": f"{basket % 12}-{item}", "time": dt.datetime(2026, 1 + basket % 12, 15)}
        for basket in range(3000)
        for item in random.choice(10, 3, replace=False)
    ]
    log = shoppers.write(tmp_path / "log.parquet", events)
    model = pmivec.train(log, tmp_path / "model", **shoppers.FLAGS, baskets=True, hold_out_last=True, dim=12)
    figures = model.evaluate()["recommendations"]
    assert figures["recommend"]["hr"] > 0.99
    # Recent best-sellers find December's items, and for the other months they are the plain best-sellers.
    assert figures["recent_popularity"]["hr"] > figures["popularity"]["hr"] + 0.04
