"""The names of time zones, such as Europe/Paris and CEST. Python's `zoneinfo` knows what they mean."""

import zoneinfo
from collections import defaultdict
from datetime import datetime, timedelta
from functools import cache

import numpy as np

# An abbreviation means what it did in this winter and this summer, so that zones of the past raise no doubt.
_SAMPLED_TIMES = (datetime(2024, 1, 15), datetime(2024, 7, 15))
_EPOCH = datetime(1970, 1, 1)
# Clocks are changed only at a whole quarter of an hour.
_SECONDS_PER_QUARTER = 900
# A message offers these zones first, among the many that share an abbreviation.
_WELL_KNOWN = ("America/Chicago", "America/Los_Angeles", "Asia/Kolkata", "Asia/Shanghai", "Europe/Dublin")


class ZoneError(ValueError):
    """A zone that gives no one offset. The message follows the words "A time in the column"."""


def offset_of_abbreviation(name: str, example: str, time_zone: str | None) -> int:
    """The seconds by which a zone such as CEST is ahead of UTC. `time_zone` is --time-zone."""
    zones_by_offset = _zones_by_abbreviation().get(name, {})
    chosen = [offset for offset, zones in zones_by_offset.items() if time_zone in zones]
    offsets = chosen or list(zones_by_offset)
    if len(offsets) == 1:
        return offsets[0]
    if not offsets:
        raise ZoneError(
            f"has the unknown zone {name}: {example!r}. Write its offset instead, such as +01:00."
        )
    choices = sorted(min(zones, key=_rank_for_message) for zones in zones_by_offset.values())
    raise ZoneError(
        f"has the zone {name}, which several zones are called: {example!r}. "
        f"Add --time-zone {' or '.join(choices)}."
    )


def offsets_in_region(name: str, local_seconds: np.ndarray, example: str) -> np.ndarray:
    """The offset that a region such as Europe/Paris had at each time. A repeated hour is its first."""
    if name not in _zone_names():
        raise ZoneError(
            f"has the unknown zone {name}: {example!r}. Write its offset instead, such as +01:00."
        )
    zone = zoneinfo.ZoneInfo(name)
    quarters, quarter_of_time = np.unique(local_seconds // _SECONDS_PER_QUARTER, return_inverse=True)
    local_times = (
        _EPOCH + timedelta(seconds=quarter * _SECONDS_PER_QUARTER) for quarter in quarters.tolist()
    )
    return np.array([_offset(zone, local_time) for local_time in local_times])[quarter_of_time]


def _offset(zone: zoneinfo.ZoneInfo, local_time: datetime) -> int:
    return int((zone.utcoffset(local_time) or timedelta()).total_seconds())


@cache
def _zone_names() -> set[str]:
    return zoneinfo.available_timezones()


@cache
def _zones_by_abbreviation() -> dict[str | None, dict[int, set[str]]]:
    """For each abbreviation, the offsets that it stands for, and the zones in which it does."""
    zones: dict[str | None, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for name in _zone_names():
        zone = zoneinfo.ZoneInfo(name)
        for time in _SAMPLED_TIMES:
            zones[zone.tzname(time)][_offset(zone, time)].add(name)
    return zones


def _rank_for_message(name: str) -> tuple[bool, bool, str]:
    return name not in _WELL_KNOWN, "/" not in name, name
