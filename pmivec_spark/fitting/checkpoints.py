"""Checkpoints: the state of a fit between two passes, from which a killed run resumes.

The file starts with .npy arrays end to end, since numpy's own .npz, a zip, would take twice as long to write:

    a JSON header, with the fit's key, its schedule and a checksum of each array below
    the signs, and the last two shifts
    the Gram matrix, the weighted sum and the sum of weights
    the codes and the units of the core's last two rows

Then comes a record of `tail_record` for each word whose rows are routed, in order of id.
"""

import json
from dataclasses import asdict
from typing import IO, NamedTuple

import numpy as np

from pmivec_spark.fitting.als_state import AlsState
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.storage.locations import Location

# A checkpoint of another layout is ignored, and its fit begins again.
_LAYOUT = 2


class Saved(NamedTuple):
    state: AlsState
    # These are the tail's records, mapped from the file.
    tail: np.ndarray


def tail_record(width: int) -> np.dtype:
    """A word's last two stored rows, with the newest first."""
    return np.dtype([("codes", "<i2", (2, width)), ("units", "<f4", (2,))])


def write_head(stream: IO[bytes], key: str, state: AlsState) -> None:
    """Write all that comes before the tail's records."""
    arrays = _arrays_of(state)
    header = {"key": [key, _LAYOUT], "schedule": asdict(state.schedule), "checksums": _checksums(arrays)}
    np.save(stream, np.array(json.dumps(header)))
    for array in arrays:
        np.save(stream, array)


def restore(file: Location, key: str) -> Saved | None:
    """What was saved, or None if there is nothing, if it belongs to another fit, or if it is damaged."""
    try:
        with file.reading() as path, open(path, "rb") as stream:
            header = json.loads(str(np.load(stream, allow_pickle=False)))
            if header["key"] != [key, _LAYOUT]:
                return None
            arrays = [np.load(stream, allow_pickle=False) for _ in header["checksums"]]
            if _checksums(arrays) != header["checksums"]:
                return None
            state = _state_from(arrays, Schedule(**header["schedule"]))
            tail_bytes = np.memmap(path, mode="r")[stream.tell() :]
            return Saved(state, tail_bytes.view(tail_record(state.core.width)))
    except (FileNotFoundError, EOFError, KeyError, ValueError):
        return None


def _arrays_of(state: AlsState) -> list[np.ndarray]:
    moments = state.moments
    arrays = [state.signs, state.shift, state.previous_shift]
    arrays += [moments.gram, moments.weighted_sum, np.asarray(moments.weight_sum)]
    return [*arrays, *state.core, *state.previous_core]


def _state_from(arrays: list[np.ndarray], schedule: Schedule) -> AlsState:
    signs, shift, previous_shift, gram, weighted_sum, weight_sum, *core_arrays = arrays
    return AlsState(
        core=Int16Factor(*core_arrays[:2]),
        previous_core=Int16Factor(*core_arrays[2:]),
        shift=shift,
        previous_shift=previous_shift,
        moments=Moments(gram, weighted_sum, float(weight_sum)),
        signs=signs,
        schedule=schedule,
    )


def _checksums(arrays: list[np.ndarray]) -> list[int]:
    """The sum of each array's bytes, taken as 64-bit numbers.

    A file without a tail is not flushed to the disk, so a power cut may leave holes of zeros in it. A sum
    finds those.
    """
    checksums = []
    for array in arrays:
        numbers = np.frombuffer(np.ascontiguousarray(array), np.uint64, array.nbytes // 8)
        checksums.append(int(numbers.sum()))
    return checksums
