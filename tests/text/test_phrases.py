import gzip
import math

import numpy as np
import pytest
import reference
from helpers import stored_weights, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake

FIT = {"dim": 4, "passes": 2}
FINDING = {"phrases": True, "phrase_threshold": 0.5}  # words of one generated topic may pass the default
PLANTED = ["new york", "machine learning"]


def planted(count, seed=0):
    rows = topic_rows(count, seed)
    for number, row in enumerate(rows[::5]):
        row[number % 9 : number % 9] = [*PLANTED, "new"][number % 3].split()
    return rows


def wanted(rows, phrases):
    rows = [reference.joined(row, phrases) for row in rows]
    return reference.pair_weights(rows, 6, set(reference.vocabulary(rows, 5)))


@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
def test_phrases_are_found_counted_asked_and_exported(route, cli, tmp_path):
    text, out = write_rows(tmp_path / "a.txt", rows := planted(600)), tmp_path / "model"
    model = pmivec.train(text, out, **FINDING, **FIT)
    assert stored_weights(model) == wanted(rows, PLANTED)
    total = sum(map(len, rows))
    score = math.log(40 * total / 80 / 40) / math.log(total / 40)
    assert model.phrases() == [
        ("machine learning", pytest.approx(1), 40),
        ("new york", pytest.approx(score), 40),
    ]
    assert cli("phrases", out).out.splitlines()[1] == f"new york\t{score:.4f}\t40"
    assert cli("neighbors", out, "New York").out == cli("neighbors", out, "new_york").out
    assert model.tokenize("A new New York") == ["a", "new", "new york"]
    assert model.embed("New York") == pytest.approx(model["new york"])
    cli("export", out, tmp_path / "vectors.txt.gz")
    assert b"\nnew_york " in gzip.decompress((tmp_path / "vectors.txt.gz").read_bytes())
    assert model.evaluate(held_out=text)["held_out"]


def test_a_user_s_list_and_a_table_of_vectors(spark, cli, tmp_path):
    text, listed = write_rows(tmp_path / "a.txt", rows := planted(600)), tmp_path / "phrases.txt"
    listed.write_text("\ufeffNew York\r\n\r\nt0w0 t0w0 T0W1\t0.9\r\nalone\r\n", encoding="utf-8")
    said = cli("train", text, "--out", tmp_path / "model", "--phrase-list", listed, "--dim", 4, "--passes", 2)
    assert "not two words or more, such as 'alone'" in said.err
    assert stored_weights(model := pmivec.load(tmp_path / "model")) == wanted(
        rows, ["new york", "t0w0 t0w0 t0w1"]
    )
    cli(
        "embed-table",
        tmp_path / "model",
        write_rows(tmp_path / "b.txt", [["new", "york"]]),
        "--out",
        tmp_path / "table",
    )
    assert spark.read.parquet(str(tmp_path / "table")).first().vector == pytest.approx(model["new york"])


def test_the_keys_of_spark_s_ngram(spark, tmp_path):
    from pyspark.ml.feature import NGram

    frame = spark.createDataFrame([(["the", "united", "states", "army"],)] * 5, ["words"])
    model = pmivec.train(
        NGram(inputCol="words", outputCol="keys").transform(frame), tmp_path / "model", column="keys", **FIT
    )
    assert model["united states"].any() and model.embed("united states") == pytest.approx(
        model["united states"]
    )
    assert model.tokenize("the united states") == ["the united", "united states"]


def test_chinese_gains_words_that_the_dictionary_lacks(tmp_path):
    random, common = (
        np.random.default_rng(0),
        ["我们", "喜欢", "学习", "今天", "技术", "公司", "研究", "发展"],
    )
    rows = [
        "".join(random.permutation([*random.choice(common, 6), *["量子比特"][: number % 2]]))
        for number in range(200)
    ]
    (tmp_path / "a.txt").write_text("\n".join(rows), encoding="utf-8")
    model = pmivec.train(tmp_path / "a.txt", tmp_path / "model", tokenizer="chinese", phrases=True, **FIT)
    assert [each.phrase for each in model.phrases()] == ["量子比特"]
    assert model.tokenize("研究量子比特") == ["研究", "量子比特"]


def test_a_lake_keeps_the_phrases_of_its_first_batch(tmp_path):
    lake, first, second = Lake(tmp_path / "lake"), planted(600), planted(300, 1) + [["hong", "kong"]] * 9
    lake.ingest(write_rows(tmp_path / "a.txt", first), "a", **FINDING)
    lake.ingest(later := write_rows(tmp_path / "b.txt", second), "b")
    lake.refresh(**FIT)
    assert stored_weights(model := pmivec.load(tmp_path / "lake")) == wanted(first + second, PLANTED)
    assert model.tokenize("new york") == ["new york"]
    with pytest.raises(pmivec.InputError, match=r"has phrases that the lake .* was not made with"):
        lake.ingest(later, "c", phrase_list=write_rows(tmp_path / "list.txt", [["hong", "kong"]]))
    with pytest.raises(pmivec.InputError, match="has a tab in it"):
        lake.ingest(later, "a\tb")
