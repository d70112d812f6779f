"""A block's finished vectors, from those that the last pass left. This runs in the tasks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.spelling.block_speller import BlockSpeller
from pmivec_spark.fitting.starting_vectors import VectorSource


class Finisher(NamedTuple):
    # If this is given, calling it gives a task the speller.
    speller: Callable[[], BlockSpeller] | None
    # If this is given, it takes the vectors into a warm start's coordinates.
    rotation: np.ndarray | None = None

    def moved_words(self, block: Block, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the block's words that were not held still, in ascending order, and their vectors."""
        moved = block.moving_rows()
        rows_by_id = np.argsort(moved.words)
        vectors = vectors[block.held_count :][rows_by_id]
        if self.speller and len(vectors):
            vectors = self.speller().respell_block(moved, vectors)
        if self.rotation is not None:
            vectors = vectors @ self.rotation
        return moved.words[rows_by_id], vectors

    def tail_run(
        self, block: Block, vectors: np.ndarray, start: VectorSource | None
    ) -> tuple[int, np.ndarray]:
        """The first id of a block of the tail, and all its vectors in order of id.

        A word that was held still gets its vector from `start`, since the passes had only 16 bits of it.
        """
        ids = block.id_span
        moved_ids, moved_vectors = self.moved_words(block, vectors)
        if not block.held_count:
            return ids.start, moved_vectors
        assert start is not None
        run = start(ids)
        run[moved_ids - ids.start] = moved_vectors
        return ids.start, run
