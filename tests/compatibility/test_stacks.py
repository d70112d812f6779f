"""Every stack gives the same results, and can go on from another stack's models and lakes.

A stack is a set of versions of Spark, Python and the libraries. `.ci/matrix` runs these tests on each
stack in turn, and names a folder in PMIVEC_STACK_RESULTS where each leaves its results for the others.
"""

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

SHARED_FOLDER = os.environ.get("PMIVEC_STACK_RESULTS")


def other_stacks():
    """The folders in which other stacks have left their results."""
    if not SHARED_FOLDER:
        return []
    folders = [marker.parent for marker in sorted(Path(SHARED_FOLDER).glob("*/done"))]
    return [folder for folder in folders if folder.name != pyspark.__version__]


def rows_of_day(day):
    """The words have no digits, and every third has an ending, so that the spelling stage has work."""
    digits_to_letters = str.maketrans("0123456789", "aeioubcdfg")
    rows = [[word.translate(digits_to_letters) for word in row] for row in topic_rows(300, day)]
    for row in rows:
        row[::3] = [word + "ed" for word in row[::3]]
    return rows


def expected_weights(rows):
    """The pairs' weights with the default window and minimum count."""
    return reference.pair_weights(rows, 6, set(reference.vocabulary(rows, 5)))


@pytest.fixture(scope="module")
def this_stack(spark, tmp_path_factory):
    """A folder with a model, a Spark ML model and a lake, all of the first day."""
    folder = Path(SHARED_FOLDER, pyspark.__version__) if SHARED_FOLDER else tmp_path_factory.mktemp("stack")
    if (folder / "done").exists():
        return folder
    text = write_rows(folder / "2026-01-01.txt", rows_of_day(1))
    pmivec.train(text, folder / "model", dim=8, core_words=100)
    frame = spark.createDataFrame([(row,) for row in rows_of_day(1)], ["words"])
    word2vec = Word2Vec(vectorSize=8, windowSize=6, inputCol="words", outputCol="v")
    word2vec.fit(frame).save(str(folder / "ml"))
    Lake(folder / "lake").nightly(text, "2026-01-01", dim=8)
    (folder / "done").touch()
    return folder


def test_this_stack_counts_rightly(spark, this_stack):
    for name in ("model", "lake"):
        assert stored_weights(pmivec.load(this_stack / name)) == expected_weights(rows_of_day(1))
    assert smallest_cosine(pmivec.load(this_stack / "ml/model"), pmivec.load(this_stack / "lake")) > 0.999


@pytest.mark.parametrize("other_stack", other_stacks(), ids=lambda folder: folder.name)
def test_another_stack_s_results_are_the_same_and_can_be_used(spark, this_stack, other_stack, tmp_path):
    cosine = min(
        smallest_cosine(pmivec.load(this_stack / name), pmivec.load(other_stack / name))
        for name in ("model", "ml/model", "lake")
    )
    print(f"Spark {this_stack.name} against {other_stack.name}: smallest cosine {cosine:.6f}")
    assert cosine > 0.999
    for name in ("model", "lake"):
        assert stored_weights(pmivec.load(this_stack / name)) == stored_weights(
            pmivec.load(other_stack / name)
        )
    assert Word2VecModel.load(str(other_stack / "ml")).getWindowSize() == 6

    lake = shutil.copytree(other_stack / "lake", tmp_path / "lake")
    second_day = write_rows(tmp_path / "day.txt", rows_of_day(2))
    Lake(lake).nightly(second_day, "2026-01-02", force=True)
    assert stored_weights(pmivec.load(lake)) == expected_weights(rows_of_day(1) + rows_of_day(2))
