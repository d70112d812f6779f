"""What we write of a Delta log, others read; and what they write, we read."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from pmivec_spark.errors import BusyError, InputError
from pmivec_spark.lake.store.delta_log import DeltaLog
from pmivec_spark.storage.locations import locate

SCHEMA = pa.schema({"word": pa.string(), "vector": pa.list_(pa.float32())})


def open_log(path):
    return DeltaLog(locate(path), SCHEMA)


def one_row(word):
    return pa.table([[word], [[1.0]]], schema=SCHEMA)


def replace_rows_with(path, word):
    log = open_log(path)
    path.mkdir(exist_ok=True)
    file = path / f"{log.version + 1}.parquet"
    pq.write_table(one_row(word), file)
    log.commit({file.name: file.stat().st_size}, removed=list(log.live))
    return log


def assert_reader_follows_the_log(path, read_words):
    """The reader must follow commits, checkpoints by either writer, and a past that was forgotten."""
    for number in range(12):
        replace_rows_with(path, f"w{number}")
    assert (path / f"_delta_log/{10:020}.checkpoint.parquet").exists()
    assert read_words() == ["w11"]

    write_deltalake(path, one_row("secret"), mode="append")
    DeltaTable(path).create_checkpoint()
    assert len(open_log(path).live) == 2

    replace_rows_with(path, "last").forget_past()
    assert not any(b"secret" in file.read_bytes() for file in (path / "_delta_log").iterdir())
    assert read_words() == ["last"]
    assert open_log(path).version == 14


def test_the_deltalake_package_follows_our_log(tmp_path):
    def read_words():
        return DeltaTable(tmp_path).to_pyarrow_table()["word"].to_pylist()

    assert_reader_follows_the_log(tmp_path, read_words)


def test_spark_follows_our_log(spark, tmp_path):
    def read_words():
        return [row.word for row in spark.read.format("delta").load(str(tmp_path)).collect()]

    assert_reader_follows_the_log(tmp_path, read_words)


def test_the_second_of_two_writers_is_refused(tmp_path):
    stale_log = replace_rows_with(tmp_path, "a")
    replace_rows_with(tmp_path, "b")
    with pytest.raises(BusyError):
        stale_log.commit({})


def test_a_log_that_lacks_a_commit_is_refused(tmp_path):
    replace_rows_with(tmp_path, "a")
    replace_rows_with(tmp_path, "b")
    (tmp_path / f"_delta_log/{0:020}.json").unlink()
    with pytest.raises(InputError, match="lacks a commit"):
        open_log(tmp_path)
