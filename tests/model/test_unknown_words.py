"""An unknown word is refused or left out, unless the user asks for a guess from its spelling."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import made_model, store

import pmivec_spark as pmivec

WORDS = ["is", "down", "receive", "relieve", "kubernetes", "cluster", "clusters", "火车站", "飞机"]
MISSPELLINGS = [
    ("recieve", "receive"),
    ("Kubernets", "kubernetes"),
    ("kuberrnetes", "kubernetes"),
    ("clustering", "cluster"),
    ("汽车站", "火车站"),
]
QUERIES = [
    "neighbors kubernets",
    "related kubernets",
    "similar kubernets",
    "analogy is down kubernets",
    "combine is --minus kubernets",
    "pmi kubernets is",
    "importance kubernets",
    "keywords kubernets",
    "embed kubernets",
    "compare is kubernets",
]


@pytest.fixture
def path(tmp_path):
    return store(made_model(WORDS, np.eye(9) + 0.1), tmp_path / "model")


@pytest.mark.parametrize(("typed", "meant"), MISSPELLINGS)
def test_on_request_an_unknown_word_gets_the_vector_of_its_like(path, typed, meant):
    model = pmivec.load(path, guess=True)
    assert typed not in model
    assert model.neighbors(typed)[0].word == meant
    assert model.importance(typed) == pytest.approx(model.importance(meant), rel=0.3)
    assert model.embed([typed, "is"], weighting="plain") == pytest.approx(model[typed] + model["is"])
    assert model.pair(typed, "is") == (pytest.approx(model[typed] @ model["is"]), None, None)
    assert {word for word, _ in model.keywords([typed, "is", "§"])} == {typed, "is"}
    with pytest.raises(pmivec.UnknownWordError):
        pmivec.load(path)[typed]


def test_a_word_like_no_other_stays_unknown(path):
    model = pmivec.load(path, guess=True)
    for word in ("zzz", "", "\x02\x03", "z" * 10_000):
        with pytest.raises(pmivec.UnknownWordError):
            model[word]
    assert not model.embed("zzz").any()
    assert model.unknown_words("zzz is Kubernets zzz") == ["zzz", "kubernets"]


@pytest.mark.parametrize("query", QUERIES)
def test_every_query_guesses_and_says_so(cli, path, query):
    command, *arguments = query.split()
    assert "in the vocabulary" in cli.refuses(command, path, *arguments)
    said = cli(command, path, *arguments, "--guess")
    assert said.err == "note: guessed from spelling: kubernets (like kubernetes).\n"


def test_what_a_text_loses_is_said(cli, path):
    said = cli("compare", path, "Docker is down", "Pikachu is down")
    assert said.out == "1.0000\n"
    assert "left out as unknown: docker, pikachu. --guess" in said.err
    assert cli("embed", path, "is down").err == ""
    assert "zzz." in cli("embed", path, "is zzz", "--guess").err


def test_a_similarity_set_is_scored_over_its_unknown_words_too(cli, path, tmp_path):
    labelled = tmp_path / "set.tsv"
    labelled.write_text("kubernets\tkubernetes\t9\nis\tdown\t1\nclusterr\tcluster\t8\n")
    evaluate = ("evaluate", path, labelled, "--json")
    assert cli(*evaluate).json["sets"][0]["covered"] == 1
    assert cli(*evaluate, "--guess").json["sets"][0]["covered"] == 3


def test_embed_table_guesses_as_python_does(spark, cli, path, tmp_path):
    text = tmp_path / "a.txt"
    text.write_text("kubernets is zzz\n")
    embed_table = ("embed-table", path, text, "--out", tmp_path / "out")
    assert "2 tokens were left out" in cli(*embed_table).err
    assert "1 tokens were left out" in cli(*embed_table, "--guess").err

    expected = pmivec.load(path, guess=True).embed("kubernets is zzz")
    assert pq.read_table(tmp_path / "out")["vector"][0].as_py() == pytest.approx(expected)


def test_a_saved_spark_ml_model_guesses_as_python_does(spark, path, tmp_path):
    from pmivec_spark.ml import Word2VecModel

    stage = Word2VecModel(pmivec.load(path)).setInputCol("value").setOutputCol("v").setGuess(True)
    stage.save(str(tmp_path / "ml"))
    loaded = Word2VecModel.load(str(tmp_path / "ml"))

    frame = spark.createDataFrame([("kubernets is zzz",)], ["value"])
    expected_sum = pmivec.load(path, guess=True).embed("kubernets is zzz", weighting="plain")
    assert loaded.transform(frame).head().v.toArray() == pytest.approx(expected_sum / 3)
    assert loaded.findSynonymsArray("kubernets", 1)[0][0] == "kubernetes"
