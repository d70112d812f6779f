"""The settings with which a lake is fitted. A night needs no flags, since it inherits the last one's."""

from pmivec_spark import config
from pmivec_spark.config import Settings
from pmivec_spark.lake.ingest import reading
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.ledger import State
from pmivec_spark.model.stored import StoredModel

# These settings decide which model the counts give. The number of passes decides only how closely a fit
# reaches it, and is chosen anew each night.
MODEL_SETTINGS = [name for name in config.names_of("vocabulary", "fit") if name != "passes"]
# Two models can share coordinates only if they agree on these.
SHAPE_SETTINGS = ("dim", "form")

_FIXED_SHAPE = config.Fixed(
    SHAPE_SETTINGS,
    origin="The lake's vectors were fitted",
    cure="Vectors of another shape cannot keep their coordinates. Add --cold to start anew.",
)


def refresh_settings_of(lake: LakeAccess, earlier: StoredModel | None, cold: bool) -> Settings:
    """The lake's fixed settings, with the user's choices, and otherwise those of the `earlier` model."""
    settings = reading.lake_settings(lake)[0]
    if earlier:
        fixed = config.Fixed() if cold else _FIXED_SHAPE
        inherited = config.inherit(lake.job.chosen, earlier.settings, defaults=MODEL_SETTINGS, fixed=fixed)
        settings = settings.changed(**inherited)

    lake.attributes = settings.fit.attributes

    # A refresh reads no input. Its model records how the batches were read, for later commands to use.
    settings = settings.changed(**reading.remembered_reading(lake, earlier))
    where = reading.filter_for_every_date(settings.input.where, lake.state)
    return settings.changed(where=where, pairs=False, weight_column=_weight_column(lake.state))


def _weight_column(state: State) -> str | None:
    """If any batch has weights, then the totals of all of them need the finer unit that weights have."""
    for batch in state.batches.values():
        if batch.weight_column:
            return batch.weight_column
    return None
