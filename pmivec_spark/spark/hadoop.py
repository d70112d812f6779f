"""Any Hadoop file system, through the driver's JVM and with Spark's own settings and credentials.

pyarrow and fsspec cannot stand in for this. A site's connectors, Kerberos tickets, mount tables and keys are
configured for Hadoop alone, and the driver must see the very files that Spark's tasks will read.
"""

import os
from contextlib import closing
from pathlib import Path

from py4j.java_gateway import JavaObject
from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.sql import SparkSession

from pmivec_spark.spark import compat
from pmivec_spark.spark.file_statuses import FileStatus, read_status, read_statuses
from pmivec_spark.storage.drafts import draft_name
from pmivec_spark.storage.locations import (
    OBJECT_STORES,
    Entry,
    Location,
    PathLike,
    check_path,
    locate,
    scheme_of,
)

# These file systems give the same milliseconds in a listing as for one file. Object stores may not.
_SCHEMES_WITH_EXACT_TIMES = ("hdfs", "viewfs", "file")
_COPY_BYTES = 1 << 20


def locate_on(spark: SparkContext | SparkSession | None, path: PathLike) -> Location:
    """Give a path the meaning and the credentials that it has to Spark.

    A Connect client has no JVM to ask, so there the path is located as it would be without Spark.
    """
    text = os.fspath(path)
    check_path(text)
    if spark is None or compat.is_connect(spark):
        return locate(text)
    scheme = scheme_of(text) or scheme_of(compat.hadoop_conf(spark).get("fs.defaultFS"))
    if scheme == "file":
        return locate(text)
    return HadoopLocation(text, spark)


class HadoopLocation(Location):
    """A path that is reached through Hadoop's `FileSystem`. It works only on the driver, while Spark runs."""

    def __init__(self, uri: str, spark: SparkContext | SparkSession) -> None:
        self._gateway = compat.gateway_of(spark)
        self._conf = compat.hadoop_conf(spark)
        self._jvm = self._gateway.jvm
        # Each part of a dotted Java name takes a round trip, so these are looked up once.
        self._hadoop = self._jvm.org.apache.hadoop
        self._new_path = self._hadoop.fs.Path

        # Hadoop's own S3 connector answers only to s3a://. Some platforms have another for s3://.
        if scheme_of(uri) == "s3" and not self._conf.get("fs.s3.impl"):
            uri = "s3a" + uri[len("s3") :]
        path = self._new_path(uri)
        self._file_system = path.getFileSystem(self._conf)
        super().__init__(self._file_system.makeQualified(path).toString())

    @property
    def _path(self) -> JavaObject:
        return self._new_path(self.uri)

    def _entry_from(self, status: FileStatus) -> Entry:
        size = 0 if status.is_folder else status.size
        return Entry(self.at(status.path), status.is_folder, size, stamp_of(status))

    def entry(self) -> Entry | None:
        path = self._path
        if not self._file_system.exists(path):
            return None
        return self._entry_from(read_status(self._file_system.getFileStatus(path)))

    def children(self) -> list[Entry]:
        entry = self.entry()
        if entry is None or not entry.is_folder:
            return []
        statuses = read_statuses(self._gateway, self._file_system.listStatus(self._path))
        return [self._entry_from(status) for status in statuses]

    def delete(self) -> None:
        recursive = True
        self._file_system.delete(self._path, recursive)

    def move_to(self, other: Location) -> None:
        if not self._file_system.rename(self._path, self._new_path(other.uri)):
            raise OSError(f"Could not rename {self} to {other}")

    def first_bytes(self, count: int) -> bytes:
        with closing(self._file_system.open(self._path)) as stream:
            return bytes(self._jvm.org.apache.commons.io.IOUtils.toByteArray(stream, count))

    def last_bytes(self, size: int, count: int) -> bytes:
        with closing(self._file_system.open(self._path)) as stream:
            stream.seek(max(size - count, 0))
            return bytes(self._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))

    def download(self, path: Path) -> None:
        if not self._file_system.exists(self._path):
            raise FileNotFoundError(self.uri)
        self._copy(self._file_system.open(self._path), self._jvm.java.io.FileOutputStream(str(path)))

    def _upload(self, path: Path, replace: bool) -> None:
        try:
            if scheme_of(self.uri) in OBJECT_STORES:
                self._put_object(path, replace)
            else:
                self._write_and_rename(path, replace)
        except Py4JJavaError as error:
            # Each connector has its own exception for a name that is taken, so we look for the file.
            if not replace and self._file_system.exists(self._path):
                raise FileExistsError(self.uri) from error
            raise

    def _put_object(self, path: Path, replace: bool) -> None:
        builder = self._file_system.createFile(self._path).recursive().overwrite(replace)
        if not replace:
            # From Hadoop 3.4.2 on, this has S3 itself refuse the second of two writers.
            builder = builder.opt("fs.option.create.conditional.overwrite", True)
        self._copy(self._jvm.java.io.FileInputStream(str(path)), builder.build())

    def _write_and_rename(self, path: Path, replace: bool) -> None:
        draft = self._new_path(self._path.getParent(), draft_name(self.name))
        rename_option = getattr(self._hadoop.fs, "Options$Rename")
        options = self._gateway.new_array(rename_option, 1)
        options[0] = rename_option.OVERWRITE if replace else rename_option.NONE
        try:
            self._copy(self._jvm.java.io.FileInputStream(str(path)), self._file_system.create(draft))
            # This is one step on HDFS. FileContext has it too, but many connectors have no FileContext.
            self._hadoop.fs.FileUtil.rename(self._file_system, draft, self._path, options)
        finally:
            recursive = False
            self._file_system.delete(draft, recursive)

    def _copy(self, source: JavaObject, target: JavaObject) -> None:
        # The target is closed only after a whole copy, since closing is what publishes an object.
        close_on_failure = False
        self._hadoop.io.IOUtils.copyBytes(source, target, _COPY_BYTES, close_on_failure)
        source.close()
        target.close()


def stamp_of(status: FileStatus) -> str:
    """Make an entry's stamp, as in 1767225600678:None on HDFS and 1767225600:9b2cf535f277 on S3.

    Lakes store hashes of stamps, so every detail of this form must stay, down to "None" and "null".
    """
    if status.is_on_s3 and status.is_folder:
        # S3 has no real folders, and Hadoop gives the present moment as their time.
        modified = 0
    elif scheme_of(status.path) in _SCHEMES_WITH_EXACT_TIMES:
        modified = status.modified_ms
    else:
        modified = status.modified_ms // 1000
    if not status.is_on_s3:
        return f"{modified}:None"
    if status.etag is None:
        return f"{modified}:null"
    # Most servers put the ETag in quotes.
    etag = status.etag.removeprefix('"').partition('"')[0]
    return f"{modified}:{etag or None}"
