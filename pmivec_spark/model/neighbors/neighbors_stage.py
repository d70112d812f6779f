"""Every word's nearest words, across a cluster.

Every task holds the whole model. For an index, one task chooses the lists and codes from a sample, and then
all tasks encode a slice of the words each. Those parts, of about a twelfth of the vectors' size, are
shuffled to one task, which joins them and chooses the efforts. The driver only passes the index on.

The search shuffles nothing, and is a lazy DataFrame. Its batches of words follow from the model alone, so the
table is the same for any number of tasks.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from pmivec_spark.arrays import strides
from pmivec_spark.model.neighbors import list_index
from pmivec_spark.model.neighbors.candidates import Candidates, Nearest, TableRequest, search_exactly
from pmivec_spark.model.neighbors.effort import Band, choose_efforts
from pmivec_spark.model.neighbors.form_skipping import without_forms
from pmivec_spark.model.neighbors.list_index import ListIndex, Searcher
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.model.vectors_stage import SharedModel
from pmivec_spark.spark.compat import from_arrow_schema
from pmivec_spark.spark.flows import Engine
from pmivec_spark.storage import schemas

# Up to this many words, scoring every pair takes seconds, and is worth its exact answers.
MOST_WORDS_WITHOUT_INDEX = 50_000
# An index saves nothing if more than this share of all words is asked for as each one's neighbours.
_MOST_TOP_SHARE = 0.002
_WORDS_PER_PART = 40_000
_WORDS_PER_TASK = 40_000
_WORDS_AT_ONCE = 2000
_RESULT_ROWS_AT_ONCE = 1_000_000


class SharedIndex(NamedTuple):
    get: Callable[[], ListIndex]  # A task calls it to get the index.
    bands: list[Band]


def is_worth_an_index(word_count: int, top: int) -> bool:
    return word_count > MOST_WORDS_WITHOUT_INDEX and top <= _MOST_TOP_SHARE * word_count


def executors_have_faiss(engine: Engine) -> bool:
    probes = engine.parallelize([[task] for task in range(engine.slots())])
    return all(probes.map(lambda _: list_index.can_import_faiss()).collect())


def build_index(engine: Engine, model: SharedModel, word_count: int, request: TableRequest) -> SharedIndex:
    """Index the request's `word_count` candidates, and choose how hard to search them."""

    def train(_: int) -> np.ndarray:
        return list_index.train_empty_index(Candidates.of(model(), request))

    one_task = engine.parallelize([[0]])
    [empty_index] = one_task.map(train).collect()
    shared_empty_index = engine.share(empty_index, engine)

    def fill(spans: Iterator[slice]) -> Iterator[tuple[int, tuple[int, np.ndarray]]]:
        candidates = Candidates.of(model(), request)
        for span in spans:
            yield 0, (span.start, list_index.fill_part(shared_empty_index(), candidates, span))

    def finish(_: int, parts: Iterator[tuple[int, np.ndarray]]) -> Iterator[tuple[ListIndex, list[Band]]]:
        candidates = Candidates.of(model(), request)
        in_order = (part for _, part in sorted(parts, key=itemgetter(0)))
        index = list_index.join_parts(in_order, candidates)
        yield index, choose_efforts(Searcher(index, candidates), request.searched)

    spans = list(strides(word_count, _WORDS_PER_PART))
    tasks = min(engine.slots(), len(spans))
    parts = engine.parallelize([spans[task::tasks] for task in range(tasks)]).pipe(fill)
    [(index, bands)] = parts.shuffle(1, finish).collect()
    return SharedIndex(engine.share(index, engine), bands)


def neighbor_table(
    spark: SparkSession,
    model: SharedModel,
    index: SharedIndex | None,
    word_count: int,
    request: TableRequest,
    slots: int,
) -> DataFrame:
    """Each word's nearest others. Without an index, every pair is scored."""
    # Batches differ in cost, so they are dealt out in turn, to tasks that fill the slots in whole waves.
    tasks = slots * max(1, math.ceil(word_count / (slots * _WORDS_PER_TASK)))

    def find_neighbors(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for task in batch["id"].to_pylist():
                yield from neighbor_batches(model(), index, request, slice(task, None, tasks))

    return spark.range(0, tasks, 1, tasks).mapInArrow(find_neighbors, from_arrow_schema(schemas.NEIGHBORS))


def neighbor_batches(
    model: StoredModel, index: SharedIndex | None, request: TableRequest, chosen: slice
) -> Iterator[pa.RecordBatch]:
    """The table's rows for the chosen batches of words."""
    words = model.vocabulary["word"].combine_chunks()
    candidates = Candidates.of(model, request)
    searches = list(_searches(candidates, index, min(request.searched, len(model))))
    for search in searches[chosen]:
        nearest = search()
        if request.skip_forms:
            nearest = without_forms(nearest, candidates, model.words, min(request.top, len(model)))
        yield _as_record_batch(nearest, words)


def _searches(candidates: Candidates, index: SharedIndex | None, top: int) -> Iterator[Callable[[], Nearest]]:
    """For each batch of words, a function that finds their neighbours."""
    words_at_once = min(_WORDS_AT_ONCE, math.ceil(_RESULT_ROWS_AT_ONCE / top))
    if index is None:
        rows = candidates.words
        for span in strides(len(rows), words_at_once):
            yield partial(search_exactly, candidates, rows[span], top)
        return

    searcher = Searcher(index.get(), candidates)
    # In the order of the lists, a batch's words are alike, and need the same few lists scored exactly.
    too_rare_for_index = np.setdiff1d(candidates.words, candidates.rows, assume_unique=True)
    all_rows = np.append(searcher.index.rows, too_rare_for_index)
    for band in index.bands:
        rows = all_rows[(all_rows >= band.first_row) & (all_rows <= band.last_row)]
        for span in strides(len(rows), words_at_once):
            yield partial(searcher.search, rows[span], top, band.effort)


def _as_record_batch(nearest: Nearest, words: pa.Array) -> pa.RecordBatch:
    line, place = np.nonzero(nearest.scores > -np.inf)
    ranks = (place + 1).astype(np.int32)
    neighbors = words.take(nearest.rows[line, place])
    columns = [words.take(nearest.words[line]), ranks, neighbors, nearest.scores[line, place]]
    return pa.record_batch(columns, schema=schemas.NEIGHBORS)
