import numpy as np
import pytest

from pmivec_spark import InputError
from pmivec_spark.config import Settings
from pmivec_spark.fitting import block_sizes
from pmivec_spark.memory import check_fits
from pmivec_spark.spark import sizing
from pmivec_spark.spark.resources import Resources


def test_tail_blocks_are_runs_of_even_work():
    entries = 1e5 / np.arange(1, 500_001) ** 0.5
    blocks = block_sizes.tail_blocks(entries, 128, 150_000, None, 4)
    work = np.bincount(blocks, entries + 256)
    assert (np.diff(blocks) >= 0).all() and len(work) % 4 == 0
    assert work.max() < 1.02 * work.mean()


@pytest.mark.parametrize(("master", "cores", "conf", "slots"), [
    ("local[64]", 64, {"spark.executor.instances": "100"}, 64),
    ("local-cluster[3,2,1024]", 2, {}, 6),
    ("yarn", 2, {"spark.executor.instances": "20", "spark.executor.cores": "4"}, 80),
    ("k8s://https://host", 2, {"spark.executor.instances": "5", "spark.executor.cores": "4", "spark.task.cpus": "2"}, 10),
    ("yarn", 2, {"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.maxExecutors": "30"}, 30),
    ("yarn", 2, {"spark.dynamicAllocation.enabled": "true"}, 1024),
    ("spark://host:7077", 2, {"spark.cores.max": "48"}, 48),
    ("spark://host:7077", 96, {}, 96),
])  # fmt: skip
def test_slots_count_executors_that_have_not_registered_yet(master, cores, conf, slots):
    assert Resources(master, cores, conf).slots == slots


def test_the_work_bounds_the_tasks_from_both_sides():
    assert [block_sizes.fit_blocks(2000, 100, None, slots) for slots in (1, 64, 1024)] == [1, 1, 1]
    assert [block_sizes.fit_blocks(12_000_000, 70_000, None, slots) for slots in (1, 8, 1024)] == [2, 8, 22]
    assert [block_sizes.fit_blocks(10**9, 150_000, None, slots) for slots in (2, 1024)] == [126, 200]
    assert block_sizes.fit_blocks(10, 2**20, 1, 1) == 8  # a block has bits for so many rows only


def test_shards_follow_the_distinct_pairs_and_not_the_tokens():
    zipf = np.rint(1e9 / np.arange(1, 20_001))
    shards = [sizing.pair_shards(zipf, events, 1) for events in (10**9, 10**10, 10**12)]
    assert shards[1] < 3 * shards[0] and shards[2] == 20_000**2 // 2 // sizing.SHARD_PAIRS[1]
    random = np.random.default_rng(0)
    a, b = random.choice(len(zipf), (2, 300_000), p=zipf / zipf.sum())
    drawn = len(np.unique(np.minimum(a, b) << 32 | np.maximum(a, b)))
    assert sizing.distinct_pairs(zipf, 300_000) == pytest.approx(drawn, rel=0.02)


def test_only_a_fit_that_is_too_large_is_refused_whatever_the_slots(monkeypatch):
    monkeypatch.setattr("pmivec_spark.memory.machine_bytes", lambda: 2 << 30)
    check_fits(Resources("local[64]", 64), 100, Settings())
    with pytest.raises(InputError, match="this machine's memory"):
        check_fits(Resources("local[64]", 64), 150_000, Settings.of(dim=2000))
    with pytest.raises(InputError, match=r"raise spark\.executor\.memoryOverhead"):
        check_fits(Resources("yarn", 2, {"spark.executor.memory": "256m"}), 150_000, Settings())
