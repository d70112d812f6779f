"""The lake, Spark ML, files, phrases, items and neighbours on two executors, in JVMs of their own."""

import os
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import reference
from helpers import (
    ROOT,
    clustered_vectors,
    made_model,
    smallest_cosine,
    store,
    stored_weights,
    topic_rows,
    write_rows,
)

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake

FIT = {"dim": 6, "passes": 5, "partitions": 5}
DAYS = {f"2026-01-0{day}": topic_rows(300, day) for day in range(1, 6)}
NIGHT = {**FIT, "keep": 3, "half_life": "2d"}
ITEMS = {"column": "item", "group_by": "user", "order_by": "time", "preset": "items", "core_words": 30, **FIT}

RUN_THE_LAKE_AND_SPARK_ML = f"""
from pyspark.sql import SparkSession, functions
from pmivec_spark.lake import Lake
from pmivec_spark.ml import Word2Vec, Word2VecModel
from pmivec_spark.spark import session

session.start(session.Launch("local-cluster[2,2,1024]"))
for date in {list(DAYS)}:
    Lake("lake").nightly("{{date}}.txt", date, **{NIGHT})
assert Lake("lake").check()["equal"]

lines = SparkSession.builder.getOrCreate().read.text("2026-01-01.txt")
frame = lines.select(functions.split("value", " ").alias("words"))
estimator = Word2Vec(inputCol="words", outputCol="vector", windowSize=6, settings={FIT})
estimator.fit(frame.repartition(3)).save("saved")
print(*Word2VecModel.load("saved").transform(frame).first().vector)
"""
TRAIN_ON_FILES_PHRASES_AND_ITEMS = f"""
from pathlib import Path
import test_files, test_phrases
from helpers import stored_weights, write_rows
import pmivec_spark as pmivec
from pmivec_spark.spark import session

session.start(session.Launch("local-cluster[2,1,1024]"))
test_files.check_all(Path.cwd())

rows = test_phrases.planted_rows(600)
model = pmivec.train(write_rows(Path("a.txt"), rows), "phrases", **test_phrases.FINDING, dim=4, passes=2)
assert stored_weights(model) == test_phrases.wanted_weights(rows, test_phrases.PLANTED)

pmivec.train("log.csv", "items", **{ITEMS})
"""
WRITE_NEIGHBORS = """
import sys
from pmivec_spark.cli import main

sys.exit(main(["neighbors-table", "model", "--out", "near", "--master", "local-cluster[2,1,1024]"]))
"""


def run_program(program, folder):
    """Run a program that starts a cluster of its own, and may import other tests. Returns its output."""
    test_folders = [ROOT / "tests", ROOT / "tests/read", ROOT / "tests/text"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, *test_folders]))}
    command = [sys.executable, "-c", program]
    process = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr[-3000:]
    return process.stdout


@pytest.mark.slow
def test_the_lake_and_spark_ml_give_what_they_give_in_local_mode(spark, tmp_path):
    for date, rows in DAYS.items():
        summary = Lake(tmp_path / "local").nightly(write_rows(tmp_path / f"{date}.txt", rows), date, **NIGHT)
    assert summary["status"] == "published"
    assert summary["exit_code"] == 0
    assert summary["refresh"]["version"] == 5
    output = run_program(RUN_THE_LAKE_AND_SPARK_ML, tmp_path)

    latest = pmivec.load(tmp_path / "lake")
    local_latest = pmivec.load(tmp_path / "local")
    assert stored_weights(latest) == pytest.approx(stored_weights(local_latest), rel=1e-8)
    assert smallest_cosine(latest, local_latest) > 0.9999

    first = pmivec.load(tmp_path / "lake", version=1)
    local_first = pmivec.load(tmp_path / "local", version=1)
    first_rows = DAYS["2026-01-01"]
    assert stored_weights(first).keys() == reference.pair_weights(first_rows, 6, set(local_first)).keys()

    # Spark ML was given the first day. It averages a row's vectors, with no weights.
    assert smallest_cosine(pmivec.load(tmp_path / "saved/model"), local_first) > 0.9999
    mean_vector = local_first.embed(first_rows[0], weighting="plain") / len(first_rows[0])
    assert np.array(output.split(), float) == pytest.approx(mean_vector, abs=2e-3)


@pytest.mark.slow
def test_files_phrases_and_items_give_what_they_give_in_local_mode(spark, tmp_path):
    lines = ["user,time,item\n"]
    for user, history in enumerate(topic_rows(300)):
        lines += [f"{user},{time},{item}\n" for time, item in enumerate(history)]
    (tmp_path / "log.csv").write_text("".join(lines))
    run_program(TRAIN_ON_FILES_PHRASES_AND_ITEMS, tmp_path)

    local = pmivec.train(tmp_path / "log.csv", tmp_path / "local", **ITEMS)
    on_executors = pmivec.load(tmp_path / "items")
    assert stored_weights(on_executors) == stored_weights(local)
    assert smallest_cosine(on_executors, local) > 0.999
    assert dict(on_executors.recommend(["t1w1"])) == pytest.approx(dict(local.recommend(["t1w1"])), abs=1e-3)


@pytest.mark.slow
def test_an_index_gives_the_neighbors_that_it_gives_in_local_mode(spark, cli, tmp_path):
    words = [f"w{row}" for row in range(50_001)]
    model = store(made_model(words, clustered_vectors(len(words), 8, noise=1)), tmp_path / "model")
    run_program(WRITE_NEIGHBORS, tmp_path)
    assert "come from an index" in cli("neighbors-table", model, "--out", tmp_path / "local").err

    order = [("word", "ascending"), ("rank", "ascending")]
    on_executors = pq.read_table(tmp_path / "near").sort_by(order)
    assert on_executors.equals(pq.read_table(tmp_path / "local").sort_by(order))
