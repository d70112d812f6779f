"""When a refresh has nothing to fit, and what it still does then."""

from typing import Any

from pmivec_spark.config import Settings
from pmivec_spark.lake.refresh.new_versions import version_key
from pmivec_spark.lake.refresh.refresh_settings import MODEL_SETTINGS
from pmivec_spark.lake.store import ledger
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.outside_changes import vectors_differ
from pmivec_spark.lake.store.publishing import publish_again
from pmivec_spark.model.stored import StoredModel


def rollback_stands(lake: LakeAccess, current: StoredModel) -> bool:
    """Whether a refresh would only publish again what the user rolled back. Time passing is nothing new."""
    state = lake.state
    newest = state.versions[-1]
    is_rolled_back = state.current != newest.number or bool(state.rolled_back)
    has_new_half_life = state.half_life != lake.stored.half_life
    has_new_counts = state.digest != newest.digest
    if not is_rolled_back or has_new_half_life or has_new_counts:
        return False

    # Settings are new only if they are neither those of the current model nor those of the newest.
    chosen = {name: value for name, value in lake.job.chosen.items() if name in MODEL_SETTINGS}
    if chosen.items() <= current.settings.items():
        return True
    newest_record = state.find_model(lake.home, newest.number)[0]
    return chosen.items() <= (newest_record.counts.settings | newest_record.settings).items()


def is_up_to_date(lake: LakeAccess, settings: Settings, current: StoredModel) -> bool:
    """Whether the current model was fitted to these same counts, with these settings."""
    passes = settings.fit.passes
    if passes is not None and passes != len(current.record.losses):
        return False
    return lake.state.version(lake.home).key == version_key(lake, settings)


def keep_current_version(lake: LakeAccess) -> dict[str, Any]:
    """Mend the vectors table if another writer changed it, and commit whatever else waits."""
    number = lake.state.version(lake.home).number
    if vectors_differ(lake):
        lake.progress.warn(
            f"The table {lake.home / ledger.VECTORS} did not hold version {number}, so it is written again."
        )
        publish_again(lake, number)
    elif lake.waiting_changes().keys() - {"date"}:
        # A night's changes wait for its model. None will come, so the night ends here.
        lake.night_date = None
        lake.commit("refresh")
    lake.progress.say(f"Version {number} is up to date.")
    return {"status": "unchanged", "version": number}
