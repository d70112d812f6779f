import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pmivec_spark.api.model import Model, stored_in
from pmivec_spark.arrays import dots
from pmivec_spark.config import Settings
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import schemas
from pmivec_spark.storage.records import CountsRecord, ModelRecord

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
# These settings are for a test in which the quality of the vectors does not matter.
QUICK = {"dim": 8, "passes": 2}
QUICK_FLAGS = ("--dim", 8, "--passes", 2)


def topic_rows(count, seed=0, topics=6, each=12, length=9):
    """Rows that each keep to one topic, whose words are named like t3w7."""
    random = np.random.default_rng(seed)
    chances = 1 / np.arange(2, each + 2)
    words = random.choice(each, (count, length), p=chances / chances.sum())
    return [
        [f"t{topic}w{word}" for word in row]
        for topic, row in zip(random.integers(topics, size=count), words, strict=True)
    ]


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(" ".join(row) + "\n" for row in rows), encoding="utf-8")
    return path


def stored_weights(model):
    """The model's PMI table as {(a, b): weight}, read with plain pyarrow."""
    table = stored_in(model).pmi_table().to_table().to_pydict()
    pairs = [
        tuple(sorted((model.words[a], model.words[b]))) for a, b in zip(table["a"], table["b"], strict=True)
    ]
    assert len(set(pairs)) == len(pairs)
    return dict(zip(pairs, table["weight"], strict=True))


def smallest_cosine(one, other):
    assert one.words == other.words
    u, v = (np.asarray(model.vectors, float) for model in (one, other))
    lengths = np.linalg.norm(u, axis=1) * np.linalg.norm(v, axis=1)
    assert (u.any(axis=1) == v.any(axis=1)).all()
    return (dots(u, v)[lengths > 0] / lengths[lengths > 0]).min()


def made_model(words, vectors, signs=None, tokenizer="unicode", counts=None):
    """A model of given vectors, with no training."""
    vectors = np.asarray(vectors, np.float32)
    counts = np.arange(len(words), 0, -1) * 10 if counts is None else counts
    settings, stored_tokenizer = (
        Settings.of(dim=vectors.shape[1]),
        {"name": tokenizer, "simplify": tokenizer == "chinese", "user_words": []},
    )
    figures = {"words": len(words), "rows": 1}
    counted = CountsRecord(
        None,
        "",
        settings.of_stage("input", "counts", "vocabulary"),
        stored_tokenizer,
        4,
        0,
        figures,
        {"tokens": 1.0},
    )
    record = ModelRecord(
        "", "", counted, settings.of_stage("fit"), signs or [1] * settings.fit.dim, [2.0, 1.0], figures, {}
    )
    vocabulary = pa.table([np.arange(len(words)), words, counts, counts], schema=schemas.VOCABULARY)
    return Model(StoredModel(vocabulary, vectors, record))


def clustered_vectors(count, dim, noise):
    """Random vectors, each of which is one of 20 centres plus some noise."""
    random = np.random.default_rng(0)
    centers = random.normal(size=(20, dim))
    return centers[random.integers(0, 20, count)] + noise * random.normal(size=(count, dim))


def store(model, path):
    from pmivec_spark.model.saving import store_copy
    from pmivec_spark.storage.folders import claimed
    from pmivec_spark.storage.locations import locate

    with claimed(locate(path)) as folder:
        store_copy(stored_in(model), folder)
    return path


def write_parquet(path, **columns):
    pq.write_table(pa.table(columns), path)
    return path


def run_pmivec(*arguments, **options):
    """In a process of its own."""
    return subprocess.run(
        [sys.executable, "-m", "pmivec_spark", *map(str, arguments)],
        capture_output=True,
        text=True,
        **options,
    )


def program(name):
    """CI installs every program, so there a missing one is a failure."""
    if found := shutil.which(name, path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"):
        return found
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def iceberg():
    """Its runtime for this Spark, if there is one."""
    from pmivec_spark.spark.compat import spark_version

    built = {(3, 5): "3.5_2.12:1.9.2", (4, 0): "4.0_2.13:1.10.1", (4, 1): "4.1_2.13:1.11.0"}.get(
        spark_version()[:2]
    )
    return built and f"org.apache.iceberg:iceberg-spark-runtime-{built}"


def free_ports(count):
    """Ports that are free, as are those 10,000 above them, which SeaweedFS also takes."""
    found = []
    for port in range(21_000, 22_000, 7):
        with socket.socket() as low, socket.socket() as high:
            try:
                low.bind(("127.0.0.1", port))
                high.bind(("127.0.0.1", port + 10_000))
            except OSError:
                continue
        if len(found := [*found, port]) == count:
            return found
    raise RuntimeError("no free ports")


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
