"""The values that a user chose, in a config file or as arguments, each checked on its own."""

import os
from collections.abc import Mapping
from numbers import Integral, Real
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pmivec_spark.config.settings import FIELDS, LISTS, flag
from pmivec_spark.config.stages import separator_name
from pmivec_spark.errors import InputError, did_you_mean

_PRESETS: dict[str, dict[str, Any]] = {
    "reference": {
        "window": 10,
        "flat_window": True,
        "min_count": 25,
        "dim": 128,
        "weight_power": 0.75,
        "smoothing": 0.0,
        "ridge": 0.0001,
        "spelling": 0.0,
    },
    # The rest of this preset depends on whether rows are baskets, so `resolve` adds it.
    "items": {"items": True},
}


def given(config: str | PathLike[str] | None, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The values that the user chose. Arguments override the config file, which overrides the preset."""
    chosen = _checked(_read_toml(Path(config))) if config else {}
    chosen |= _checked(arguments)
    preset = _PRESETS.get(chosen.get("preset", ""), {})
    return preset | chosen


def _read_toml(path: Path) -> dict[str, Any]:
    import tomli

    try:
        table = tomli.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}. Check --config.") from error
    except ValueError as error:
        raise InputError(f"{path} is not UTF-8 TOML: {error}. Write lines like: dim = 100") from error
    for name, value in table.items():
        if isinstance(value, dict):
            raise InputError(f"{path} has a section [{name}]. Put every setting at the top level.")
    return {name.lower().replace("-", "_"): value for name, value in table.items()}


def _checked(values: Mapping[str, Any]) -> dict[str, Any]:
    for name in values:
        if name == "items":
            raise InputError("There is no setting 'items'. Set preset to items.")
        if name not in FIELDS:
            hint = did_you_mean(name, FIELDS) or " `pmivec train --help` lists them."
            raise InputError(f"There is no setting {name!r}.{hint}")
    return {name: _checked_value(name, value) for name, value in values.items() if value is not None}


def _checked_value(name: str, value: Any) -> Any:
    kind = FIELDS[name].metadata["kind"]
    allowed = FIELDS[name].metadata["allowed"]
    value = _as_on_the_command_line(name, value)
    if kind is bool:
        is_valid = isinstance(value, bool)
        wanted = "true or false"
    elif kind is str and allowed:
        value = value.lower() if isinstance(value, str) else value
        is_valid = value in allowed
        wanted = "one of " + ", ".join(allowed)
    elif kind is str:
        is_valid = isinstance(value, str) and value.strip() != ""
        wanted = "a name"
    else:
        lowest, highest = allowed
        is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
        is_valid = is_number and lowest <= value <= highest
        wanted = f"a {'whole ' if kind is int else ''}number from {lowest:,} to {highest:,}"
    if not is_valid:
        raise InputError(f"{flag(name)} ({name}) must be {wanted}, not {value!r}.")
    return _attributes_path(value) if name == "attributes" else kind(value)


def _attributes_path(value: str) -> str:
    """A model or a lake remembers the path, and may be used from another folder. "off" makes it forget."""
    if value.lower() == "off":
        return ""
    return str(Path(value).absolute()) if os.path.exists(value) else value


def _as_on_the_command_line(name: str, value: Any) -> Any:
    """Python and TOML may give a path, a list of columns, a date or a timedelta where a flag has text."""
    if isinstance(value, PathLike):
        return fspath(value)
    if name in LISTS and isinstance(value, list | tuple):
        return ",".join(map(str, value))
    if name in ("separator", "item_separator") and isinstance(value, str):
        return separator_name(value)
    if name in ("gap", "hold_out_after"):
        return f"{value.total_seconds():f}s" if hasattr(value, "total_seconds") else str(value)
    return value
