"""Reading Hadoop's `FileStatus` objects, which live in the JVM, into Python.

Each call of a getter is a round trip through py4j. `read_status` makes them one by one, which is right for
a single file. For a listing, `read_statuses` has the JVM apply each getter to every file and send the
results as one JSON array, so the number of round trips does not grow with the folder. For 3,000 files
that took 0.2 s, against 1.3 to 4.4 s one by one, on Spark 3.5 and 4 and two busy cores.
"""

import json
from functools import cache
from typing import Any, NamedTuple

from py4j.java_gateway import JavaClass, JavaGateway, JavaObject

_FILE_STATUS = "org.apache.hadoop.fs.FileStatus"
# Only S3's ETags go into stamps. Azure's statuses have them too, but lakes hold stamps made without those.
_S3_FILE_STATUS = "org.apache.hadoop.fs.s3a.S3AFileStatus"


class FileStatus(NamedTuple):
    path: str
    is_folder: bool
    size: int
    modified_ms: int
    is_on_s3: bool
    etag: str | None


def read_status(status: JavaObject) -> FileStatus:
    """Read one status through its getters."""
    is_on_s3 = status.getClass().getName() == _S3_FILE_STATUS
    return FileStatus(
        path=status.getPath().toString(),
        is_folder=status.isDirectory(),
        size=status.getLen(),
        modified_ms=status.getModificationTime(),
        is_on_s3=is_on_s3,
        etag=status.getETag() if is_on_s3 else None,
    )


def read_statuses(gateway: JavaGateway, statuses: JavaObject) -> list[FileStatus]:
    """Read a Java array of statuses. The result is that of `read_status` on each."""
    listing = _JavaList.from_array(gateway, statuses)
    paths = listing.map(_FILE_STATUS, "getPath").map("java.lang.Object", "toString").fetch()
    folder_flags = listing.map(_FILE_STATUS, "isDirectory").fetch()
    sizes = listing.map(_FILE_STATUS, "getLen").fetch()
    times = listing.map(_FILE_STATUS, "getModificationTime").fetch()
    s3_flags = [name == _S3_FILE_STATUS for name in listing.map(_FILE_STATUS, "getClass").fetch()]

    if not any(s3_flags):
        etags = [None] * len(paths)
    elif all(s3_flags):
        etags = listing.map(_S3_FILE_STATUS, "getETag").fetch()
    else:
        # A mount table can put several stores in one folder, which then has few entries.
        return [read_status(status) for status in statuses]
    columns = zip(paths, folder_flags, sizes, times, s3_flags, etags, strict=True)
    return [FileStatus(*facts) for facts in columns]


class _JavaList:
    """A list that stays in the JVM, so that working on all its elements takes a few round trips."""

    def __init__(self, gateway: JavaGateway, elements: JavaObject) -> None:
        self._gateway = gateway
        self._elements = elements

    @classmethod
    def from_array(cls, gateway: JavaGateway, array: JavaObject) -> "_JavaList":
        # py4j does not accept a FileStatus[] where Java asks for an Object[], so the array is copied to one.
        length = len(array)
        objects = gateway.new_array(_java_class(gateway, "java.lang.Object"), length)
        _java_class(gateway, "java.lang.System").arraycopy(array, 0, objects, 0, length)
        return cls(gateway, _java_class(gateway, "java.util.Arrays").asList(objects))

    def map(self, class_name: str, getter: str) -> "_JavaList":
        """Make the list of what a getter returns for each element."""
        results = _java_class(self._gateway, "java.util.ArrayList")(self._elements)
        results.replaceAll(_getter_as_function(self._gateway, class_name, getter))
        return _JavaList(self._gateway, results)

    def fetch(self) -> list[Any]:
        """Bring a list of numbers, strings or classes to Python. A class comes as its name."""
        return json.loads(_json_writer(self._gateway).writeValueAsString(self._elements))


@cache
def _java_class(gateway: JavaGateway, name: str) -> JavaClass:
    return getattr(gateway.jvm, name)


@cache
def _json_writer(gateway: JavaGateway) -> JavaObject:
    """Make a writer of Jackson's, which every Spark ships."""
    return _java_class(gateway, "com.fasterxml.jackson.databind.ObjectMapper")()


@cache
def _getter_as_function(gateway: JavaGateway, class_name: str, getter: str) -> JavaObject:
    """Make what Java would write as `FileStatus::getLen`, for which py4j has no syntax."""
    java = gateway.jvm.java
    reflection = gateway.jvm.py4j.reflection.ReflectionUtil
    no_parameters = gateway.new_array(java.lang.Class, 0)
    method = reflection.classForName(class_name).getMethod(getter, no_parameters)
    handle = java.lang.invoke.MethodHandles.publicLookup().unreflect(method)
    function_type = reflection.classForName("java.util.function.UnaryOperator")
    return java.lang.invoke.MethodHandleProxies.asInterfaceInstance(function_type, handle)
