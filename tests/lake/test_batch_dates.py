"""Fading and expiry read one date from a batch, and `history` finds the gaps between them."""

import pytest

from pmivec_spark.lake.store import batch_dates
from pmivec_spark.lake.store.ledger import Batch, Gap, State
from pmivec_spark.lake.upkeep.expiry import all_but_last


def batch(night=None):
    return Batch(writes=[], digest=0, input_key=None, figures={}, weight_column=None, date=night)


@pytest.mark.parametrize(
    "nights_oldest_first",
    [
        {"2026-01-clicks": None, "20260201": None, "2026-02-03T05": None},
        {"monday": "2026-01-05", "2026-01-06": None, "friday": "2026-01-09"},
        {"20261399": "2026-01-05", "2026-01-06": None, "2026-02": None},
    ],
)
def test_batches_expire_in_the_order_in_which_they_fade(nights_oldest_first):
    names = list(nights_oldest_first)
    batches = {name: batch(nights_oldest_first[name]) for name in reversed(names)}
    assert sorted(batches, key=lambda name: batch_dates.date_of(name, batches[name])) == names
    assert all_but_last(batches, 1) == names[:2]


def test_an_undated_batch_keeps_its_place_and_a_late_one_displaces_nothing_newer():
    batches = dict.fromkeys(["archive", "2026-01-03", "2026-01-02", "2026-01-01"], batch())
    assert all_but_last(batches, 2) == ["archive", "2026-01-01"]


def test_a_date_that_any_batch_stands_for_is_no_gap():
    state = State(
        settings={},
        tokenizer={},
        batches={
            "2026-01-28": batch("2026-01-28"),
            "2026-03-03": batch("2026-03-03"),
            "2026-02": batch(),
            "20260301": batch(),
        },
        expired=["2026-01-29"],
        erased=["2026-01-30"],
        gaps={"2026-03-04": Gap("2026-03-04", "gated")},
    )
    statuses = {name: gap.status for name, gap in batch_dates.find_gaps(state).items()}
    assert statuses == {"2026-01-31": "missing", "2026-03-02": "missing", "2026-03-04": "gated"}
