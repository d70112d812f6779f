"""The log of one of a lake's Delta tables, read and written as the Delta protocol lays it down.

A lake only adds and removes whole Parquet files. Doing that through Spark SQL would take longer than the
rest of a night, and another Delta library would lack the credentials that a `Location` has.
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

from ..errors import BusyError, InputError, unless_passing
from . import records
from .locations import Entry, Location

LOG = "_delta_log"
_CHECKPOINT_EVERY = 10
_PLAIN = {"minReaderVersion": 1, "minWriterVersion": 2}
# Those that ask nothing of a writer of whole files. Some platforms turn the last on for every table.
_HARMLESS_FEATURES = {"appendOnly", "invariants", "deletionVectors"}
_TYPE_NAMES = {"int32": "integer", "int64": "long"}
_TEXT, _TEXTS, _MAP = pa.string(), pa.list_(pa.string()), pa.map_(pa.string(), pa.string())
_ACTIONS: dict[str, dict[str, Any]] = {
    "protocol": dict.fromkeys(_PLAIN, pa.int32()) | {"readerFeatures": _TEXTS, "writerFeatures": _TEXTS},
    "metaData": {
        "id": _TEXT, "name": _TEXT, "description": _TEXT,
        "format": pa.struct({"provider": _TEXT, "options": _MAP}), "schemaString": _TEXT,
        "partitionColumns": _TEXTS, "configuration": _MAP, "createdTime": pa.int64(),
    },
    "add": {
        "path": _TEXT, "partitionValues": _MAP, "size": pa.int64(), "modificationTime": pa.int64(),
        "dataChange": pa.bool_(),
    },
    "remove": {"path": _TEXT, "deletionTimestamp": pa.int64(), "dataChange": pa.bool_()},
}  # fmt: skip


def delta_commits(table: Location) -> dict[int, Entry]:
    """The files of a Delta table's log, by version."""
    return _numbered((table / LOG).children(), ".json")


def _numbered(log: list[Entry], suffix: str) -> dict[int, Entry]:
    pattern = re.compile(r"\d{20}" + re.escape(suffix))
    return {int(entry.location.name[:20]): entry for entry in log if pattern.fullmatch(entry.location.name)}


def _spark_type(kind: pa.DataType) -> Any:
    if pa.types.is_list(kind):
        return {"type": "array", "elementType": _spark_type(kind.value_type), "containsNull": True}
    return _TYPE_NAMES.get(str(kind), str(kind))


class DeltaLog:
    """`live` and `dropped` are the `add` and `remove` actions by path. The first commit makes the table."""

    def __init__(self, table: Location, schema: pa.Schema, partitioned_by: Iterable[str] = ()) -> None:
        self.table, self.version = table, -1
        self.live: dict[str, Any] = {}
        self.dropped: dict[str, Any] = {}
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
        try:
            self._apply(self._stored_actions())
        except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
            lasting = InputError(f"{table / LOG} lacks a commit, or is damaged. Restore it from a copy.")
            raise unless_passing(error, table, lasting) from error
        protocol = self._header["protocol"]
        if (
            2 < protocol["minWriterVersion"] < 7
            or set(protocol.get("writerFeatures") or ()) - _HARMLESS_FEATURES
        ):
            raise InputError(
                f"The table {table} was given Delta features that pmivec does not write. Drop them."
            )

    def _stored_actions(self) -> Iterator[dict[str, Any]]:
        listed = (self.table / LOG).children()
        commits, checkpoints = _numbered(listed, ".json"), _numbered(listed, ".checkpoint.parquet")
        self.version, start = max([*commits, *checkpoints], default=-1), max(checkpoints, default=-1)
        if checkpoints:
            stored = records.read_table(checkpoints[start].location)
            yield from stored.select([name for name in _ACTIONS if name in stored.schema.names]).to_pylist()
        for number in range(start + 1, self.version + 1):
            with commits[number].location.reading() as path:
                yield from map(json.loads, filter(None, path.read_bytes().splitlines()))

    def _apply(self, actions: Iterable[Mapping[str, Any]]) -> None:
        for action in actions:
            self._header |= {name: action[name] for name in self._header if action.get(name)}
            for name, into, other in (("add", self.live, self.dropped), ("remove", self.dropped, self.live)):
                if file := action.get(name):
                    into[file["path"]] = file
                    other.pop(file["path"], None)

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
        actions += [{"remove": {"path": p, "deletionTimestamp": now, "dataChange": True}} for p in removed]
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
            rows += [{name: file | {"dataChange": False}} for file in files.values()]
        schema, log = pa.schema({name: pa.struct(own) for name, own in _ACTIONS.items()}), self.table / LOG
        records.write_table(
            log / f"{self.version:020d}.checkpoint.parquet", pa.Table.from_pylist(rows, schema)
        )
        (log / "._last_checkpoint.crc").delete()  # Hadoop's, of the file as it was
        with (log / "_last_checkpoint").writing() as path:
            path.write_text(json.dumps({"version": self.version, "size": len(rows)}))

    def dropped_since(self, hours: float) -> set[str]:
        """The files that a reader who began within these hours may still want."""
        since = _now() - hours * 3_600_000
        return {path for path, file in self.dropped.items() if (file.get("deletionTimestamp") or 0) > since}

    def forget_past(self) -> None:
        """Leave only what describes the table as it is."""
        self.commit({})
        self.dropped.clear()
        self._checkpoint()
        kept = (f"{self.version:020d}.json", f"{self.version:020d}.checkpoint.parquet", "_last_checkpoint")
        for entry in (self.table / LOG).children():
            if entry.location.name not in kept:
                entry.location.delete()


def _now() -> int:
    return int(time.time() * 1000)
