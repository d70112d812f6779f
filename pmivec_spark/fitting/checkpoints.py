"""Checkpoints: the state of a fit between two passes, from which a killed run resumes.

The file is .npy arrays end to end, since numpy's own .npz, a zip, would take twice as long to write:

    a JSON header, with the fit's key, its schedule and a checksum of each array below
    the bases
    the fixed factor's Gram matrix, weighted sum and sum of weights
    the moving factor's Gram matrix, the total rotation and the strengths
    the codes and the units of each stored factor
"""

import json
from dataclasses import asdict

import numpy as np

from pmivec_spark.fitting.als_state import AlsState
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.storage.locations import Location

PASSES_BETWEEN_SAVES = 3
# A checkpoint's file, and a key that stands for the fit's counts and settings, so that no other fit uses it.
Checkpoint = tuple[Location, str]


def save(file: Location, key: str, state: AlsState) -> None:
    arrays = _arrays_of(state)
    header = {"key": key, "schedule": asdict(state.schedule), "checksums": _checksums(arrays)}
    with file.writing(durable=False) as path, open(path, "wb") as stream:
        np.save(stream, np.array(json.dumps(header)))
        for array in arrays:
            np.save(stream, array)


def restore(file: Location, key: str) -> AlsState | None:
    """The saved state, or None if there is none, if it belongs to another fit, or if it is damaged."""
    try:
        with file.reading() as path, open(path, "rb") as stream:
            header = json.loads(str(np.load(stream, allow_pickle=False)))
            if header["key"] != key:
                return None
            arrays = [np.load(stream, allow_pickle=False) for _ in header["checksums"]]
    except (FileNotFoundError, EOFError, KeyError, ValueError):
        return None
    if _checksums(arrays) != header["checksums"]:
        return None
    return _state_from(arrays, Schedule(**header["schedule"]))


def _arrays_of(state: AlsState) -> list[np.ndarray]:
    moments = state.fixed_moments
    arrays = [np.array(state.bases)]
    arrays += [moments.gram, moments.weighted_sum, np.asarray(moments.weight_sum)]
    arrays += [state.moving_gram, state.total_rotation, state.strengths]
    for factor in state.stored:
        arrays += [factor.codes, factor.units]
    return arrays


def _state_from(arrays: list[np.ndarray], schedule: Schedule) -> AlsState:
    bases, gram, weighted_sum, weight_sum, moving_gram, total_rotation, strengths, *factor_arrays = arrays
    codes = factor_arrays[0::2]
    units = factor_arrays[1::2]
    return AlsState(
        stored=list(map(Int16Factor, codes, units)),
        bases=list(bases),
        fixed_moments=Moments(gram, weighted_sum, float(weight_sum)),
        moving_gram=moving_gram,
        total_rotation=total_rotation,
        strengths=strengths,
        schedule=schedule,
    )


def _checksums(arrays: list[np.ndarray]) -> list[int]:
    """The sum of each array's bytes, taken as 64-bit numbers.

    The file is not flushed to the disk, so a power cut may leave holes of zeros in it. A sum finds those.
    """
    checksums = []
    for array in arrays:
        numbers = np.frombuffer(np.ascontiguousarray(array), np.uint64, array.nbytes // 8)
        checksums.append(int(numbers.sum()))
    return checksums
