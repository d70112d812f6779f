"""The state of a fit between two passes, from which a killed run resumes.

The file is .npy arrays end to end, the first of them JSON. A zip would take twice as long to write.
"""

import json
from dataclasses import asdict

import numpy as np

from pmivec_spark.fitting.als_state import AlsState
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.storage.locations import Location

EVERY = 3  # passes


def _checksums(arrays: list[np.ndarray]) -> list[int]:
    """The file is not flushed to the disk, so a power cut may leave holes in it."""
    words = (np.frombuffer(np.ascontiguousarray(array), np.uint64, array.nbytes // 8) for array in arrays)
    return [int(each.sum()) for each in words]


def save(file: Location, key: str, fit: AlsState) -> None:
    arrays = [np.array(fit.bases), *map(np.asarray, fit.moments), fit.moving_gram, fit.frame, fit.strength]
    arrays += (array for factor in fit.stored for array in factor)
    about = json.dumps({"key": key, "schedule": asdict(fit.schedule), "checksums": _checksums(arrays)})
    with file.writing(durable=False) as path, open(path, "wb") as stream:
        for array in (np.array(about), *arrays):
            np.save(stream, array)


def restore(file: Location, key: str) -> AlsState | None:
    """None if there is no checkpoint, if it belongs to another fit, or if it is damaged."""
    try:
        with file.reading() as path, open(path, "rb") as stream:
            about = json.loads(str(np.load(stream, allow_pickle=False)))
            arrays = [np.load(stream, allow_pickle=False) for _ in about["checksums"] if about["key"] == key]
    except (FileNotFoundError, EOFError, KeyError, ValueError):
        return None
    if _checksums(arrays) != about["checksums"]:
        return None
    bases, gram, centre, mass, moving_gram, frame, strength, *factors = arrays
    stored, moments = list(map(Int16Factor, factors[::2], factors[1::2])), Moments(gram, centre, float(mass))
    return AlsState(stored, list(bases), moments, moving_gram, frame, strength, Schedule(**about["schedule"]))
