"""The user's cache on this machine, with its copies of remote models and its private folders.

A model's vectors are mapped into memory, which takes a local file. With a copy in the cache, each version
is downloaded once and not by every query.
"""

import hashlib
import os
import shutil
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from pmivec_spark.storage.locations import LocalLocation, Location

# The cache keeps this many versions of each lake, model or class archive: those that were used last.
CACHED_VERSIONS = 3
# These file systems belong to one machine. The names are those of `stat`, which calls ext4 ext2/ext3.
_LOCAL_FILE_SYSTEMS = ("ext2/ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "overlayfs", "overlay")


def folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pmivec")


def folder_for_version(home: Location, files: str) -> Location | None:
    """Make the folder for the copies of one version of a model. Returns None if there is to be none.

    `home` is the lake or the model's folder. `files` is the name of the version's subfolder, which no
    other version has.
    """
    if isinstance(home, LocalLocation):
        return None
    try:
        version_folder = folder() / "models" / _short_hash(home.uri) / _short_hash(files)
        version_folder.mkdir(0o700, parents=True, exist_ok=True)
        os.utime(version_folder)
    except (OSError, RuntimeError):
        # A server may have no home folder, or none that it may write to.
        return None
    _evict_old_versions(version_folder.parent)
    return LocalLocation(str(version_folder))


def private_folder(group: str, key: str) -> Path | None:
    """Make or find a folder for code that will be mapped into memory. Returns None if none would be safe.

    No other user may be able to put a file there. Nor may another machine share it, as it does a home on NFS,
    since a process crashes if a file that it has mapped is replaced from there.
    """
    if sys.platform != "linux":
        return None
    try:
        key_folder = folder().resolve() / group / _short_hash(key)
        if not (_make_private(key_folder) and _is_on_local_disk(key_folder)):
            return None
        os.utime(key_folder)
    except (OSError, RuntimeError):
        # A server may have no home folder, or none that it may write to.
        return None
    _evict_old_versions(key_folder.parent)
    return key_folder


def _make_private(path: Path) -> bool:
    """Make a folder and its parents. Stops and returns False at one that another user could tamper with."""
    others_can_reach = True
    for step in [*reversed(path.parents), path]:
        step.mkdir(0o700, exist_ok=True)
        status = step.lstat()
        if status.st_uid not in (0, os.getuid()) or not stat.S_ISDIR(status.st_mode):
            return False
        others_can_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        # In a sticky folder such as /tmp, others can add entries but cannot replace ours.
        if others_can_reach and others_can_write and not status.st_mode & stat.S_ISVTX:
            return False
        if not status.st_mode & (stat.S_IXGRP | stat.S_IXOTH):
            others_can_reach = False
    return not others_can_reach


def _is_on_local_disk(path: Path) -> bool:
    # Python's own statvfs leaves out the file system's type.
    process = subprocess.run(["stat", "-f", "-c", "%T", path], capture_output=True, text=True)
    return process.stdout.strip() in _LOCAL_FILE_SYSTEMS


def fetch(file: Location, copies: Location) -> Location:
    """Give the file's copy in `copies`, and download it first if it is not there."""
    copy = copies / file.name
    if copy.entry() is None:
        with copy.writing() as path:
            file.download(path)
    return copy


def _short_hash(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _evict_old_versions(parent: Path) -> None:
    # Another process may be evicting the same versions.
    with suppress(OSError):
        by_last_use = sorted(parent.iterdir(), key=os.path.getmtime)
        for version_folder in by_last_use[:-CACHED_VERSIONS]:
            shutil.rmtree(version_folder, ignore_errors=True)
