"""Tables in Spark's catalog: Hive's, Delta's, Iceberg's, and views."""

import re
import uuid
import zlib
from dataclasses import dataclass
from typing import Any

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession

from pmivec_spark.errors import InputError
from pmivec_spark.spark import compat
from pmivec_spark.spark.failures import reason
from pmivec_spark.spark.hadoop import locate_on
from pmivec_spark.spark.transports import quietly
from pmivec_spark.spark.writing import committing
from pmivec_spark.storage.locations import TABLE, Location

_PART = r"`(?:[^`]|``)+`|[^.`]+"
_WRITTEN = "pmivec.written"  # a table's property, which tells a later run that it may replace the table
_RELOCATED = re.compile(r"-pmivec-[0-9a-f]{32}$")
_VERSIONED = ("delta", "iceberg")


def parts_of(name: str) -> list[str]:
    """Each in backticks, so that a name is never more than a name in a query."""
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", name):
        raise InputError(f"{TABLE}{name} is not a table's name. Write one like {TABLE}shop.reviews.")
    return [part if part[0] == "`" else f"`{part}`" for part in re.findall(_PART, name)]


@dataclass(frozen=True)
class Table:
    spark: SparkSession
    name: str  # as the user wrote it

    def __str__(self) -> str:
        return TABLE + self.name

    @property
    def sql(self) -> str:
        return ".".join(parts_of(self.name))

    def details(self) -> dict[str, str] | None:
        """Such as Provider and Location. None if there is no such table."""
        try:
            rows = self.spark.sql(f"DESCRIBE TABLE EXTENDED {self.sql}").collect()
        except AnalysisException as error:
            if re.search("(TABLE_OR_VIEW|SCHEMA|CATALOG)_NOT_FOUND|REQUIRES_SINGLE_PART", str(error)):
                return None
            raise
        start = next((k for k, row in enumerate(rows) if row[0].startswith("# Detailed")), len(rows))
        return {row[0]: row[1] for row in rows[start:]}

    def existing(self) -> dict[str, str]:
        if (details := self.details()) is None:
            raise InputError(f"Spark's catalog has no {self}. Check the name, and the catalog's settings.")
        return details

    def pinned(self, version: int | None) -> tuple[DataFrame, Any]:
        """The rows at one version, and what tells that version from all others; or None if it has none."""
        details, frame = self.existing(), self.spark.table(self.sql)
        if (provider := _provider(details)) not in _VERSIONED:
            if version is not None:
                raise InputError(
                    f"{self} is not in Delta or Iceberg, and has no versions. Leave out --source-version."
                )
            return frame, None
        if provider == "delta":
            own = self.spark.sql(f"DESCRIBE DETAIL {self.sql}").collect()[0].id
            latest = self.spark.sql(f"DESCRIBE HISTORY {self.sql} LIMIT 1")
        else:
            own = details.get("Location")
            latest = self.spark.sql(f"SELECT snapshot_id FROM {self.sql}.refs WHERE name = 'main'")
        wanted = next((row[0] for row in latest.collect()), None) if version is None else version
        if wanted is None:  # nothing was ever written to it
            return frame, None
        try:
            pinned = self.spark.sql(f"SELECT * FROM {self.sql} VERSION AS OF {wanted:d}")
            same = pinned.schema == frame.schema
        except PySparkException as error:
            if version is None:
                raise
            raise InputError(f"{self} has no version {version}: {reason(error)}. See its history.") from error
        # Iceberg renames a column without a snapshot. It then still reads at one, unknown to us.
        return (pinned, [own, wanted]) if same or version is not None else (frame, None)

    def check_writable(self) -> None:
        """Also restores the table, if a killed run left it under a draft's name."""
        if (details := self.details()) is None:
            self._finish_renaming()
        elif _WRITTEN not in details.get("Table Properties", ""):
            raise InputError(f"{self} exists and is not a table that pmivec wrote. Name a new one.")

    def replace(self, frame: DataFrame) -> None:
        """The earlier table goes only after the new one is complete. It decides the format."""
        details = self.details()
        if details is None:
            provider = self.spark.conf.get("spark.sql.sources.default") or "parquet"
            with committing(self.spark):
                _writer(frame, self.sql, provider).create()
        elif _provider(details) in _VERSIONED:
            with committing(self.spark):
                _writer(frame, self.sql, _provider(details)).createOrReplace()
        elif self._can_relocate(frame, details):
            self._relocate(frame, details)
        else:
            self._drop_and_rename(frame, _provider(details))

    def _can_relocate(self, frame: DataFrame, details: dict[str, str]) -> bool:
        """A Connect client cannot reach the table's files, and those of an external table are not ours."""
        same_columns = self.spark.table(self.sql).dtypes == frame.dtypes
        return same_columns and details.get("Type") == "MANAGED" and not compat.is_connect(self.spark)

    def _relocate(self, frame: DataFrame, details: dict[str, str]) -> None:
        """Point the table at a new folder beside its own, which is one commit of the catalog.

        The rows are then copied home and the table follows, since Spark loses the files of a managed table
        that is renamed while it lives elsewhere.
        """
        now = locate_on(self.spark, details["Location"])
        home = now.at(_RELOCATED.sub("", now.uri))  # a killed run may have left the table away from it
        beside = home.at(f"{home.uri}-pmivec-{uuid.uuid4().hex}")
        self._move_into(beside, frame, _provider(details))
        now.delete()
        home.delete()
        self._move_into(home, self.spark.table(self.sql), _provider(details))
        beside.delete()

    def _move_into(self, folder: Location, frame: DataFrame, provider: str) -> None:
        try:
            with committing(self.spark, folder.hadoop_uri):
                frame.write.format(provider).save(folder.hadoop_uri)
        except BaseException:
            quietly(folder.delete)
            raise
        literal = folder.hadoop_uri.replace("\\", "\\\\").replace("'", "\\'")
        self.spark.sql(f"ALTER TABLE {self.sql} SET LOCATION '{literal}'").collect()
        self.spark.sql(f"REFRESH TABLE {self.sql}").collect()

    def _drop_and_rename(self, frame: DataFrame, provider: str) -> None:
        """New columns cannot come in one commit with new files. `_finish_renaming` covers the gap."""
        draft = self._sibling(f"{self._draft_prefix}{uuid.uuid4().hex}")
        try:
            with committing(self.spark):
                _writer(frame, draft, provider).create()
        except BaseException:
            quietly(self.spark.sql, f"DROP TABLE IF EXISTS {draft}")
            raise
        self.spark.sql(f"DROP TABLE {self.sql}").collect()
        self.spark.sql(f"ALTER TABLE {draft} RENAME TO {self.sql}").collect()

    def _finish_renaming(self) -> None:
        """A draft enters the catalog only when it is complete, so it can stand in for a missing table."""
        space = ".".join(parts_of(self.name)[:-1])
        try:
            drafts = self.spark.sql(
                f"SHOW TABLES {space and 'IN ' + space} LIKE '{self._draft_prefix}*'"
            ).collect()
        except AnalysisException as error:
            raise InputError(f"Cannot make {self}: {reason(error)}. Create its database first.") from error
        for draft in drafts[:1]:
            self.spark.sql(f"ALTER TABLE {self._sibling(draft.tableName)} RENAME TO {self.sql}").collect()

    @property
    def _draft_prefix(self) -> str:
        return f"pmivec_draft_{zlib.crc32(parts_of(self.name)[-1].lower().encode()):08x}_"

    def _sibling(self, name: str) -> str:
        return ".".join([*parts_of(self.name)[:-1], name])


def _writer(frame: DataFrame, name: str, provider: str) -> Any:
    return frame.writeTo(name).using(provider).tableProperty(_WRITTEN, "true")


def _provider(details: dict[str, str]) -> str:
    return details.get("Provider", "").lower()
