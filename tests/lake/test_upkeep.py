"""Damage to a lake, its repair, and vacuuming."""

import errno
import json
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pytest
from lake_samples import FORCED_FIT, SECRETS, files_holding, make_lake, rows_in, values_in
from scheduler import assert_counts

from pmivec_spark.lake import Lake
from pmivec_spark.lake.store import delta_tables, ledger
from pmivec_spark.storage.locations import LocalLocation, locate


@pytest.fixture
def path(tmp_path):
    return make_lake(tmp_path)


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[data.rindex(b"t1w1")] ^= 1
    file.write_bytes(data)


def lose_last_commit(table):
    max((table / "_delta_log").iterdir()).unlink()


@pytest.mark.parametrize("damage", ["a lost commit", "a changed bit"])
def test_the_counts_table_is_held_to_the_ledger(cli, path, damage):
    if damage == "a lost commit":
        lose_last_commit(path / "counts")
        assert "batch 'c' are missing" in cli.refuses("refresh", path, "--cold")
    else:
        last_write = max(path.glob("counts/write=*"))
        flip_a_bit(next(last_write.glob("*.parquet")))
    assert "batch 'c' are missing" in cli.refuses("check", path)

    said = cli("ingest", path, path.parent / "c.txt", "--batch", "c", "--replace", "--json")
    assert said.json["status"] == "replaced"
    Lake(path).refresh(cold=True, **FORCED_FIT)
    assert_counts(path, rows_in("abc"))


def test_a_batch_that_a_task_cannot_read_is_noted_as_damaged(cli, path):
    last_write = max(path.glob("counts/write=*"))
    file = next(last_write.glob("*.parquet"))
    file.write_bytes(bytes(file.stat().st_size))
    assert "batch 'c' are missing" in cli.refuses("check", path)
    assert ledger.latest(locate(path)).damaged == ["c"]


def test_running_out_of_memory_marks_no_batch_as_damaged(cli, path, monkeypatch):
    real_read_counts = delta_tables.read_counts

    def run_out_of_memory(*_):
        raise pa.ArrowMemoryError("malloc of size 64 failed")

    def read_counts(engine, home, state, files, settings, work):
        return real_read_counts(engine, home, state, files, settings, run_out_of_memory)

    monkeypatch.setattr(delta_tables, "read_counts", read_counts)
    assert "out of memory" in cli.refuses("check", path, code=1)
    assert ledger.latest(locate(path)).damaged == []


def test_damaged_totals_and_a_stale_vectors_table_are_made_again(cli, path):
    flip_a_bit(next(path.glob("totals/*/*.parquet")))
    lose_last_commit(path / "vectors")
    summary = cli("check", path, "--json").json
    assert summary == {"status": "rebuilt", "equal": False, "rebuilt": ["totals", "vectors"]}
    assert values_in(path / "vectors", "version") == {2}
    assert cli("check", path, "--json").json["equal"]

    next(path.glob("totals/*/*.parquet")).unlink()
    cli("expire", path, "--batch", "a")
    assert "made again" in cli("refresh", path, "--passes", 2).err
    assert_counts(path, rows_in("bc"))


def test_vacuum_counts_its_hours_from_expiry_and_says_what_stays(cli, path):
    users_file = path / "counts/my copy.parquet"
    users_file.write_text("the user's own")
    cli("expire", path, "--batch", "b")
    said = cli("vacuum", path, "--json")
    assert (said.json["removed_writes"], said.json["waiting_writes"]) == (0, 1)
    assert "counts of 0 batches" in said.err
    assert "1 more are still on disk" in said.err

    over_a_week_ago = datetime.now(timezone.utc) - timedelta(hours=169)
    entries_before_vacuum = sorted(path.glob("ledger/*.json"))[:-1]
    for file in entries_before_vacuum:
        entry = json.loads(file.read_text())
        entry["state"]["time"] = over_a_week_ago.isoformat()
        file.write_text(json.dumps(entry))
    assert Lake(path).vacuum()["removed_writes"] == 1
    assert users_file.exists()
    users_file.unlink()
    assert files_holding(path / "counts", "t0w0") != []
    assert files_holding(path / "counts", SECRETS[0]) == []


def test_vacuum_frees_a_disk_that_has_no_room_for_a_commit(cli, path, monkeypatch):
    real_writing = LocalLocation.writing

    def write_once_a_model_is_deleted(self, *arguments, **options):
        if len(list(path.glob("models/*"))) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_writing(self, *arguments, **options)

    monkeypatch.setattr(LocalLocation, "writing", write_once_a_model_is_deleted)
    assert "still full. Lower --keep-versions" in cli.refuses("vacuum", path, code=1)
    assert Lake(path).vacuum(keep_versions=1)["removed_versions"] == [1]
    assert [version["vacuumed"] for version in Lake(path).history()["versions"]] == [True, False]
    assert_counts(path, rows_in("abc"))
