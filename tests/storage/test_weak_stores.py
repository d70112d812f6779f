"""Manifests and leases on a store that has no lock, no conditional write and no atomic replace."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from helpers import made_model, store

import pmivec_spark as pmivec
from pmivec_spark.errors import BusyError
from pmivec_spark.storage import folders, leases
from pmivec_spark.storage.locations import LocalLocation, Location


class Killed(Exception):
    pass


class WeakLocation(Location):
    """A local path that acts as such a store. It deletes a file, calls `in_the_gap`, and then writes it."""

    entry = LocalLocation.entry
    delete = LocalLocation.delete
    download = LocalLocation.download

    def __init__(self, path, in_the_gap=lambda: None):
        super().__init__(str(path))
        self.in_the_gap = in_the_gap

    def children(self):
        names = [child.location.name for child in LocalLocation(self.uri).children()]
        entries = [(self / name).entry() for name in names]
        return [entry for entry in entries if entry]

    def _upload(self, path, replace):
        self.delete()
        self.in_the_gap()
        with LocalLocation(self.uri).writing(durable=False) as file:
            file.write_bytes(path.read_bytes())


@pytest.fixture
def model_path(tmp_path):
    return store(made_model(["cat"], [[1]]), tmp_path / "model")


def test_a_reader_always_finds_a_manifest(model_path):
    words_read = []
    home = WeakLocation(model_path, in_the_gap=lambda: words_read.append(pmivec.load(model_path).words))
    folders.ModelFolder(home).commit()
    # Claiming and committing each write the spare, and then the manifest.
    assert words_read == [["cat"]] * 4
    assert not (model_path / folders.SPARE_MANIFEST).exists()


def test_a_kill_while_the_manifest_is_replaced_loses_no_model(model_path):
    def die_if_the_manifest_is_gone():
        if not (model_path / folders.MANIFEST).exists():
            raise Killed

    home = WeakLocation(model_path, in_the_gap=die_if_the_manifest_is_gone)
    # The second run starts with only the spare that the first one left.
    for _ in range(2):
        with pytest.raises(Killed):
            folders.ModelFolder(home)
        assert pmivec.load(model_path).words == ["cat"]


@pytest.fixture
def quick_leases(monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0.03)
    monkeypatch.setattr(leases, "DEAD_SECONDS", 2.0)


def test_of_many_writers_at_once_no_two_hold_the_lease(tmp_path, quick_leases):
    writing = threading.Lock()
    was_alone = []

    def write(_):
        with suppress(BusyError), leases.leased(WeakLocation(tmp_path)):
            was_alone.append(writing.acquire(blocking=False))
            time.sleep(0.05)
            writing.release()

    with ThreadPoolExecutor(4) as writers:
        list(writers.map(write, range(60)))
    # Rivals may all have turned each other away, but a lone writer must get in.
    write(None)
    assert set(was_alone) == {True}
    assert list(tmp_path.iterdir()) == []


def test_a_dead_run_s_lease_is_taken_over_and_a_paused_one_then_commits_nothing(tmp_path, quick_leases):
    home = WeakLocation(tmp_path)
    # This lease has no thread to renew it, as if its process had been paused.
    paused = leases._Lease(home)
    paused.take()
    with leases.leased(home):
        with pytest.raises(BusyError, match="took over"):
            paused.renew()
        paused.release()
        with pytest.raises(BusyError, match="is writing"), leases.leased(home):
            pass
