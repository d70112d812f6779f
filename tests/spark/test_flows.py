"""What flows promise: on the in-process transport, on Spark's, and on Spark's as it works between hosts."""

import os
from pathlib import Path

import in_process
import numpy as np
import pytest

from pmivec_spark.spark.rdd_transport import RddTransport
from pmivec_spark.spark.session import engine_on


def on_transports(end_to_end=()):
    """Run a test on each transport. Those on Spark are slow tests, unless they are named here."""
    cases = ["in process"]
    for name in ("local", "cluster"):
        marks = [pytest.mark.spark]
        if name in end_to_end:
            marks.append(pytest.mark.end_to_end)
        cases.append(pytest.param(name, marks=marks))
    return pytest.mark.parametrize("engine", cases, indirect=True)


@pytest.fixture
def engine(request, monkeypatch):
    if request.param == "in process":
        running = in_process.running()
    else:
        running = engine_on(request.getfixturevalue("spark"))
    if request.param == "cluster":
        monkeypatch.setattr(RddTransport, "one_host", False)
    with running as engine:
        yield engine


def mapped_file_finder():
    """Make a function that Spark can send by value, since its workers cannot import this module."""

    def mapped_file(array):
        """Give the path of the file that an array's memory is mapped from, or "" if there is none."""
        for line in Path("/proc/self/maps").read_text().splitlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if start <= array.ctypes.data < end:
                return "".join(line.split(maxsplit=5)[5:])

    return mapped_file


@on_transports()
def test_a_pinned_flow_is_computed_once_and_a_lost_file_only_for_its_partition(engine, tmp_path):
    log = tmp_path / "computed"

    def make_array(number):
        with open(log, "a") as file:
            file.write(str(number))
        return np.full(1000, number)

    def newly_computed():
        numbers = sorted(map(int, log.read_text()))
        log.write_text("")
        return numbers

    pinned = engine.parallelize([[0], [1], [2]]).map(make_array).pin()
    sums = pinned.map(np.sum)
    files = pinned.map(mapped_file_finder()).collect()
    # These are deleted below, so each must be the very file that was made for its array.
    stored = [np.fromfile(file, np.int64, 1000).tolist() for file in files]
    assert stored == [[number] * 1000 for number in range(3)]
    assert sums.collect() == [0, 1000, 2000]
    assert newly_computed() == [0, 1, 2]

    os.unlink(files[1])
    assert sums.collect() == [0, 1000, 2000]
    assert newly_computed() == [1]

    # The second miss computes all three once more, and Spark then keeps them.
    for _ in range(3):
        assert sums.collect() == [0, 1000, 2000]
    assert newly_computed() == [0, 1, 2]

    # A shuffle needs none of the files.
    os.unlink(files[0])
    os.unlink(files[2])
    addressed = pinned.map(lambda array: (0, array))
    counts = addressed.shuffle(2, lambda shard, arrays: [(shard, len(list(arrays)))])
    assert counts.collect() == [(0, 3), (1, 0)]


@on_transports(end_to_end=["cluster"])
def test_tasks_map_a_shared_array_and_do_not_copy_it(engine):
    shared = engine.share(np.arange(1_000_000), engine)
    mapped_file = mapped_file_finder()

    def look_at_shared(_):
        array = shared()
        return int(array[-1]), mapped_file(array)

    seen_by_first, seen_by_second = engine.parallelize([[0], [1]]).map(look_at_shared).collect()
    assert seen_by_first == seen_by_second
    last_value, file = seen_by_first
    assert last_value == 999_999
    assert file.startswith("/")


@on_transports()
def test_releasing_a_shuffle_keeps_the_one_before_it(engine, tmp_path):
    log = tmp_path / "sent"

    def send(number):
        with open(log, "a") as file:
            file.write("x")
        return 0, number

    first = engine.parallelize([[5]]).map(send).shuffle(1, lambda _, numbers: numbers).pin()
    for _ in range(2):
        second = first.map(lambda number: (0, number)).shuffle(1, lambda _, numbers: numbers)
        assert second.collect() == [5]
        second.release()
    assert log.read_text() == "x"


@on_transports(end_to_end=["cluster"])
def test_many_shards_are_gathered_in_turn_by_one_task_a_slot(engine):
    def arrays_of_sender(offset):
        return [(shard, np.full(100_000, shard + offset)) for shard in (4, 0, 1)]

    def gather(shard, arrays):
        return [(shard, sorted(array[-1] for array in arrays))]

    gathered = engine.parallelize([arrays_of_sender(0), arrays_of_sender(10)]).shuffle_to_slots(5, gather)
    first_task, second_task = gathered.pin().pipe(lambda shards: [list(shards)]).collect()
    assert first_task == [(0, [0, 10]), (2, []), (4, [4, 14])]
    assert second_task == [(1, [1, 11]), (3, [])]


@on_transports()
def test_a_total_over_many_partitions(engine, monkeypatch):
    monkeypatch.setattr("pmivec_spark.spark.flows._FAN_IN", 2)
    assert engine.parallelize([[number] for number in range(7)]).total(sum) == 21
