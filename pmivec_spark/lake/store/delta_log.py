"""The log of one of a lake's Delta tables, read and written as the Delta protocol lays it down.

A lake only adds and removes whole Parquet files. Doing that through Spark SQL would take longer than the
rest of a night. The `deltalake` package would lack the credentials that a `Location` has from Spark.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote

import pyarrow as pa

from pmivec_spark.errors import BusyError, InputError, retryable_or
from pmivec_spark.lake.store import delta_actions
from pmivec_spark.lake.store.delta_actions import CHECKPOINT_SCHEMA, Action, Body, file_identity
from pmivec_spark.storage import records
from pmivec_spark.storage.delta_commits import LOG, delta_commits, numbered_files
from pmivec_spark.storage.locations import Location

# If a SQL user turns on a table's change feed, Delta writes its files into this folder.
CHANGE_DATA = "_change_data"
_LAST_CHECKPOINT = "_last_checkpoint"
_COMMITS_PER_CHECKPOINT = 10
_MILLISECONDS_PER_HOUR = 3_600_000
# These ask nothing more of a writer that adds and removes whole files, unless `_RULE_IN_USE` matches.
_HARMLESS_FEATURES = {
    "appendOnly", "changeDataFeed", "checkConstraints", "columnMapping", "deletionVectors",
    "generatedColumns", "identityColumns", "invariants", "timestampNtz", "vacuumProtocolCheck",
}  # fmt: skip
# A table's or a column's property of such a name is a rule that every writer would have to enforce.
_RULE_IN_USE = re.compile(r"delta\.(constraints|invariants|generationExpression|identity|columnMapping\.id)")


class DeltaLog:
    """A Delta table's state at its last commit, and the way to add the next. The first one makes the table.

    `version` is the number of the last commit, or -1 if there is none. `live` has the additions of the files
    that are in the table, by path. `dropped` has the removals of those that left it, by `file_identity`.
    """

    def __init__(self, table: Location, schema: pa.Schema, partitioned_by: Iterable[str] = ()) -> None:
        self.table = table
        self.version = -1
        self.live: dict[str, Body] = {}
        self.dropped: dict[tuple[str, str], Body] = {}
        self._our_metadata = delta_actions.new_metadata(schema, partitioned_by)
        # These two are ours only until the stored log has been read.
        self._protocol: Body = delta_actions.PLAIN_PROTOCOL
        self._metadata = self._our_metadata
        try:
            self._read_log()
        except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
            damaged = InputError(f"{table / LOG} lacks a commit, or is damaged. {self._cure}")
            raise retryable_or(error, table, damaged) from error
        self._check_writable()

    @property
    def has_our_columns(self) -> bool:
        """This is false once someone has replaced the table by one of another shape."""
        has_columns = delta_actions.columns_in(self._our_metadata) <= delta_actions.columns_in(self._metadata)
        return has_columns and self._metadata["partitionColumns"] == self._our_metadata["partitionColumns"]

    def file(self, path: str) -> Location:
        """Locate a data file by the path that the log gives it."""
        return self.table / unquote(path)

    def commit(
        self,
        added: Mapping[str, int],
        removed: Iterable[str] = (),
        partition: Mapping[str, str] | None = None,
        note: str | None = None,
    ) -> None:
        """Add the files in `added`, which maps paths to sizes, and remove the paths in `removed`.

        Of two writers that saw the same version, the second gets a BusyError.
        """
        now = delta_actions.now_in_milliseconds()
        actions: list[Action] = [{"commitInfo": delta_actions.commit_info(now, note)}]
        if self.version < 0:
            actions += self._header_actions()
        if not self.has_our_columns:
            actions.append({"metaData": self._metadata_with_our_columns()})
        for path in removed:
            actions.append({"remove": delta_actions.removal(self.live[path], now)})
        for path, size in added.items():
            actions.append({"add": delta_actions.addition(path, size, partition or {}, now)})

        self._write_next_commit(actions)
        self.version += 1
        self._apply(actions)
        if self.version > 0 and self.version % _COMMITS_PER_CHECKPOINT == 0:
            with suppress(OSError):  # The commit stands, and readers do without the checkpoint.
                self._write_checkpoint()

    def files_in_use(self, hours: float) -> list[Body]:
        """The files that a reader who began within the last `hours` may still want."""
        since = delta_actions.now_in_milliseconds() - hours * _MILLISECONDS_PER_HOUR
        dropped_since = [
            file for file in self.dropped.values() if (file.get("deletionTimestamp") or 0) > since
        ]
        return [*self.live.values(), *dropped_since, *self._change_feed_files(since)]

    def forget_past(self) -> None:
        """Delete all of the log but what describes the table as it is, since old commits may quote words."""
        self.commit({})
        self.dropped.clear()
        self._write_checkpoint()
        needed = (_commit_name(self.version), _checkpoint_name(self.version), _LAST_CHECKPOINT)
        for entry in (self.table / LOG).children():
            if entry.location.name not in needed:
                entry.location.delete()

    def _read_log(self) -> None:
        """Apply the last checkpoint and each commit after it. A commit that is missing is a KeyError."""
        listing = (self.table / LOG).children()
        commits = numbered_files(listing, ".json")
        checkpoints = numbered_files(listing, ".checkpoint.parquet")
        last_checkpoint = max(checkpoints, default=-1)
        self.version = max([*commits, last_checkpoint])
        if checkpoints:
            checkpoint = records.read_table(checkpoints[last_checkpoint].location)
            kinds = [kind for kind in CHECKPOINT_SCHEMA.names if kind in checkpoint.schema.names]
            self._apply(checkpoint.select(kinds).to_pylist())
        for number in range(last_checkpoint + 1, self.version + 1):
            self._apply(delta_actions.read_actions(commits[number]))

    def _apply(self, actions: Iterable[Action]) -> None:
        for action in actions:
            if action.get("protocol"):
                self._protocol = action["protocol"]
            if action.get("metaData"):
                self._metadata = action["metaData"]
            if action.get("add"):
                self._apply_addition(action["add"])
            if action.get("remove"):
                self._apply_removal(action["remove"])

    def _apply_addition(self, file: Body) -> None:
        self.live[file["path"]] = file
        self.dropped.pop(file_identity(file), None)

    def _apply_removal(self, file: Body) -> None:
        self.dropped[file_identity(file)] = file
        live_file = self.live.get(file["path"])
        if live_file and file_identity(live_file) == file_identity(file):
            del self.live[file["path"]]

    @property
    def _cure(self) -> str:
        return f"Move {self.table / LOG} out of the lake, and run `pmivec check`, which writes a new one."

    def _check_writable(self) -> None:
        features = set(self._protocol.get("writerFeatures") or ()) - _HARMLESS_FEATURES
        features.update(_RULE_IN_USE.findall(self._metadata["schemaString"]))
        for name in self._properties():
            features.update(_RULE_IN_USE.findall(name))
        if features:
            raise InputError(
                f"The table {self.table} was given Delta features that pmivec does not write "
                f"({', '.join(sorted(features))}). {self._cure}"
            )

    def _properties(self) -> dict[str, str]:
        """A checkpoint gives the table's properties as a list of pairs, and a commit as a dictionary."""
        return dict(self._metadata["configuration"] or {})

    def _header_actions(self) -> list[Action]:
        return [{"protocol": self._protocol}, {"metaData": self._metadata}]

    def _metadata_with_our_columns(self) -> Body:
        """This undoes a replacement of the table, and keeps the id and the properties that it has."""
        ours = {name: self._our_metadata[name] for name in ("format", "schemaString", "partitionColumns")}
        return self._metadata | ours | {"configuration": self._properties()}

    def _write_next_commit(self, actions: list[Action]) -> None:
        text = "".join(json.dumps(action) + "\n" for action in actions)
        try:
            with (self.table / LOG / _commit_name(self.version + 1)).writing(replace=False) as path:
                path.write_text(text, encoding="utf-8")
        except FileExistsError as error:
            raise BusyError(f"Another run changed {self.table} first. Run this one again.") from error

    def _write_checkpoint(self) -> None:
        actions = self._header_actions()
        actions += [{"add": delta_actions.for_checkpoint(file)} for file in self.live.values()]
        actions += [{"remove": delta_actions.for_checkpoint(file)} for file in self.dropped.values()]
        folder = self.table / LOG
        checkpoint = pa.Table.from_pylist(actions, CHECKPOINT_SCHEMA)
        records.write_table(folder / _checkpoint_name(self.version), checkpoint)

        # If Spark wrote the last pointer, Hadoop left a checksum that the new one would not match.
        (folder / f".{_LAST_CHECKPOINT}.crc").delete()
        with (folder / _LAST_CHECKPOINT).writing() as path:
            path.write_text(json.dumps({"version": self.version, "size": len(actions)}))

    def _change_feed_files(self, since: float) -> Iterator[Body]:
        """No checkpoint lists the files of the change feed, so they are found in the recent commits."""
        if not (self.table / CHANGE_DATA).entry():
            return
        commits = delta_commits(self.table)
        for number in sorted(commits, reverse=True):
            actions = delta_actions.read_actions(commits[number])
            infos = [action["commitInfo"] for action in actions if "commitInfo" in action]
            if any("timestamp" in info and info["timestamp"] <= since for info in infos):
                return
            yield from (action["cdc"] for action in actions if "cdc" in action)


def _commit_name(version: int) -> str:
    return f"{version:020d}.json"


def _checkpoint_name(version: int) -> str:
    return f"{version:020d}.checkpoint.parquet"
