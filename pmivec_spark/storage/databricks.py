"""The two names that a file has on Databricks: one for Spark, and a plain path for Python.

    dbfs:/Volumes/main/shop/files/a    /Volumes/main/shop/files/a
    dbfs:/models/a                     /dbfs/models/a

Databricks' shared and serverless compute refuse Spark the plain path, if it comes with the scheme file:.
"""

import os

_VOLUMES = "/Volumes/"
_DBFS_MOUNT = "/dbfs/"


def is_here() -> bool:
    """Whether this process runs on Databricks. Elsewhere these paths mean nothing special."""
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def plain_path_of(dbfs_uri: str) -> str:
    relative_path = dbfs_uri.partition(":")[2].lstrip("/")
    if f"/{relative_path}".startswith(_VOLUMES):
        return f"/{relative_path}"
    return _DBFS_MOUNT + relative_path


def dbfs_uri_of(plain_path: str) -> str | None:
    """Returns None for a path that is on the machine's own disk."""
    if plain_path.startswith(_VOLUMES):
        return f"dbfs:{plain_path}"
    if plain_path.startswith(_DBFS_MOUNT):
        return f"dbfs:/{plain_path.removeprefix(_DBFS_MOUNT)}"
    return None
