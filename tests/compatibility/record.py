"""Records what a release promises, so that the tests in this folder can hold every later commit to it.

Run `python tests/compatibility/record.py COMMIT` once, with the release's commit checked out. It writes a
folder named COMMIT, and never replaces a file that is already there.

| File | Holds |
|---|---|
| `manual.json` | the examples in the release's manual, and every flag that the manual names |
| `stored.zip` | models, counts, lakes and Spark ML pipelines that the release wrote, with their input |
| `answers.json` | what the release answered when it was asked about those |

This script uses only public names, so that it runs at any release.
"""

import inspect
import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

HERE = Path(__file__).parent
FIT_SETTINGS = {"dim": 6, "passes": 8, "min_count": 3}
LOG_SETTINGS = {"column": "item", "group_by": "user", "label": "name", "preset": "items"}
SETTINGS_OF_KIND = {
    "sequences": LOG_SETTINGS | FIT_SETTINGS | {"order_by": "time"},
    "baskets": LOG_SETTINGS | FIT_SETTINGS | {"baskets": True},
}


def read_manual(commit):
    """The examples of each page that has some, and the flags that any page names."""
    from manual_pages import examples_in, flags_in

    examples = {}
    flags = set()
    for path in _git("ls-tree", "--name-only", commit, "README.md", "docs/").split():
        if not path.endswith(".md"):
            continue
        text = _git("show", f"{commit}:{path}")
        flags |= flags_in(text)
        page_examples = examples_in(text)
        if page_examples:
            examples[Path(path).name] = [asdict(example) for example in page_examples]
    return {"examples": examples, "flags": sorted(flags)}


def _git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=HERE.parents[1], encoding="utf-8")


def word_answers(model):
    # Before 0.7, every score was plain, and there was no argument to ask for that.
    plain = {"plain": True} if "plain" in inspect.signature(model.neighbors).parameters else {}
    return {
        "words": model.words,
        "counts": model.counts.tolist(),
        "settings": model.settings,
        "vector": model["t1w2"].tolist(),
        "pair": model.pair("t0w0", "T0W1"),
        "neighbors": model.neighbors("t2w3", 5, **plain),
        "related": model.related("t2w3", 5, **plain),
        "similar": model.similar("t2w3", 5, **plain),
        "analogy": model.analogy("t0w0", "t0w1", "t1w0", 3, **plain),
        "tokens": model.tokenize("Won't T0w0 see ＧＰＵ c++ 3.14?"),
        "embedded": model.embed("t0w0, T3w1 unknown").tolist(),
    }


def item_answers(model):
    [best] = model.explain(["t2w3"], 1)
    return {
        "words": model.words,
        "counts": model.counts.tolist(),
        "settings": model.settings,
        "pair": model.pair("t0w0", "t0w1"),
        "label": model.label("t2w3"),
        "recommended": model.recommend(["t1w4", "t2w3"], 5),
        "reason": [best.because, best.count, best.confidence, best.lift],
    }


def write_log(folder, day):
    """A day of a shop's events. Each user's events come three at a time, so their times are tied."""
    from helpers import topic_rows

    events = (
        f"{day}-{user},{place // 3},{item},Name of {item}\n"
        for user, row in enumerate(topic_rows(120, day))
        for place, item in enumerate(row)
    )
    path = folder / f"2026-01-0{day}.csv"
    path.write_text("user,time,item,name\n" + "".join(events))
    return path


def write_item_lake(path, dated_logs, settings):
    """A lake that has erased a day, faded and expired others, and had its last night stopped by the gate."""
    from pmivec_spark.lake import GateError, Lake

    lake = Lake(path)
    lake.nightly(dated_logs, from_date="2026-01-01", to_date="2026-01-03", **settings)
    lake.erase("2026-01-02")
    for date in ("2026-01-04", "2026-01-05"):
        lake.nightly(dated_logs, date, keep=3, half_life="2d", **settings)
    with suppress(GateError):
        lake.nightly(dated_logs, "2026-01-06", max_drift=0, **settings)
    return lake


def write_stored_items(folder):
    """Writes a model and a lake for each kind of items, and returns their answers."""
    import pmivec_spark as pmivec

    logs = [write_log(folder, day) for day in range(1, 7)]
    answers = {}
    for kind, settings in SETTINGS_OF_KIND.items():
        model = pmivec.train(logs[0], folder / kind, hold_out_last=True, **settings)
        lake_path = folder / f"{kind} lake"
        lake = write_item_lake(lake_path, folder / "{date}.csv", settings)
        answers[kind] = {
            "model": item_answers(model),
            "evaluation": model.evaluate()["recommendations"],
            "lake": item_answers(pmivec.load(lake_path)),
            "candidate": item_answers(pmivec.load(lake_path, "candidate")),
            "history": lake.history(),
        }
    return answers


def write_word_lake(path, days):
    """A lake of three batches and two versions, whose first batch has expired."""
    from pmivec_spark.lake import Lake

    lake = Lake(path)
    for number, day in enumerate(days):
        lake.ingest(day, f"day {number}")
        if number > 0:
            lake.refresh(force=True, **FIT_SETTINGS)
    lake.expire("day 0")
    return lake


def write_pipelines(spark, folder):
    """Saves a Spark ML pipeline before and after fitting, and returns the first vectors that it gives."""
    from helpers import topic_rows
    from pyspark.ml import Pipeline
    from pyspark.ml.feature import Tokenizer

    from pmivec_spark.ml import Word2Vec

    frame = spark.createDataFrame([(" ".join(row),) for row in topic_rows(150)], ["text"])
    word2vec = Word2Vec(inputCol="words", outputCol="vector", vectorSize=6, settings={"passes": 8})
    recipe = Pipeline(stages=[Tokenizer(inputCol="text", outputCol="words"), word2vec])
    recipe.save(str(folder / "recipe"))
    fitted = recipe.fit(frame)
    fitted.save(str(folder / "pipeline"))
    return [row.vector.tolist() for row in fitted.transform(frame).head(3)]


def write_stored(folder):
    """Writes one of everything that pmivec stores, and returns the answers."""
    from helpers import topic_rows, write_rows
    from pyspark.sql import SparkSession

    import pmivec_spark as pmivec

    days = [write_rows(folder / f"day{seed}.txt", topic_rows(150, seed)) for seed in range(3)]
    lake = write_word_lake(folder / "lake", days)
    spark = SparkSession.builder.master("local[2]").config("spark.driver.host", "127.0.0.1").getOrCreate()
    pmivec.train(days[0], folder / "model", **FIT_SETTINGS)
    pmivec.train(days[0], folder / "signed", form="signed", core_words=60, **FIT_SETTINGS)
    pmivec.train(
        days[0], folder / "phrases", phrases=True, phrase_threshold=0.2, hold_out=0.2, **FIT_SETTINGS
    )
    pmivec.count(days[0], folder / "counts", min_count=3)
    return {
        "model": word_answers(pmivec.load(folder / "model")),
        "signed": word_answers(pmivec.load(folder / "signed")),
        "phrases": word_answers(pmivec.load(folder / "phrases")),
        "lake": word_answers(pmivec.load(folder / "lake")),
        "lake version 1": word_answers(pmivec.load(folder / "lake", version=1)),
        "history": lake.history(),
        "items": write_stored_items(folder),
        "pipeline": write_pipelines(spark, folder),
    }


def main(commit):
    sys.path.insert(0, str(HERE.parent))
    release = HERE / commit
    release.mkdir(exist_ok=True)
    if not (release / "manual.json").exists():
        manual = json.dumps(read_manual(commit), ensure_ascii=False, indent=1)
        (release / "manual.json").write_text(manual + "\n", encoding="utf-8")
    if not (release / "stored.zip").exists():
        with tempfile.TemporaryDirectory() as folder:
            answers = write_stored(Path(folder))
            shutil.make_archive(release / "stored", "zip", folder)
        # Each entry has one line, since a line for each number would make a very long file.
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in answers.items()]
        (release / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
