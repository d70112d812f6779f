"""Reading a log the way that a model read its own, for the commands that take both."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from pmivec_spark.config import inherit, names_today
from pmivec_spark.errors import InputError
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.progress import Progress

_SHOWN_CHARACTERS = 300
_INHERITED = " (the model's own; --where true reads every row)"


def reading_as_trained(
    model: StoredModel, names: Iterable[str], chosen: Mapping[str, Any], progress: Progress
) -> dict[str, Any]:
    """The user's settings, with the model's filter and its settings of these names as the defaults.

    A filter that nobody typed could surprise, so the one in use is printed.
    """
    if "where" not in chosen:
        _check_whole_filter(model)
    settings = inherit(chosen, model.settings, defaults=[*names, "where"])

    where = settings.get("where", "true")
    if where.strip().lower() == "true":
        settings.pop("where", None)
        progress.say("filter: none")
    else:
        progress.say(f"filter: {_shortened(where)}{'' if 'where' in chosen else _INHERITED}")
    return settings


def _shortened(where: str) -> str:
    if len(where) <= _SHOWN_CHARACTERS:
        return where
    return where[:_SHOWN_CHARACTERS] + "…"


def _check_whole_filter(model: StoredModel) -> None:
    """Refuse to inherit a lake's filter that may select its last night alone.

    That is so if it asks for today's date. A model from before release 0.4 also stored the filter with
    the last night's date filled in.
    """
    where = model.settings["where"]
    is_from_lake = model.version is not None
    if where is None or not is_from_lake:
        return
    is_old = model.record.written_by.startswith(("0.1.", "0.2.", "0.3."))
    has_a_date = re.search(r"\d{4}-\d\d-\d\d", where)
    if names_today(where) or (is_old and has_a_date):
        raise InputError(
            "This lake's --where may select only one night's rows. "
            "Give the --where to use, or --where true for every row."
        )
