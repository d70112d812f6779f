"""`evaluate` tests a model of items on holdout cases."""

import datetime as dt

import numpy as np
import pytest
import reference
from ladders import EVENTS, FIT, HISTORIES, LOG, stored_item_weights, write_log

import pmivec_spark as pmivec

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
