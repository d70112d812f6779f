"""Any Hadoop file system, through the driver's JVM and with Spark's own settings and credentials."""

import re
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError

from .locations import S3_SCHEMES, Entry, Location, draft_name, scheme_of

# These show a file only once it is complete. Others show it as it grows, and rename atomically.
_OBJECT_STORES = (*S3_SCHEMES, "gs", "oss", "cos")


def default_is_local(spark: Any) -> bool:
    return scheme_of(spark._jsc.hadoopConfiguration().get("fs.defaultFS")) == "file"


class HadoopLocation(Location):
    def __init__(self, uri: str, spark: Any) -> None:
        self.hadoop, self.conf = spark._jvm.org.apache.hadoop, spark._jsc.hadoopConfiguration()
        self.jvm, self.gateway, self.new_path = spark._jvm, spark.sparkContext._gateway, self.hadoop.fs.Path
        if scheme_of(uri) == "s3" and not self.conf.get("fs.s3.impl"):
            uri = "s3a" + uri[2:]
        self.system = self.new_path(uri).getFileSystem(self.conf)
        super().__init__(self.system.makeQualified(self.new_path(uri)).toString())

    @property
    def _path(self) -> Any:
        return self.new_path(self.uri)

    def _entry(self, status: Any) -> Entry:
        modified, tag = status.getModificationTime(), re.search(r"eTag=(\S+)", status.toString())
        location = self.at(status.getPath().toString())
        return Entry(location, status.isDirectory(), status.getLen(), f"{modified}:{tag and tag[1]}")

    def entry(self) -> Entry | None:
        return self._entry(self.system.getFileStatus(self._path)) if self.system.exists(self._path) else None

    def children(self) -> list[Entry]:
        entry = self.entry()
        return list(map(self._entry, self.system.listStatus(self._path))) if entry and entry.is_folder else []

    def delete(self) -> None:
        self.system.delete(self._path, True)

    def _download(self, path: Path) -> None:
        if not self.system.exists(self._path):
            raise FileNotFoundError(self.uri)
        self._copy(self.system.open(self._path), self.jvm.java.io.FileOutputStream(str(path)))

    def _upload(self, path: Path, replace: bool) -> None:
        try:
            if scheme_of(self.uri) in _OBJECT_STORES:
                self._put(path, replace)
            else:
                self._write_and_rename(path, replace)
        except Py4JJavaError as error:
            if not replace and self.system.exists(self._path):
                raise FileExistsError(self.uri) from error
            raise

    def _put(self, path: Path, replace: bool) -> None:
        builder = self.system.createFile(self._path).recursive().overwrite(replace)
        if not replace:  # the store itself then refuses the second of two writers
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
        source.transferTo(target)
        source.close()
        target.close()
