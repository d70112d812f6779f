"""The user's cache on this machine, and the copies of remote models that it keeps."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from pmivec_spark.storage.locations import LocalLocation, Location

KEPT_VERSIONS = 3  # of one lake or model folder


def folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pmivec")


def copies_of(home: Location, files: str) -> Location | None:
    """Where to keep the files of one version, whose folder's name `files` no other has. None if nowhere."""
    if isinstance(home, LocalLocation):
        return None
    names = (hashlib.sha256(name.encode()).hexdigest()[:16] for name in (home.uri, files))
    try:
        (own := folder().joinpath("models", *names)).mkdir(0o700, parents=True, exist_ok=True)
        os.utime(own)
    except (OSError, RuntimeError):  # a server may have no home, or none that it may write to
        return None
    with suppress(OSError):  # another process is at the same work
        for old in sorted(own.parent.iterdir(), key=os.path.getmtime)[:-KEPT_VERSIONS]:
            shutil.rmtree(old, ignore_errors=True)
    return LocalLocation(str(own))


def fetched(file: Location, copies: Location) -> Location:
    if (copy := copies / file.name).entry() is None:
        with copy.writing() as path:
            file.download(path)
    return copy
