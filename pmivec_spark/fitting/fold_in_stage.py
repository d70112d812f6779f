"""Fold-in: vectors for the words that a model lacks, by a fit in which its own words are held still.

It reads the pairs, and shuffles those of each new word to that word's block. It sends the executors the
vectors of the known words that the input has, and gives the driver those of the new words.
"""

import numpy as np

from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.errors import InputError
from pmivec_spark.fitting.blocks_stage import build_blocks
from pmivec_spark.fitting.finishing import Finisher
from pmivec_spark.fitting.passes_stage import Passes
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.fitting.spelling.spelling_stage import share_speller
from pmivec_spark.fitting.starting_vectors import OldVectors

# Most of a new word's partners stand still, so it takes nearly whole steps, and needs no momentum.
PASSES = 10
RELAXATION = 0.8


def fold_in(
    counts: Counts, model_vectors: np.ndarray, model_rows: np.ndarray, signs: np.ndarray, settings: Settings
) -> np.ndarray:
    """The new words' vectors, in order of id. Each word has its row of the model in `model_rows`, or -1."""
    is_known = model_rows >= 0
    if not counts.marginals[is_known].any():
        raise InputError("No word with a vector has a pair here. Give text with known words.")

    blocks = build_blocks(counts, settings, is_held=is_known)
    passes = Passes(blocks, settings)
    start = OldVectors(model_vectors, model_rows, settings.fit.seed)
    passes.start(start, signs, Schedule(end=PASSES, steady_relaxation=RELAXATION))
    passes.run()

    known_ids = np.flatnonzero(is_known)[: settings.fit.core_words]
    known_vectors = model_vectors[model_rows[known_ids]]
    finisher = Finisher(share_speller(counts, blocks.flow, known_ids, known_vectors, signs, settings.fit))
    finished = passes.vectors_by_block().map(lambda solved: finisher.moved_words(*solved)).keep()

    new_ids = np.flatnonzero(~is_known)
    new_vectors = np.empty((len(new_ids), len(signs)), np.float32)
    for ids, vectors in finished.stream():
        new_vectors[np.searchsorted(new_ids, ids)] = vectors
    finished.release()
    return new_vectors
