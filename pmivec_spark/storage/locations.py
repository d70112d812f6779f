"""Files and folders on any file system, through the few operations that all of them have.

A file is put whole or not at all. Nothing renames a folder, which object stores cannot do.
"""

import getpass
import glob
import json
import os
import posixpath
import re
import shutil
import stat
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from pmivec_spark.errors import InputError
from pmivec_spark.storage import remote, site
from pmivec_spark.storage.remote import S3_SCHEMES

PathLike = str | os.PathLike[str]


class Entry(NamedTuple):
    location: "Location"
    is_folder: bool
    size: int
    stamp: str  # changes whenever the content does


class Location(ABC):
    def __init__(self, uri: str) -> None:
        self.uri = uri.rstrip("/") or "/"

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return self.at(f"{self.uri.rstrip('/')}/{name}")

    def at(self, uri: str) -> "Location":
        """Another place on the same file system."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), uri=uri)
        return other

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def hadoop_uri(self) -> str:
        return self.uri

    @property
    def identity(self) -> str:
        """The same for every name of one file."""
        return self.uri

    @property
    def spark_pattern(self) -> str:
        """For Spark's readers, which take every path for a glob."""
        return re.sub(r"([\\*?\[\]{}])", r"\\\1", self.hadoop_uri)

    @abstractmethod
    def entry(self) -> Entry | None: ...

    @abstractmethod
    def children(self) -> list[Entry]:
        """What a folder holds, in any order; nothing if there is no such folder."""

    @abstractmethod
    def delete(self) -> None:
        """Remove a file or a whole folder, if it is there."""

    def move_to(self, other: "Location") -> None:
        """Give a file another name on the same file system. An object store copies it."""
        system, path = self.arrow()
        system.move(path, other.arrow()[1])

    @abstractmethod
    def download(self, path: Path) -> None: ...

    @abstractmethod
    def _upload(self, path: Path, replace: bool) -> None: ...

    @contextmanager
    def reading(self) -> Iterator[Path]:
        """A local file with this file's content. Raises FileNotFoundError."""
        with tempfile.TemporaryDirectory(prefix="pmivec-") as folder:
            self.download(Path(folder, self.name))
            yield Path(folder, self.name)

    @contextmanager
    def writing(self, replace: bool = True, durable: bool = True) -> Iterator[Path]:
        """A local path to write, which then becomes this file. Raises FileExistsError.

        A `durable` file is on the disk before it appears, and so survives a power cut.
        """
        with tempfile.TemporaryDirectory(prefix="pmivec-") as folder:
            yield Path(folder, self.name)
            self._upload(Path(folder, self.name), replace)

    def first_bytes(self, count: int) -> bytes:
        """Of this file, which must have as many."""
        system, path = self.arrow()
        with system.open_input_file(path) as file:
            return file.read(count)

    def last_bytes(self, size: int, count: int) -> bytes:
        """Of this file, which has `size` in all."""
        system, path = self.arrow()
        with system.open_input_file(path) as file:
            file.seek(max(size - count, 0))
            return file.read()

    def read_json(self) -> Any:
        with self.reading() as path:
            return json.loads(path.read_bytes())

    def write_json(self, value: Any, replace: bool = True) -> None:
        with self.writing(replace) as path:
            path.write_text(json.dumps(value, indent=1, allow_nan=False), encoding="utf-8")

    def arrow(self) -> tuple[Any, str]:
        """The pyarrow file system and the path in it."""
        return self.without_spark().arrow()

    def without_spark(self) -> "Location":
        return locate(self.uri)


class LocalLocation(Location):
    @property
    def hadoop_uri(self) -> str:
        return "file://" + self.uri

    @property
    def identity(self) -> str:
        return os.path.realpath(self.uri)

    def entry(self) -> Entry | None:
        try:
            status = os.stat(self.uri)
        except (FileNotFoundError, NotADirectoryError):
            return None
        stamp = f"{status.st_mtime_ns}:{status.st_ctime_ns}"  # tools that restore mtime cannot restore ctime
        return Entry(self, stat.S_ISDIR(status.st_mode), status.st_size, stamp)

    def children(self) -> list[Entry]:
        names = os.listdir(self.uri) if os.path.isdir(self.uri) else []
        return [(self / name).entry() or Entry(self / name, False, 0, "") for name in names]

    def delete(self) -> None:
        if os.path.isdir(self.uri) and not os.path.islink(self.uri):
            with suppress(FileNotFoundError):  # another process is at the same work
                shutil.rmtree(self.uri)
        else:
            Path(self.uri).unlink(missing_ok=True)

    def download(self, path: Path) -> None:
        shutil.copyfile(self.uri, path)

    def _upload(self, path: Path, replace: bool) -> None:
        (os.replace if replace else os.link)(path, self.uri)

    @contextmanager
    def reading(self) -> Iterator[Path]:
        yield Path(self.uri)

    @contextmanager
    def writing(self, replace: bool = True, durable: bool = True) -> Iterator[Path]:
        draft = Path(self.uri).with_name(draft_name())
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            if durable:
                with open(draft, "rb+") as file:
                    os.fsync(file.fileno())
            self._upload(draft, replace)
        finally:
            draft.unlink(missing_ok=True)

    def arrow(self) -> tuple[Any, str]:
        from pyarrow.fs import LocalFileSystem

        return LocalFileSystem(), self.uri


class ArrowLocation(Location):
    """A remote path without a JVM: S3, HDFS, and whatever else pyarrow opens."""

    def __init__(self, uri: str) -> None:
        super().__init__(uri)
        self.root = re.findall(r"^[^/]*(?://[^/]*)?", uri)[0]
        self.system, self.root_path = remote.file_system(scheme_of(uri), self.root)

    def arrow(self) -> tuple[Any, str]:
        return self.system, self.root_path + self.uri[len(self.root) :]

    def _entry(self, info: Any) -> Entry:
        location = self.at(self.root + info.path[len(self.root_path) :])
        # In seconds, since some stores are more precise in a listing than for one object.
        return Entry(location, not info.is_file, info.size or 0, str((info.mtime_ns or 0) // 10**9))

    def entry(self) -> Entry | None:
        info = self.system.get_file_info(self.arrow()[1])
        return None if info.type.name == "NotFound" else self._entry(info)

    def children(self) -> list[Entry]:
        from pyarrow.fs import FileSelector

        return list(
            map(self._entry, self.system.get_file_info(FileSelector(self.arrow()[1], allow_not_found=True)))
        )

    def delete(self) -> None:
        if entry := self.entry():
            (self.system.delete_dir if entry.is_folder else self.system.delete_file)(self.arrow()[1])

    def download(self, path: Path) -> None:
        with self.system.open_input_file(self.arrow()[1]) as source, open(path, "wb") as target:
            shutil.copyfileobj(source, target, 16 << 20)

    def _upload(self, path: Path, replace: bool) -> None:
        if not replace and self.entry():  # which is no lock: see `leases.py`
            raise FileExistsError(self.uri)
        system, final = self.arrow()
        in_place = scheme_of(self.uri) in OBJECT_STORES
        written = final if in_place else f"{final.rpartition('/')[0]}/{draft_name()}"
        if not in_place:
            system.create_dir(final.rpartition("/")[0] or "/")
        with open(path, "rb") as source, system.open_output_stream(written, compression=None) as target:
            shutil.copyfileobj(source, target, 16 << 20)
        if not in_place:
            system.move(written, final)


TABLE = "table:"  # starts the name of a table in Spark's catalog
# These show a file only once it is complete. Others show it as it grows, so it is renamed into place.
OBJECT_STORES = (*S3_SCHEMES, "gs", "oss", "cos")
# A name and a secret before the host, though not a host and its port; or a secret as a parameter.
_CREDENTIALS = re.compile(
    r"(^s3.?://[^/@:]*:|://[^/@:\[]*:(?!\d*(/|$)))[^@]*@|[?&]\w*(key|secret|token|sig)\w*=", re.IGNORECASE
)
DRAFT = re.compile(r"\.?\.pmivec-[0-9a-f]{32}\.tmp(\.crc)?")


def draft_name() -> str:
    return f".pmivec-{uuid.uuid4().hex}.tmp"


def scheme_of(path: str) -> str:
    found = re.match(r"([a-zA-Z][\w+.-]+):/", path)
    return found[1].lower() if found else ""


def is_table(path: PathLike) -> bool:
    return os.fspath(path).startswith(TABLE)


def check_path(text: str) -> None:
    if not text:
        raise InputError("A path is empty. Name a file or a folder.")
    if is_table(text):
        raise InputError(f"{text} is a table of Spark's catalog, and only a path will do here. Name one.")
    if scheme_of(text) and _CREDENTIALS.search(text):
        raise InputError(
            "A path holds credentials, which would reach logs. Set them in the environment instead."
        )


def locate(path: PathLike) -> Location:
    """Without Spark. `Engine.locate` gives a path the meaning and the credentials that it has to Spark."""
    text = os.fspath(path)
    scheme = scheme_of(text)
    check_path(text)
    if scheme == "file":
        return LocalLocation("/" + unquote(text.partition(":")[2]).lstrip("/"))
    return ArrowLocation(text) if scheme else LocalLocation(os.path.abspath(os.path.expanduser(text)))


def locate_stored(path: PathLike) -> Location:
    """For reading without Spark. A path without a scheme means what it does to Spark, which wrote there.

    If only the local disk has it, as after a copy from the cluster, that is taken.
    """
    here, text = locate(path), os.fspath(path)
    if scheme_of(text) or scheme_of(system := site.default_file_system()) in ("", "file"):
        return here
    home = f"/user/{os.environ.get('HADOOP_USER_NAME') or getpass.getuser()}"
    with suppress(InputError):  # a file system that only the platform's own JVM knows
        there = ArrowLocation(system.rstrip("/") + posixpath.normpath(posixpath.join(home, text)))
        if there.entry() or not (here.entry() or glob.glob(here.uri, recursive=True)):
            return there
    return here
