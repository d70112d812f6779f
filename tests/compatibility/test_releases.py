"""Programs written against a release keep working, and what it stored keeps opening.

The folders here were written by `record.py` at each release's commit. Never write one again.
"""

import json
import shutil

import pytest
import record
import reference
from helpers import stored_weights, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.api.model import Scored, stored_in
from pmivec_spark.lake import Lake

RELEASES = sorted(path.parent for path in record.HERE.glob("*/stored.zip"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def stored(release, tmp_path):
    shutil.unpack_archive(release / "stored.zip", tmp_path)
    return tmp_path


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text())


def assert_holds(now, then):
    """Equal but for rounding, and for keys that were added since."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value)
    elif isinstance(now, list) and now and isinstance(now[0], Scored):  # rounding may swap a tie
        assert dict(now) == pytest.approx(dict(then), abs=1e-5)
        assert [score for _, score in now] == pytest.approx([score for _, score in then], abs=1e-5)
    elif isinstance(then, list):
        for one, other in zip(now, then, strict=True):
            assert_holds(one, other)
    else:
        assert now == (pytest.approx(then, rel=2e-5, abs=1e-5) if isinstance(then, float) else then)


def test_every_release_is_held():
    assert [path.name for path in RELEASES] == ["93bef5e", "b3eb0c4"]


# These still start at 0.25 and 0.5, but are None until then, so that a limit that is given can be told apart.
UNSET_BY_DEFAULT = {"--max-drift", "--max-loss-rise", "max_drift", "max_loss_rise"}


def test_commands_and_flags_remain(release):
    now = record.commands()
    for name, then in recorded(release, "commands").items():
        then["flags"] |= dict.fromkeys(then["flags"].keys() & UNSET_BY_DEFAULT, "None float None")
        assert_holds(now[name], then)
        added = [about for flag, about in now[name]["flags"].items() if flag not in then["flags"]]
        assert not any(about.endswith("required") for about in added)


def test_python_names_and_signatures_remain(release):
    now = record.python_names()
    for name, then in recorded(release, "python").items():
        assert name in now
        if then is not None:
            then = [[*each[:2], "None" if each[0] in UNSET_BY_DEFAULT else each[2]] for each in then]
            by_position = [each for each in then if each[1] == "POSITIONAL_OR_KEYWORD"]
            assert now[name][: len(by_position)] == by_position, name
            assert all(each in now[name] for each in then), name
            assert all(each in then for each in now[name] if each[2] == "required"), name


def test_stored_models_and_lakes_answer_the_same(release, stored):
    then = recorded(release, "answers")
    for name in then.keys() & {"model", "signed", "phrases", "lake"}:
        assert_holds(record.answers(pmivec.load(stored / name)), then[name])
    assert_holds(record.answers(pmivec.load(stored / "lake", version=1)), then["lake version 1"])
    assert_holds(Lake(stored / "lake").history(), then["history"])


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)
@pytest.mark.parametrize("kind", record.KINDS)
def test_stored_models_and_lakes_of_items_answer_the_same(release, stored, kind):
    then, lake = recorded(release, "answers")["items"][kind], stored / f"{kind} lake"
    assert_holds(record.item_answers(pmivec.load(stored / kind)), then["model"])
    assert_holds(pmivec.load(stored / kind).evaluate()["recommendations"], then["evaluation"])
    assert_holds(record.item_answers(pmivec.load(lake)), then["lake"])
    assert_holds(record.item_answers(pmivec.load(lake, "candidate")), then["candidate"])
    assert_holds(Lake(lake).history(), then["history"])


def test_stored_counts_fit_and_a_stored_model_takes_new_words(stored):
    model = pmivec.fit(stored / "counts", stored / "fitted", dim=6)
    assert stored_weights(model) == reference.pair_weights(
        topic_rows(150), model.settings["window"], set(model.words)
    )
    assert model.neighbors("t3w0", 1)[0].word.startswith("t3")
    more = [[word.replace("t4w0", "fresh") for word in row] for row in topic_rows(150, 5)]
    old = pmivec.load(stored / "model")
    new = pmivec.fold_in(stored / "model", write_rows(stored / "more.txt", more), stored / "model")
    assert (new.vectors[: len(old)] == old.vectors).all() and new.neighbors("fresh")[0].word.startswith("t4")


def test_a_stored_lake_knows_its_batches_and_takes_more(stored):
    lake = Lake(stored / "lake")
    assert lake.ingest(stored / "day1.txt", "day 1")["status"] == "unchanged"
    lake.ingest(write_rows(stored / "day3.txt", topic_rows(150, 3)), "day 3")
    summary, model = lake.refresh(), pmivec.load(stored / "lake")
    assert summary["version"] == 3 and summary["drift"] < 0.1
    rows = [row for seed in (1, 2, 3) for row in topic_rows(150, seed)]
    window = lake.history()["settings"]["window"]
    assert stored_weights(model) == reference.pair_weights(rows, window, set(reference.vocabulary(rows, 3)))
    assert lake.rollback(1)["status"] == "published"


def test_a_stored_lake_s_tables_are_sound_and_can_be_vacuumed(stored):
    lake = Lake(stored / "lake")
    assert set(lake.check()["rebuilt"]) <= {"totals"}
    assert lake.vacuum(keep_versions=1, hours=0)["removed_writes"] == 1
    assert lake.refresh(force=True)["status"] == "published" and lake.check()["status"] == "sound"


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)
def test_a_stored_lake_of_tied_events_takes_nights_and_is_corrected_by_replace(release, stored):
    lake, days = Lake(stored / "sequences lake"), stored / "{date}.csv"
    settings = record.LOG | record.KINDS["sequences"] | record.FIT
    assert lake.nightly(days, "2026-01-06", **settings)["status"] == "published"
    assert lake.nightly(days, "2026-01-02", **settings)["ingest"]["status"] == "erased"

    lake.nightly(
        days, from_date="2026-01-01", to_date="2026-01-06", replace=True, half_life="off", **settings
    )
    corrected = pmivec.load(stored / "sequences lake")
    fresh = pmivec.train(str(stored / "2026-01-0[3-6].csv"), stored / "fresh", **settings)
    assert stored_in(corrected).pmi_table().to_table().equals(stored_in(fresh).pmi_table().to_table())


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)
def test_a_stored_lake_s_rollback_stands_and_its_columns_are_kept(release, stored):
    lake = Lake(stored / "baskets lake")
    lake.rollback(3)
    assert lake.refresh() == {"status": "unchanged", "version": 3}
    lake.erase("2026-01-04")
    assert pmivec.load(stored / "baskets lake").settings["group_by"] == "user"


def test_saved_pipelines_transform_the_same_and_fit(spark, release, stored):
    from pyspark.ml import Pipeline, PipelineModel

    frame = spark.createDataFrame([(" ".join(row),) for row in topic_rows(150)], ["text"])
    rows = PipelineModel.load(str(stored / "pipeline")).transform(frame).head(3)
    assert_holds([row.vector.tolist() for row in rows], recorded(release, "answers")["pipeline"])
    fitted = Pipeline.load(str(stored / "recipe")).fit(frame).stages[1]
    assert fitted.getVectorSize() == 6 and fitted.findSynonymsArray("t1w0", 1)[0][0].startswith("t1")
