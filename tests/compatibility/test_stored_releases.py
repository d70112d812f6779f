"""Models, counts, lakes and pipelines that a release stored still open, answer the same and take new data.

`record.py` wrote the folders here, each at its release's commit. Never write one again.
"""

import json
import shutil
from unittest.mock import ANY

import pytest
import record
import reference
from helpers import stored_weights, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.api.model import Scored, stored_in
from pmivec_spark.lake import Lake

RELEASES = sorted(path.parent.name for path in record.HERE.glob("*/stored.zip"))
# The first release had no items.
releases_with_items = pytest.mark.parametrize("release", [name for name in RELEASES if name != "93bef5e"])


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def stored(release, tmp_path):
    """A folder with a copy of all that the release stored."""
    shutil.unpack_archive(record.HERE / release / "stored.zip", tmp_path)
    return tmp_path


@pytest.fixture
def recorded(release):
    """The answers that the release gave."""
    return json.loads((record.HERE / release / "answers.json").read_text())


def assert_same(actual, expected):
    """The two are equal but for rounding, and but for keys that only `actual` has."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_same(actual[key], value)
    elif isinstance(actual, list) and actual and isinstance(actual[0], Scored):
        # Rounding may swap two words that tie, so the order of the words is not compared.
        # A word that ties with the last one may have taken its place.
        last_score = expected[-1][1]
        expected_scores = {word: dict(expected).get(word, last_score) for word, _ in actual}
        assert dict(actual) == pytest.approx(expected_scores, abs=1e-5)
        assert sum(word not in dict(expected) for word, _ in actual) <= 1
        assert [score for _, score in actual] == pytest.approx([score for _, score in expected], abs=1e-5)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_same(actual_item, expected_item)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=2e-5, abs=1e-5)
    else:
        assert actual == expected


def test_every_release_is_recorded():
    assert RELEASES == ["93bef5e", "b3eb0c4"]


def test_stored_models_and_lakes_answer_the_same(stored, recorded):
    for name in recorded.keys() & {"model", "signed", "phrases", "lake"}:
        assert_same(record.word_answers(pmivec.load(stored / name)), recorded[name])
    assert_same(record.word_answers(pmivec.load(stored / "lake", version=1)), recorded["lake version 1"])
    assert_same(Lake(stored / "lake").history(), recorded["history"])


@releases_with_items
@pytest.mark.parametrize("kind", record.SETTINGS_OF_KIND)
def test_stored_models_and_lakes_of_items_answer_the_same(stored, recorded, kind):
    expected = recorded["items"][kind]
    model = pmivec.load(stored / kind)
    if kind == "baskets":
        # The release gave a pair's count after damping, where we give its number of baskets.
        for name in ("model", "lake", "candidate"):
            predicted, counted, _ = expected[name]["pair"]
            expected[name]["pair"] = [predicted, counted, ANY]
    assert_same(record.item_answers(model), expected["model"])
    assert_same(model.evaluate()["recommendations"], expected["evaluation"])

    lake = stored / f"{kind} lake"
    assert_same(record.item_answers(pmivec.load(lake)), expected["lake"])
    assert_same(record.item_answers(pmivec.load(lake, "candidate")), expected["candidate"])
    assert_same(Lake(lake).history(), expected["history"])


def test_stored_counts_can_be_fitted(stored):
    model = pmivec.fit(stored / "counts", stored / "fitted", dim=6)
    expected = reference.pair_weights(topic_rows(150), model.settings["window"], set(model.words))
    assert stored_weights(model) == expected
    assert model.neighbors("t3w0", 1)[0].word.startswith("t3")


def test_a_stored_model_takes_new_words(stored):
    rows = [[word.replace("t4w0", "fresh") for word in row] for row in topic_rows(150, 5)]
    old = pmivec.load(stored / "model")
    new = pmivec.fold_in(stored / "model", write_rows(stored / "more.txt", rows), stored / "model")
    assert (new.vectors[: len(old)] == old.vectors).all()
    assert new.neighbors("fresh")[0].word.startswith("t4")
    assert new.embed("t0w0 t3w1") == pytest.approx(old["t0w0"] + old["t3w1"])


def test_a_stored_lake_knows_its_batches_and_takes_more(stored):
    lake = Lake(stored / "lake")
    assert lake.ingest(stored / "day1.txt", "day 1")["status"] == "unchanged"

    lake.ingest(write_rows(stored / "day3.txt", topic_rows(150, 3)), "day 3")
    summary = lake.refresh()
    assert summary["version"] == 3
    assert summary["drift"] < 0.1

    live_rows = [row for day in (1, 2, 3) for row in topic_rows(150, day)]
    window = lake.history()["settings"]["window"]
    expected = reference.pair_weights(live_rows, window, set(reference.vocabulary(live_rows, 3)))
    assert stored_weights(pmivec.load(stored / "lake")) == expected
    newest = pmivec.load(stored / "lake")
    assert newest.embed("t0w0 t3w1") == pytest.approx(newest["t0w0"] + newest["t3w1"])
    assert newest.settings["token_rules"] == pmivec.load(stored / "lake", 1).settings["token_rules"] < 3
    assert lake.rollback(1)["status"] == "published"


def test_a_stored_lake_s_tables_are_sound_and_can_be_vacuumed(stored):
    lake = Lake(stored / "lake")
    assert set(lake.check()["rebuilt"]) <= {"totals"}
    assert lake.vacuum(keep_versions=1, hours=0)["removed_writes"] == 1
    assert lake.refresh(force=True)["status"] == "published"
    assert lake.check()["status"] == "sound"


@releases_with_items
def test_a_stored_lake_of_tied_events_takes_nights_and_is_corrected_by_replace(stored):
    """The release counted events with the same time in the order of their ids."""
    lake = Lake(stored / "sequences lake")
    logs = stored / "{date}.csv"
    settings = record.SETTINGS_OF_KIND["sequences"]
    assert lake.nightly(logs, "2026-01-06", **settings)["status"] == "published"
    assert lake.nightly(logs, "2026-01-02", **settings)["ingest"]["status"] == "erased"

    every_date = {"from_date": "2026-01-01", "to_date": "2026-01-06"}
    lake.nightly(logs, replace=True, half_life="off", **every_date, **settings)
    corrected = pmivec.load(stored / "sequences lake")
    fresh = pmivec.train(str(stored / "2026-01-0[3-6].csv"), stored / "fresh", **settings, window=10)
    assert stored_in(corrected).pmi_table().to_table().equals(stored_in(fresh).pmi_table().to_table())


@releases_with_items
def test_a_stored_lake_s_rollback_stands_and_its_columns_are_kept(stored):
    lake = Lake(stored / "baskets lake")
    lake.rollback(3)
    assert lake.refresh() == {"status": "unchanged", "version": 3}
    lake.erase("2026-01-04")
    assert pmivec.load(stored / "baskets lake").settings["group_by"] == "user"


def test_saved_pipelines_transform_the_same_and_fit(spark, stored, recorded):
    from pyspark.ml import Pipeline, PipelineModel

    frame = spark.createDataFrame([(" ".join(row),) for row in topic_rows(150)], ["text"])
    rows = PipelineModel.load(str(stored / "pipeline")).transform(frame).head(3)
    assert_same([row.vector.tolist() for row in rows], recorded["pipeline"])

    word2vec = Pipeline.load(str(stored / "recipe")).fit(frame).stages[1]
    assert word2vec.getVectorSize() == 6
    [(synonym, _)] = word2vec.findSynonymsArray("t1w0", 1)
    assert synonym.startswith("t1")
