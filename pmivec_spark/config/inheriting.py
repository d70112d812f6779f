"""The one rule by which a command takes settings from a stored model, stored counts or a lake.

A stored setting is a *default*, which the user's choice overrides, or it is *fixed*, and another choice
is refused. A setting is fixed where stored counts or vectors would not fit with new ones made otherwise.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pmivec_spark.config.settings import Settings, flag
from pmivec_spark.errors import InputError

# These held for whatever was stored before a setting existed.
_FIRST_RELEASE = Settings.of(token_rules=1).of_stage("input", "counts", "split")
_FIRST_RELEASE |= {"attributes": None, "weighting": "plain"}


class Fixed(NamedTuple):
    """Settings that cannot change, with the start and the end of the message that refuses a change."""

    names: Iterable[str] = ()
    origin: str = ""
    cure: str = ""


_NOTHING_FIXED = Fixed()


def completed(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings, with those that did not exist when they were stored."""
    return _FIRST_RELEASE | dict(stored)


def inherit(
    chosen: Mapping[str, Any],
    stored: Mapping[str, Any],
    defaults: Iterable[str] = (),
    fixed: Fixed = _NOTHING_FIXED,
) -> dict[str, Any]:
    """The user's values, and for the other `defaults` and `fixed` settings the stored ones."""
    stored = completed(stored)
    fixed_names = list(fixed.names)
    for name, value in chosen.items():
        if name in fixed_names and value != stored[name]:
            raise InputError(f"{fixed.origin} {_difference(name, stored[name], value)}. {fixed.cure}")

    inherited = {name: stored[name] for name in (*defaults, *fixed_names) if stored[name] is not None}
    # A Delta table is known by its log, so its format is not pressed on other input.
    if inherited.get("input_format") == "delta":
        del inherited["input_format"]
    return inherited | dict(chosen)


def _difference(name: str, stored: Any, chosen: Any) -> str:
    if name == "items":
        return "without --preset items"
    return f"with {flag(name)} {stored}, not {chosen}"
