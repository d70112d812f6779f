"""Whole training runs, held to the reference counts and to each other."""

import bz2
import gzip
import json
import shutil
import unicodedata

import numpy as np
import pytest
import reference
from helpers import QUICK, QUICK_FLAGS, smallest_cosine, stored_weights, topic_rows, write_parquet, write_rows

import pmivec_spark as pmivec


@pytest.mark.end_to_end
@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
def test_every_format_gives_the_reference_s_counts_and_pmi(route, spark, tmp_path, cli):
    rows = [*topic_rows(400), ["café", "null", "nan", "café"], ["null", "café", "nan"]]
    lines, folder = [" ".join(row) for row in rows], tmp_path / "in [1] 50%"
    folder.mkdir()
    (folder / "a.txt").write_bytes(
        ("\ufeff" + unicodedata.normalize("NFD", "\r\n".join([*lines[300:], "", ""]))).upper().encode()
    )
    (folder / "b.txt.gz").write_bytes(gzip.compress("\n".join(lines[:60]).encode()))
    (folder / "c.bz2").write_bytes(bz2.compress("\n".join(lines[60:120]).encode()))
    (folder / "d.jsonl").write_text(
        "\n".join(json.dumps({"id": 1, "text": line}) for line in [*lines[120:180], None])
    )
    (folder / "e.csv").write_text("id;Text\n" + "\n".join(f"1;{line}" for line in lines[180:240]))
    write_parquet(folder / "f.parquet", text=[*lines[240:300], None])
    log = cli(
        "train",
        folder,
        "--out",
        tmp_path / "model",
        "--window",
        3,
        "--min-count",
        2,
        "--partitions",
        3,
        *QUICK_FLAGS,
    ).err

    model, words = pmivec.load(tmp_path / "model"), reference.vocabulary(rows, 2)
    weights = reference.pair_weights(rows, 3, set(words))
    assert model.words == words and stored_weights(model) == weights
    assert "405 rows, 3,607 tokens" in log and "3 null or empty rows" in log and "pass 2: loss" in log
    counts = reference.matrix(weights, words, 3)
    table = spark.read.parquet(model.info()["tables"]["pmi_table"]).toArrow().to_pydict()
    assert table["pmi"] == pytest.approx(
        np.log((counts / reference.expected(counts))[table["a"], table["b"]]), abs=1e-5
    )
    a, b = words.index("café"), words.index("null")
    wanted = {
        "predicted": model.vectors[a] @ model.vectors[b],
        "counted": np.log(counts[a, b] / reference.expected(counts)[a, b]),
        "count": counts[a, b],
    }
    assert cli("pmi", tmp_path / "model", "null", "Café", "--json").json == pytest.approx(wanted, abs=1e-5)
    assert model.pair("café", "t0w0")[1:] == (None, 0)


@pytest.mark.parametrize(("partitions", "route"), [(1, "local"), (16, "cluster")], indirect=["route"])
def test_the_same_vectors_on_any_partitions_and_row_order(
    partitions, route, wikipedia, wikipedia_model, tmp_path
):
    lines = wikipedia.read_text(encoding="utf-8").split("\n")[::-1]
    for part in range(3):
        (tmp_path / f"{part}.txt").write_text("\n".join(lines[part::3]), encoding="utf-8")
    model = pmivec.train(f"{tmp_path}/*.txt", tmp_path / "model", dim=48, passes=10, partitions=partitions)
    usual = pmivec.load(wikipedia_model)
    assert stored_weights(model) == stored_weights(usual)
    assert smallest_cosine(model, usual) > 0.9999


@pytest.mark.parametrize("route", ["cluster"], indirect=True)
def test_the_same_vectors_with_several_blocks_in_a_task(route, wikipedia_model, tmp_path, monkeypatch):
    monkeypatch.setattr("pmivec_spark.spark.sizing.BLOCK_ENTRIES", (1000, 200_000))
    model = pmivec.fit(wikipedia_model, tmp_path / "model", dim=48, passes=10)
    assert (
        model.info()["figures"]["blocks"] > 4
        and smallest_cosine(model, pmivec.load(wikipedia_model)) > 0.9999
    )


def test_real_text_gives_sensible_neighbors(wikipedia_model):
    model = pmivec.load(wikipedia_model)
    assert {"lunar", "orbit"} & set(dict(model.neighbors("moon")))
    assert model.pmi("abraham", "lincoln") > 3 > 0 > model.pmi("acid", "lincoln")
    assert model.importance("the") < model.importance("lincoln") / 3


@pytest.mark.end_to_end
def test_item_ids_in_weighted_baskets_are_kept_exactly(spark, tmp_path):
    rows = [
        (["Red Shoe", "red shoe", " x", "Red Shoe"], 2.5),
        (["red shoe", None, "<unk>"], 1.0),
        (None, 1.0),
        (["a", "b"], None),
    ]
    frame = spark.createDataFrame(rows, "`my.items` array<string>, w double")
    model = pmivec.train(
        frame, tmp_path / "model", column="my.items", weight_column="w", baskets=True, min_count=1, **QUICK
    )
    assert stored_weights(model) == {
        ("Red Shoe", "red shoe"): 2500,
        (" x", "Red Shoe"): 2500,
        (" x", "red shoe"): 2500,
        ("<unk>", "red shoe"): 1000,
    }
    assert model.pair("Red Shoe", " x").count == 2.5 and "RED SHOE" not in model
    assert [
        model.info()["figures"][name]
        for name in ("empty_rows", "weightless_rows", "blank_tokens", "repeated_items")
    ] == [1, 1, 1, 1]


def test_ready_pair_counts_past_31_bits_and_200_passes(tmp_path):
    table = tmp_path / "pairs.jsonl"
    rows = [(1, 2, 2**33), (2, 1, 5), (1, 3, 2**31), (2**40, 3, 9)]
    table.write_text("".join(json.dumps({"a": a, "b": b, "count": count}) + "\n" for a, b, count in rows))
    model = pmivec.fit(table, tmp_path / "model", pairs=True, passes=200)
    assert model.pair(1, 2).count == 2**33 + 5 and str(2**40) in model.words
    assert len(model.losses) == 200 and model.vectors.shape == (4, 100) and np.isfinite(model.vectors).all()


def test_ready_pair_counts_in_parquet(spark, tmp_path):
    table = write_parquet(tmp_path / "pairs.parquet", a=[1, 2, 2**40], b=[2, 1, 3], count=[2**33, 5, 9])
    model = pmivec.fit(table, tmp_path / "model", pairs=True, **QUICK)
    assert model.pair(1, 2).count == 2**33 + 5
    assert str(2**40) in model.words


def test_one_count_serves_many_fits(cli, topics, tmp_path):
    counts = tmp_path / "counts"
    cli("count", topics, "--out", counts, "--preset", "reference")
    assert "no finished model" in cli.refuses("neighbors", counts, "t0w0")
    cli("fit", counts, "--out", tmp_path / "reference", "--preset", "reference")
    model = pmivec.load(tmp_path / "reference")
    assert model.dim == 128 and stored_weights(model) == reference.pair_weights(
        topic_rows(3000), 10, flat=True
    )
    assert model.pmi("t0w0", "t0w1") == pytest.approx(model.pair("t0w0", "t0w1").counted, abs=0.25)
    signed = pmivec.fit(counts, tmp_path / "signed", form="signed", dim=8, passes=8)
    assert [word[:2] for word, _ in signed.neighbors("t2w0", 5)] == ["t2"] * 5
    with pytest.raises(pmivec.InputError, match="--window 10, not 3"):
        pmivec.fit(counts, tmp_path / "other", window=3)
    shutil.rmtree(counts)
    assert signed.pair("t0w0", "t0w1")[1:] == (None, None)


def test_chinese(cli, tmp_path):
    (text := tmp_path / "zh.txt").write_text(
        "我們在火車站等雲原生火車。\n我们坐飞机去机场看云原生。\n" * 9, encoding="utf-8"
    )
    (words := tmp_path / "words.txt").write_text("云原生\n", encoding="utf-8")
    assert "Use --tokenizer chinese" in cli.run("train", text, "--out", tmp_path / "wrong").err
    cli(
        "train",
        text,
        "--out",
        tmp_path / "zh",
        "--tokenizer",
        "chinese",
        "--user-dictionary",
        words,
        *QUICK_FLAGS,
    )
    words.unlink()
    model = pmivec.load(tmp_path / "zh")
    assert model.counts[model.words.index("云原生")] == 18 and "火車站" in model
    assert model.tokenize("雲原生機場") == ["云原生", "机场"]


@pytest.mark.parametrize("form", ["plain", "signed"])
def test_words_past_the_core_are_the_same_on_any_partitions(wikipedia_model, tmp_path, form):
    few, many = (
        pmivec.fit(
            wikipedia_model, tmp_path / str(n), dim=48, passes=8, core_words=4000, form=form, partitions=n
        )
        for n in (1, 5)
    )
    assert few.info()["figures"]["core_words"] == 4000 and smallest_cosine(few, many) > 0.9999
    whole, tail, core = pmivec.load(wikipedia_model), few.words[4000::10], few.words[:500]
    assert np.corrcoef(few.pmi_matrix(tail, core).ravel(), whole.pmi_matrix(tail, core).ravel())[0, 1] > 0.6


def test_fold_in_gives_a_trained_model_new_words(cli, topics, tmp_path):
    old = pmivec.train(topics, tmp_path / "old", dim=8, passes=8)
    more = write_rows(
        tmp_path / "more.txt",
        [[word.replace("t4w1", "fresh") for word in row] for row in topic_rows(600, seed=1)],
    )
    cli("fold-in", tmp_path / "old", more, "--out", tmp_path / "new")
    new = pmivec.load(tmp_path / "new")
    assert new.words[: len(old)] == old.words and (new.vectors[: len(old)] == old.vectors).all()
    assert [word.startswith(("t4", "fresh")) for word, _ in new.neighbors("fresh", 5)] == [True] * 5
    assert new.pair("t0w0", "t0w1") == old.pair("t0w0", "t0w1") and new.pair("fresh", "t4w0").count is None


def test_many_dimensions_fit_better_than_few(wikipedia_model, tmp_path):
    wide = pmivec.fit(wikipedia_model, tmp_path / "wide", dim=300, passes=10)
    assert wide.losses[-1] < pmivec.load(wikipedia_model).losses[-1]
