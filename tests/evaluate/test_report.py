"""The report works in a browser with no network, and shows a model's words as text and never as markup."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from helpers import made_model, program, store, topic_rows, write_rows
from playwright.sync_api import sync_playwright

import pmivec_spark as pmivec
from pmivec_spark.api.model import Model, stored_in

SCRIPT = "</script><script>window.hacked=1</script>"
IMAGE = '<img src=x onerror="window.hacked=1"><b>x</b>'


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        yield browser.new_page(offline=True)


def search(page, text):
    page.fill("#query", text)
    return page.locator("#results td:first-child").all_text_contents()


def test_the_report_works_offline_in_a_browser(cli, page, tmp_path):
    words = ["机场", "飞机", "火车", "火车站", SCRIPT, IMAGE, "__proto__"]
    vectors = np.random.default_rng(0).normal(size=(len(words), 8))
    vectors[3] = vectors[0] - vectors[1] + vectors[2]
    model = made_model(words, vectors, tokenizer="chinese")
    cli("report", store(model, tmp_path / "<i>model"), "--out", tmp_path / "report.html")

    faults = []
    requests = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())

    assert search(page, "機場") == [word for word, _ in model.neighbors("机场")]
    assert search(page, "飞机 机场 火车")[0] == "火车站"
    scores = list(map(float, page.locator("#results td:last-child").all_text_contents()))
    assert scores == pytest.approx([score for _, score in model.analogy("飞机", "机场", "火车")], abs=1e-3)
    assert search(page, SCRIPT) == [word for word, _ in model.neighbors(SCRIPT)]
    assert search(page, "<b>absent") == []
    assert "“<b>absent” is not among" in page.text_content("#status")

    assert page.text_content("h1") == "<i>model"
    for plot in ("loss", "z", "norms", "times", "map"):
        assert page.locator(f"#{plot} .trace").count() > 0
    # A long name is cut short on the map.
    assert {SCRIPT[:23] + "…", IMAGE[:23] + "…", "机场"} <= set(page.locator("#map text").all_text_contents())

    assert page.evaluate("window.hacked") is None
    assert faults == []
    assert requests == [page.url]


def test_the_report_draws_the_calibration_curve_of_held_out_text(cli, page, tmp_path):
    text = write_rows(tmp_path / "a.txt", topic_rows(2000))
    model = pmivec.train(text, tmp_path / "model", dim=8, hold_out=0.25)
    cli("report", tmp_path / "model", "--out", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())

    ratios = [
        band["ratio"] for band in model.evaluate()["held_out"]["calibration"] if band["ratio"] is not None
    ]
    assert page.evaluate("document.getElementById('calibration').data[0].y") == ratios
    assert page.locator("#calibration .point").count() == len(ratios) > 0


def test_the_report_finds_items_by_their_labels(cli, page, tmp_path):
    stored = stored_in(made_model(["a 1", "b", "c"], [[1, 0], [1, 1], [0, 1]], tokenizer="none"))
    vocabulary = stored.vocabulary.append_column("label", pa.array(["Red mug", "Red mug lid", None]))
    model = Model(replace(stored, vocabulary=vocabulary))
    cli("report", store(model, tmp_path / "model"), "--out", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())

    assert search(page, "mug") == ["a 1 Red mug", "b Red mug lid"]
    assert "2 items have such a name" in page.text_content("#status")
    for id_or_label in ("a 1", "red MUG"):
        assert search(page, id_or_label) == ["b Red mug lid", "c"]
        assert page.text_content("#status") == "Nearest to a 1 Red mug:"
