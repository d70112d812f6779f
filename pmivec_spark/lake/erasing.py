"""Erasure: a batch leaves the counts, the model, and every file that the lake has kept."""

from dataclasses import replace
from typing import Any

from ..errors import TooLittleError
from ..model.loading import open_record
from . import expiry, fading, phrases, refreshing, tables, totals, upkeep
from .access import LakeAccess
from .publishing import publish


def erase(lake: LakeAccess, name: str) -> dict[str, Any]:
    """One commit forgets the batch, and a rerun finishes the deleting that follows."""
    before = lake.state
    if name not in (night["date"] for night in before.gated):  # whose words a candidate may hold
        expiry.check_known(lake, name)
    if name not in before.erased or before.candidate:
        lake.change(
            batches={each: batch for each, batch in before.batches.items() if each != name},
            expired=list(dict.fromkeys([*before.expired, name])),
            erased=list(dict.fromkeys([*before.erased, name])),
            versions=[replace(version, folder=None) for version in before.versions],
            totals=None,
            candidate=None,
        )
        _replace_model(lake)
    upkeep.sweep(lake, f"erase {name}", 0)
    for log in (tables.counts_log(lake.home), tables.vectors_log(lake.home)):
        if log.version >= 0:
            log.forget_past()
    gone = [v.number for v in before.versions if v.folder and not lake.state.versions[v.number - 1].folder]
    now = f"Version {lake.state.current} is current" if lake.state.current else "No model is left"
    lake.progress.say(f"Erased {name!r} and {len(gone):,} versions. {now}.")
    return {"erased": name, "removed_versions": gone, "version": lake.state.current}


def _replace_model(lake: LakeAccess) -> None:
    """Cold, since a warm fit would descend from the batch. The old vectors give only the rotation."""
    stored, model, folder = lake.stored, None, lake.state.new_name()
    earlier = open_record(*stored.model(lake.home)) if stored.current else None
    settings = refreshing.settings_of(lake, earlier, True)
    if lake.state.writes and (earlier or stored.phrases):
        lake.change(date=fading.run_date(lake.state, None))
        with lake.progress.stage("totals"):
            summed = totals.brought_up(lake, settings)
            lake.change(totals=totals.store(lake, summed, settings, folder, len(stored.versions) + 1))
        try:
            model = refreshing.fitted(lake, settings, summed, earlier, True, folder)
        except TooLittleError as error:
            lake.progress.warn(f"What is left gives no model. {error}")
    phrases.keep_only(lake, model)
    if model:
        refreshing.publish_new(lake, settings, model, folder, None)
    else:
        publish(lake, None, None)
