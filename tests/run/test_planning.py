"""`pmivec plan`."""

import pytest
import reference
import samples

import pmivec_spark as pmivec
from pmivec_spark.run import planning


def test_a_sample_of_everything_gives_the_true_counts(cli, wikipedia, wikipedia_model):
    figures = pmivec.load(wikipedia_model).info()["figures"]
    plan = cli("plan", wikipedia, "--json").json
    for name in ("tokens", "words", "pairs"):
        assert plan[name] == figures[name]


def test_a_smaller_sample_is_extrapolated(cli, wikipedia, wikipedia_model, monkeypatch):
    figures = pmivec.load(wikipedia_model).info()["figures"]
    monkeypatch.setattr(planning, "SAMPLE_BYTES", 1 << 20)
    plan = cli("plan", wikipedia, "--json").json
    assert plan["sampled_share"] < 0.4
    assert plan["pairs"] == pytest.approx(figures["pairs"], rel=0.3)


def test_rows_are_filtered_before_they_are_planned_for_or_held_out(spark, cli, wikipedia_model, tmp_path):
    files = samples.packed("a.jsonl", samples.UNTIDY_FILES["jsonl"], "xz")
    folder = samples.written(tmp_path, files)
    reading = ("--where", "n < 2", "--encoding", "cp1252", "--skip-bad-rows", "--json")
    assert cli("plan", folder, "--min-count", 1, *reading).json["tokens"] == 7

    rows = [row.split() for row in samples.ROWS[:2]]
    expected_pairs = reference.pair_weights(rows, 6, set(pmivec.load(wikipedia_model)))
    held_out = cli("evaluate", wikipedia_model, "--held-out", folder, *reading).json["held_out"]
    assert held_out["pairs"] == len(expected_pairs)
