"""Any Hadoop file system, through the driver's JVM and with Spark's own settings and credentials."""

import os
import re
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError

from pmivec_spark.errors import PmivecError
from pmivec_spark.spark import compat
from pmivec_spark.storage.locations import (
    OBJECT_STORES,
    Entry,
    Location,
    PathLike,
    check_path,
    draft_name,
    locate,
    scheme_of,
)

# A listing is fetched as one string, since py4j would take a round trip for each fact of each file.
_STATUS = re.compile(
    r"\{path=(.*?); isDirectory=(\w+);(?: length=(\d+);)?.*?modification_time=(-?\d+);(.*?)(?=\{path=|\Z)",
    re.DOTALL,
)


def locate_on(spark: Any, path: PathLike) -> Location:
    """With a context or a classic session, a path has the meaning and credentials that Spark gives it."""
    check_path(text := os.fspath(path))
    if spark is None or compat.is_connect(spark) or scheme_of(text) == "file":
        return locate(text)
    if scheme_of(text) or scheme_of(compat.java(spark)[1].get("fs.defaultFS")) != "file":
        return HadoopLocation(text, spark)
    return locate(text)


class HadoopLocation(Location):
    def __init__(self, uri: str, spark: Any) -> None:
        self.gateway, self.conf = compat.java(spark)
        self.jvm, self.hadoop = self.gateway.jvm, self.gateway.jvm.org.apache.hadoop
        self.new_path = self.hadoop.fs.Path
        if scheme_of(uri) == "s3" and not self.conf.get("fs.s3.impl"):
            uri = "s3a" + uri[2:]
        self.system = self.new_path(uri).getFileSystem(self.conf)
        super().__init__(self.system.makeQualified(self.new_path(uri)).toString())

    @property
    def _path(self) -> Any:
        return self.new_path(self.uri)

    def _entries(self, statuses: str, count: int) -> list[Entry]:
        entries = []
        for path, is_folder, size, modified, rest in _STATUS.findall(statuses):
            # Some stores give a finer time in a listing than for one object.
            stamp = modified if scheme_of(path) in ("hdfs", "viewfs", "file") else str(int(modified) // 1000)
            tag = re.search(r'eTag="?([^\s,}"]+)', rest)
            entries.append(
                Entry(self.at(path), is_folder == "true", int(size or 0), f"{stamp}:{tag and tag[1]}")
            )
        if len(entries) != count:
            raise PmivecError(f"Cannot make out the listing of {self}. Rename any file named like '{{path='.")
        return entries

    def entry(self) -> Entry | None:
        if not self.system.exists(self._path):
            return None
        return self._entries(self.system.getFileStatus(self._path).toString(), 1)[0]

    def children(self) -> list[Entry]:
        if not ((entry := self.entry()) and entry.is_folder):
            return []
        statuses = self.system.listStatus(self._path)
        return self._entries(self.jvm.org.apache.commons.lang3.ArrayUtils.toString(statuses), len(statuses))

    def delete(self) -> None:
        self.system.delete(self._path, True)

    def move_to(self, other: Location) -> None:
        if not self.system.rename(self._path, self.new_path(other.uri)):
            raise OSError(f"Could not rename {self} to {other}")

    def first_bytes(self, count: int) -> bytes:
        stream = self.system.open(self._path)
        try:
            return bytes(self.jvm.org.apache.commons.io.IOUtils.toByteArray(stream, count))
        finally:
            stream.close()

    def last_bytes(self, size: int, count: int) -> bytes:
        stream = self.system.open(self._path)
        try:
            stream.seek(max(size - count, 0))
            return bytes(self.jvm.org.apache.commons.io.IOUtils.toByteArray(stream))
        finally:
            stream.close()

    def download(self, path: Path) -> None:
        if not self.system.exists(self._path):
            raise FileNotFoundError(self.uri)
        self._copy(self.system.open(self._path), self.jvm.java.io.FileOutputStream(str(path)))

    def _upload(self, path: Path, replace: bool) -> None:
        try:
            if scheme_of(self.uri) in OBJECT_STORES:
                self._put(path, replace)
            else:
                self._write_and_rename(path, replace)
        except Py4JJavaError as error:
            if not replace and self.system.exists(self._path):
                raise FileExistsError(self.uri) from error
            raise

    def _put(self, path: Path, replace: bool) -> None:
        builder = self.system.createFile(self._path).recursive().overwrite(replace)
        if not replace:  # from Hadoop 3.4.2 on, S3 itself then refuses the second of two writers
            builder = builder.opt("fs.option.create.conditional.overwrite", True)
        self._copy(self.jvm.java.io.FileInputStream(str(path)), builder.build())

    def _write_and_rename(self, path: Path, replace: bool) -> None:
        draft = self.new_path(self._path.getParent(), draft_name())
        rename = getattr(self.hadoop.fs, "Options$Rename")
        options = self.gateway.new_array(rename, 1)
        options[0] = rename.OVERWRITE if replace else rename.NONE
        try:
            self._copy(self.jvm.java.io.FileInputStream(str(path)), self.system.create(draft))
            self.hadoop.fs.FileContext.getFileContext(self.system.getUri(), self.conf).rename(
                draft, self._path, options
            )
        finally:
            self.system.delete(draft, False)

    def _copy(self, source: Any, target: Any) -> None:
        # The target is closed only after a whole copy, since closing is what publishes an object.
        self.hadoop.io.IOUtils.copyBytes(source, target, 1 << 20, False)
        source.close()
        target.close()
