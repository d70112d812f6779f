"""How a lake reads its input: the settings that its first batch fixed, and the columns that it remembers.

The columns and the filter of the last batch are remembered for the model's sake. A model records how its
input was read, so that `recommend-table` and `evaluate --log` can read a log in the same way.
"""

from collections.abc import Mapping
from typing import Any

from pmivec_spark import config
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import DATE, date_of, fill_date
from pmivec_spark.lake.store.ledger import State
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.read.user_lists import tokenizer_of
from pmivec_spark.text.tokenizers import Tokenizer

# The first batch fixes these. The lake keeps the content of a dictionary or a phrase list, not its path.
FIXED_SETTINGS = [name for name in config.names_of("counts") if name not in config.FILES]
# These belong to one batch alone, and tell nothing of how to read the next input.
_ONE_BATCH_SETTINGS = ("pairs", "weight_column", "source_version")
_REMEMBERED_SETTINGS = [name for name in config.names_of("input") if name not in _ONE_BATCH_SETTINGS]


def lake_settings(lake: LakeAccess) -> tuple[Settings, Tokenizer]:
    """The user's settings with the lake's fixed ones, which are open to choice until it has a batch."""
    chosen = lake.job.chosen
    if any(chosen.get(name) for name in config.names_of("split")):
        raise InputError("A lake holds no rows out. Leave out hold_out, and give `evaluate` its next batch.")
    if not lake.state.has_had_batches:
        settings = config.resolve(chosen)
        return settings, tokenizer_of(settings)

    cure = "That is fixed for a lake: leave it out, or make a new lake."
    fixed = config.Fixed(FIXED_SETTINGS, f"The lake {lake.home} was made", cure)
    settings = config.resolve(config.inherit(chosen, lake.state.settings, fixed=fixed))
    tokenizer = Tokenizer.from_json(lake.state.tokenizer)
    if settings.counts.user_dictionary and tokenizer_of(settings) != tokenizer:
        raise InputError(f"The lake {lake.home} was made with another --user-dictionary. {cure}")
    return settings, tokenizer


def settings_on(lake: LakeAccess, date: str | None) -> tuple[Settings, Tokenizer]:
    """The lake's settings and tokenizer, with a night's date filled into the filter."""
    settings, tokenizer = lake_settings(lake)
    return settings.changed(where=fill_date(settings.input.where, date)), tokenizer


def reading_to_remember(settings: Mapping[str, Any], date: str | None) -> dict[str, Any]:
    """A scheduler may have filled the batch's `date` into the filter itself, so `{date}` is put back."""
    reading = {name: settings[name] for name in _REMEMBERED_SETTINGS}
    where = reading["where"]
    if date and where and DATE not in where:
        reading["where"] = where.replace(date, DATE)
    return reading


def remembered_reading(lake: LakeAccess, model: StoredModel | None) -> dict[str, Any]:
    """The last batch's columns and filter. A lake of format 3 kept them only in its model, if at all."""
    if lake.state.reading is not None:
        return lake.state.reading
    chosen = {name: value for name, value in lake.job.chosen.items() if name in _REMEMBERED_SETTINGS}
    if model is None:
        return chosen
    stored = reading_to_remember(model.settings, lake.stored.date)
    return config.inherit(chosen, stored, defaults=_REMEMBERED_SETTINGS)


def filter_for_every_date(where: str | None, state: State) -> str | None:
    """Turn a filter that has `{date}` into one that takes the rows of every live batch."""
    if where is None or DATE not in where:
        return where
    dates = {batch.date or date_of(name, batch) for name, batch in state.batches.items()}
    filters = [f"({fill_date(where, date)})" for date in sorted(date for date in dates if date)]
    return " OR ".join(filters) if filters else None
