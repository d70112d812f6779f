"""From an event log to recommendations, on Spark."""

import datetime as dt
import gzip
import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reference
from helpers import SHARED, smallest_cosine, write_rows

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in
from pmivec_spark.lake import Lake
from pmivec_spark.recommend import partners, ranking

START = dt.datetime(2026, 1, 1)
FIT = {"dim": 8, "passes": 6}
LOG = {
    "column": "sku",
    "group_by": "user",
    "order_by": "time",
    "label": "name",
    "preset": "items",
    "window": 3,
}
FLAGS = [word for name, value in LOG.items() for word in (f"--{name.replace('_', '-')}", value)]


def walks():
    """Each user climbs one of four ladders of 12 items, a rung or two at a time."""
    random = np.random.default_rng(0)
    rungs = (random.integers(12, size=(400, 1)) + random.choice([1, 1, 1, 2], (400, 5)).cumsum(axis=1)) % 12
    return [[f"SKU-{'ABCD'[user % 4]}{rung:02}" for rung in row] for user, row in enumerate(rungs)]


ROWS = walks()
EVENTS = [
    {"user": f"{user:04}", "sku": sku, "time": START + dt.timedelta(hours=user, minutes=step), "name": f"<b>Rung</b> {sku[-3:]}", "price": user % 2 / 2}
    for user, row in enumerate(ROWS) for step, sku in enumerate(row)
]  # fmt: skip
EVENTS = [EVENTS[place] for place in np.random.default_rng(0).permutation(len(EVENTS))]


def write_log(path, events=EVENTS):
    lines = [f"{e['user']};{e['sku']};{e['time']:%d/%m/%Y %H:%M};{e['name']};{e['price']:g}" for e in events]
    path.write_text(
        "\r\n".join(["\ufeffOrders", "User;SKU;Time;Name;Price", *lines, ";SKU-A00;;;"]), encoding="utf-8"
    )
    return path


def stored_details(model):
    table, found = stored_in(model).pmi_table().to_table().to_pydict(), {}
    baskets = "undamped" in table
    for a, b, weight, detail in zip(
        *(table[n] for n in ("a", "b", "weight", "undamped" if baskets else "forward")), strict=True
    ):
        found[model.words[a], model.words[b]] = weight, detail
        found[model.words[b], model.words[a]] = weight, detail if baskets else weight - detail
    return found


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("items")
    pmivec.train(write_log(home / "log.csv"), home / "clicks", **LOG, **FIT)
    pmivec.train(home / "log.csv", home / "shop", **LOG, **FIT, baskets=True)
    return home


@pytest.mark.parametrize("route", ["cluster"], indirect=True)
def test_any_form_of_a_log_gives_one_model(home, route, tmp_path):
    first = pmivec.load(home / "clicks")
    assert stored_details(first) == reference.item_weights(ROWS, 3, 100, False)
    assert first.info()["figures"]["groupless_rows"] == 1 and first.label("SKU-B03") == "<b>Rung</b> B03"
    (folder := tmp_path / "log").mkdir()
    table = pa.Table.from_pylist(EVENTS[:900])
    pq.write_table(
        table.set_column(2, "time", table["time"].cast("timestamp[ns]")), folder / "a.parquet", version="2.6"
    )
    pq.write_table(pa.Table.from_pylist(EVENTS[900:1200]), folder / "b.parquet")
    (folder / "c.jsonl").write_text("".join(json.dumps(event, default=str) + "\n" for event in EVENTS[1200:]))
    model = pmivec.train(folder, tmp_path / "model", **LOG, **FIT, partitions=3)
    assert stored_details(model) == stored_details(first) and smallest_cosine(model, first) > 0.999
    assert np.array_equal(stored_in(model).partners.entries, stored_in(first).partners.entries)


def test_where_gives_a_csv_file_s_columns_their_types(spark, cli, home, tmp_path):
    flags = (home / "log.csv", *FLAGS, "--out", tmp_path / "counts", "--where")
    said = cli("count", *flags, "price > 0 AND user <> '0001' AND sku NOT LIKE 'SKU-D%'")
    assert "99 groups, 495 events, 12 items" in said.err
    assert "as text" in cli.refuses("count", *flags, "'2026-01-05' <= time")
    assert "Price" in cli.refuses("count", *flags, "cost > 0")
    assert "--date-order" in cli.refuses("count", *flags, "user < '0200'")
    assert cli("plan", home / "log.csv", *FLAGS, "--json").json["words"] == 48
    assert cli("plan", home / "log.csv", *FLAGS, "--json", "--where", "price > 0").json["words"] == 24


@pytest.mark.parametrize("candidates", [30_000, 5])
@pytest.mark.parametrize("name", ["clicks", "shop"])
def test_recommendations_follow_the_stated_rule(home, name, candidates, monkeypatch):
    monkeypatch.setattr(ranking, "CANDIDATES", candidates)
    model = pmivec.load(home / name)
    stored, found = stored_in(model), stored_details(model)
    unit, rule = stored.record.counts.weight_unit, ranking.rule_of(stored)
    own, other, backward = partners.POWERS["undamped" if name == "shop" else "forward"]
    r = dict(zip(model.words, stored.marginals / unit + partners.SHRINK, strict=True))

    def score(history, j):
        weights = np.arange(len(history), 0, -1.0) ** -rule.fading
        total = rule.popularity * np.log1p(stored.popularity[model.words.index(j)])
        for h, w in zip(history, weights / weights.sum(), strict=True):
            weight, forward = found.get((h, j), (0, 0))
            count = (weight if name == "shop" else forward + backward * (weight - forward)) / unit
            total += w * (count / r[h] ** own / r[j] ** other + rule.vectors * model.pmi(h, j))
        return total

    histories = [row[:n] for n in (1, 3) for row in ROWS[:80]]
    for history, answer in zip(histories, model.recommend_batch(histories, top=3), strict=True):
        best = sorted((score(history, j) for j in model.words if j not in history), reverse=True)[:3]
        assert [each.score for each in answer] == pytest.approx(best, rel=1e-3)
        assert [score(history, item) for item, _ in answer] == pytest.approx(best, rel=1e-3)


def test_what_a_user_may_ask(cli, home, tmp_path):
    model = pmivec.load(home / "clicks")

    def items(history, top=2, **more):
        return [item for item, _ in model.recommend(history, top, **more)]

    assert items(["SKU-A03", "no such", "SKU-A04"]) == ["SKU-A05", "SKU-A06"]
    assert items([], 3) == items([None], 3) == model.words[:3] and model.recommend_batch([]) == []
    assert items(["SKU-A04"], deny=["SKU-A05"])[0] == "SKU-A06" and items(["SKU-A04"], allow=[]) == []
    assert items(["SKU-A04"], allow={"SKU-C00", "SKU-A04", "SKU-A06"}) == ["SKU-A06", "SKU-C00"]
    assert "SKU-A04" in items(["SKU-A04"], 99, keep_seen=True) and len(items(["SKU-A04"], 99)) == 47
    assert items(["SKU-A04"], min_count=model.counts[0] + 1) == []
    with pytest.raises(pmivec.InputError, match="list"):
        model.recommend("SKU-A04")

    (stock := tmp_path / "stock.txt").write_text("\ufeffSKU-A05\r\n\r\nSKU-B00\r\n", encoding="utf-8")
    said = cli("recommend", home / "shop", "SKU-A04", "gone", "--allow", f"@{stock}", "--json")
    seen, both = (
        Counter(x for row in ROWS for x in set(row)),
        sum({"SKU-A04", "SKU-A05"} <= set(row) for row in ROWS),
    )
    first, second = said.json
    assert (first["item"], first["label"], first["because"], first["count"]) == (
        "SKU-A05",
        "<b>Rung</b> A05",
        "SKU-A04",
        both,
    )
    assert first["confidence"] == pytest.approx(both / seen["SKU-A04"]) and second["count"] is None
    assert (
        first["lift"] == pytest.approx(both * len(ROWS) / seen["SKU-A04"] / seen["SKU-A05"])
        and "'gone'" in said.err
    )
    assert cli("search", home / "shop", "rung", "c07").out == "SKU-C07\t<b>Rung</b> C07\n"
    assert "Rung" in cli("neighbors", home / "shop", "SKU-C07").out


def test_tables_of_recommendations_are_python_s(spark, cli, home, tmp_path):
    model = pmivec.load(home / "clicks")

    def table(key, *arguments):
        cli(
            "recommend-table",
            home / "clicks",
            *arguments,
            "--top",
            2,
            "--deny",
            "SKU-A00",
            "--out",
            tmp_path / "out",
        )
        found = {}
        for row in pq.read_table(tmp_path / "out").sort_by("rank").to_pylist():
            assert row["label"] == model.label(row["recommended"]) and row["because"] in model
            found.setdefault(row[key], []).append(row["recommended"])
        return [found[name] for name in sorted(found)]

    def expected(histories):
        return [[item for item, _ in own] for own in model.recommend_batch(histories, 2, deny=["SKU-A00"])]

    pq.write_table(pa.table({"id": range(len(ROWS)), "seen": ROWS}), tmp_path / "users.parquet")
    assert (
        table("user", home / "log.csv")
        == table("id", tmp_path / "users.parquet", "--column", "seen")
        == expected(ROWS)
    )
    assert table("user", home / "log.csv", "--gap", "30s") == expected([row[-1:] for row in ROWS])
    assert table("item") == expected([[item] for item in sorted(model.words)])


def test_a_log_judges_its_own_model(cli, home, tmp_path):
    last = cli("evaluate", home / "clicks", "--log", home / "log.csv", "--json").json
    found = last["recommendations"]
    assert found["trials"] == 400 and found["recommend"]["hr"] > 0.99 > 0.3 > found["popularity"]["hr"]
    assert (
        last["verdict"]["grade"] == "good"
        and found["recommend"]["coverage"] == 1 > found["popularity"]["coverage"]
    )

    model = pmivec.train(
        home / "log.csv", tmp_path / "early", **LOG, **FIT, hold_out_after=dt.date(2026, 1, 10)
    )
    assert stored_details(model) == reference.item_weights(ROWS[:240], 3, 100, False)
    later = write_log(tmp_path / "later.csv", [event for event in EVENTS if event["user"] >= "0240"])
    assert model.evaluate()["recommendations"] == model.evaluate(held_out=later)["recommendations"]
    assert "counts alone" in cli("evaluate", tmp_path / "early").out
    cli("report", tmp_path / "early", "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "160 items were hidden" in page and "48 items in" in page and "<b>Rung" not in page


def test_noise_with_tied_times_is_graded_poor(tmp_path):
    random = np.random.default_rng(0)
    events = [
        f"{user},{item},2026-03-0{day}\n"
        for user in range(600)
        for day in (1, 2)
        for item in random.choice(400, 5, replace=False)
    ]
    (log := tmp_path / "log.csv").write_text("user,item,time\n" + "".join(events))
    found = pmivec.train(
        log, tmp_path / "model", group_by="user", order_by="time", preset="items", hold_out_last=True, **FIT
    ).evaluate()
    assert found["verdict"]["grade"] == "poor" and found["recommendations"]["hidden"] > 2900
    assert found["recommendations"]["recommend"]["hr"] == pytest.approx(10 / 400, abs=0.01)


def test_a_log_whose_groups_have_one_time_each_is_untested_and_says_why(cli, tmp_path):
    events = [
        f"{user},{user % 7 + item},2026-03-0{user % 9 + 1}\n" for user in range(200) for item in range(4)
    ]
    (log := tmp_path / "log.csv").write_text("user,item,time\n" + "".join(events))
    pmivec.train(log, tmp_path / "model", group_by="user", order_by="time", preset="items", **FIT)
    found = cli("evaluate", tmp_path / "model", "--log", log, "--json").json
    assert found["verdict"]["grade"] == "untested" and "recommendations" not in found
    assert "train with --baskets" in found["verdict"]["advice"][0]


def test_the_items_of_a_history_s_step_weigh_the_same(home):
    stored = stored_in(pmivec.load(home / "clicks"))
    histories = (
        stored.rows_for(["SKU-C00", "SKU-A04", "SKU-B07", "SKU-C00", "SKU-B07", "SKU-A04"]),
        np.array([0, 3, 6]),
    )
    for tied in (True, False):
        known = ranking.Histories.known(*histories, np.array([False, False, tied] * 2))
        one, other = ranking.Recommender(stored).rank(known, 5).score.reshape(2, 5)
        assert np.allclose(one, other) == tied


def test_a_log_is_read_with_the_model_s_filter_unless_a_flag_overrides_it(spark, cli, home, tmp_path):
    log, model = home / "log.csv", tmp_path / "model"
    pmivec.train(log, model, **LOG, **FIT, where="price > 0 AND user <> 'opted-out'")
    said = cli("evaluate", model, "--log", log, "--json")
    assert said.json["recommendations"]["trials"] == 200 and "filter: price > 0 AND" in said.err
    cli("report", model, "--out", tmp_path / "report.html")
    assert "opted-out" not in (tmp_path / "report.html").read_text("utf-8")

    for flags, users in (((), 200), (("--where", "true"), 400)):
        said = cli("recommend-table", model, log, "--top", 1, "--out", tmp_path / "out", *flags)
        assert pq.read_table(tmp_path / "out").num_rows == users
    assert (
        "lacks 1,000 of the 2,000 items" in said.err and "1,000 events whose item the model lacks" in said.err
    )


def test_a_model_of_baskets_is_judged_after_a_date(cli, home, tmp_path):
    pmivec.train(home / "log.csv", tmp_path / "model", column="sku", group_by="user", baskets=True, **FIT)
    evaluate = ("evaluate", tmp_path / "model", "--log", home / "log.csv", "--hold-out-after", "2026-01-10")
    assert "Add --order-by" in cli.refuses(*evaluate)
    assert cli(*evaluate, "--order-by", "time", "--json").json["recommendations"]["trials"] == 160


def test_mismatched_ids_and_guesses_are_refused(spark, cli, home, tmp_path):
    log = write_log(tmp_path / "log.csv", [event | {"sku": event["sku"].lower()} for event in EVENTS])
    pq.write_table(pa.table({"seen": [["sku-a00", "sku-a01"]]}), users := tmp_path / "users.parquet")
    for inputs in ([log], [users, "--column", "seen"]):
        line = cli.refuses("recommend-table", home / "clicks", *inputs, "--out", tmp_path / "out")
        assert "such as 'sku-" in line and "are like 'SKU-" in line and not (tmp_path / "out").exists()

    assert "--guess" not in cli.refuses("neighbors", home / "clicks", "zzz")
    assert "look alike" in cli.refuses("neighbors", home / "clicks", "SKU-A99", "--guess")
    assert "look alike" in cli.refuses(
        "embed-table", home / "clicks", users, "--out", tmp_path / "out", "--guess"
    )
    with pytest.raises(pmivec.InputError, match="look alike"):
        pmivec.load(home / "clicks", guess=True)


def test_a_user_past_max_group_is_recommended_nothing_seen(spark, cli, home, tmp_path):
    (config := tmp_path / "short.toml").write_text("max_group = 2")
    cli("recommend-table", home / "clicks", home / "log.csv", "--config", config, "--out", tmp_path / "out")
    rows = pq.read_table(tmp_path / "out").to_pylist()
    assert len(rows) == 4000 and not any(row["recommended"] in ROWS[int(row["user"])] for row in rows)


def test_weighted_baskets_keep_their_lift(spark, tmp_path):
    table = pa.table({"items": [["a", "b"], ["a", "c"], ["c", "d"]], "w": [1.5, 1.25, 2.5]})
    pq.write_table(table, file := tmp_path / "baskets.parquet")
    model = pmivec.train(file, tmp_path / "model", preset="items", baskets=True, weight_column="w", **FIT)
    assert model.explain(["a"], 1)[0][3:] == pytest.approx((1.5, 1.5 / 2.75, 5.25 / 2.75))


@pytest.mark.parametrize("baskets", [False, True])
def test_a_lake_of_events_has_the_counts_of_train(home, baskets, tmp_path):
    lake, chosen = Lake(tmp_path / "lake"), LOG | {"baskets": baskets, "date_order": "dmy"}
    for half in "01":
        lake.ingest(
            write_log(tmp_path / f"{half}.csv", [e for e in EVENTS if str(int(e["user"]) % 2) == half]),
            half,
            **chosen,
        )
    lake.refresh(**FIT)
    model, whole = pmivec.load(tmp_path / "lake"), pmivec.load(home / ("shop" if baskets else "clicks"))
    assert stored_details(model) == stored_details(whole) and smallest_cosine(model, whole) > 0.999
    assert model.explain(["SKU-A04"], 1)[0][2:] == whole.explain(["SKU-A04"], 1)[0][2:]
    assert model.label("SKU-A04") == whole.label("SKU-A04")


def test_counts_fit_and_new_items_fold_in(home, tmp_path):
    fitted = pmivec.fit(home / "clicks", tmp_path / "fitted", **FIT)
    assert fitted.recommend(["SKU-A04"]) == pmivec.load(home / "clicks").recommend(["SKU-A04"])
    more = write_rows(tmp_path / "more.txt", [["SKU-A04", "NEW", "SKU-A05"]] * 9)
    model = pmivec.fold_in(tmp_path / "fitted", more, tmp_path / "new")
    assert (
        model.recommend(["NEW"], 1)[0].word.startswith("SKU-A")
        and model.recommend(["SKU-A04"], 1)[0].word == "SKU-A05"
    )


def test_pairs_outside_the_core_count(tmp_path):
    rows = ROWS + [["x", "y"], ["p", "q"]] * 3
    model = pmivec.train(
        write_rows(tmp_path / "a.txt", rows), tmp_path / "model", preset="items", dim=16, core_words=7
    )
    assert model.vectors.any(axis=1).all() and model.neighbors("x", 1)[0].word == "y"
    assert all(model.neighbors(word, 1)[0].word[:5] == word[:5] for word in model.words[:48])


@pytest.mark.skipif(not (SHARED / "items").exists(), reason="the item sets are not beside the checkout")
def test_real_listening_histories(tmp_path):
    data, scorer = SHARED / "items/lastfm.txt.gz", [sys.executable, SHARED / "score_items.py"]
    with gzip.open(data, "rt") as file:
        write_rows(tmp_path / "train.txt", [line.split()[:-2] for line in file])
    pmivec.train(tmp_path / "train.txt", tmp_path / "model", preset="items")
    assert json.loads(subprocess.check_output([*scorer, "validate", data, tmp_path / "model"]))["hr"] > 0.09
