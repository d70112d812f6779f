"""What the events' times and weights do to a model of items."""

import datetime as dt

import numpy as np
import pytest
import shoppers
from ladders import stored_item_weights
from shoppers import FIRST_DAY, FIT, FLAGS, events_of

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in
from pmivec_spark.lake import Lake

# This item is last sold on the 20th of January.
STALE = "a0-00"
EVENTS = [
    event
    for event in events_of(range(400))
    if event["item"] != STALE or event["time"].date() <= dt.date(2026, 1, 20)
]
SPELLINGS = {
    "timestamp": lambda time: time,
    "text": lambda time: f"{time:%d %b %Y}",
    "seconds": lambda time: int(time.replace(tzinfo=dt.timezone.utc).timestamp()),
    "milliseconds": lambda time: 1000 * int(time.replace(tzinfo=dt.timezone.utc).timestamp()),
    "digits": lambda time: int(f"{time:%Y%m%d}"),
}


def trained(tmp_path, events, **settings):
    log = shoppers.write(tmp_path / "log.parquet", events)
    return pmivec.train(log, tmp_path / "model", **FLAGS | FIT | settings)


def column_of(model, name):
    return dict(zip(model.words, stored_in(model).vocabulary[name].to_pylist(), strict=True))


def allowed_since(model, date):
    return {item for item, _ in model.recommend([], len(model), since=date)}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_since_takes_a_time_in_any_spelling(tmp_path, spelling):
    model = trained(tmp_path, [event | {"time": SPELLINGS[spelling](event["time"])} for event in EVENTS])
    last_day = max(event["time"] for event in EVENTS if event["item"] == STALE).date()
    assert STALE in allowed_since(model, last_day)
    assert set(model.words) - allowed_since(model, last_day + dt.timedelta(days=1)) == {STALE}


def test_positions_are_no_times(cli, tmp_path):
    trained(tmp_path, [event | {"time": (event["time"] - FIRST_DAY).days} for event in EVENTS])
    assert "--order-by" in cli.refuses("recommend", tmp_path / "model", "--since", "2026-01-01")
    assert "--since" in cli.refuses("recommend", tmp_path / "model", "--since", "soon")


def test_a_recent_count_halves_in_two_weeks_whatever_one_event_of_2099_says(tmp_path):
    slip = EVENTS[0] | {"item": "slip", "time": dt.datetime(2099, 1, 1)}
    recent = column_of(trained(tmp_path, [*EVENTS, slip]), "recent_count")
    now = max(event["time"] for event in EVENTS)
    for item in (STALE, "a5-05"):
        expected = sum(0.5 ** ((now - event["time"]).days / 14) for event in EVENTS if event["item"] == item)
        assert recent[item] == pytest.approx(expected, rel=1e-4)
    assert recent["slip"] == 1


@pytest.mark.parametrize("baskets", [False, True])
def test_an_item_that_stopped_selling_sinks(tmp_path, baskets):
    group_by = "invoice" if baskets else "user"
    sold_to_the_end = [event for event in events_of(range(400)) if event["item"] != STALE]
    # In January the stale item was on every invoice of its aisle, and so outsold all the others.
    january = [event for event in sold_to_the_end if event["user"] % 10 == 0 and event["time"].month == 1]
    model = trained(
        tmp_path,
        sold_to_the_end + [event | {"item": STALE} for event in january],
        baskets=baskets,
        group_by=group_by,
    )
    assert model.words[0] == STALE
    assert STALE not in dict(model.recommend([], 10))


def test_a_rare_item_that_stopped_selling_leaves_its_partner_s_page(tmp_path):
    def pair_of(invoice, partner, time):
        return [{"invoice": invoice, "item": item, "time": time, "user": 0} for item in ("kettle", partner)]

    events = events_of(range(400))
    for number in range(4):
        events += pair_of(f"old{number}", "old lid", FIRST_DAY)
    for number in range(3):
        events += pair_of(f"new{number}", "new lid", FIRST_DAY + dt.timedelta(days=60))
    page = dict(trained(tmp_path, events, baskets=True, group_by="invoice").recommend(["kettle"]))
    assert page["new lid"] > page["old lid"]


def test_a_lake_has_the_activity_of_train_and_forgets_that_of_an_expired_batch(tmp_path):
    settings = FLAGS | {"group_by": "invoice", "baskets": True}
    lake = Lake(tmp_path / "lake")
    for month in (1, 2, 3):
        events = [event for event in EVENTS if event["time"].month == month]
        lake.ingest(shoppers.write(tmp_path / f"{month}.parquet", events), f"2026-0{month}", **settings)
    lake.refresh(**FIT, force=True)
    model = pmivec.load(tmp_path / "lake")
    expected = trained(tmp_path, EVENTS, **settings)
    assert column_of(model, "last_seen") == column_of(expected, "last_seen")
    assert column_of(model, "recent_count") == pytest.approx(column_of(expected, "recent_count"), rel=1e-5)

    lake.expire("2026-03")
    lake.refresh(force=True)
    assert not allowed_since(pmivec.load(tmp_path / "lake"), "2026-03-01")
    lake.vacuum(hours=0)
    assert len(list((tmp_path / "lake/activity").iterdir())) == 2


def test_a_basket_s_event_without_a_time_still_counts(tmp_path):
    events = [
        {"user": user, "item": item, "time": None if item == "b" else FIRST_DAY}
        for user in range(9)
        for item in "abc"
    ]
    model = trained(tmp_path, events, baskets=True)
    assert model.pair("a", "b").count == 9
    assert allowed_since(model, FIRST_DAY) == {"a", "c"}


def weighed(*rows):
    return [dict(zip(("user", "item", "time", "w"), row, strict=True)) for row in rows]


def test_a_pair_weighs_the_geometric_mean_of_its_events(tmp_path):
    events = weighed(
        (1, "a", 1, 1.0), (1, "b", 2, 4.0), (1, "c", 3, 9.0), (1, "d", 4, 0.0), (1, "e", 5, None)
    )
    model = trained(tmp_path, events, weight_column="w", window=2)
    counts = {a + b: model.pair(a, b).count for a, b in ("ab", "bc", "ac")}
    assert counts == {"ab": 2, "bc": 6, "ac": 3 / 2}
    assert model.info()["figures"]["weightless_rows"] == 2
    assert model.counts.tolist() == [1, 1, 1]


@pytest.mark.parametrize("max_group", [2, 100])
def test_weights_leave_the_number_of_baskets_alone_and_a_repeat_has_its_largest(tmp_path, max_group):
    events = weighed((1, "a", 1, 4.0), (1, "b", 1, 1.0), (1, "b", 1, 9.0), (1, "b", 2, 2.0), (2, "a", 1, 1.0))
    model = trained(tmp_path, events, weight_column="w", baskets=True, max_group=max_group)
    assert stored_item_weights(model)["a", "b"] == (6000, 1000)
    [reason] = model.explain(["a"])
    assert (reason.count, reason.confidence, reason.lift) == (1, 0.5, 1)


def test_weights_follow_their_items_within_a_step_and_into_a_lake(tmp_path):
    random = np.random.default_rng(0)
    events = [event | {"w": 1.0 + int(event["item"][-2:])} for event in events_of(range(50))]
    plain = stored_item_weights(trained(tmp_path, events))
    shuffled = [events[place] for place in random.permutation(len(events))]
    weighted = stored_item_weights(trained(tmp_path, shuffled, weight_column="w"))
    for (a, b), (weight, _) in plain.items():
        factor = ((1 + int(a[-2:])) * (1 + int(b[-2:]))) ** 0.5
        assert weighted[a, b][0] == pytest.approx(factor * weight, rel=0.01)

    lake = Lake(tmp_path / "lake")
    lake.ingest(tmp_path / "log.parquet", "all", **FLAGS, weight_column="w")
    lake.refresh(**FIT)
    assert stored_item_weights(pmivec.load(tmp_path / "lake")) == weighted


def test_a_purchase_outranks_a_view_and_a_negative_weight_is_refused(tmp_path):
    rows = [(user, "tent", 1, 1.0) for user in range(30)]
    rows += [(user, "viewed", 2, 1.0) if user % 3 else (user, "bought", 2, 20.0) for user in range(30)]
    assert trained(tmp_path, weighed(*rows)).recommend(["tent"], 1)[0].word == "viewed"
    assert trained(tmp_path, weighed(*rows), weight_column="w").recommend(["tent"], 1)[0].word == "bought"
    with pytest.raises(pmivec.InputError, match="-1"):
        trained(tmp_path, weighed(*rows, (0, "returned", 3, -1.0)), weight_column="w")
