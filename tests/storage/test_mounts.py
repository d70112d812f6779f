"""Plain paths that are mounted buckets, which lack some of a disk's operations and can lose their connection."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import QUICK_FLAGS, made_model, store, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.storage import drafts
from pmivec_spark.storage.locations import locate


def refuse(monkeypatch, function, code):
    def refusing(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, function, refusing)


@pytest.fixture
def no_links(monkeypatch):
    refuse(monkeypatch, "link", errno.ENOTSUP)


def test_a_lake_needs_neither_hard_links_nor_fsync(cli, tmp_path, monkeypatch, no_links):
    refuse(monkeypatch, "fsync", errno.EINVAL)
    lake = tmp_path / "lake"
    for day in (1, 2):
        text = write_rows(tmp_path / f"{day}.txt", topic_rows(200, day))
        cli("nightly", lake, text, "--date", f"2026-01-0{day}", "--force", *QUICK_FLAGS)
    assert pmivec.load(lake).version == 2
    assert list(lake.rglob("*.tmp")) == []


@pytest.mark.parametrize("code", ["EPERM", "ENOTSUP", "ENOSYS", "EXDEV", "EMLINK", "EACCES", "EINVAL", "EIO"])
def test_without_hard_links_a_name_that_is_taken_is_still_refused(tmp_path, monkeypatch, code):
    refuse(monkeypatch, "link", getattr(errno, code))
    file = locate(tmp_path / "entry.json")
    file.write_json(1, replace=False)
    with pytest.raises(FileExistsError):
        file.write_json(2, replace=False)
    assert file.read_json() == 1
    assert os.listdir(tmp_path) == ["entry.json"]


def test_a_writer_that_pauses_just_before_its_rename_does_not_replace_a_rival(
    tmp_path, monkeypatch, no_links
):
    file = locate(tmp_path / "entry.json")
    rename = os.replace

    def let_a_rival_in_first(draft, target):
        monkeypatch.setattr(os, "replace", rename)
        file.write_json("rival", replace=False)
        rename(draft, target)

    monkeypatch.setattr(os, "replace", let_a_rival_in_first)
    with pytest.raises(FileExistsError):
        file.write_json("paused", replace=False)
    assert file.read_json() == "rival"


def test_of_many_writers_at_once_no_two_succeed(tmp_path, no_links):
    start = threading.Barrier(4)

    def write(file, number):
        start.wait()
        try:
            file.write_json(number, replace=False)
        except FileExistsError:
            return False
        return True

    with ThreadPoolExecutor(4) as writers:
        for attempt in range(40):
            file = locate(tmp_path / f"{attempt}.json")
            succeeded = list(writers.map(write, [file] * 4, range(4)))
            winners = [number for number in range(4) if succeeded[number]]
            assert winners == ([file.read_json()] if file.entry() else [])


def test_a_killed_writer_s_draft_holds_nobody_up_and_other_files_drafts_stay(tmp_path, no_links):
    other_draft = drafts.draft_name("other.json")
    for name in (drafts.draft_name("entry.json"), other_draft):
        (tmp_path / name).touch()
    locate(tmp_path / "entry.json").write_json(1, replace=False)
    assert set(os.listdir(tmp_path)) == {"entry.json", other_draft}


@pytest.mark.parametrize("code", ["ENOSYS", "ENOTSUP", "EPERM", "EXDEV", "EINVAL", "EEXIST"])
def test_a_mount_that_cannot_rename_is_refused_for_good(cli, topics, tmp_path, monkeypatch, no_links, code):
    model = store(made_model(["cat"], [[1]]), tmp_path / "model")
    refuse(monkeypatch, "replace", getattr(errno, code))
    assert "does not let a file be renamed" in cli.refuses("train", topics, "--out", model, code=2)
    assert pmivec.load(model).words == ["cat"]
    assert "s3://bucket" in cli.refuses("ingest", tmp_path / "lake", topics, "--batch", "a", code=2)


@pytest.mark.parametrize("function", ["replace", "fsync"])
def test_a_fault_of_the_disk_asks_for_a_retry(cli, topics, tmp_path, monkeypatch, function):
    refuse(monkeypatch, function, errno.EIO)
    assert "run again" in cli.refuses("train", topics, "--out", tmp_path / "model", code=1)


@pytest.mark.parametrize("code", ["EACCES", "EROFS"])
def test_a_night_that_may_not_write_does_not_ask_for_a_retry(
    cli, topics, tmp_path, monkeypatch, no_links, code
):
    refuse(monkeypatch, "replace", getattr(errno, code))
    night = cli.run("nightly", tmp_path / "lake", topics)
    assert night.code == night.json["exit_code"] == 2
    assert "was denied" in night.err


def test_a_mount_that_lost_its_connection_is_not_an_empty_folder(tmp_path, monkeypatch):
    folder = locate(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="not connected"):
        refuse(patch, "stat", errno.ENOTCONN)
        refuse(patch, "listdir", errno.ENOTCONN)
        folder.children()


@pytest.mark.parametrize(
    ("for_spark", "for_python"),
    [("dbfs:/Volumes/main/shop/files/a", "/Volumes/main/shop/files/a"), ("dbfs:/models/a", "/dbfs/models/a")],
)
def test_on_databricks_spark_and_python_each_get_their_name_for_a_file(monkeypatch, for_spark, for_python):
    assert locate(for_python).hadoop_uri == f"file://{for_python}"
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "16.4")
    assert locate(for_spark).uri == for_python
    assert locate(for_python).hadoop_uri == for_spark
    assert locate("/Workspace/a").hadoop_uri == "file:///Workspace/a"
