"""The table of neighbours, exact and from an index, against every pair's score."""

import sys

import in_process
import numpy as np
import pyarrow as pa
import pytest
from helpers import clustered_vectors, made_model

from pmivec_spark.api.model import stored_in
from pmivec_spark.model import search
from pmivec_spark.model.neighbors import candidates, list_index, neighbors_stage
from pmivec_spark.model.neighbors.candidates import Candidates, TableRequest
from pmivec_spark.model.neighbors.effort import estimate_recall

WORD_COUNT = 3000


def model_of(vectors):
    return stored_in(
        made_model([str(row) for row in range(len(vectors))], vectors, counts=counts_of(vectors))
    )


def counts_of(vectors):
    """These follow Zipf's law, down to 1."""
    return len(vectors) // np.arange(1, len(vectors) + 1)


def index_of(model, top, **options):
    request = TableRequest(top, **options)
    with in_process.running() as engine:
        word_count = len(Candidates.of(model, request).rows)
        shared = neighbors_stage.build_index(engine, engine.share(model, engine), word_count, request)
        index = shared.get()
    return shared._replace(get=lambda: index)


def table_of(model, index, top, tasks=1, **options):
    batches = []
    for task in range(tasks):
        batches += neighbors_stage.neighbor_batches(
            model, index, TableRequest(top, **options), slice(task, None, tasks)
        )
    table = pa.Table.from_batches(batches)
    table = table.set_column(0, "word", table["word"].cast("int64"))
    return table.sort_by([("word", "ascending"), ("rank", "ascending")])


def checked_recalls(table, vectors, top, plain=False, min_count=0):
    """Check that each word has `top` others with their true scores, in order. Give each word's recall."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    units = vectors / np.where(lengths > 0, lengths, 1)
    words = np.flatnonzero(lengths)
    cosines = units[words] @ units.T
    counts = counts_of(vectors)
    if not plain:
        cosines *= counts / (counts + np.sqrt(counts[words, None]) / 1.5)
    cosines[np.arange(len(words)), words] = -np.inf
    cosines[:, (counts < min_count) | (lengths[:, 0] == 0)] = -np.inf

    assert np.array_equal(table["word"], words.repeat(top))
    assert np.array_equal(table["rank"], np.tile(np.arange(1, top + 1), len(words)))
    neighbors = table["neighbor"].cast("int64").to_numpy().reshape(-1, top)
    assert np.all(np.diff(np.sort(neighbors)) > 0)
    scores = table["score"].to_numpy().reshape(-1, top)
    assert np.allclose(scores, np.take_along_axis(cosines, neighbors, axis=1), atol=1e-5)
    assert np.all(np.diff(scores) <= 0)
    return np.mean(scores >= np.partition(cosines, -top)[:, [-top]] - 1e-5, axis=1)


@pytest.mark.parametrize(("word_count", "top"), [(2, 1), (9, 7), (777, 1), (777, 10), (777, 400)])
def test_the_exact_search_finds_every_neighbor(monkeypatch, word_count, top):
    monkeypatch.setattr(candidates, "_ROWS_IN_A_TILE", 300)
    vectors = np.random.default_rng(0).normal(size=(word_count, 5))
    vectors[3::50] = 0
    assert checked_recalls(table_of(model_of(vectors), None, top), vectors, top).min() == 1


def test_a_small_model_gives_as_many_neighbors_as_it_has():
    table = table_of(model_of([[1, 0], [1, 1], [0, 1]]), None, top=10**9, plain=True)
    assert table["neighbor"].to_pylist() == ["1", "2", "0", "2", "1", "0"]


VECTORS = {
    "spread evenly": np.random.default_rng(0).normal(size=(WORD_COUNT, 16)),
    "in clusters, with an odd dimension": clustered_vectors(WORD_COUNT, 15, noise=0.7),
    "near-duplicates": clustered_vectors(WORD_COUNT, 16, noise=0.05),
    "duplicates": clustered_vectors(WORD_COUNT, 8, noise=0),
    "many zeros": clustered_vectors(WORD_COUNT, 8, noise=1) * (np.arange(WORD_COUNT) % 3 > 0)[:, None],
}


@pytest.mark.parametrize("kind", VECTORS)
def test_the_index_reaches_its_recall_and_says_what_it_is(kind):
    pytest.importorskip("faiss")
    model = model_of(VECTORS[kind])
    index = index_of(model, top=10)
    recalls = checked_recalls(table_of(model, index, 10), VECTORS[kind], 10)
    assert recalls.mean() >= 0.95
    assert recalls[:1000].mean() >= 0.95
    assert estimate_recall(index.bands) == pytest.approx(recalls.mean(), abs=0.015)


@pytest.mark.parametrize("options", [{"plain": True}, {"min_count": 3}])
def test_both_searches_take_the_options_of_the_query(options):
    pytest.importorskip("faiss")
    vectors = VECTORS["in clusters, with an odd dimension"]
    model = model_of(vectors)
    assert checked_recalls(table_of(model, None, 5, **options), vectors, 5, **options).min() == 1
    indexed = table_of(model, index_of(model, 5, **options), 5, **options)
    assert checked_recalls(indexed, vectors, 5, **options).mean() >= 0.95


def test_the_table_skips_forms_as_the_query_does_even_where_they_crowd_a_list():
    words = [stem + "s" * length for stem in ("river", "lake", "brook") for length in range(40)]
    vectors = np.eye(3).repeat(40, axis=0) + np.random.default_rng(0).normal(0, 0.1, (120, 3))
    model = made_model(words, vectors)
    request = TableRequest(3, skip_forms=True)
    table = pa.Table.from_batches(
        neighbors_stage.neighbor_batches(stored_in(model), None, request, slice(None))
    )
    answers = model.neighbors_batch(words, 3, skip_forms=True)
    assert table["neighbor"].to_pylist() == [word for line in answers for word, _ in line]
    assert [len(line) for line in answers] == [3] * 120
    assert not any(word.startswith("river") for word, _ in answers[0])


def test_the_index_gives_more_neighbors_than_a_list_holds():
    pytest.importorskip("faiss")
    vectors = VECTORS["near-duplicates"][:1200]
    model = model_of(vectors)
    assert checked_recalls(table_of(model, index_of(model, 100), 100), vectors, 100).mean() >= 0.95


def test_the_table_is_the_same_for_any_number_of_tasks(monkeypatch):
    pytest.importorskip("faiss")
    model = model_of(VECTORS["spread evenly"])
    by_one_task = table_of(model, index_of(model, 5), 5)
    monkeypatch.setattr(neighbors_stage, "_WORDS_PER_PART", 700)
    assert table_of(model, index_of(model, 5), 5, tasks=3).equals(by_one_task)


def test_a_missing_faiss_is_noticed(monkeypatch):
    list_index._faiss.cache_clear()
    monkeypatch.setitem(sys.modules, "faiss", None)
    with in_process.running() as engine:
        assert not neighbors_stage.executors_have_faiss(engine)


def test_an_index_is_for_few_neighbors_of_many_words():
    assert not neighbors_stage.is_worth_an_index(50_000, 10)
    assert neighbors_stage.is_worth_an_index(50_001, 100)
    assert not neighbors_stage.is_worth_an_index(50_001, 101)


@pytest.mark.parametrize("column_count", [0, 1, 128, 129, 1000])
def test_the_groups_lead_to_every_score_that_reaches_a_cutoff(column_count):
    scores = np.random.default_rng(0).integers(0, 50, (3, column_count)).astype(np.float32)
    cutoffs = np.array([49, 50, 0], np.float32)
    lines, columns = search.places_reaching(cutoffs, scores, search.group_maxima(scores, 10))
    assert (
        sorted(np.column_stack([lines, columns]).tolist()) == np.argwhere(scores >= cutoffs[:, None]).tolist()
    )
