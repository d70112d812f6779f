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
PROGRAM = f"""
from pyspark.sql import SparkSession, functions
from pmivec_spark.lake import Lake
from pmivec_spark.ml import Word2Vec, Word2VecModel
from pmivec_spark.spark import session

session.start(session.Launch("local-cluster[2,2,1024]", delta=True))
for date in ("2026-01-01", "2026-01-02"):
    Lake("lake").nightly("{{date}}.txt", date, **{FIT})
frame = SparkSession.builder.getOrCreate().read.text("2026-01-01.txt").select(functions.split("value", " ").alias("words"))
model = Word2Vec(inputCol="words", outputCol="vector", windowSize=6, settings={FIT}).fit(frame.repartition(3))
model.save("saved")
print(*Word2VecModel.load("saved").transform(frame).first().vector)
"""


@pytest.mark.slow
def test_the_lake_and_spark_ml_give_what_they_give_in_local_mode(spark, tmp_path):
    days = {f"2026-01-0{day}": topic_rows(300, day) for day in (1, 2)}
    for date, rows in days.items():
        summary = Lake(tmp_path / "local").nightly(write_rows(tmp_path / f"{date}.txt", rows), date, **FIT)
    assert (summary["status"], summary["exit_code"], summary["refresh"]["version"]) == ("published", 0, 2)
    said = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert said.returncode == 0, said.stderr

    model, first = pmivec.load(tmp_path / "lake"), pmivec.load(tmp_path / "local", version=1)
    rows = [row for own in days.values() for row in own]
    assert stored_weights(model) == reference.pair_weights(rows, 6, set(reference.vocabulary(rows, 5)))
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
