"""Checking a lake against its ledger, and making again whatever differs.

The totals can be made again from the batches, and the vectors table from the current model. The counts
table can be pointed at a batch's files again. Damage to those files themselves is an error.
"""

from typing import Any

from pmivec_spark.config import Settings
from pmivec_spark.lake.counts import fading, totals_stage
from pmivec_spark.lake.refresh.refresh_settings import refresh_settings_of
from pmivec_spark.lake.store import ledger, outside_changes
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.publishing import publish, publish_again
from pmivec_spark.lake.upkeep import vacuuming


def check(lake: LakeAccess, rebuild: bool) -> dict[str, Any]:
    """With `rebuild`, the totals are made again even if they equal the batches."""
    had_totals = lake.state.totals is not None
    settings = refresh_settings_of(lake, None, cold=False)
    repaired = []

    if outside_changes.restore_counts(lake):
        repaired.append(ledger.COUNTS)

    with lake.progress.stage("totals"):
        totals_are_equal = totals_stage.equal_to_batches(lake, settings)
        if lake.state.writes and (rebuild or not totals_are_equal):
            _rebuild_totals(lake, settings)
            repaired.append(ledger.TOTALS)

    if outside_changes.vectors_differ(lake, thorough=True):
        _rewrite_vectors(lake)
        repaired.append(ledger.VECTORS)

    _say_result(lake, had_totals, totals_are_equal, repaired)
    return {"status": "rebuilt" if repaired else "sound", "equal": totals_are_equal, "rebuilt": repaired}


def _rebuild_totals(lake: LakeAccess, settings: Settings) -> None:
    lake.change(totals=None, date=fading.run_date(lake.state, None))
    summed = totals_stage.update_totals(lake, settings)
    totals = totals_stage.store_totals(lake, summed, settings, lake.state.new_name(), None)
    lake.commit("check", totals=totals)
    vacuuming.delete_old_totals(lake)


def _rewrite_vectors(lake: LakeAccess) -> None:
    if lake.state.current:
        publish_again(lake, lake.state.current)
    else:
        publish(lake, version=None, model=None)


def _say_result(lake: LakeAccess, had_totals: bool, totals_are_equal: bool, repaired: list[str]) -> None:
    if totals_are_equal:
        finding = "equal its batches"
    elif had_totals:
        finding = "did not equal its batches"
    else:
        finding = "were not there"
    message = f"All {len(lake.state.batches):,} batches are whole, and the lake's totals {finding}."
    if repaired:
        message += f" Made again: {', '.join(repaired)}."
    lake.progress.say(message)
