"""How a lake reads its input: the settings that its first batch fixed, and the columns that it remembers."""

from typing import Any

from pmivec_spark import config
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import DATE, date_of
from pmivec_spark.lake.store.ledger import State
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.read.user_lists import tokenizer_of
from pmivec_spark.text.tokenizers import Tokenizer

# The others are of one batch alone, and tell nothing of how to read the next input.
_REMEMBERED = [
    name for name in config.names_of("input") if name not in ("pairs", "weight_column", "source_version")
]


def lake_settings(lake: LakeAccess) -> tuple[Settings, Tokenizer]:
    """The user's settings with the lake's fixed ones, which are open to choice until it has a batch."""
    chosen, state = lake.job.chosen, lake.state
    if any(map(chosen.get, config.names_of("split"))):
        raise InputError("A lake holds no rows out. Leave out hold_out, and give `evaluate` its next batch.")
    if not (state.batches or state.expired):
        return (settings := config.resolve(chosen)), tokenizer_of(settings)

    cure = "That is fixed for a lake: leave it out, or make a new lake."
    names = [name for name in config.names_of("counts") if name not in config.FILES]
    fixed = config.Fixed(names, f"The lake {lake.home} was made", cure)
    settings = config.resolve(config.inherit(chosen, state.settings, fixed=fixed))
    tokenizer = Tokenizer.from_json(state.tokenizer)
    if settings.counts.user_dictionary and tokenizer_of(settings) != tokenizer:
        raise InputError(f"The lake {lake.home} was made with another --user-dictionary. {cure}")
    return settings, tokenizer


def to_remember(settings: dict[str, Any], date: str | None) -> dict[str, Any]:
    """A scheduler may have filled the batch's `date` into the filter itself, so `{date}` is put back."""
    reading = {name: settings[name] for name in _REMEMBERED}
    if date and reading["where"] and DATE not in reading["where"]:
        reading["where"] = reading["where"].replace(date, DATE)
    return reading


def remembered(lake: LakeAccess, model: StoredModel | None) -> dict[str, Any]:
    """The last batch's columns and filter. A lake of format 3 kept them only in its model, if at all."""
    if lake.state.reading is not None:
        return lake.state.reading
    stored = to_remember(model.settings, lake.stored.date) if model else {}
    return stored | {name: value for name, value in lake.job.chosen.items() if name in _REMEMBERED}


def for_every_date(where: str | None, state: State) -> str | None:
    """A filter with `{date}` becomes one that takes the rows of every live batch."""
    if where is None or DATE not in where:
        return where
    dates = {batch.date or date_of(name, batch) for name, batch in state.batches.items()}
    return " OR ".join(f"({where.replace(DATE, date)})" for date in sorted(filter(None, dates))) or None
