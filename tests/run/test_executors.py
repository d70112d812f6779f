"""The lake, Spark ML, files, phrases and items on two executors of two slots each, in JVMs of their own."""

import os
import subprocess
import sys

import numpy as np
import pytest
import reference
from helpers import ROOT, smallest_cosine, stored_weights, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake

FIT = {"dim": 6, "passes": 5, "partitions": 5}
DAYS = {f"2026-01-0{day}": topic_rows(300, day) for day in range(1, 6)}
NIGHT = {**FIT, "keep": 3, "half_life": "2d"}
PROGRAM = f"""
from pyspark.sql import SparkSession, functions
from pmivec_spark.lake import Lake
from pmivec_spark.ml import Word2Vec, Word2VecModel
from pmivec_spark.spark import session

session.start(session.Launch("local-cluster[2,2,1024]"))
for date in {list(DAYS)}:
    Lake("lake").nightly("{{date}}.txt", date, **{NIGHT})
assert Lake("lake").check()["equal"]
frame = SparkSession.builder.getOrCreate().read.text("2026-01-01.txt").select(functions.split("value", " ").alias("words"))
model = Word2Vec(inputCol="words", outputCol="vector", windowSize=6, settings={FIT}).fit(frame.repartition(3))
model.save("saved")
print(*Word2VecModel.load("saved").transform(frame).first().vector)
"""


@pytest.mark.slow
def test_the_lake_and_spark_ml_give_what_they_give_in_local_mode(spark, tmp_path):
    for date, rows in DAYS.items():
        summary = Lake(tmp_path / "local").nightly(write_rows(tmp_path / f"{date}.txt", rows), date, **NIGHT)
    assert (summary["status"], summary["exit_code"], summary["refresh"]["version"]) == ("published", 0, 5)
    said = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert said.returncode == 0, said.stderr

    model, first = pmivec.load(tmp_path / "lake"), pmivec.load(tmp_path / "local", version=1)
    rows = DAYS["2026-01-01"]
    assert stored_weights(model) == pytest.approx(stored_weights(pmivec.load(tmp_path / "local")), rel=1e-8)
    assert (
        stored_weights(pmivec.load(tmp_path / "lake", 1)).keys()
        == reference.pair_weights(rows, 6, set(first)).keys()
    )
    assert smallest_cosine(model, pmivec.load(tmp_path / "local")) > 0.9999
    assert smallest_cosine(pmivec.load(tmp_path / "saved/model"), first) > 0.9999
    assert np.array(said.stdout.split(), float) == pytest.approx(first.embed(rows[0]) / 9, abs=2e-3)


FEATURES = """
from pathlib import Path
import test_files, test_phrases
from helpers import stored_weights, write_rows
import pmivec_spark as pmivec
from pmivec_spark.spark import session

session.start(session.Launch("local-cluster[2,1,1024]"))
test_files.check_all(Path.cwd())
model = pmivec.train(write_rows(Path("a.txt"), rows := test_phrases.planted(600)), "phrases", **test_phrases.FINDING, dim=4, passes=2)
assert stored_weights(model) == test_phrases.wanted(rows, test_phrases.PLANTED)
pmivec.train("log.csv", "items", **{items})
"""


@pytest.mark.slow
def test_files_phrases_and_items_give_what_they_give_in_local_mode(spark, tmp_path):
    items = {
        "column": "item",
        "group_by": "user",
        "order_by": "time",
        "preset": "items",
        "core_words": 30,
        **FIT,
    }
    events = (
        f"{user},{time},{item}\n" for user, row in enumerate(topic_rows(300)) for time, item in enumerate(row)
    )
    (tmp_path / "log.csv").write_text("user,time,item\n" + "".join(events))
    paths = {"PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), str(ROOT / "tests/run")])}
    command = [sys.executable, "-c", FEATURES.format(items=items)]
    said = subprocess.run(command, cwd=tmp_path, env=os.environ | paths, capture_output=True, text=True)
    assert said.returncode == 0, said.stderr[-3000:]
    here, there = (
        pmivec.train(tmp_path / "log.csv", tmp_path / "local", **items),
        pmivec.load(tmp_path / "items"),
    )
    assert stored_weights(here) == stored_weights(there) and smallest_cosine(here, there) > 0.999
    assert dict(there.recommend(["t1w1"])) == pytest.approx(dict(here.recommend(["t1w1"])), abs=1e-3)
