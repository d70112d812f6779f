"""Files and folders on any file system, through the few operations that all of them have.

`locate` turns a path into a `Location`, of which there are three kinds:

    LocalLocation    this machine's disks, through Python's own `os`
    ArrowLocation    S3, HDFS and other remote stores with no JVM, through `pyarrow.fs`
    HadoopLocation   any store with Spark's own connectors and credentials (see `spark/hadoop.py`)

Libraries do all the talking to stores. This layer adds what models and lakes rely on, and what neither
`pyarrow.fs` nor fsspec promises on every store: a file appears whole or not at all, a write can refuse to
replace a file, and a stamp changes whenever a file does. Nothing here renames a folder, which object
stores cannot do.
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
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from pmivec_spark.errors import InputError
from pmivec_spark.storage import databricks, drafts, hadoop_xml, remote, site
from pmivec_spark.storage.remote import S3_SCHEMES

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo, FileSystem

PathLike = str | os.PathLike[str]

# An input or an output that starts with this is a table in Spark's catalog, and not a path.
TABLE = "table:"
# These stores show a file only once it is complete. Others show it as it grows, so there it is written
# under a draft's name and then renamed.
OBJECT_STORES = (*S3_SCHEMES, "gs", "oss", "cos")
_CREDENTIALS = re.compile(
    r"""
      ^s3.?://[^/@:]*:[^@]*@                # s3://key:secret@bucket
    | ://[^/@:\[]*:(?!\d*(/|$))[^@]*@       # hdfs://name:secret@host, but not hdfs://host:8020/a@b
    | [?&]\w*(key|secret|token|sig)\w*=     # a secret in the query string
    """,
    re.IGNORECASE | re.VERBOSE,
)
_COPY_BYTES = 16 << 20


class Entry(NamedTuple):
    """What a listing says about one file or folder."""

    location: "Location"
    is_folder: bool
    size: int
    # The stamp changes whenever the content does. Lakes store hashes of it, so its form must not change.
    stamp: str


class Location(ABC):
    """The place of a file or a folder, which need not exist. `location / name` is a place inside it."""

    def __init__(self, uri: str) -> None:
        self.uri = uri.rstrip("/") or "/"

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return self.at(f"{self.uri.rstrip('/')}/{name}")

    def at(self, uri: str) -> "Location":
        """Give another place on the same file system, which shares this one's connection."""
        # A listing makes one of these for each file, so it spares the work of `copy.copy`.
        other = object.__new__(type(self))
        vars(other).update(vars(self), uri=uri)
        return other

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def hadoop_uri(self) -> str:
        """The address with its scheme, so that Spark cannot take it to be on its default file system."""
        return self.uri

    @property
    def identity(self) -> str:
        """An address that is the same for every name of one file, such as a symbolic link to it."""
        return self.uri

    @property
    def spark_pattern(self) -> str:
        """The address with its glob characters escaped, since Spark's readers take every path for a glob."""
        return re.sub(r"([\\*?\[\]{}])", r"\\\1", self.hadoop_uri)

    @abstractmethod
    def entry(self) -> Entry | None:
        """Describe the file or folder that is here, or return None if there is none."""

    @abstractmethod
    def children(self) -> list[Entry]:
        """List this folder, in any order. The list is empty if there is no such folder."""

    @abstractmethod
    def delete(self) -> None:
        """Remove a file or a whole folder, if it is there."""

    @abstractmethod
    def download(self, path: Path) -> None:
        """Copy this file to a local path. Raises FileNotFoundError if it is missing."""

    @abstractmethod
    def _upload(self, path: Path, replace: bool) -> None:
        """Put a finished local file here, whole or not at all."""

    def move_to(self, other: "Location") -> None:
        """Give a file another name on the same file system. An object store copies it."""
        file_system, source = self.arrow()
        _, target = other.arrow()
        file_system.move(source, target)

    @contextmanager
    def reading(self) -> Iterator[Path]:
        """Give a local file with this file's content. Raises FileNotFoundError if it is missing."""
        with tempfile.TemporaryDirectory(prefix="pmivec-") as folder:
            local_copy = Path(folder, self.name)
            self.download(local_copy)
            yield local_copy

    @contextmanager
    def writing(self, replace: bool = True, durable: bool = True) -> Iterator[Path]:
        """Give a local path to write to, which then becomes this file.

        Without `replace`, FileExistsError is raised if the file is there already. A `durable` file is on
        the disk before it appears, and so survives a power cut.
        """
        with tempfile.TemporaryDirectory(prefix="pmivec-") as folder:
            draft = Path(folder, self.name)
            yield draft
            self._upload(draft, replace)

    def first_bytes(self, count: int) -> bytes:
        """Read the start of this file, which must have at least `count` bytes."""
        file_system, path = self.arrow()
        with file_system.open_input_file(path) as file:
            return file.read(count)

    def last_bytes(self, size: int, count: int) -> bytes:
        """Read up to `count` bytes from the end of this file, which is `size` bytes long."""
        file_system, path = self.arrow()
        with file_system.open_input_file(path) as file:
            file.seek(max(size - count, 0))
            return file.read()

    def read_json(self) -> Any:
        with self.reading() as path:
            return json.loads(path.read_bytes())

    def write_json(self, value: Any, replace: bool = True) -> None:
        with self.writing(replace) as path:
            path.write_text(json.dumps(value, indent=1, allow_nan=False), encoding="utf-8")

    def arrow(self) -> "tuple[FileSystem, str]":
        """Give pyarrow's file system for this place, and the path in it."""
        return self.without_spark().arrow()

    def without_spark(self) -> "Location":
        """Give the same place in a form that needs no JVM, and so outlives the Spark session."""
        return locate(self.uri)


class LocalLocation(Location):
    """A path on this machine.

    It uses `os` because pyarrow's local file system has no change time, no fsync and no exclusive create.
    """

    @property
    def hadoop_uri(self) -> str:
        dbfs_uri = databricks.dbfs_uri_of(self.uri) if databricks.is_here() else None
        return dbfs_uri or "file://" + self.uri

    @property
    def identity(self) -> str:
        return os.path.realpath(self.uri)

    def entry(self) -> Entry | None:
        try:
            status = os.stat(self.uri)
        except (FileNotFoundError, NotADirectoryError):
            return None
        # Tools that restore a file's modification time cannot restore its change time.
        stamp = f"{status.st_mtime_ns}:{status.st_ctime_ns}"
        return Entry(self, stat.S_ISDIR(status.st_mode), status.st_size, stamp)

    def children(self) -> list[Entry]:
        try:
            places = [self / name for name in os.listdir(self.uri)]
        except (FileNotFoundError, NotADirectoryError):
            return []
        # A broken link has no status. It is listed as an empty file, so that it is not passed over.
        return [place.entry() or Entry(place, is_folder=False, size=0, stamp="") for place in places]

    def delete(self) -> None:
        if os.path.isdir(self.uri) and not os.path.islink(self.uri):
            # Another process may be deleting the same folder.
            with suppress(FileNotFoundError):
                shutil.rmtree(self.uri)
        else:
            Path(self.uri).unlink(missing_ok=True)

    def download(self, path: Path) -> None:
        shutil.copyfile(self.uri, path)

    def _upload(self, path: Path, replace: bool) -> None:
        if replace:
            drafts.publish(path, Path(self.uri))
        else:
            drafts.publish_new(path, Path(self.uri))

    @contextmanager
    def reading(self) -> Iterator[Path]:
        yield Path(self.uri)

    @contextmanager
    def writing(self, replace: bool = True, durable: bool = True) -> Iterator[Path]:
        draft = Path(self.uri).with_name(drafts.draft_name(self.name))
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            if durable:
                drafts.flush_to_disk(draft)
            self._upload(draft, replace)
        except FileNotFoundError as error:
            # A rival for the same name may have deleted our draft (see `drafts.publish_new`).
            if not replace and error.filename in (draft, str(draft)):
                raise FileExistsError(self.uri) from error
            raise
        finally:
            draft.unlink(missing_ok=True)

    def arrow(self) -> "tuple[FileSystem, str]":
        from pyarrow.fs import LocalFileSystem

        return LocalFileSystem(), self.uri


class ArrowLocation(Location):
    """A remote path without a JVM: S3, HDFS, and whatever else pyarrow opens."""

    def __init__(self, uri: str) -> None:
        super().__init__(uri)
        # The root of s3://bucket/a/b is s3://bucket, whose path in pyarrow's file system is "bucket".
        self._root_uri = re.findall(r"^[^/]*(?://[^/]*)?", uri)[0]
        self._file_system, self._root_path = remote.open_file_system(scheme_of(uri), self._root_uri)

    @property
    def _path(self) -> str:
        return self._root_path + self.uri[len(self._root_uri) :]

    def arrow(self) -> "tuple[FileSystem, str]":
        return self._file_system, self._path

    def _entry_from(self, info: "FileInfo") -> Entry:
        location = self.at(self._root_uri + info.path[len(self._root_path) :])
        # The stamp has whole seconds, since some stores are more precise in a listing than for one object.
        seconds = (info.mtime_ns or 0) // 10**9
        return Entry(location, not info.is_file, info.size or 0, str(seconds))

    def entry(self) -> Entry | None:
        from pyarrow.fs import FileType

        info = self._file_system.get_file_info(self._path)
        return None if info.type == FileType.NotFound else self._entry_from(info)

    def children(self) -> list[Entry]:
        from pyarrow.fs import FileSelector

        listing = self._file_system.get_file_info(FileSelector(self._path, allow_not_found=True))
        return [self._entry_from(info) for info in listing]

    def delete(self) -> None:
        entry = self.entry()
        if entry is None:
            return
        if entry.is_folder:
            self._file_system.delete_dir(self._path)
        else:
            self._file_system.delete_file(self._path)

    def download(self, path: Path) -> None:
        with self._file_system.open_input_file(self._path) as source, open(path, "wb") as target:
            shutil.copyfileobj(source, target, _COPY_BYTES)

    def _upload(self, path: Path, replace: bool) -> None:
        # Two writers can both pass this check. `leases.py` keeps them apart where that matters.
        if not replace and self.entry():
            raise FileExistsError(self.uri)
        if scheme_of(self.uri) in OBJECT_STORES:
            self._copy_up(path, self._path)
            return
        folder = self._path.rpartition("/")[0]
        draft = f"{folder}/{drafts.draft_name(self.name)}"
        self._file_system.create_dir(folder or "/")
        self._copy_up(path, draft)
        self._file_system.move(draft, self._path)

    def _copy_up(self, local_path: Path, remote_path: str) -> None:
        # By default pyarrow would compress a file whose name ends in .gz.
        with (
            open(local_path, "rb") as source,
            self._file_system.open_output_stream(remote_path, compression=None) as target,
        ):
            shutil.copyfileobj(source, target, _COPY_BYTES)


def scheme_of(path: str) -> str:
    """Give a path's scheme in lower case, such as "s3a", or "" if it has none."""
    match = re.match(r"([a-zA-Z][\w+.-]+):/", path)
    return match[1].lower() if match else ""


def is_table(path: PathLike) -> bool:
    return os.fspath(path).startswith(TABLE)


def check_path(text: str) -> None:
    """Refuse an empty path, a table's name, and an address that holds a secret."""
    if not text:
        raise InputError("A path is empty. Name a file or a folder.")
    if is_table(text):
        raise InputError(f"{text} is a table of Spark's catalog, and only a path will do here. Name one.")
    if scheme_of(text) and _CREDENTIALS.search(text):
        raise InputError(
            "A path holds credentials, which would reach logs. Set them in the environment instead."
        )


def locate(path: PathLike) -> Location:
    """Locate a path without Spark. One that has no scheme is on this machine.

    `Engine.locate` gives a path the meaning and the credentials that it has to Spark.
    """
    text = os.fspath(path)
    check_path(text)
    scheme = scheme_of(text)
    if not scheme:
        return LocalLocation(os.path.abspath(os.path.expanduser(text)))
    if scheme == "file":
        local_path = unquote(text.partition(":")[2])
        return LocalLocation("/" + local_path.lstrip("/"))
    if scheme == "dbfs" and databricks.is_here():
        return LocalLocation(databricks.plain_path_of(text))
    return ArrowLocation(text)


def locate_stored(path: PathLike) -> Location:
    """Locate something that Spark wrote, in order to read it without Spark.

    A path with no scheme is on Spark's default file system, such as a cluster's HDFS. If only the local
    disk has it, as after a copy from the cluster, the local one is taken.
    """
    text = os.fspath(path)
    as_written = locate(text)
    if scheme_of(text):
        return as_written
    default_root = site.default_file_system()
    if variable := hadoop_xml.VARIABLE.search(default_root):
        if _matches_local_files(as_written):
            return as_written
        raise InputError(
            f"Cannot tell where {text} is: the default file system's address has {variable[0]}, "
            "which is not set here. Give the path a scheme, as in hdfs://host/path."
        )
    if scheme_of(default_root) in ("", "file"):
        return as_written

    # Hadoop resolves a relative path against the user's home folder.
    user = os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
    absolute_path = posixpath.normpath(posixpath.join(f"/user/{user}", text))
    # Some platforms have a default file system that only their own JVM can open.
    with suppress(InputError):
        on_cluster = locate(default_root.rstrip("/") + absolute_path)
        if on_cluster.entry() or not _matches_local_files(as_written):
            return on_cluster
    return as_written


def _matches_local_files(location: Location) -> bool:
    return bool(location.entry() or glob.glob(location.uri, recursive=True))
