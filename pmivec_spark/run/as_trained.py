"""Reading a log the way that a model read its own, for the commands that take both."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from pmivec_spark.config import inherit, names_today
from pmivec_spark.errors import InputError
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.progress import Progress

_SHOWN_CHARACTERS = 300


def reading_as_trained(
    model: StoredModel, names: Iterable[str], chosen: Mapping[str, Any], progress: Progress
) -> dict[str, Any]:
    """The model's settings of these names and its filter, under what the user chose. Says which filter."""
    if "where" not in chosen:
        _check_whole_filter(model)
    settings = inherit(chosen, model.settings, defaults=[*names, "where"])

    where = settings.get("where", "true")
    if where.strip().lower() == "true":
        settings.pop("where", None)
        progress.say("filter: none")
    else:
        shown = where[:_SHOWN_CHARACTERS] + ("…" if where[_SHOWN_CHARACTERS:] else "")
        whose = "" if "where" in chosen else " (the model's own; --where true reads every row)"
        progress.say(f"filter: {shown}{whose}")
    return settings


def _check_whole_filter(model: StoredModel) -> None:
    """A lake's filter may be that of its last night alone: if it asks for today, or before release 0.4."""
    where = model.settings["where"]
    if where is None or model.version is None:
        return
    is_old = model.record.written_by.startswith(("0.1.", "0.2.", "0.3."))
    if names_today(where) or (is_old and re.search(r"\d{4}-\d\d-\d\d", where)):
        raise InputError(
            "This lake's --where may select only one night's rows. "
            "Give the --where to use, or --where true for every row."
        )
