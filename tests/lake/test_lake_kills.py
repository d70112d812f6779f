"""Kill each lake command with SIGKILL after each of its commits, and look at what readers see.

The command runs in a fork of this process, which is killed by its process id. All commits are made by the
driver, so the commands run on the in-process transport. A night is also killed on real Spark. A JVM for
each kill would take too long, so there the fork talks to the suite's JVM, which is idle at every commit.
"""

import itertools
import os
import shutil
import signal
import tempfile
import threading
import traceback
from functools import partial

import pytest
from deltalake import DeltaTable
from helpers import ROOT, stored_weights, topic_rows, write_rows
from lake_samples import commands_in_process

import pmivec_spark as pmivec
from pmivec_spark.lake import GateError, Lake
from pmivec_spark.lake.store import ledger, row_files
from pmivec_spark.lake.store.delta_log import DeltaLog
from pmivec_spark.lake.upkeep import vacuuming
from pmivec_spark.storage.locations import locate

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork")]

# A command is killed after each call of these, since each leaves something new on disk.
COMMITS = [
    (ledger, "commit"),
    (DeltaLog, "commit"),
    (DeltaLog, "_write_checkpoint"),
    (row_files, "write"),
    (vacuuming, "vacuum_table"),
]
FIT = {"dim": 4, "passes": 1, "force": True}
PAUSED = b"p"
ENDED = b"e"


def pause_after_commit(number, pipe):
    """Make this process tell its parent when it has made that commit, and then wait to be killed."""
    commit_numbers = itertools.count()

    def pausing(commit):
        def commit_and_pause(*arguments, **options):
            result = commit(*arguments, **options)
            if next(commit_numbers) == number:
                os.write(pipe, PAUSED)
                signal.pause()
            return result

        return commit_and_pause

    for owner, name in COMMITS:
        setattr(owner, name, pausing(getattr(owner, name)))


def kill_after_commit(number, command, prepare_fork):
    """Returns False if the command ended before it came to that commit."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            prepare_fork()
            pause_after_commit(number, writer)
            command()
            os.write(writer, ENDED)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)

    os.close(writer)
    with open(reader, "rb", buffering=0) as pipe:
        outcome = pipe.read(1)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    assert outcome in (PAUSED, ENDED), "the command failed"
    return outcome == PAUSED


def seen_by_readers(path):
    """The batches and the model, after checking that SQL users see the same model."""
    if ledger.latest(locate(path)) is None:
        return [], None
    history = Lake(path).history()
    if history["current"] is None:
        return history["batches"], None
    model = pmivec.load(path)
    vectors = {word: model[word].tolist() for word in model}
    sql_rows = DeltaTable(path / "vectors").to_pyarrow_table().to_pylist()
    assert {row["word"]: row["vector"] for row in sql_rows} == vectors
    return history["batches"], (history["current"], vectors, stored_weights(model))


def live_counts(path):
    live_writes = ledger.latest(locate(path)).writes
    rows = DeltaTable(path / "counts").to_pyarrow_table().to_pylist()
    live_rows = [row for row in rows if row["write"] in live_writes]
    return sorted((row["batch"], row["words"], row["occurrences"], row["pairs"]) for row in live_rows)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """Its lake has two versions, an expired batch, and a batch that no model has seen."""
    folder = tmp_path_factory.mktemp("prepared")
    lake = Lake(folder / "lake")
    with commands_in_process():
        for number in range(3):
            lake.ingest(write_rows(folder / f"{number}.txt", topic_rows(80, number)), f"day {number}")
            if number < 2:
                lake.refresh(**FIT)
        lake.expire("day 0")
    shutil.unpack_archive(ROOT / "tests/compatibility/93bef5e/stored.zip", folder / "released")
    return folder


@pytest.fixture
def kill_at_every_commit(tmp_path):
    """After each kill, readers must see the old lake or the new, and a rerun must end as an undisturbed run."""

    def keep_temporary_files_in_the_test():
        # A killed command deletes none of its own.
        tempfile.tempdir = str(tmp_path)

    def check(original, command, prepare_fork=keep_temporary_files_in_the_test, always_publishes=False):
        def copy_lake(name):
            if original is not None:
                shutil.copytree(original, tmp_path / name)
            return tmp_path / name

        undisturbed = copy_lake("undisturbed")
        old = seen_by_readers(undisturbed)
        command(Lake(undisturbed))
        new = seen_by_readers(undisturbed)

        seen_after_kills = []
        for number in itertools.count():
            path = copy_lake(f"killed{number}")
            if not kill_after_commit(number, partial(command, Lake(path)), prepare_fork):
                break
            seen = seen_by_readers(path)
            assert seen in (old, new)
            seen_after_kills.append(seen)
            if not (always_publishes and seen == new):
                command(Lake(path))
            assert seen_by_readers(path) == new
            assert live_counts(path) == live_counts(undisturbed)

        # There is one commit point: once readers have seen the new lake, they never see the old again.
        commit_point = seen_after_kills.index(new)
        assert all(seen == new for seen in seen_after_kills[commit_point:])

    return check


def night(lake, file):
    lake.nightly(file, "2026-01-01", keep=2, half_life="1d", **FIT)


def gated_night(lake, file):
    with pytest.raises(GateError):
        lake.nightly(file, "2026-01-01", keep=1, max_drift=0, passes=1)


COMMANDS = {
    "replace": lambda lake, file: lake.ingest(file, "day 1", replace=True),
    "expire": lambda lake, file: lake.expire("day 1"),
    "night": night,
    "gated night": gated_night,
    "rollback": lambda lake, file: lake.rollback(1),
    "check": lambda lake, file: lake.check(rebuild=True),
    "erase": lambda lake, file: lake.erase("day 1"),
    "compact": lambda lake, file: lake.compact(),
    "vacuum": lambda lake, file: lake.vacuum(keep_versions=1, hours=0),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_killed_command(kill_at_every_commit, prepared, name):
    kill_at_every_commit(prepared / "lake", partial(COMMANDS[name], file=prepared / "0.txt"))


def test_a_killed_first_ingest(kill_at_every_commit, prepared):
    kill_at_every_commit(None, lambda lake: lake.ingest(prepared / "0.txt", "day 0"))


def test_a_killed_refresh_of_a_released_lake(kill_at_every_commit, prepared):
    def cold_refresh(lake):
        lake.refresh(cold=True, passes=1)

    kill_at_every_commit(prepared / "released/lake", cold_refresh, always_publishes=True)


def test_a_killed_night_on_spark(spark, kill_at_every_commit, prepared):
    def forget_the_parent_s_sockets():
        client = spark.sparkContext._gateway._gateway_client
        client.deque = type(client.deque)()
        client.thread_connection = threading.local()

    command = partial(night, file=prepared / "0.txt")
    kill_at_every_commit(prepared / "lake", command, prepare_fork=forget_the_parent_s_sockets)
