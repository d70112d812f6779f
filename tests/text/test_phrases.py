"""Phrases through whole commands: finding them, listing them, and keeping them in a lake."""

import gzip
import math

import numpy as np
import pytest
import reference
from helpers import stored_weights, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake

FIT = {"dim": 4, "passes": 2}
# Two words of one generated topic may pass the default threshold.
FINDING = {"phrases": True, "phrase_threshold": 0.5}
PLANTED = ["new york", "machine learning"]


def planted_rows(count, seed=0):
    """Every fifth row has, in turn, one of the phrases or the word "new" alone."""
    rows = topic_rows(count, seed)
    insertions = [*PLANTED, "new"]
    for number, row in enumerate(rows[::5]):
        place = number % 9
        row[place:place] = insertions[number % 3].split()
    return rows


def wanted_weights(rows, phrases):
    rows = [reference.joined(row, phrases) for row in rows]
    return reference.pair_weights(rows, 6, set(reference.vocabulary(rows, 5)))


@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
def test_phrases_are_found_counted_asked_and_exported(route, cli, tmp_path):
    rows = planted_rows(600)
    text = write_rows(tmp_path / "a.txt", rows)
    out = tmp_path / "model"
    model = pmivec.train(text, out, **FINDING, **FIT)
    assert stored_weights(model) == wanted_weights(rows, PLANTED)

    # "new" is seen 80 times, and "york" 40 times, always after it.
    total = sum(map(len, rows))
    score = math.log(40 * total / 80 / 40) / math.log(total / 40)
    assert model.phrases() == [
        ("machine learning", pytest.approx(1), 40),
        ("new york", pytest.approx(score), 40),
    ]
    assert cli("phrases", out).out.splitlines()[1] == f"new york\t{score:.4f}\t40"

    assert cli("neighbors", out, "New York").out == cli("neighbors", out, "new_york").out
    assert model.tokenize("A new New York") == ["a", "new", "new york"]
    assert model.embed("New York", weighting="plain") == pytest.approx(model["new york"])
    assert model.evaluate(held_out=text)["held_out"]

    export = tmp_path / "vectors.txt.gz"
    cli("export", out, export)
    assert b"\nnew_york " in gzip.decompress(export.read_bytes())


def test_a_user_s_list_gives_phrases_of_any_length(cli, tmp_path):
    rows = planted_rows(600)
    text = write_rows(tmp_path / "a.txt", rows)
    phrase_list = tmp_path / "phrases.txt"
    phrase_list.write_text("\ufeffNew York\r\n\r\nt0w0 t0w0 T0W1\t0.9\r\nalone\r\n", encoding="utf-8")
    out = tmp_path / "model"
    said = cli("train", text, "--out", out, "--phrase-list", phrase_list, "--dim", 4, "--passes", 2)
    assert "not two words or more, such as 'alone'" in said.err
    assert stored_weights(pmivec.load(out)) == wanted_weights(rows, ["new york", "t0w0 t0w0 t0w1"])


def test_a_phrase_with_an_elision_is_found_as_people_write_it(tmp_path):
    text = write_rows(tmp_path / "a.txt", [["un", "coup", "d'état", "raté"]] * 10)
    phrase_list = write_rows(tmp_path / "phrases.txt", [["coup", "d'état"]])
    model = pmivec.train(text, tmp_path / "model", phrase_list=phrase_list, **FIT)
    assert model["Coup d’état"].tolist() == model["coup d état"].tolist()


def test_a_table_of_vectors_joins_the_model_s_phrases(spark, cli, tmp_path):
    text = write_rows(tmp_path / "a.txt", planted_rows(600))
    phrase_list = write_rows(tmp_path / "phrases.txt", [["New", "York"]])
    model = pmivec.train(text, tmp_path / "model", phrase_list=phrase_list, **FIT)
    query = write_rows(tmp_path / "b.txt", [["new", "york"]])
    cli("embed-table", tmp_path / "model", query, "--weighting", "plain", "--out", tmp_path / "table")
    assert spark.read.parquet(str(tmp_path / "table")).first().vector == pytest.approx(model["new york"])


def test_the_keys_of_spark_s_ngram(spark, tmp_path):
    from pyspark.ml.feature import NGram

    frame = spark.createDataFrame([(["the", "united", "states", "army"],)] * 5, ["words"])
    bigrams = NGram(inputCol="words", outputCol="keys").transform(frame)
    model = pmivec.train(bigrams, tmp_path / "model", column="keys", **FIT)
    assert model["united states"].any()
    assert model.embed("united states", weighting="plain") == pytest.approx(model["united states"])
    assert model.tokenize("the united states") == ["the united", "united states"]


def test_chinese_gains_words_that_the_dictionary_lacks(tmp_path):
    random = np.random.default_rng(0)
    common = ["我们", "喜欢", "学习", "今天", "技术", "公司", "研究", "发展"]
    lines = []
    for number in range(200):
        words = list(random.choice(common, 6))
        if number % 2:
            words.append("量子比特")
        lines.append("".join(random.permutation(words)))
    text = tmp_path / "a.txt"
    text.write_text("\n".join(lines), encoding="utf-8")

    model = pmivec.train(text, tmp_path / "model", tokenizer="chinese", phrases=True, **FIT)
    assert [row.phrase for row in model.phrases()] == ["量子比特"]
    assert model.tokenize("研究量子比特") == ["研究", "量子比特"]


def test_a_lake_keeps_the_phrases_of_its_first_batch(tmp_path):
    first_rows = planted_rows(600)
    second_rows = planted_rows(300, 1) + [["hong", "kong"]] * 9
    second_file = write_rows(tmp_path / "b.txt", second_rows)
    lake = Lake(tmp_path / "lake")
    lake.ingest(write_rows(tmp_path / "a.txt", first_rows), "a", **FINDING)
    lake.ingest(second_file, "b")
    lake.refresh(**FIT)

    model = pmivec.load(tmp_path / "lake")
    assert stored_weights(model) == wanted_weights(first_rows + second_rows, PLANTED)
    assert model.tokenize("new york") == ["new york"]

    other_phrases = write_rows(tmp_path / "list.txt", [["hong", "kong"]])
    with pytest.raises(pmivec.InputError, match=r"has phrases that the lake .* was not made with"):
        lake.ingest(second_file, "c", phrase_list=other_phrases)
    with pytest.raises(pmivec.InputError, match="has a tab in it"):
        lake.ingest(second_file, "a\tb")
