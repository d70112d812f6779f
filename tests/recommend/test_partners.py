"""The stored partners are those that a plain sort of each item's pairs gives, however the work is divided."""

from collections import defaultdict

import in_process
import numpy as np
import pyarrow as pa
import pytest

from pmivec_spark.config import SecondWeight
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.recommend import partners
from pmivec_spark.recommend.partners_stage import choose_partners, write_partners
from pmivec_spark.spark import file_parts
from pmivec_spark.storage.locations import locate
from pmivec_spark.storage.schemas import PARTNER

ITEMS = 6000
# These items have far more than 100 pairs. Tasks drop weak entries of the first two, and not of the third.
HUBS = (0, 4095, 4096)
# With one marginal for all items and few distinct counts, many partners tie at each hub's hundredth place.
MARGINALS = np.full(ITEMS, 50)


@pytest.fixture(scope="module")
def pairs():
    random = np.random.default_rng(0)
    # The last item has no pair.
    linked = {tuple(sorted((hub, other))) for hub in HUBS for other in random.choice(ITEMS - 1, 1500)}
    a, b = random.permutation([pair for pair in sorted(linked) if pair[0] != pair[1]]).T.astype(np.int32)
    return Pairs(a, b, random.integers(1, 40, len(a)), random.integers(1, 1000, len(a)))


def expected_lists(pairs):
    """Each item's (partner, shown count), by falling count and then by id."""
    ranked = defaultdict(list)
    for a, b, weight, shown in zip(pairs.a, pairs.b, pairs.weight, pairs.second_weight, strict=True):
        ranked[a].append((-weight, b, shown))
        ranked[b].append((-weight, a, shown))
    return [[entry[1:] for entry in sorted(ranked[item])[:100]] for item in range(ITEMS)]


def lists_of(stored):
    entries = stored.entries[["partner", "count"]].tolist()
    return [entries[stored.offsets[item] : stored.offsets[item + 1]] for item in range(ITEMS)]


def counts_of(engine, pairs):
    parts = [pairs.take(slice(start, None, 6)) for start in range(6)]
    flow = engine.parallelize([parts[:5], [], parts[5:]])
    return Counts(pa.table({"marginal": MARGINALS}), flow, len(pairs.a), 1, SecondWeight.UNDAMPED)


@pytest.mark.parametrize(("partitions", "is_remote"), [(None, False), (7, False), (3, True)])
def test_written_partners_are_the_strongest(pairs, tmp_path, monkeypatch, partitions, is_remote):
    monkeypatch.setattr(partners, "_ENTRIES_AT_ONCE", 500)
    if is_remote:
        monkeypatch.setattr(file_parts, "LocalLocation", type(None))
    with in_process.running() as engine:
        partner_count = write_partners(locate(tmp_path), counts_of(engine, pairs), partitions)
    entries = np.fromfile(tmp_path / "partners.bin", PARTNER)
    assert partner_count == len(entries)
    assert lists_of(Partners(np.load(tmp_path / "partner-offsets.npy"), entries)) == expected_lists(pairs)


def test_a_model_in_memory_gets_the_same_partners(pairs):
    with in_process.running() as engine:
        chosen = Partners.concatenate(choose_partners(counts_of(engine, pairs), 3))
    assert lists_of(chosen) == expected_lists(pairs)


def test_a_task_sends_few_of_a_frequent_item_s_entries(pairs):
    layout = partners.PartnerLayout.of(np.minimum(np.arange(ITEMS), 1), MARGINALS, SecondWeight.UNDAMPED, 1)
    sent = sum(len(entries.keys) for block, entries in partners.entries([pairs], layout) if block == 0)
    assert 100 <= sent < 200
