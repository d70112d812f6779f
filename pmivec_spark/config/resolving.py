"""From the chosen values to a run's settings: fill in the defaults, and refuse what cannot go together."""

import zoneinfo
from collections.abc import Mapping
from typing import Any

from pmivec_spark.config.settings import STAGES, Settings, flag
from pmivec_spark.config.stages import separator_text
from pmivec_spark.errors import InputError

_ITEM_DEFAULTS = {"items": True, "min_count": 1, "spelling": 0.0, "weighting": "plain"}
_ITEM_DEFAULTS |= {"weight_power": 0.8, "unseen_pmi": -0.8, "ridge": 0.003}
_EVENT_LOG_DEFAULTS = {"damp": 100}
_SEQUENCE_PRESET = {"tokenizer": "whitespace", "window": 5, "damp": 100}
_BASKET_PRESET = {"tokenizer": "whitespace", "damp": 3}
# Each of these settings means nothing without the one beside it.
_NEEDS = {
    "order_by": "group_by",
    "label": "group_by",
    "gap": "order_by",
    "date_order": "order_by",
    "time_unit": "order_by",
    "time_zone": "order_by",
    "keep_giant_groups": "group_by",
    "hold_out_after": "order_by",
}


def resolve(chosen: Mapping[str, Any]) -> Settings:
    """`chosen` comes from `given`, and perhaps through `inherit`."""
    settings = Settings.of(**_implied_by(chosen) | dict(chosen))
    values = settings.of_stage(*STAGES)
    if settings.counts.user_dictionary and settings.counts.tokenizer != "chinese":
        raise InputError("--user-dictionary is for Chinese text. Add --tokenizer chinese.")
    _check_ready_pairs(values)
    _check_event_log(values)
    if settings.input.pause == 0:
        raise InputError("--gap must be more than 0. To make a group of each time, add it to --group-by.")
    if settings.input.time_unit and (settings.input.gap or "").strip()[-1:].isdigit():
        raise InputError("With --time-unit, --gap needs a unit of its own, as in 90s, 30m or 7d. Add one.")
    _check_hold_out(values)
    for name in ("pairs", "baskets", "items"):
        if settings.counts.has_phrases and values[name]:
            raise InputError(f"Phrases are for text. Leave out --phrases and --phrase-list, or {flag(name)}.")
    _check_encoding(settings.input.encoding)
    _check_separators(settings)
    _check_time_zone(settings.input.time_zone)
    return _with_fields_as_items(settings)


def _implied_by(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that differ for items. An event log is of items unless its model or lake is of words."""
    is_event_log = bool(chosen.get("group_by"))
    if not chosen.get("items", is_event_log):
        return {}
    implied: dict[str, Any] = dict(_ITEM_DEFAULTS)
    if is_event_log:
        implied |= _EVENT_LOG_DEFAULTS
    if chosen.get("preset") == "items":
        implied |= _BASKET_PRESET if chosen.get("baskets") else _SEQUENCE_PRESET
    return implied


def _with_fields_as_items(settings: Settings) -> Settings:
    """Where no column is named, the fields that --separator parts can only be items."""
    reading = settings.input
    has_columns = settings.names_columns or reading.column_names
    if has_columns or not (reading.separator and settings.kind.has_items):
        return settings
    return settings.changed(separator=None, item_separator=reading.item_separator or reading.separator)


def _check_ready_pairs(values: Mapping[str, Any]) -> None:
    for name in ("column", "weight_column", "baskets", "hold_out", "hold_out_last", "group_by"):
        if values["pairs"] and values[name]:
            raise InputError(f"--pairs reads the columns a, b and count. Leave out {flag(name)}.")


def _check_event_log(values: Mapping[str, Any]) -> None:
    for name, needed in _NEEDS.items():
        if values[name] and not values[needed]:
            raise InputError(f"{flag(name)} is for a log with a row for each event. Add {flag(needed)}.")
    if not values["group_by"]:
        return
    if not (values["order_by"] or values["baskets"]):
        raise InputError("A cluster reads rows in no order. With --group-by, add --order-by or --baskets.")
    if values["dedupe"]:
        raise InputError("--dedupe is for whole rows of text or items, and not for events. Leave it out.")


def _check_hold_out(values: Mapping[str, Any]) -> None:
    ways = [name for name in ("hold_out", "hold_out_last", "hold_out_after") if values[name]]
    if len(ways) > 1:
        raise InputError("Give only one of --hold-out, --hold-out-last and --hold-out-after.")
    if values["hold_out_last"] and not values["items"]:
        raise InputError("--hold-out-last is for items. Add --preset items.")


def _check_separators(settings: Settings) -> None:
    for name in ("separator", "item_separator"):
        text = separator_text(getattr(settings.input, name) or "")
        if set(text) & set('"\r\n\0'):
            raise InputError(f"{flag(name)} cannot hold a quote, a line end or a zero byte. Name another.")
    if settings.input.item_separator and not settings.kind.has_items:
        raise InputError("--item-separator is for items. Add --preset items.")


def _check_time_zone(name: str | None) -> None:
    if name and name not in zoneinfo.available_timezones():
        raise InputError(f"There is no --time-zone {name!r}. Name one such as America/Chicago.")


def _check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
    except LookupError as error:
        raise InputError(
            f"There is no --encoding {encoding!r}. Name one such as cp1252 or utf-16."
        ) from error
