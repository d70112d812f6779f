"""What a release promises: its commands, its Python names, and the answers of the files that it wrote.

Run at a release's commit, `python tests/compatibility/record.py COMMIT` writes the folder that
`test_releases.py` then holds every later commit to. Only public names are used.
"""

import argparse
import inspect
import json
import shutil
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
PUBLIC_MODULES = ("pmivec_spark", "pmivec_spark.ml", "pmivec_spark.lake")
FIT = {"dim": 6, "passes": 8, "min_count": 3}
LOG = {"column": "item", "group_by": "user", "label": "name", "preset": "items"}
KINDS = {"sequences": {"order_by": "time"}, "baskets": {"baskets": True}}


def commands():
    """Each command's arguments, in the terms that a script depends on."""
    from pmivec_spark.cli import build_parser

    [chooser] = (each for each in build_parser()._actions if isinstance(each, argparse._SubParsersAction))
    return {
        name: {
            "positional": [action.nargs for action in parser._actions if not action.option_strings],
            "flags": {
                flag: f"{action.nargs} {getattr(action.type, '__name__', 'str')} {action.default!r}"
                + " required" * action.required
                for action in parser._actions
                for flag in action.option_strings
            },
        }
        for name, parser in chooser.choices.items()
    }


def parameters(function):
    return [
        [each.name, each.kind.name, "required" if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def python_names():
    """The parameters of each public function and method, a class's bases, and None for other names."""
    found = {}
    for module in map(import_module, PUBLIC_MODULES):
        for name in module.__all__:
            value, full_name = getattr(module, name), f"{module.__name__}.{name}"
            found[full_name] = parameters(value) if inspect.isfunction(value) else None
            for owner in reversed(value.__mro__) if inspect.isclass(value) else ():
                ours = owner.__module__.startswith("pmivec_spark")
                if not owner.__name__.startswith("_") and (ours or issubclass(owner, Exception)):
                    found[f"{full_name} is a {owner.__name__}"] = None
                for member, item in vars(owner).items() if ours else ():
                    if inspect.isfunction(item) and (member[0] != "_" or member.endswith("__")):
                        found[f"{full_name}.{member}"] = parameters(item)
                    elif member[0] != "_":
                        found[f"{full_name}.{member}"] = None
    del found["pmivec_spark.Model.__init__"]  # models come from `load` and `train`
    return found


def answers(model):
    return {
        "words": model.words,
        "counts": model.counts.tolist(),
        "settings": model.settings,
        "vector": model["t1w2"].tolist(),
        "pair": model.pair("t0w0", "T0W1"),
        "neighbors": model.neighbors("t2w3", 5),
        "related": model.related("t2w3", 5),
        "similar": model.similar("t2w3", 5),
        "analogy": model.analogy("t0w0", "t0w1", "t1w0", 3),
        "tokens": model.tokenize("Won't T0w0 see ＧＰＵ c++ 3.14?"),
        "embedded": model.embed("t0w0, T3w1 unknown").tolist(),
    }


def item_answers(model):
    return {
        "words": model.words,
        "counts": model.counts.tolist(),
        "settings": model.settings,
        "pair": model.pair("t0w0", "t0w1"),
        "label": model.label("t2w3"),
        "recommended": model.recommend(["t1w4", "t2w3"], 5),
        "reason": model.explain(["t2w3"], 1)[0][2:],
    }


def write_log(folder, day):
    """A day of a shop's events. Each user's come three at a time, so their times are tied."""
    from helpers import topic_rows

    events = (
        f"{day}-{user},{place // 3},{item},Name of {item}\n"
        for user, row in enumerate(topic_rows(120, day))
        for place, item in enumerate(row)
    )
    (path := folder / f"2026-01-0{day}.csv").write_text("user,time,item,name\n" + "".join(events))
    return path


def write_stored_items(folder):
    """Models of sequences and of baskets, and a lake of each that has faded, expired, gated and erased."""
    import pmivec_spark as pmivec
    from pmivec_spark.lake import GateError, Lake

    logs, found = [write_log(folder, day) for day in range(1, 7)], {}
    for name, kind in KINDS.items():
        settings = LOG | kind | FIT
        model = pmivec.train(logs[0], folder / name, hold_out_last=True, **settings)
        lake = Lake(folder / f"{name} lake")
        lake.nightly(folder / "{date}.csv", from_date="2026-01-01", to_date="2026-01-03", **settings)
        lake.erase("2026-01-02")
        for day in (4, 5):
            lake.nightly(folder / "{date}.csv", f"2026-01-0{day}", keep=3, half_life="2d", **settings)
        with suppress(GateError):
            lake.nightly(folder / "{date}.csv", "2026-01-06", max_drift=0, **settings)
        found[name] = {
            "model": item_answers(model),
            "evaluation": model.evaluate()["recommendations"],
            "lake": item_answers(pmivec.load(folder / f"{name} lake")),
            "candidate": item_answers(pmivec.load(folder / f"{name} lake", "candidate")),
            "history": lake.history(),
        }
    return found


def write_stored(folder):
    """A model, a signed one with folded-in words, counts, a lake and two Spark ML pipelines."""
    from helpers import topic_rows, write_rows
    from pyspark.ml import Pipeline
    from pyspark.ml.feature import Tokenizer
    from pyspark.sql import SparkSession

    import pmivec_spark as pmivec
    from pmivec_spark.lake import Lake
    from pmivec_spark.ml import Word2Vec

    days = [write_rows(folder / f"day{seed}.txt", topic_rows(150, seed)) for seed in range(3)]
    lake = Lake(folder / "lake")
    for number, day in enumerate(days):
        lake.ingest(day, f"day {number}")
        if number:
            lake.refresh(force=True, **FIT)
    lake.expire("day 0")
    spark = SparkSession.builder.master("local[2]").config("spark.driver.host", "127.0.0.1").getOrCreate()
    pmivec.train(days[0], folder / "model", **FIT)
    pmivec.train(days[0], folder / "signed", form="signed", core_words=60, **FIT)
    pmivec.train(days[0], folder / "phrases", phrases=True, phrase_threshold=0.2, hold_out=0.2, **FIT)
    pmivec.count(days[0], folder / "counts", min_count=3)
    frame = spark.createDataFrame([(" ".join(row),) for row in topic_rows(150)], ["text"])
    word2vec = Word2Vec(inputCol="words", outputCol="vector", vectorSize=6, settings={"passes": 8})
    recipe = Pipeline(stages=[Tokenizer(inputCol="text", outputCol="words"), word2vec])
    recipe.save(str(folder / "recipe"))
    (fitted := recipe.fit(frame)).save(str(folder / "pipeline"))
    return {
        "model": answers(pmivec.load(folder / "model")),
        "signed": answers(pmivec.load(folder / "signed")),
        "phrases": answers(pmivec.load(folder / "phrases")),
        "lake": answers(pmivec.load(folder / "lake")),
        "lake version 1": answers(pmivec.load(folder / "lake", version=1)),
        "history": lake.history(),
        "items": write_stored_items(folder),
        "pipeline": [row.vector.tolist() for row in fitted.transform(frame).head(3)],
    }


def main(commit):
    sys.path.insert(0, str(HERE.parent))
    (release := HERE / commit).mkdir()
    with tempfile.TemporaryDirectory() as folder:
        recorded = {"commands": commands(), "python": python_names(), "answers": write_stored(Path(folder))}
        shutil.make_archive(release / "stored", "zip", folder)
    for name, entries in recorded.items():  # an entry a line
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
        (release / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
