import numpy as np
from helpers import made_model, program, store
from playwright.sync_api import sync_playwright

SCRIPT = "</script><script>window.hacked=1</script>"
IMAGE = '<img src=x onerror="window.hacked=1"><b>x</b>'


def test_the_report_works_offline_in_a_browser(cli, tmp_path):
    words = ["机场", "飞机", "火车", "火车站", SCRIPT, IMAGE, "__proto__"]
    vectors = np.random.default_rng(0).normal(size=(len(words), 8))
    vectors[3] = vectors[0] - vectors[1] + vectors[2]
    model = made_model(words, vectors, tokenizer="chinese")
    cli("report", store(model, tmp_path / "<i>model"), "--out", tmp_path / "report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page(offline=True)
        faults, requests = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())

        def search(text):
            page.fill("#query", text)
            return page.locator("#results td:first-child").all_text_contents()

        assert search("機場") == [word for word, _ in model.neighbors("机场")]
        assert search("飞机 机场 火车")[0] == "火车站"
        assert search(SCRIPT) == [word for word, _ in model.neighbors(SCRIPT)]
        assert search("<b>absent") == [] and "“<b>absent” is not among" in page.text_content("#status")
        assert page.text_content("h1") == "<i>model"
        for plot in ("loss", "z", "norms", "times", "map"):
            assert page.locator(f"#{plot} .trace").count() > 0
        assert {SCRIPT, IMAGE, "机场"} <= set(page.locator("#map text").all_text_contents())
        assert page.evaluate("window.hacked") is None
        assert (faults, requests) == ([], [page.url])
