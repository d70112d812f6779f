import pytest

import pmivec_spark as pmivec


def test_plan_estimates_from_a_sample(cli, wikipedia, wikipedia_model, monkeypatch):
    figures = pmivec.load(wikipedia_model).info()["figures"]
    whole = cli("plan", wikipedia, "--json").json
    assert [whole[name] for name in ("tokens", "words", "pairs")] == [
        figures[name] for name in ("tokens", "words", "pairs")
    ]
    monkeypatch.setattr("pmivec_spark.run.planning.SAMPLE_BYTES", 1 << 20)
    sampled = cli("plan", wikipedia, "--json").json
    assert sampled["sampled_share"] < 0.4 and sampled["pairs"] == pytest.approx(figures["pairs"], rel=0.3)
