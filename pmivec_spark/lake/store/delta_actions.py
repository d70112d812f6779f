"""The records of a Delta log, which the Delta protocol calls actions.

A commit is a file with one action a line, as in this one, which replaces a data file:

    {"commitInfo": {"timestamp": 1767225600000, "operation": "WRITE", ...}}
    {"remove": {"path": "part-old.parquet", "deletionTimestamp": 1767225600000, ...}}
    {"add": {"path": "part-new.parquet", "size": 52133, ...}}

A table's first commit also has a `protocol` action, which says what readers and writers must support, and
a `metaData` action with its columns. A checkpoint is a Parquet file with all the actions that still hold.
"""

import json
import time
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from pmivec_spark.storage.locations import Entry

# An action is one line of a commit, such as {"add": {...}}. Its body is the value under its one key.
Action = dict[str, Any]
Body = dict[str, Any]

PLAIN_PROTOCOL = {"minReaderVersion": 1, "minWriterVersion": 2}
_SPARK_TYPE_NAMES = {"int32": "integer", "int64": "long"}
_STRING_MAP = pa.map_(pa.string(), pa.string())
# A deletion vector marks the rows of a data file that a DELETE has removed without rewriting it.
_DELETION_VECTOR = pa.struct({
    "storageType": pa.string(),
    "pathOrInlineDv": pa.string(),
    "offset": pa.int32(),
    "sizeInBytes": pa.int32(),
    "cardinality": pa.int64(),
})  # fmt: skip
CHECKPOINT_SCHEMA = pa.schema({
    "protocol": pa.struct({
        "minReaderVersion": pa.int32(),
        "minWriterVersion": pa.int32(),
        "readerFeatures": pa.list_(pa.string()),
        "writerFeatures": pa.list_(pa.string()),
    }),
    "metaData": pa.struct({
        "id": pa.string(),
        "name": pa.string(),
        "description": pa.string(),
        "format": pa.struct({"provider": pa.string(), "options": _STRING_MAP}),
        "schemaString": pa.string(),
        "partitionColumns": pa.list_(pa.string()),
        "configuration": _STRING_MAP,
        "createdTime": pa.int64(),
    }),
    "add": pa.struct({
        "path": pa.string(),
        "partitionValues": _STRING_MAP,
        "size": pa.int64(),
        "modificationTime": pa.int64(),
        "dataChange": pa.bool_(),
        "stats": pa.string(),
        "deletionVector": _DELETION_VECTOR,
    }),
    "remove": pa.struct({
        "path": pa.string(),
        "deletionTimestamp": pa.int64(),
        "dataChange": pa.bool_(),
        "deletionVector": _DELETION_VECTOR,
    }),
})  # fmt: skip


def now_in_milliseconds() -> int:
    return int(time.time() * 1000)


def read_actions(commit: Entry) -> list[Action]:
    with commit.location.reading() as path:
        return [json.loads(line) for line in path.read_bytes().splitlines() if line]


def new_metadata(schema: pa.Schema, partitioned_by: Iterable[str]) -> Body:
    fields = [
        {"name": field.name, "type": _spark_type(field.type), "nullable": True, "metadata": {}}
        for field in schema
    ]
    return {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": list(partitioned_by),
        "configuration": {},
        "createdTime": now_in_milliseconds(),
    }


def _spark_type(arrow_type: pa.DataType) -> str | dict[str, Any]:
    if pa.types.is_list(arrow_type):
        return {"type": "array", "elementType": _spark_type(arrow_type.value_type), "containsNull": True}
    return _SPARK_TYPE_NAMES.get(str(arrow_type), str(arrow_type))


def columns_in(metadata: Body) -> set[str]:
    """Each column's name and type, as text that can be compared."""
    fields = json.loads(metadata["schemaString"])["fields"]
    return {json.dumps([field["name"], field["type"]], sort_keys=True) for field in fields}


def commit_info(timestamp: int, note: str | None) -> Body:
    return {
        "timestamp": timestamp,
        "operation": "WRITE",
        "operationParameters": {},
        "engineInfo": "pmivec",
        "userMetadata": note,
    }


def addition(path: str, size: int, partition: Mapping[str, str], timestamp: int) -> Body:
    return {
        "path": path,
        "size": size,
        "partitionValues": partition,
        "modificationTime": timestamp,
        "dataChange": True,
    }


def removal(file: Body, timestamp: int) -> Body:
    """Undo the addition of `file`. A reader of the change feed needs its size and its partition."""
    body = {
        "path": file["path"],
        "deletionTimestamp": timestamp,
        "dataChange": True,
        "extendedFileMetadata": True,
        "size": file["size"],
        "partitionValues": dict(file["partitionValues"] or {}),
    }
    vector = file.get("deletionVector")
    if vector:
        body["deletionVector"] = {name: value for name, value in vector.items() if value is not None}
    return body


def for_checkpoint(file: Body) -> Body:
    """An addition or a removal without its statistics, which other writers fill with the table's words."""
    statistics = None
    # A file that has a deletion vector must keep its number of rows.
    if file.get("deletionVector") and file.get("stats"):
        row_count = json.loads(file["stats"]).get("numRecords")
        statistics = json.dumps({"numRecords": row_count})
    return file | {"dataChange": False, "stats": statistics}


def file_identity(file: Body) -> tuple[str, str]:
    """Delta knows a file by its path and its deletion vector, so a DELETE removes and adds the same path."""
    vector = file.get("deletionVector")
    if not vector:
        return file["path"], ""
    return file["path"], f"{vector['storageType']}{vector['pathOrInlineDv']}@{vector.get('offset')}"
