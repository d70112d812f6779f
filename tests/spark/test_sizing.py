"""How work is cut into tasks, and which fits are refused for their memory."""

import numpy as np
import pytest

from pmivec_spark import InputError
from pmivec_spark.arrays import pack_pair
from pmivec_spark.config import Settings
from pmivec_spark.fitting import block_sizes
from pmivec_spark.memory import check_memory
from pmivec_spark.spark import sizing
from pmivec_spark.spark.resources import Resources

ZIPF_COUNTS = np.rint(1e9 / np.arange(1, 20_001))


@pytest.mark.parametrize(("master", "cores", "conf", "slots"), [
    ("local[64]", 64, {"spark.executor.instances": "100"}, 64),
    ("local-cluster[3,2,1024]", 2, {}, 6),
    ("yarn", 2, {"spark.executor.instances": "20", "spark.executor.cores": "4"}, 80),
    ("k8s://https://host", 2, {"spark.executor.instances": "5", "spark.executor.cores": "4", "spark.task.cpus": "2"}, 10),
    ("yarn", 2, {"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.maxExecutors": "30"}, 30),
    ("yarn", 2, {"spark.dynamicAllocation.enabled": "true"}, 1024),
    ("spark://host:7077", 2, {"spark.cores.max": "48"}, 48),
    ("spark://host:7077", 96, {}, 96),
    ("local[3]", 3, {"spark.task.cpus": "0.1"}, 30),
    ("yarn", 2, {"spark.executor.instances": "5", "spark.executor.cores": "4", "spark.task.cpus": " 1.5 "}, 10),
    ("yarn", 2, {"spark.dynamicAllocation.enabled": " TRUE "}, 1024),
    ("yarn", 2, {"spark.executor.instances": "${spark.shop.size}", "spark.shop.size": "7"}, 7),
    ("yarn", 2, {"spark.executor.instances": "${system:size}"}, 2),
])  # fmt: skip
def test_slots_count_executors_that_have_not_registered_yet(master, cores, conf, slots):
    assert Resources(master, cores, conf).slots == slots


@pytest.mark.parametrize(("text", "unit", "size"), [
    ("4GB", "m", 4 << 30), (" 512 ", "m", 512 << 20), ("512", "b", 512), ("1p", "m", 1 << 50), ("-1", "b", -1),
    ("${env:HEAP}", "m", 3 << 30),
])  # fmt: skip
def test_a_size_is_read_as_spark_reads_it(monkeypatch, text, unit, size):
    monkeypatch.setenv("HEAP", "3g")
    assert Resources("yarn", 2, {"size": text}).size_in_bytes("size", "1g", unit) == size


@pytest.mark.parametrize(
    "roomy", [{"spark.executor.memoryOverheadFactor": "8"}, {"spark.executor.minMemoryOverhead": "2g"}]
)
def test_a_fit_is_not_refused_for_memory_that_other_settings_give(roomy):
    small = {"spark.executor.memory": "256m", "spark.driver.maxResultSize": "-1"}
    with pytest.raises(InputError, match="an executor's memory"):
        check_memory(Resources("yarn", 2, small), 150_000, Settings())
    check_memory(Resources("yarn", 2, small | roomy), 150_000, Settings())


@pytest.mark.parametrize(
    ("pairs", "words", "blocks_by_slots"),
    [
        (2000, 100, {1: 1, 64: 1, 1024: 1}),
        (12_000_000, 70_000, {1: 2, 8: 8, 1024: 22}),
        (10**9, 150_000, {2: 126, 1024: 200}),
    ],
)
def test_the_work_bounds_the_blocks_from_both_sides(pairs, words, blocks_by_slots):
    for slots, block_count in blocks_by_slots.items():
        assert (
            block_sizes.core_block_count(2 * pairs, words, words, partitions=None, tasks=slots) == block_count
        )


def test_a_block_has_no_more_rows_than_an_entry_has_bits_for():
    # These columns take 21 bits and the count 26, which leaves 17.
    assert block_sizes.core_block_count(20, core_size=2**19, words=2**20, partitions=1, tasks=1) == 4


@pytest.mark.parametrize(
    ("words", "slots", "tasks"),
    [(2_000_000, 2, 2), (10_000_000, 3, 9), (10_000_000, 64, 64), (10_000_000, 512, 100), (90_000, 512, 142)],
)
def test_a_pass_has_one_wave_of_useful_tasks_unless_their_vectors_would_be_too_large(words, slots, tasks):
    assert block_sizes.task_count(words, 90_000, 500_000_000, dim=100, partitions=None, slots=slots) == tasks


def test_tail_blocks_are_runs_of_even_work_in_whole_waves():
    entries = 1e5 / np.arange(1, 500_001) ** 0.5
    block_of = block_sizes.assign_tail_blocks(entries, dim=128, words=590_000, partitions=None, tasks=4)
    assert (np.diff(block_of) >= 0).all()
    # A word's own vector counts as two entries for each dimension.
    work = np.bincount(block_of, entries + 2 * 128)
    assert len(work) % 4 == 0
    assert work.max() < 1.02 * work.mean()


def test_shards_follow_the_distinct_pairs_and_not_the_tokens():
    def shards_for(pair_events):
        return sizing.pair_shards(ZIPF_COUNTS, pair_events, 1)

    assert shards_for(10**10) < 3 * shards_for(10**9)
    every_pair = len(ZIPF_COUNTS) ** 2 // 2
    assert shards_for(10**12) == every_pair // sizing.SHARD_PAIRS[1]


def test_the_distinct_pairs_are_as_many_as_chance_gives():
    a, b = np.random.default_rng(0).choice(len(ZIPF_COUNTS), (2, 300_000), p=ZIPF_COUNTS / ZIPF_COUNTS.sum())
    drawn_pairs = np.unique(pack_pair(np.minimum(a, b), np.maximum(a, b)))
    assert sizing.distinct_pairs(ZIPF_COUNTS, 300_000) == pytest.approx(len(drawn_pairs), rel=0.02)


def test_only_a_fit_that_is_too_large_is_refused_whatever_the_slots(monkeypatch):
    monkeypatch.setattr("pmivec_spark.memory.machine_bytes", lambda: 2 * 2**30)
    many_slots = Resources("local[64]", 64)
    check_memory(many_slots, 100, Settings())
    with pytest.raises(InputError, match="this machine's memory"):
        check_memory(many_slots, 150_000, Settings.of(dim=2000))

    small_executors = Resources("yarn", 2, {"spark.executor.memory": "256m"})
    with pytest.raises(InputError, match=r"raise spark\.executor\.memoryOverhead"):
        check_memory(small_executors, 150_000, Settings())
