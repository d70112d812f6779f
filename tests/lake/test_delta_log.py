"""What we write of a Delta log, others read; and what they write, we read."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from pmivec_spark.errors import BusyError, InputError
from pmivec_spark.lake.store.delta_log import DeltaLog
from pmivec_spark.storage.locations import locate

SCHEMA = pa.schema({"word": pa.string(), "vector": pa.list_(pa.float32())})


def replace_with(path, word):
    log = DeltaLog(locate(path), SCHEMA)
    path.mkdir(exist_ok=True)
    pq.write_table(pa.table([[word], [[1.0]]], schema=SCHEMA), file := path / f"{log.version + 1}.parquet")
    log.commit({file.name: file.stat().st_size}, list(log.live))
    return log


def test_both_readers_follow_commits_checkpoints_and_a_forgotten_past(spark, tmp_path):
    def read():
        words = DeltaTable(path).to_pyarrow_table()["word"].to_pylist()
        assert [row.word for row in spark.read.format("delta").load(str(path)).collect()] == words
        return words

    path = tmp_path / "table"
    for number in range(12):
        replace_with(path, f"w{number}")
    assert read() == ["w11"] and (path / f"_delta_log/{10:020}.checkpoint.parquet").exists()
    write_deltalake(path, pa.table([["secret"], [[2.0]]], schema=SCHEMA), mode="append")
    DeltaTable(path).create_checkpoint()
    assert len(DeltaLog(locate(path), SCHEMA).live) == 2
    replace_with(path, "last").forget_past()
    assert not any(b"secret" in file.read_bytes() for file in (path / "_delta_log").iterdir())
    assert read() == ["last"] and DeltaLog(locate(path), SCHEMA).version == 14


def test_a_second_writer_and_a_gap_are_refused(tmp_path):
    stale = replace_with(tmp_path, "a")
    replace_with(tmp_path, "b")
    with pytest.raises(BusyError):
        stale.commit({})
    (tmp_path / f"_delta_log/{0:020}.json").unlink()
    with pytest.raises(InputError, match="lacks a commit"):
        DeltaLog(locate(tmp_path), SCHEMA)
