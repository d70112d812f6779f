"""Remote file systems as pyarrow's, with no JVM."""

import os
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import SplitResult, urlsplit

from pmivec_spark.errors import InputError, retryable_or

S3_SCHEMES = ("s3", "s3a", "s3n")


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def s3_region() -> str | None:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")


def file_system(scheme: str, root: str) -> tuple[Any, str]:
    """`root` is a scheme and a host or a bucket. Returns the file system, and the root's path in it."""
    from pyarrow import ArrowException, fs

    host = urlsplit(root)
    try:
        if scheme in S3_SCHEMES:
            region = (None if s3_endpoint() else _bucket_region(host.netloc)) or s3_region()
            return fs.S3FileSystem(region=region, endpoint_override=s3_endpoint()), host.netloc
        if scheme in ("hdfs", "viewfs"):  # pyarrow's own client would start a JVM
            return fs.PyFileSystem(fs.FSSpecHandler(_hdfs(scheme, host))), ""
        system, path = fs.FileSystem.from_uri(root + "/")
        return system, path.rstrip("/")
    except (ArrowException, OSError, RuntimeError) as error:
        lasting = InputError(f"Cannot open {root} without Spark. Copy it to a local folder or to S3.")
        raise retryable_or(error, root, lasting) from error


def _hdfs(scheme: str, host: SplitResult) -> Any:
    from hdfs_native.fsspec import BaseFileSystem

    class Client(BaseFileSystem):
        protocol, cachable = scheme, False

        @classmethod
        def _strip_protocol(cls, path: str) -> str:  # ours are plain paths, in which # and ? are letters
            return path or "/"

        def _convert_file_status(self, file_status: Any) -> dict[str, Any]:
            return super()._convert_file_status(file_status) | {"mtime": file_status.modification_time / 1000}

        def mv(self, path1: str, path2: str, **_: Any) -> None:
            super().mv(path1, path2, overwrite=True)

    return Client(host.netloc.removesuffix(f":{host.port}") or None, host.port)


@cache
def _bucket_region(bucket: str) -> str | None:
    """The user's default region may not be the bucket's, and pyarrow follows no redirect."""
    from pyarrow import fs

    with suppress(OSError):
        return fs.resolve_s3_region(bucket)
    return None
