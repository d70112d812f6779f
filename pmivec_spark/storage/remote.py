"""Opening a remote store as one of pyarrow's file systems, with no JVM.

pyarrow is a dependency already, and its S3 client needs no other package, where fsspec's would need s3fs
and botocore. pyarrow's HDFS client would start a JVM, so HDFS goes through hdfs-native instead.
"""

import os
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pmivec_spark.errors import InputError, retryable_or

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

S3_SCHEMES = ("s3", "s3a", "s3n")


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def s3_region() -> str | None:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")


def open_file_system(scheme: str, root: str) -> "tuple[FileSystem, str]":
    """Open the store at `root`, such as s3://bucket. Returns its file system and the root's path in it."""
    from pyarrow import ArrowException, fs

    address = urlsplit(root)
    try:
        if scheme in S3_SCHEMES:
            bucket = address.netloc
            return _open_s3(bucket), bucket
        if scheme in ("hdfs", "viewfs"):
            from pmivec_spark.storage.hdfs import open_hdfs

            return open_hdfs(scheme, address), ""
        file_system, root_path = fs.FileSystem.from_uri(root + "/")
        return file_system, root_path.rstrip("/")
    except (ArrowException, OSError, RuntimeError) as error:
        unsupported = InputError(f"Cannot open {root} without Spark. Copy it to a local folder or to S3.")
        raise retryable_or(error, root, unsupported) from error


def _open_s3(bucket: str) -> "FileSystem":
    from pyarrow import fs

    endpoint = s3_endpoint()
    region = s3_region()
    if not endpoint:
        # On AWS the user's default region may not be the bucket's, and pyarrow follows no redirect.
        with suppress(OSError):
            region = _look_up_region(bucket) or region
    return fs.S3FileSystem(region=region, endpoint_override=endpoint)


@cache
def _look_up_region(bucket: str) -> str:
    """A failure is raised and so is not remembered, since the next try may succeed."""
    from pyarrow import fs

    return fs.resolve_s3_region(bucket)
