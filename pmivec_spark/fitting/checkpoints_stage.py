"""Saving a fit's checkpoints as it goes, and resuming from one. `checkpoints.py` has the file's layout.

The driver writes the core's rows. The executors write the tail's, by `spark/file_parts.py`.
"""

import io
import time
from functools import partial

import numpy as np

from pmivec_spark.fitting import checkpoints
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.passes_stage import Passes
from pmivec_spark.fitting.solver import BlockRows
from pmivec_spark.fitting.starting_vectors import SharedParts
from pmivec_spark.spark.file_parts import Part, write_parts
from pmivec_spark.storage.locations import Location

PASSES_BETWEEN_SAVES = 3
# Saving a tail can cost as much as a pass, so it also waits until this much work could be lost.
SECONDS_BETWEEN_TAIL_SAVES = 120


class Checkpoint:
    """One fit's file. `key` stands for the fit's counts and settings, so that no other fit uses it."""

    def __init__(self, file: Location, key: str) -> None:
        self._file = file
        self._key = key
        self._last_saved = time.monotonic()

    def resume(self, passes: Passes) -> bool:
        """Put the passes into the saved state. Returns False if there is none that they can use."""
        blocks = passes.blocks
        saved = checkpoints.restore(self._file, self._key)
        if saved is None or saved.state.core.row_count != blocks.broadcast_size:
            return False
        if len(saved.tail) != blocks.word_count - blocks.broadcast_size:
            return False

        passes.state = saved.state
        if passes.routed_tail:
            first_id = blocks.core_size
            records = passes.share_tail_rows(
                lambda ids: np.array(saved.tail[ids.start - first_id : ids.stop - first_id])
            )
            passes.routed_tail.start(partial(_saved_rows, records, 0), partial(_saved_rows, records, 1))
        return True

    def save_if_due(self, passes: Passes) -> None:
        schedule = passes.state.schedule
        if schedule.is_finished or schedule.passes_done % PASSES_BETWEEN_SAVES:
            return
        if not passes.routed_tail:
            with self._file.writing(durable=False) as path, open(path, "wb") as stream:
                checkpoints.write_head(stream, self._key, passes.state)
        elif time.monotonic() - self._last_saved >= SECONDS_BETWEEN_TAIL_SAVES:
            self._save_with_tail(passes)
            self._last_saved = time.monotonic()

    def _save_with_tail(self, passes: Passes) -> None:
        assert passes.routed_tail
        stream = io.BytesIO()
        checkpoints.write_head(stream, self._key, passes.state)
        head = np.frombuffer(stream.getbuffer(), np.uint8)
        head_size = len(head)
        record = checkpoints.tail_record(passes.state.core.width)
        core_size = passes.blocks.core_size

        def place_in_file(last_two: tuple[BlockRows, BlockRows]) -> Part:
            words = last_two[0].words
            first_id = int(words.min())
            records = np.empty(len(words), record)
            for age, rows in enumerate(last_two):
                records["codes"][words - first_id, age] = rows.stored.codes
                records["units"][words - first_id, age] = rows.stored.units
            return head_size + (first_id - core_size) * record.itemsize, records

        size = head_size + (passes.blocks.word_count - core_size) * record.itemsize
        write_parts(self._file, size, [head], passes.routed_tail.last_two_rows().map(place_in_file))


def _saved_rows(saved: SharedParts, age: int, block: Block) -> Int16Factor:
    ids = block.id_span
    records = saved(ids)
    places = block.words - ids.start
    return Int16Factor(records["codes"][places, age], records["units"][places, age])
