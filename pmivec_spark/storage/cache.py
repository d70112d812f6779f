"""The user's cache on this machine, and the copies of remote models that it keeps.

A model's vectors are mapped into memory, which takes a local file. With a copy in the cache, each version
is downloaded once and not by every query.
"""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from pmivec_spark.storage.locations import LocalLocation, Location

# The cache keeps this many versions of each lake or model folder: those that were used last.
CACHED_VERSIONS = 3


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


def fetch(file: Location, copies: Location) -> Location:
    """Give the file's copy in `copies`, and download it first if it is not there."""
    copy = copies / file.name
    if copy.entry() is None:
        with copy.writing() as path:
            file.download(path)
    return copy


def _short_hash(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _evict_old_versions(model_folder: Path) -> None:
    # Another process may be evicting the same versions.
    with suppress(OSError):
        by_last_use = sorted(model_folder.iterdir(), key=os.path.getmtime)
        for version_folder in by_last_use[:-CACHED_VERSIONS]:
            shutil.rmtree(version_folder, ignore_errors=True)
