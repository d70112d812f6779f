"""What is done with a model trained on real text: Spark ML, table jobs, evaluation and planning."""

import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import reference
from helpers import SHARED, stored_weights, topic_rows, write_parquet, write_rows
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import Tokenizer
from pyspark.ml.feature import Word2Vec as SparkWord2Vec

import pmivec_spark as pmivec
from pmivec_spark.ml import Word2Vec, Word2VecModel


def test_a_word2vec_program_runs_with_only_the_import_changed(spark):
    sentences = ["we count pairs of words", "we fit vectors to pairs", "vectors add"]
    documents = spark.createDataFrame([(sentence.split(" "),) for sentence in sentences], ["text"])
    shapes = []
    for estimator in (SparkWord2Vec, Word2Vec):
        model = estimator(vectorSize=3, minCount=0, inputCol="text", outputCol="result").fit(documents)
        vectors = {row.word: row.vector.toArray() for row in model.getVectors().collect()}
        [row] = model.transform(spark.createDataFrame([(["we", "unknown", "fit"],)], ["text"])).collect()
        assert row.result.toArray() == pytest.approx((vectors["we"] + vectors["fit"]) / 3, abs=1e-6)
        assert model.findSynonymsArray(model.getVectors().filter("word = 'we'").first().vector, 1)[0][
            1
        ] == pytest.approx(1, abs=1e-5)
        frames = model.getVectors(), model.findSynonyms("we", 2), model.transform(documents)
        shapes.append([(frame.dtypes, frame.count()) for frame in frames])
    assert shapes[0] == shapes[1]
    assert {name for name in dir(SparkWord2Vec) if name[0] != "_"} <= set(dir(Word2Vec))


def test_pipelines_save_and_load(spark, tmp_path):
    frame = spark.createDataFrame([(" ".join(row),) for row in topic_rows(300)], ["text"])
    word2vec = (
        Word2Vec(inputCol="words", outputCol="vector", settings={"passes": 6}).setVectorSize(6).setSeed(-5)
    )
    Pipeline(stages=[Tokenizer(inputCol="text", outputCol="words"), word2vec]).save(str(tmp_path / "recipe"))
    fitted = Pipeline.load(str(tmp_path / "recipe")).fit(frame)
    fitted.save(str(tmp_path / "fitted"))
    loaded = PipelineModel.load(str(tmp_path / "fitted"))
    assert isinstance(loaded.stages[1], Word2VecModel) and loaded.stages[1].getVectorSize() == 6
    assert loaded.transform(frame).head(5) == fitted.transform(frame).head(5)
    assert loaded.stages[1].findSynonymsArray("t1w0", 1)[0][0].startswith("t1")


def test_the_table_jobs_agree_with_the_queries(cli, wikipedia_model, tmp_path):
    model, bodies = pmivec.load(wikipedia_model), ["The Moon's orbit", None, "zzzz"]
    posts = write_parquet(tmp_path / "posts.parquet", id=[1, 2, 3], body=bodies)
    for _ in range(2):  # the second run replaces the first's table
        log = cli(
            "embed-table", wikipedia_model, posts, "--column", "body", "--out", tmp_path / "embedded"
        ).err
    table = pq.read_table(tmp_path / "embedded").sort_by("id").to_pydict()
    assert table["body"] == bodies and "2 have no known word" in log
    assert np.array(table["vector"]) == pytest.approx(model.embed_batch([bodies[0], "", ""]), abs=1e-6)
    (wide := tmp_path / "wide.txt").write_bytes("The Moon's orbit".encode("utf-16-le"))
    assert "not UTF-8" in cli.refuses("embed-table", wikipedia_model, wide, "--out", tmp_path / "embedded")
    assert pq.read_table(tmp_path / "embedded").num_rows == 3
    cli("neighbors-table", wikipedia_model, "--top", 3, "--out", tmp_path / "near")
    near = pq.read_table(tmp_path / "near", filters=[("word", "=", "moon")]).sort_by("rank").to_pydict()
    assert (near["rank"], near["neighbor"]) == ([1, 2, 3], list(dict(model.neighbors("moon", 3))))
    assert "not a table that pmivec wrote" in cli.refuses(
        "neighbors-table", wikipedia_model, "--out", tmp_path
    )


def test_evaluate_agrees_with_the_independent_scorer(cli, wikipedia_model, tmp_path):
    if not (SHARED / "score.py").exists():
        pytest.skip("the independent scorer and its sets are not beside the checkout")
    cli("export", wikipedia_model, tmp_path / "vectors.txt")
    theirs = json.loads(
        subprocess.check_output([sys.executable, SHARED / "score.py", tmp_path / "vectors.txt"])
    )
    ours = cli("evaluate", wikipedia_model, SHARED / "eval" / "en", "--json").json
    scores = {"words": theirs["words"], "sim": ours["sim"]} | {
        each["name"]: each["score"] for each in ours["sets"]
    }
    assert scores == pytest.approx(theirs, abs=6e-4)
    assert all(0 < each["covered"] < each["total"] for each in ours["sets"])


def test_evaluate_tests_the_model_s_claim_on_held_out_text(spark, cli, tmp_path):
    training, held_out = (topic_rows(2500, seed, topics=20, each=40) for seed in (0, 1))
    model = pmivec.train(write_rows(tmp_path / "a.txt", training), tmp_path / "model", dim=24, window=4)
    found = cli(
        "evaluate", tmp_path / "model", "--held-out", write_rows(tmp_path / "b.txt", held_out), "--json"
    ).json
    pairs = reference.pair_weights(held_out, 4, set(model.words))
    assert found["held_out"]["pairs"] == len(pairs)
    assert found["held_out"]["unseen"]["pairs"] == len(pairs.keys() - stored_weights(model).keys())
    assert found["held_out"]["unseen"]["auc"] > 0.9
    share = reference.matrix(stored_weights(model), model.words, 4).sum(axis=1)
    z = np.exp(model.pmi_matrix(model.words, model.words)) @ share / share.sum()
    assert found["training"]["z"]["median"] == pytest.approx(np.median(z), rel=1e-3)


def test_plan_estimates_from_a_sample(cli, wikipedia, wikipedia_model, monkeypatch):
    figures = pmivec.load(wikipedia_model).info()["figures"]
    whole = cli("plan", wikipedia, "--json").json
    assert [whole[name] for name in ("tokens", "words", "pairs")] == [
        figures[name] for name in ("tokens", "words", "pairs")
    ]
    monkeypatch.setattr("pmivec_spark.planning.SAMPLE_BYTES", 1 << 20)
    sampled = cli("plan", wikipedia, "--json").json
    assert sampled["sampled_share"] < 0.4 and sampled["pairs"] == pytest.approx(figures["pairs"], rel=0.3)
