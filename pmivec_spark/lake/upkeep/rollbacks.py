"""Rolling a lake back: an earlier version becomes the current one, and the counts stay as they are."""

import shlex
from typing import Any

from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.ledger import State, Version
from pmivec_spark.lake.store.outside_changes import vectors_differ
from pmivec_spark.lake.store.publishing import publish_again

_MOST_NAMES_IN_WARNING = 20


def roll_back(lake: LakeAccess, number: int) -> dict[str, Any]:
    version = lake.state.version(lake.home, number)
    status = "unchanged"
    if version.number != lake.state.current or vectors_differ(lake):
        lake.change(rolled_back=_batches_published_since(lake.state, version))
        publish_again(lake, number)
        status = "published"
    lake.progress.say(f"Version {number} is the current one.")

    newer_batches = lake.state.batches_since(version.folder)
    if newer_batches:
        _warn_that_batches_return(lake, newer_batches)
    return {"status": status, "version": number, "newer_batches": newer_batches}


def _batches_published_since(state: State, version: Version) -> list[str]:
    """The live batches that the newest version has seen, and this one has not."""
    unpublished = state.batches_since(state.versions[-1].folder)
    return [name for name in state.batches_since(version.folder) if name not in unpublished]


def _warn_that_batches_return(lake: LakeAccess, batches: list[str]) -> None:
    names = ", ".join(batches[:_MOST_NAMES_IN_WARNING])
    if len(batches) > _MOST_NAMES_IN_WARNING:
        names += f" and {len(batches) - _MOST_NAMES_IN_WARNING:,} more"
    lake.progress.warn(
        f"The counts stay, so the next night with new data brings back {names}. "
        f"To drop a batch, run: pmivec expire {shlex.quote(str(lake.home))} --batch NAME"
    )
