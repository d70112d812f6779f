"""The log of one of a lake's Delta tables, read and written as the Delta protocol lays it down.

A lake only adds and removes whole Parquet files. Doing that through Spark SQL would take longer than the
rest of a night. The `deltalake` package would lack the credentials that a `Location` has from Spark.
"""

import json
import re
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from pmivec_spark.errors import BusyError, InputError, retryable_or
from pmivec_spark.storage import records
from pmivec_spark.storage.delta_commits import LOG, delta_commits, numbered_files
from pmivec_spark.storage.locations import Entry, Location

CHANGE_DATA = "_change_data"
_CHECKPOINT_EVERY = 10
_PLAIN = {"minReaderVersion": 1, "minWriterVersion": 2}
# These ask nothing more of a writer that adds and removes whole files, unless `_RULE_IN_USE` matches.
_HARMLESS_FEATURES = {
    "appendOnly", "changeDataFeed", "checkConstraints", "columnMapping", "deletionVectors",
    "generatedColumns", "identityColumns", "invariants", "timestampNtz", "vacuumProtocolCheck",
}  # fmt: skip
_RULE_IN_USE = re.compile(r"delta\.(constraints|invariants|generationExpression|identity|columnMapping\.id)")
_TYPE_NAMES = {"int32": "integer", "int64": "long"}
_TEXT, _TEXTS, _MAP = pa.string(), pa.list_(pa.string()), pa.map_(pa.string(), pa.string())
_DELETION_VECTOR = pa.struct({
    "storageType": _TEXT, "pathOrInlineDv": _TEXT, "offset": pa.int32(), "sizeInBytes": pa.int32(),
    "cardinality": pa.int64(),
})  # fmt: skip
_ACTIONS: dict[str, dict[str, Any]] = {
    "protocol": dict.fromkeys(_PLAIN, pa.int32()) | {"readerFeatures": _TEXTS, "writerFeatures": _TEXTS},
    "metaData": {
        "id": _TEXT, "name": _TEXT, "description": _TEXT,
        "format": pa.struct({"provider": _TEXT, "options": _MAP}), "schemaString": _TEXT,
        "partitionColumns": _TEXTS, "configuration": _MAP, "createdTime": pa.int64(),
    },
    "add": {
        "path": _TEXT, "partitionValues": _MAP, "size": pa.int64(), "modificationTime": pa.int64(),
        "dataChange": pa.bool_(), "stats": _TEXT, "deletionVector": _DELETION_VECTOR,
    },
    "remove": {
        "path": _TEXT, "deletionTimestamp": pa.int64(), "dataChange": pa.bool_(),
        "deletionVector": _DELETION_VECTOR,
    },
}  # fmt: skip


def _spark_type(kind: pa.DataType) -> Any:
    if pa.types.is_list(kind):
        return {"type": "array", "elementType": _spark_type(kind.value_type), "containsNull": True}
    return _TYPE_NAMES.get(str(kind), str(kind))


class DeltaLog:
    """`live` has the `add` actions by path, and `dropped` the `remove` actions by `_key`.

    The first commit makes the table.
    """

    def __init__(self, table: Location, schema: pa.Schema, partitioned_by: Iterable[str] = ()) -> None:
        self.table, self.version = table, -1
        self.live: dict[str, Any] = {}
        self.dropped: dict[tuple[str, str], Any] = {}
        fields = [
            {"name": f.name, "type": _spark_type(f.type), "nullable": True, "metadata": {}} for f in schema
        ]
        self._header: dict[str, Any] = {
            "protocol": _PLAIN,
            "metaData": {
                "id": str(uuid.uuid4()), "format": {"provider": "parquet", "options": {}},
                "schemaString": json.dumps({"type": "struct", "fields": fields}),
                "partitionColumns": list(partitioned_by), "configuration": {}, "createdTime": _now(),
            },
        }  # fmt: skip
        self._our_columns = {
            name: self._header["metaData"][name] for name in ("schemaString", "partitionColumns")
        }
        try:
            self._apply(self._stored_actions())
        except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
            lasting = InputError(f"{table / LOG} lacks a commit, or is damaged. {self._cure}")
            raise retryable_or(error, table, lasting) from error
        self._check_writable()

    @property
    def _cure(self) -> str:
        return f"Move {self.table / LOG} out of the lake, and run `pmivec check`, which writes a new one."

    def _check_writable(self) -> None:
        metadata = self._header["metaData"]
        features = set(self._header["protocol"].get("writerFeatures") or ()) - _HARMLESS_FEATURES
        features.update(
            _RULE_IN_USE.findall(f"{metadata['schemaString']} {list(dict(metadata['configuration'] or {}))}")
        )
        if features:
            raise InputError(
                f"The table {self.table} was given Delta features that pmivec does not write "
                f"({', '.join(sorted(features))}). {self._cure}"
            )

    @property
    def has_our_columns(self) -> bool:
        """False once someone has replaced the table by one of another shape. The next commit undoes that."""
        now, ours = self._header["metaData"], self._our_columns
        has_columns = _columns(ours["schemaString"]) <= _columns(now["schemaString"])
        return has_columns and now["partitionColumns"] == ours["partitionColumns"]

    def _metadata_with_our_columns(self) -> dict[str, Any]:
        now = self._header["metaData"]
        plain = {
            "format": {"provider": "parquet", "options": {}},
            "configuration": dict(now["configuration"] or {}),
        }
        return now | plain | self._our_columns

    def _stored_actions(self) -> Iterator[dict[str, Any]]:
        listed = (self.table / LOG).children()
        commits, checkpoints = numbered_files(listed, ".json"), numbered_files(listed, ".checkpoint.parquet")
        self.version, start = max([*commits, *checkpoints], default=-1), max(checkpoints, default=-1)
        if checkpoints:
            stored = records.read_table(checkpoints[start].location)
            yield from stored.select([name for name in _ACTIONS if name in stored.schema.names]).to_pylist()
        for number in range(start + 1, self.version + 1):
            yield from _actions_in(commits[number])

    def _apply(self, actions: Iterable[Mapping[str, Any]]) -> None:
        for action in actions:
            self._header |= {name: action[name] for name in self._header if action.get(name)}
            if added := action.get("add"):
                self.live[added["path"]] = added
                self.dropped.pop(_key(added), None)
            if removed := action.get("remove"):
                self.dropped[_key(removed)] = removed
                if removed["path"] in self.live and _key(self.live[removed["path"]]) == _key(removed):
                    del self.live[removed["path"]]

    def file(self, path: str) -> Location:
        return self.table / unquote(path)

    def commit(
        self, added: Mapping[str, int], removed: Iterable[str] = (),
        partition: Mapping[str, str] | None = None, note: str | None = None,
    ) -> None:  # fmt: skip
        """`added` has files' sizes. Of two writers that saw one version, the second fails."""
        now, info = _now(), {"operation": "WRITE", "operationParameters": {}, "engineInfo": "pmivec"}
        actions: list[Any] = [{"commitInfo": {"timestamp": now, **info, "userMetadata": note}}]
        actions += [{name: value} for name, value in self._header.items() if self.version < 0]
        if not self.has_our_columns:
            actions.append({"metaData": self._metadata_with_our_columns()})
        actions += [{"remove": _removal(self.live[path], now)} for path in removed]
        facts = {"partitionValues": partition or {}, "modificationTime": now, "dataChange": True}
        actions += [{"add": {"path": path, "size": size, **facts}} for path, size in added.items()]
        try:
            with (self.table / LOG / f"{self.version + 1:020d}.json").writing(replace=False) as path:
                path.write_text("".join(json.dumps(action) + "\n" for action in actions), encoding="utf-8")
        except FileExistsError as error:
            raise BusyError(f"Another run changed {self.table} first. Run this one again.") from error
        self.version += 1
        self._apply(actions)
        if self.version and self.version % _CHECKPOINT_EVERY == 0:
            with suppress(OSError):  # the commit stands, and readers do without
                self._checkpoint()

    def _checkpoint(self) -> None:
        """It leaves out the files' statistics, which other writers fill with words."""
        rows = [{name: value} for name, value in self._header.items()]
        for name, files in (("add", self.live), ("remove", self.dropped)):
            rows += [
                {name: file | {"dataChange": False, "stats": _row_count(file)}} for file in files.values()
            ]
        schema, log = pa.schema({name: pa.struct(own) for name, own in _ACTIONS.items()}), self.table / LOG
        records.write_table(
            log / f"{self.version:020d}.checkpoint.parquet", pa.Table.from_pylist(rows, schema)
        )
        (log / "._last_checkpoint.crc").delete()  # Hadoop's, of the file as it was
        with (log / "_last_checkpoint").writing() as path:
            path.write_text(json.dumps({"version": self.version, "size": len(rows)}))

    def files_in_use(self, hours: float) -> list[Mapping[str, Any]]:
        """The actions that name the files which a reader who began within these hours may still want."""
        since = _now() - hours * 3_600_000
        files = [*self.live.values()]
        files += [file for file in self.dropped.values() if (file.get("deletionTimestamp") or 0) > since]

        # No checkpoint lists the files of the change feed, so they are found in the recent commits.
        commits = delta_commits(self.table) if (self.table / CHANGE_DATA).entry() else {}
        for number in sorted(commits, reverse=True):
            actions = _actions_in(commits[number])
            if any(action.get("commitInfo", {}).get("timestamp", since + 1) <= since for action in actions):
                break
            files += [action["cdc"] for action in actions if "cdc" in action]
        return files

    def forget_past(self) -> None:
        """Leave only what describes the table as it is."""
        self.commit({})
        self.dropped.clear()
        self._checkpoint()
        kept = (f"{self.version:020d}.json", f"{self.version:020d}.checkpoint.parquet", "_last_checkpoint")
        for entry in (self.table / LOG).children():
            if entry.location.name not in kept:
                entry.location.delete()


def _actions_in(commit: Entry) -> list[dict[str, Any]]:
    with commit.location.reading() as path:
        return [json.loads(line) for line in path.read_bytes().splitlines() if line]


def _key(file: Mapping[str, Any]) -> tuple[str, str]:
    """Delta knows a file by its path and its deletion vector, so a DELETE removes and adds the same path."""
    if not (vector := file.get("deletionVector")):
        return file["path"], ""
    return file["path"], f"{vector['storageType']}{vector['pathOrInlineDv']}@{vector.get('offset')}"


def _removal(added: Mapping[str, Any], now: int) -> dict[str, Any]:
    """A reader of the change feed needs the size and the partition of a file that was removed."""
    removal = {"path": added["path"], "deletionTimestamp": now, "dataChange": True}
    removal |= {"extendedFileMetadata": True, "size": added["size"]}
    removal["partitionValues"] = dict(added["partitionValues"] or {})
    if vector := added.get("deletionVector"):
        removal["deletionVector"] = {name: value for name, value in vector.items() if value is not None}
    return removal


def _row_count(file: Mapping[str, Any]) -> str | None:
    """The one statistic that a file with a deletion vector must have."""
    if not (file.get("deletionVector") and file.get("stats")):
        return None
    return json.dumps({"numRecords": json.loads(file["stats"]).get("numRecords")})


def _columns(schema: str) -> set[str]:
    return {
        json.dumps([field["name"], field["type"]], sort_keys=True) for field in json.loads(schema)["fields"]
    }


def _now() -> int:
    return int(time.time() * 1000)
