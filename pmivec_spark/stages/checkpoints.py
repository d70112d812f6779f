"""The state of a fit between two passes, from which a killed run resumes."""

import json
from dataclasses import asdict
from zipfile import BadZipFile

import numpy as np

from ..kernels.alternation import Factors, Schedule
from ..storage.locations import Location

EVERY = 3  # passes


def save(file: Location, key: str, factors: Factors, schedule: Schedule) -> None:
    with file.writing(durable=False) as path, open(path, "wb") as stream:
        np.savez(stream, about=json.dumps({"key": key, "schedule": asdict(schedule)}), **vars(factors))


def restore(file: Location, key: str) -> tuple[Factors, Schedule] | None:
    """None if there is no checkpoint, if it belongs to another fit, or if it is damaged."""
    try:
        with file.reading() as path, np.load(path, allow_pickle=False) as stored:
            about = json.loads(str(stored["about"]))
            if about["key"] != key:
                return None
            return Factors(**{name: stored[name] for name in stored if name != "about"}), Schedule(
                **about["schedule"]
            )
    except (FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError):
        return None
