"""Every stack gives the same results, and goes on from any other's. `.ci/matrix` names the shared folder."""

import os
import shutil
from pathlib import Path

import pyspark
import pytest
import reference
from helpers import smallest_cosine, stored_weights, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake
from pmivec_spark.ml import Word2Vec, Word2VecModel

SHARED = os.environ.get("PMIVEC_STACK_RESULTS")
OTHERS = [done.parent for done in sorted(Path(SHARED).glob("*/done"))] if SHARED else []
DAYS = {"2026-01-01": topic_rows(300, 1), "2026-01-02": topic_rows(300, 2)}
MADE = ("model", "ml/model", "lake")


def forms(rows):
    """Without digits, and with an ending on some words, so that spelling has work."""
    letters = str.maketrans("0123456789", "aeioubcdfg")
    return [[word.translate(letters) + "ed" * (k % 3 == 0) for k, word in enumerate(row)] for row in rows]


@pytest.fixture(scope="module")
def ours(spark, tmp_path_factory):
    home = Path(SHARED, pyspark.__version__) if SHARED else tmp_path_factory.mktemp("stack")
    if not (home / "done").exists():
        day = write_rows(home / "2026-01-01.txt", forms(DAYS["2026-01-01"]))
        pmivec.train(day, home / "model", dim=8, core_words=100)
        frame = spark.createDataFrame([(row,) for row in forms(DAYS["2026-01-01"])], ["words"])
        Word2Vec(vectorSize=8, windowSize=6, inputCol="words", outputCol="v").fit(frame).save(
            str(home / "ml")
        )
        Lake(home / "lake").nightly(day, "2026-01-01", dim=8)
        (home / "done").touch()
    return home


def test_this_stack_counts_rightly(spark, ours):
    rows = forms(DAYS["2026-01-01"])
    for name in ("model", "lake"):
        assert stored_weights(pmivec.load(ours / name)) == reference.pair_weights(rows, 6, set(reference.vocabulary(rows, 5)))  # fmt: skip
    assert smallest_cosine(pmivec.load(ours / "ml/model"), pmivec.load(ours / "lake")) > 0.999


@pytest.mark.parametrize("other", [each for each in OTHERS if each.name != pyspark.__version__], ids=lambda path: path.name)  # fmt: skip
def test_another_stack_s_results_are_the_same_and_can_be_used(spark, ours, other, tmp_path):
    cosines = [smallest_cosine(pmivec.load(ours / name), pmivec.load(other / name)) for name in MADE]
    print(f"Spark {ours.name} against {other.name}: smallest cosine {min(cosines):.6f}")
    assert min(cosines) > 0.999
    for name in ("model", "lake"):
        assert stored_weights(pmivec.load(ours / name)) == stored_weights(pmivec.load(other / name))
    assert Word2VecModel.load(str(other / "ml")).getWindowSize() == 6
    lake = shutil.copytree(other / "lake", tmp_path / "lake")
    Lake(lake).nightly(write_rows(tmp_path / "day.txt", forms(DAYS["2026-01-02"])), "2026-01-02", force=True)
    rows = forms([row for day in DAYS.values() for row in day])
    assert stored_weights(pmivec.load(lake)) == reference.pair_weights(
        rows, 6, set(reference.vocabulary(rows, 5))
    )
