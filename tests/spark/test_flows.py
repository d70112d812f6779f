import os
from pathlib import Path

import numpy as np
import pytest

from pmivec_spark.spark.session import engine_on

ROUTES = pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)


@pytest.fixture
def engine(spark):
    with engine_on(spark) as engine:
        yield engine


def mapped_file_finder():
    """A function that Spark can send by value, since its workers cannot import this module."""

    def mapped_file(array):
        for line in Path("/proc/self/maps").read_text().splitlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if start <= array.ctypes.data < end:
                return "".join(line.split(maxsplit=5)[5:])

    return mapped_file


@ROUTES
def test_a_pinned_flow_is_computed_once_and_a_lost_file_only_for_its_partition(
    spark, route, engine, tmp_path
):
    def made(number):
        with open(tmp_path / "made", "a") as log:
            log.write(f"{number}")
        return np.full(1000, number)

    pinned = engine.spread([[0], [1], [2]]).map(made).pin()
    files = pinned.map(mapped_file_finder()).collect()
    # These are deleted below, so each must be the very file that was made for its array.
    assert [np.fromfile(file, np.int64, 1000).tolist() for file in files] == [[n] * 1000 for n in range(3)]
    assert pinned.map(np.sum).collect() == [0, 1000, 2000] and sorted((tmp_path / "made").read_text()) == [
        "0",
        "1",
        "2",
    ]
    os.unlink(files[1])
    assert pinned.map(np.sum).collect() == [0, 1000, 2000] and (tmp_path / "made").read_text()[3:] == "1"
    for _ in range(3):  # the second miss computes all three once more, and Spark then keeps them
        assert pinned.map(np.sum).collect() == [0, 1000, 2000]
    assert sorted((tmp_path / "made").read_text()[4:]) == ["0", "1", "2"]
    os.unlink(files[0])
    os.unlink(files[2])
    sent = pinned.map(lambda array: (0, array)).shuffle(2, lambda shard, arrays: [(shard, len(list(arrays)))])
    assert sent.collect() == [(0, 3), (1, 0)]


@ROUTES
def test_tasks_map_a_shared_array_and_do_not_copy_it(spark, route, engine):
    shared = engine.share(np.arange(1_000_000), engine)

    mapped_file = mapped_file_finder()
    one, other = engine.spread([[0], [1]]).map(lambda _: (int(shared()[-1]), mapped_file(shared()))).collect()
    assert one == other and one[0] == 999_999 and one[1].startswith("/")


@ROUTES
def test_releasing_a_shuffle_keeps_the_one_before_it(spark, route, engine, tmp_path):
    def sent(number):
        with open(tmp_path / "sent", "a") as log:
            log.write("x")
        return 0, number

    first = engine.spread([[5]]).map(sent).shuffle(1, lambda _, own: own).pin()
    for _ in range(2):
        second = first.map(lambda number: (0, number)).shuffle(1, lambda _, own: own)
        assert second.collect() == [5]
        second.release()
    assert (tmp_path / "sent").read_text() == "x"


@ROUTES
def test_many_shards_are_gathered_in_turn_by_one_task_a_slot(spark, route, engine):
    sent = [(shard, np.full(100_000, shard + part)) for part in (0, 10) for shard in (4, 0, 1)]
    flow = engine.spread([sent[:3], sent[3:]]).shuffle_to_slots(
        5, lambda n, own: [(n, sorted(a[-1] for a in own))]
    )
    assert flow.pin().pipe(lambda own: [list(own)]).collect() == [
        [(0, [0, 10]), (2, []), (4, [4, 14])], [(1, [1, 11]), (3, [])],
    ]  # fmt: skip


def test_a_total_over_many_partitions(spark, engine, monkeypatch):
    monkeypatch.setattr("pmivec_spark.spark.flows._FAN_IN", 2)
    assert engine.spread([[number] for number in range(7)]).total(sum) == 21
