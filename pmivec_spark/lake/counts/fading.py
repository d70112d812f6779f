"""Batches' weights by age."""

import datetime
import re

from pmivec_spark.errors import InputError
from pmivec_spark.lake.store.batch_dates import date_of
from pmivec_spark.lake.store.ledger import State

_DAYS = {"": 1, "h": 1 / 24, "d": 1, "w": 7}
_MOST_HALVINGS = 200  # so that no weight is 0


def checked_date(given: object, flag: str) -> str:
    try:
        return datetime.date.fromisoformat(str(given)).isoformat()
    except ValueError as error:
        raise InputError(f"{flag} must be a date such as 2026-01-31, not {given!r}.") from error


def half_life_of(given: object) -> float | None:
    """In days, with 0 for no fading. None leaves the lake's as it is."""
    if given is None:
        return None
    text = (
        f"{given.total_seconds() / 3600:f}h" if isinstance(given, datetime.timedelta) else str(given).lower()
    )
    if found := re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*([hdw]?)\s*", "0" if text == "off" else text):
        return float(found[1]) * _DAYS[found[2]]
    raise InputError(f"--half-life must be a time such as 36h, 14d or 8w, or off, not {given!r}.")


def run_date(state: State, given: str | None) -> str | None:
    """Never before a batch's, so that late data turns no clock back."""
    dates = [given or state.date, *(date_of(*each) for each in state.batches.items())]
    return max(filter(None, dates), default=None)


def weights(state: State) -> dict[str, float]:
    """Of each live write, at the state's date."""
    found: dict[str, float] = {}
    for name, batch in state.batches.items():
        halvings = 0.0
        if state.half_life and state.date and (date := date_of(name, batch)):
            age = datetime.date.fromisoformat(state.date) - datetime.date.fromisoformat(date)
            halvings = min(age.days / state.half_life, _MOST_HALVINGS)
        found |= dict.fromkeys(batch.writes, 0.5**halvings)
    return found
