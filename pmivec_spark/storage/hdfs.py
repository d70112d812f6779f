"""HDFS as one of pyarrow's file systems, with no JVM. hdfs-native does the talking, behind fsspec."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import SplitResult

from hdfs_native.fsspec import BaseFileSystem
from pyarrow import fs

from pmivec_spark.storage import site

Info = dict[str, Any]


def open_hdfs(scheme: str, address: SplitResult) -> fs.FileSystem:
    client_class = _ViewfsClient if scheme == "viewfs" else _HdfsClient
    # `address.hostname` would change the case of a name service's name.
    host = address.netloc.removesuffix(f":{address.port}")
    # hdfs-native reads the site's files too, but leaves out their includes and variables.
    client = client_class(host or None, address.port, **site.hadoop_settings())
    return fs.PyFileSystem(fs.FSSpecHandler(client))


@contextmanager
def _naming_failures() -> Iterator[None]:
    """Raise hdfs-native's failures as the classes by which callers tell an outage from damage."""
    try:
        yield
    except OSError as error:
        # It has subclasses for what the server says of a file, and a bare OSError for the network's faults.
        if type(error) is OSError:
            raise ConnectionError(f"The connection to HDFS failed: {error}") from error
        raise
    except RuntimeError as error:
        # The class that the server threw arrives only as text.
        if "AccessControlException" in str(error):
            raise PermissionError(str(error).partition("\\n")[0]) from error
        raise


class _HdfsClient(BaseFileSystem):
    """hdfs-native's file system for fsspec, adjusted to behave as pyarrow's own do.

    fsspec's `isdir`, `isfile` and `find` take any failure to mean that nothing is there. Ours raise it.
    """

    protocol = "hdfs"
    cachable = False

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        # Our paths are not URLs, so # and ? are ordinary characters in them.
        return path or "/"

    def _convert_file_status(self, file_status: Any) -> Info:
        # pyarrow looks for the modification time under "mtime", in seconds.
        info = super()._convert_file_status(file_status)
        return info | {"mtime": file_status.modification_time / 1000}

    def info(self, path: str, **_: Any) -> Info:
        with _naming_failures():
            return super().info(path)

    def isdir(self, path: str) -> bool:
        return self._type_of(path) == "directory"

    def isfile(self, path: str) -> bool:
        return self._type_of(path) == "file"

    def _type_of(self, path: str) -> str | None:
        try:
            return self.info(path)["type"]
        except FileNotFoundError:
            return None

    def find(self, path: str, maxdepth: int | None = None, **_: Any) -> dict[str, Info]:
        """List a folder for pyarrow, which asks either for one level or for all of them."""
        try:
            with _naming_failures():
                statuses = list(self.client.list_status(self._strip_protocol(path), maxdepth is None))
        except FileNotFoundError:
            # The folder was deleted after pyarrow had seen it.
            return {}
        return {status.path: self._convert_file_status(status) for status in statuses}

    def open(self, *arguments: Any, **options: Any) -> Any:
        with _naming_failures():
            return super().open(*arguments, **options)

    def mv(self, path1: str, path2: str, **_: Any) -> None:
        super().mv(path1, path2, overwrite=True)


class _ViewfsClient(_HdfsClient):
    protocol = "viewfs"
