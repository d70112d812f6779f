"""Reading a lake's versions: comparing two of them, and serving the current one."""

import subprocess
import sys

import pytest
from helpers import topic_rows, write_rows
from lake_samples import SECRETS, make_lake

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake
from pmivec_spark.lake.store import ledger


@pytest.fixture
def path(tmp_path):
    return make_lake(tmp_path)


def planted_rows(number, passing_word, strong_pair):
    """The words "mover" and "seldom" keep another topic's company in each version."""
    return [
        *topic_rows(2000, number),
        *[strong_pair] * 40,
        *[[passing_word, "t0w0"]] * 6,
        *[["mover", f"t{number + 4}w{row % 9}"] for row in range(40)],
        *[["seldom", f"t{number}w{row % 9}"] for row in range(12)],
    ]


def test_changes_finds_what_was_planted_and_little_else(cli, tmp_path):
    path = tmp_path / "lake"
    lake = Lake(path)

    def publish(rows):
        lake.ingest(write_rows(tmp_path / "a.txt", rows), "a", replace=True, tokenizer="whitespace")
        lake.refresh(dim=8, force=True)

    publish(planted_rows(0, "leaving", ["t0w5", "t1w5"]))
    assert "no version before 1" in cli.refuses("changes", path)
    publish(planted_rows(1, "<b>new", ["t2w5", "t3w5"]))

    changes = cli("changes", path, "--json").json
    assert changes == lake.changes(1, 2)
    assert (changes["from"], changes["version"]) == (1, 2)
    assert changes["new"] == [{"word": "<b>new", "count": 6}]
    assert changes["departed"] == [{"word": "leaving", "count": 6}]

    risen = changes["rose"][0]
    fallen = changes["fell"][0]
    assert {risen["a"], risen["b"]} == {"t2w5", "t3w5"}
    assert {fallen["a"], fallen["b"]} == {"t0w5", "t1w5"}
    assert risen["count"] == [0, 40]
    assert changes["pairs_rose"] + changes["pairs_fell"] < 6 < changes["pairs_tested"]

    most_changed = changes["neighbors"][0]
    assert most_changed["word"] == "mover"
    assert most_changed["gained"][0]["word"].startswith("t5")
    assert "seldom" not in [change["word"] for change in changes["neighbors"]]

    assert "1 new words" in cli("changes", path).out
    cli("report", path, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "What changed since version 1" in page
    assert "<td>&lt;b&gt;new</td>" in page
    assert "nightly-drift" in page


def test_history_and_changes_work_where_pyspark_is_not_installed(path):
    program = f"""
import sys
sys.modules["pyspark"] = None
from pmivec_spark.cli import main
from pmivec_spark.lake import Lake
assert main(["history", {str(path)!r}]) == 0
assert main(["changes", {str(path)!r}]) == 0
assert Lake({str(path)!r}).history()["current"] == 2
"""
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def test_a_server_sees_a_new_version_and_reads_no_ledger_until_then(path, monkeypatch):
    model = pmivec.load(path, guess=True)
    assert model.version == 2
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "latest", lambda home: pytest.fail("the ledger was read"))
        assert model.latest() is model
    assert pmivec.load(path, 1).latest().version == 2

    Lake(path).expire("a")
    assert model.latest() is model
    Lake(path).rollback(1)
    assert model.latest().version == 1
    # The new model still guesses unknown words, and the old one still answers.
    assert model.latest()["t0w00"].any()
    assert SECRETS[0] in model


def test_answers_name_their_version(cli, path):
    Lake(path).rollback(1)
    assert "version\t1" in cli("info", path).out
    assert cli("pmi", path, "t0w0", "t0w1", "--json").json["version"] == 1
    assert "version 1" in cli("embed", path, "t0w0", "--json").err
    neighbors = cli("neighbors", path, "t0w0", "--version", 2, "--json").json
    assert {neighbor["version"] for neighbor in neighbors} == {2}
