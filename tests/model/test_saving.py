"""Vectors that executors write make the same file as numpy would, on every kind of file system."""

import os

import in_process
import numpy as np
import pyarrow as pa
import pytest

from pmivec_spark.errors import DivergedError, PmivecError
from pmivec_spark.model.saving_stage import write_vectors
from pmivec_spark.spark import file_parts
from pmivec_spark.spark.failures import explaining_failures
from pmivec_spark.spark.flows import Flow
from pmivec_spark.spark.session import engine_on
from pmivec_spark.storage.locations import locate

# Each partition's parts, as (first id, end). They are out of order, and one part and one partition are empty.
SPANS = [[(60, 100), (10, 11)], [], [(11, 11), (30, 60), (11, 30)]]


@pytest.fixture
def engine(monkeypatch):
    # A window then ends in the middle of a row, and of a number.
    monkeypatch.setattr(file_parts, "WINDOW_BYTES", 501)
    with in_process.running() as engine:
        yield engine


@pytest.fixture
def vectors():
    vectors = np.random.default_rng(0).normal(size=(100, 5)).astype(np.float32)
    vectors[[3, 10, 70]] = 0
    return vectors


def write(engine, folder, vectors, spans=SPANS):
    groups = [[(start, vectors[start:end]) for start, end in group] for group in spans]
    vocabulary = pa.table({"id": np.arange(len(vectors))})
    return write_vectors(locate(folder), vocabulary, 5, vectors[:10], engine.parallelize(groups).keep())


def check_written(engine, folder, vectors):
    assert write(engine, folder / "model", vectors) == 3
    np.save(folder / "expected.npy", vectors)
    assert (folder / "model/vectors.npy").read_bytes() == (folder / "expected.npy").read_bytes()
    assert sorted(os.listdir(folder / "model")) == ["vectors.npy", "words.parquet"]


def test_on_a_plain_path_no_vector_goes_through_the_driver(engine, tmp_path, vectors, monkeypatch):
    monkeypatch.delattr(Flow, "stream")
    check_written(engine, tmp_path, vectors)


def test_a_task_that_runs_twice_does_no_harm(engine, tmp_path, vectors, monkeypatch):
    collect = Flow.collect
    monkeypatch.setattr(Flow, "collect", lambda flow: collect(flow) and collect(flow))
    monkeypatch.delattr(Flow, "stream")
    check_written(engine, tmp_path, vectors)


@pytest.mark.parametrize("lost_offset", [128 + 30 * 20, 128 + 60 * 20])
def test_a_range_that_is_lost_in_silence_is_noticed(engine, tmp_path, vectors, monkeypatch, lost_offset):
    write_range = file_parts._RangeWriter.write

    def write_others(writer, offset, data):
        if offset != lost_offset:
            write_range(writer, offset, data)

    monkeypatch.setattr(file_parts._RangeWriter, "write", write_others)
    check_written(engine, tmp_path, vectors)


@pytest.mark.parametrize("error", [FileNotFoundError, OSError])
def test_the_driver_writes_what_tasks_cannot(engine, tmp_path, vectors, monkeypatch, error):
    def open_for_the_driver(path, mode):
        if mode == "r+b":
            raise error
        return open(path, mode)

    monkeypatch.setattr(file_parts, "open", open_for_the_driver, raising=False)
    check_written(engine, tmp_path, vectors)


def test_a_remote_store_gets_the_same_file(engine, tmp_path, vectors, monkeypatch):
    monkeypatch.setattr(file_parts, "LocalLocation", type(None))
    check_written(engine, tmp_path, vectors)


@pytest.mark.parametrize("row", [2, 50])
def test_numbers_that_are_not_finite_are_refused(engine, tmp_path, vectors, row):
    vectors[row, 1] = np.nan
    with pytest.raises(DivergedError):
        write(engine, tmp_path, vectors)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("spans", [[(10, 99)], [(11, 100)], [(10, 50), (49, 99)], [(10, 100), (10, 100)]])
def test_missing_or_repeated_rows_are_refused(engine, tmp_path, vectors, spans):
    with pytest.raises(PmivecError, match="overlap or leave a gap"):
        write(engine, tmp_path, vectors, [spans])
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
def test_on_spark(spark, route, tmp_path, vectors, monkeypatch):
    monkeypatch.setattr(file_parts, "WINDOW_BYTES", 501)
    with engine_on(spark) as engine:
        check_written(engine, tmp_path, vectors)
        vectors[50, 1] = np.inf
        with pytest.raises(DivergedError, match="not finite"), explaining_failures():
            write(engine, tmp_path / "diverged", vectors)
