import numpy as np
import pytest
from helpers import made_model, store

import pmivec_spark as pmivec

WORDS = ["is", "down", "receive", "relieve", "kubernetes", "cluster", "clusters", "火车站", "飞机"]


@pytest.fixture
def path(tmp_path):
    return store(made_model(WORDS, np.eye(9) + 0.1), tmp_path / "model")


@pytest.mark.parametrize(("typed", "meant"), [("recieve", "receive"), ("Kubernets", "kubernetes"), ("kuberrnetes", "kubernetes"), ("clustering", "cluster"), ("汽车站", "火车站")])  # fmt: skip
def test_on_request_an_unknown_word_gets_the_vector_of_its_like(path, typed, meant):
    model = pmivec.load(path, guess=True)
    assert model.neighbors(typed)[0].word == meant and typed not in model
    assert model.embed([typed, "is"]) == pytest.approx(model[typed] + model["is"])
    assert model.pair(typed, "is") == (pytest.approx(model[typed] @ model["is"]), None, None)
    assert {word for word, _ in model.keywords([typed, "is", "§"])} == {typed, "is"}
    with pytest.raises(pmivec.UnknownWordError):
        pmivec.load(path)[typed]


def test_a_word_like_no_other_stays_unknown(path):
    model = pmivec.load(path, guess=True)
    for word in ("zzz", "", "\x02\x03", "z" * 10_000):
        with pytest.raises(pmivec.UnknownWordError):
            model[word]
    assert not model.embed("zzz").any() and model.unknown_words("zzz is Kubernets zzz") == [
        "zzz",
        "kubernets",
    ]


@pytest.mark.parametrize("asked", ["neighbors ?", "related ?", "similar ?", "analogy is down ?", "combine is --minus ?", "pmi ? is", "importance ?", "keywords ?", "embed ?", "compare is ?"])  # fmt: skip
def test_every_query_guesses_and_says_so(cli, path, asked):
    name, *words = asked.replace("?", "kubernets").split()
    assert "in the vocabulary" in cli.refuses(name, path, *words)
    assert (
        cli(name, path, *words, "--guess").err
        == "note: guessed from spelling: kubernets (like kubernetes).\n"
    )


def test_what_a_text_loses_is_said(cli, path):
    said = cli("compare", path, "Docker is down", "Pikachu is down")
    assert said.out == "1.0000\n" and "left out as unknown: docker, pikachu. --guess" in said.err
    assert cli("embed", path, "is down").err == ""
    assert "zzz." in cli("embed", path, "is zzz", "--guess").err


def test_a_similarity_set_is_scored_over_its_unknown_words_too(cli, path, tmp_path):
    (labelled := tmp_path / "set.tsv").write_text(
        "kubernets\tkubernetes\t9\nis\tdown\t1\nclusterr\tcluster\t8\n"
    )
    covered = [
        cli("evaluate", path, labelled, "--json", *more).json["sets"][0]["covered"]
        for more in ([], ["--guess"])
    ]
    assert covered == [1, 3]


def test_spark_guesses_as_python_does(spark, cli, path, tmp_path):
    import pyarrow.parquet as pq

    from pmivec_spark.ml import Word2VecModel

    wanted = pmivec.load(path, guess=True).embed("kubernets is zzz")
    (text := tmp_path / "a.txt").write_text("kubernets is zzz\n")
    assert "2 tokens were left out" in cli("embed-table", path, text, "--out", tmp_path / "out").err
    assert (
        "1 tokens were left out" in cli("embed-table", path, text, "--out", tmp_path / "out", "--guess").err
    )
    assert pq.read_table(tmp_path / "out")["vector"][0].as_py() == pytest.approx(wanted)
    Word2VecModel(pmivec.load(path)).setInputCol("value").setOutputCol("v").setGuess(True).save(
        str(tmp_path / "ml")
    )
    model = Word2VecModel.load(str(tmp_path / "ml"))
    assert model.transform(spark.read.text(str(text))).head().v.toArray() == pytest.approx(wanted / 3)
    assert model.findSynonymsArray("kubernets", 1)[0][0] == "kubernetes"
