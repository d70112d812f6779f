"""Kill each lake command, by its process id, after each of its commits.

A JVM for each kill would take most of an hour. So the command runs in a fork of this process that
talks to the suite's JVM, which is idle at every commit, and the fork gets SIGKILL.
"""

import itertools
import os
import shutil
import signal
import threading
import traceback

import pytest
from deltalake import DeltaTable
from helpers import ROOT, stored_weights, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import GateError, Lake
from pmivec_spark.lake.store import ledger, row_files
from pmivec_spark.lake.store.delta_log import DeltaLog
from pmivec_spark.lake.upkeep import vacuuming

COMMITS = [
    (ledger, "commit"),
    (DeltaLog, "commit"),
    (DeltaLog, "_write_checkpoint"),
    (row_files, "write"),
    (vacuuming, "vacuum_table"),
]
FIT = {"dim": 4, "passes": 1, "force": True}


def killed_at(point, spark, command):
    """Returns False if the command ended before it came to that point."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            client = spark.sparkContext._gateway._gateway_client  # the parent's sockets are not ours to use
            client.deque, client.thread_connection = type(client.deque)(), threading.local()
            points = itertools.count()

            def pause():
                if next(points) == point:
                    os.write(writer, b"k")
                    signal.pause()

            for module, name in COMMITS:
                commit = getattr(module, name)
                setattr(module, name, lambda *own, commit=commit, **more: (commit(*own, **more), pause())[0])
            command()
            os.write(writer, b"e")
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb", buffering=0) as pipe:
        outcome = pipe.read(1)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    assert outcome, "the command failed"
    return outcome == b"k"


def seen_by_readers(path):
    """The batches and the model, after checking that SQL users see the same model."""
    if ledger.latest(pmivec.storage.locations.locate(path)) is None:
        return [], None
    history = Lake(path).history()
    if history["current"] is None:
        return history["batches"], None
    model, table = pmivec.load(path), DeltaTable(path / "vectors").to_pyarrow_table().to_pydict()
    vectors = {word: model[word].tolist() for word in model}
    assert dict(zip(table["word"], table["vector"], strict=True)) == vectors
    return history["batches"], (history["current"], vectors, stored_weights(model))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """Two versions, an expired batch, and a batch that no model has seen."""
    folder = tmp_path_factory.mktemp("prepared")
    lake = Lake(folder / "lake")
    for number in range(3):
        lake.ingest(write_rows(folder / f"{number}.txt", topic_rows(80, number)), f"day {number}")
        if number < 2:
            lake.refresh(**FIT)
    lake.expire("day 0")
    shutil.unpack_archive(ROOT / "tests/compatibility/93bef5e/stored.zip", folder / "released")
    return folder


def gated_night(lake, folder):
    with pytest.raises(GateError):
        lake.nightly(folder / "0.txt", "2026-01-01", keep=1, max_drift=0, passes=1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("name", "commits", "command"), [
    ("first ingest", 4, lambda lake, folder: lake.ingest(folder / "0.txt", "day 0")),
    ("replace", 3, lambda lake, folder: lake.ingest(folder / "0.txt", "day 1", replace=True)),
    ("expire", 1, lambda lake, folder: lake.expire("day 1")),
    ("night", 6, lambda lake, folder: lake.nightly(folder / "0.txt", "2026-01-01", keep=2, half_life="1d", **FIT)),
    ("gated night", 6, gated_night),
    ("released lake's refresh", 4, lambda lake, folder: lake.refresh(cold=True, passes=1)),
    ("rollback", 3, lambda lake, folder: lake.rollback(1)),
    ("check", 2, lambda lake, folder: lake.check(rebuild=True)),
    ("erase", 12, lambda lake, folder: lake.erase("day 1")),
    ("compact", 2, lambda lake, folder: lake.compact()),
    ("vacuum", 4, lambda lake, folder: lake.vacuum(keep_versions=1, hours=0)),
], ids=lambda value: value if isinstance(value, str) else "")  # fmt: skip
def test_readers_see_old_or_new_and_a_rerun_ends_as_an_undisturbed_run(
    spark, prepared, tmp_path, name, commits, command
):
    def copy(number):
        path = tmp_path / f"lake{number}"
        source = prepared / ("released/lake" if name.startswith("released") else "lake")
        return path if name == "first ingest" else shutil.copytree(source, path)

    def live_counts(path):
        writes = {
            write
            for batch in ledger.latest(pmivec.storage.locations.locate(path)).batches.values()
            for write in batch.writes
        }
        stored = DeltaTable(path / "counts").to_pyarrow_table().to_pylist()
        return sorted(
            (row["batch"], row["words"], row["occurrences"], row["pairs"])
            for row in stored
            if row["write"] in writes
        )

    old = seen_by_readers(undisturbed := copy(""))
    assert not killed_at(commits, spark, lambda: command(Lake(undisturbed), prepared))
    new = seen_by_readers(undisturbed)
    for point in range(commits):
        path = copy(point)
        assert killed_at(point, spark, lambda path=path: command(Lake(path), prepared))
        seen = seen_by_readers(path)
        assert seen in (old, new)
        if not (seen == new and name.startswith("released")):  # a cold refresh always publishes
            command(Lake(path), prepared)
        assert seen_by_readers(path) == new and live_counts(path) == live_counts(undisturbed)
