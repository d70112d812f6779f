"""The cache's private folders, which hold code that a JVM will load."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from pmivec_spark.storage import cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has private folders.")


@pytest.fixture
def home(monkeypatch):
    """Give a function that sets the cache's home. The tests' own disk counts as local, whatever it is."""
    monkeypatch.setattr(cache, "_LOCAL_FILE_SYSTEMS", (*cache._LOCAL_FILE_SYSTEMS, "tmpfs"))
    return lambda folder: monkeypatch.setenv("XDG_CACHE_HOME", str(folder))


@pytest.fixture
def public():
    """A folder that other users can reach, which pytest's own are not."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.mark.parametrize(("mode", "is_safe"), [(0o755, True), (0o1777, True), (0o775, False), (0o757, False)])
def test_a_home_in_which_others_could_swap_the_folder_is_not_used(home, public, mode, is_safe):
    public.chmod(mode)
    home(public)
    assert (cache.private_folder("classes", "key") is not None) == is_safe
    assert (public / "pmivec").exists() == is_safe


def test_a_generous_umask_does_no_harm_inside_a_closed_folder(home, public):
    public.chmod(0o700)
    (public / "pmivec").mkdir()
    (public / "pmivec").chmod(0o775)
    home(public)
    assert cache.private_folder("classes", "key").stat().st_mode & 0o777 == 0o700


@pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="Only root can give a folder away.")
def test_another_user_s_folder_is_not_used(home, public):
    (public / "pmivec").mkdir(0o700)
    os.chown(public / "pmivec", 12345, 12345)
    home(public)
    assert cache.private_folder("classes", "key") is None
    assert list((public / "pmivec").iterdir()) == []


def test_a_link_in_the_cache_is_not_followed(home, tmp_path):
    (tmp_path / "pmivec").mkdir()
    (tmp_path / "documents").mkdir()
    (tmp_path / "pmivec/classes").symlink_to(tmp_path / "documents")
    home(tmp_path)
    assert cache.private_folder("classes", "key") is None
    assert list((tmp_path / "documents").iterdir()) == []


def test_a_home_that_cannot_be_written_or_is_on_a_network_is_not_used(home, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    home(tmp_path / "file")
    assert cache.private_folder("classes", "key") is None

    home(tmp_path)
    monkeypatch.setattr(cache, "_LOCAL_FILE_SYSTEMS", ())
    assert cache.private_folder("classes", "key") is None


def test_only_the_folders_that_were_used_last_are_kept(home, tmp_path):
    home(tmp_path)
    folders = []
    for age in range(4):
        folders.append(cache.private_folder("classes", f"key {age}"))
        os.utime(folders[-1], (age, age))
    assert [folder.exists() for folder in folders] == [False, True, True, True]
