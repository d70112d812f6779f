"""`recommend-table` on Spark, and the model's --where in the commands that read its log again."""

from collections import defaultdict

import pyarrow.parquet as pq
import pytest
from helpers import write_parquet
from ladders import EVENTS, FIT, HISTORIES, LOG, write_log

import pmivec_spark as pmivec


@pytest.fixture
def table_lists(spark, cli, clicks, tmp_path):
    """A function that runs the command, and returns the recommended items for each key, in the keys' order."""
    model = pmivec.load(clicks)

    def run(key_column, *arguments):
        cli("recommend-table", clicks, *arguments, "--top", 2, "--deny", "SKU-A00", "--out", tmp_path / "out")
        lists = defaultdict(list)
        for row in pq.read_table(tmp_path / "out").sort_by("rank").to_pylist():
            assert row["label"] == model.label(row["recommended"])
            assert row["because"] in model
            lists[row[key_column]].append(row["recommended"])
        return [lists[key] for key in sorted(lists)]

    return run


def python_lists(folder, histories):
    answers = pmivec.load(folder).recommend_batch(histories, 2, deny=["SKU-A00"])
    return [[item for item, _ in answer] for answer in answers]


@pytest.mark.end_to_end
def test_each_user_of_a_log_gets_python_s_recommendations(table_lists, clicks, log):
    assert table_lists("user", log) == python_lists(clicks, HISTORIES)


def test_with_a_gap_a_user_s_history_is_the_last_visit(table_lists, clicks, log):
    last_visits = [history[-1:] for history in HISTORIES]
    assert table_lists("user", log, "--gap", "30s") == python_lists(clicks, last_visits)


def test_each_row_with_a_history_gets_python_s_recommendations(table_lists, clicks, tmp_path):
    users = write_parquet(tmp_path / "users.parquet", id=range(len(HISTORIES)), seen=HISTORIES)
    assert table_lists("id", users, "--column", "seen") == python_lists(clicks, HISTORIES)


def test_with_no_input_each_item_gets_python_s_recommendations(table_lists, clicks):
    single_items = [[item] for item in sorted(pmivec.load(clicks).words)]
    assert table_lists("item") == python_lists(clicks, single_items)


def test_a_table_has_the_figures_of_explain(spark, cli, shop, log, tmp_path):
    model = pmivec.load(shop)
    cli(
        "recommend-table",
        shop,
        log,
        "--top",
        7,
        "--keep-seen",
        "--since",
        "2026-01-02",
        "--out",
        tmp_path / "out",
    )
    rows = pq.read_table(tmp_path / "out", filters=[("user", "=", "0007")]).sort_by("rank").to_pylist()

    reasons = model.explain(HISTORIES[7], 7, keep_seen=True)
    assert any(reason.lift for reason in reasons) and any(reason.because == reason.item for reason in reasons)
    for row, reason in zip(rows, reasons, strict=True):
        assert (row["recommended"], row["because"], row["count"]) == (
            reason.item,
            reason.because,
            reason.count,
        )
        assert (row["confidence"], row["lift"]) == (reason.confidence, reason.lift)
        assert row["score"] == pytest.approx(reason.score, rel=1e-4)
        assert row["new"] is False


def test_a_user_past_max_group_is_recommended_nothing_seen(spark, cli, clicks, log, tmp_path):
    config = tmp_path / "short.toml"
    config.write_text("max_group = 2")
    cli("recommend-table", clicks, log, "--config", config, "--out", tmp_path / "out")

    rows = pq.read_table(tmp_path / "out").to_pylist()
    assert len(rows) == 4000
    assert not any(row["recommended"] in HISTORIES[int(row["user"])] for row in rows)


def test_ids_that_the_model_spells_otherwise_are_refused(spark, cli, clicks, tmp_path):
    log = write_log(tmp_path / "log.csv", [event | {"sku": event["sku"].lower()} for event in EVENTS])
    users = write_parquet(tmp_path / "users.parquet", seen=[["sku-a00", "sku-a01"]])
    for inputs in ([log], [users, "--column", "seen"]):
        message = cli.refuses("recommend-table", clicks, *inputs, "--out", tmp_path / "out")
        assert "such as 'sku-" in message
        assert "are like 'SKU-" in message
        assert not (tmp_path / "out").exists()


def test_a_log_is_read_with_the_model_s_filter_unless_a_flag_overrides_it(spark, cli, log, tmp_path):
    model = tmp_path / "model"
    pmivec.train(log, model, **LOG, **FIT, where="price > 0 AND user <> 'opted-out'")

    said = cli("evaluate", model, "--log", log, "--json")
    assert said.json["recommendations"]["trials"] == 200
    assert "filter: price > 0 AND" in said.err
    cli("report", model, "--out", tmp_path / "report.html")
    assert "opted-out" not in (tmp_path / "report.html").read_text("utf-8")

    recommend_table = ("recommend-table", model, log, "--top", 1, "--out", tmp_path / "out")
    cli(*recommend_table)
    assert pq.read_table(tmp_path / "out").num_rows == 200

    said = cli(*recommend_table, "--where", "true")
    assert pq.read_table(tmp_path / "out").num_rows == 400
    assert "lacks 1,000 of the 2,000 items" in said.err
    assert "1,000 events whose item the model lacks" in said.err
