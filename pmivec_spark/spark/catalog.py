"""Tables in Spark's catalog: Hive's, Delta's, Iceberg's, and views.

A user names one as `table:shop.reviews`. It is read at a fixed version where it has versions. When a table
job writes one, the earlier table goes only after the new one is complete.
"""

import re
import uuid
import zlib
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, DataFrameWriterV2, Row, SparkSession

from pmivec_spark.errors import InputError
from pmivec_spark.spark import compat
from pmivec_spark.spark.causes import causes_of
from pmivec_spark.spark.failures import first_sentence_of
from pmivec_spark.spark.hadoop import locate_on
from pmivec_spark.spark.restrictions import unless_refused
from pmivec_spark.spark.transports import quietly
from pmivec_spark.spark.writing import committing
from pmivec_spark.storage.locations import TABLE, Location

# One part of a dotted name is either in backticks, with any backtick doubled, or has no dot and no backtick.
_NAME_PART = r"`(?:[^`]|``)+`|[^.`]+"
# Our tables have this property, which tells a later run that it may replace them.
_WRITTEN_PROPERTY = "pmivec.written"
# While a table is being replaced, it lives in a folder whose name ends like this.
_TEMPORARY_SUFFIX = re.compile(r"-pmivec-[0-9a-f]{32}$")
_VERSIONED_PROVIDERS = ("delta", "iceberg")
# Spark raises one of these error conditions for a table that is not there. It raises the last for a name
# whose first part is no catalog's.
_NOT_FOUND_CONDITIONS = {
    "TABLE_OR_VIEW_NOT_FOUND",
    "SCHEMA_NOT_FOUND",
    "CATALOG_NOT_FOUND",
    "REQUIRES_SINGLE_PART_NAMESPACE",
}


def parts_of(name: str) -> list[str]:
    """Split a table's name at its dots. Each part is put in backticks, so that it cannot be read as SQL."""
    if not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART}))*", name):
        raise InputError(f"{TABLE}{name} is not a table's name. Write one like {TABLE}shop.reviews.")
    return [part if part.startswith("`") else f"`{part}`" for part in re.findall(_NAME_PART, name)]


@dataclass(frozen=True)
class Table:
    """A name in the catalog, as the user wrote it. There need not be a table of that name yet."""

    spark: SparkSession
    name: str

    def __str__(self) -> str:
        return TABLE + self.name

    @property
    def sql(self) -> str:
        """The name as it is written in a query."""
        return ".".join(parts_of(self.name))

    def _run(self, statement: str) -> list[Row]:
        return self.spark.sql(statement).collect()

    # Reading.

    def details(self) -> dict[str, str] | None:
        """Give what the catalog says of the table, such as Provider and Location, or None if it has none."""
        try:
            rows = self._run(f"DESCRIBE TABLE EXTENDED {self.sql}")
        except AnalysisException as error:
            if any(cause.condition in _NOT_FOUND_CONDITIONS for cause in causes_of(error)):
                return None
            raise
        # The table's columns come first, and one of them may itself be called Location.
        detail_rows = dropwhile(lambda row: not row[0].startswith("# Detailed"), rows)
        return {row[0]: row[1] for row in detail_rows}

    def require_details(self) -> dict[str, str]:
        """Give the details of a table that must exist."""
        details = self.details()
        if details is None:
            raise InputError(f"Spark's catalog has no {self}. Check the name, and the catalog's settings.")
        return details

    def read_at_version(self, version: int | None) -> tuple[DataFrame, Any]:
        """Read the table at `version`, or at its latest, so that a task run again reads the same rows.

        Returns the rows, and [the table's id, the version], which tells these rows from all others. That is
        None if the rows could not be held to a version.
        """
        details = self.require_details()
        current_rows = self.spark.table(self.sql)
        provider = _provider_of(details)
        if provider not in _VERSIONED_PROVIDERS:
            if version is not None:
                raise InputError(
                    f"{self} is not in Delta or Iceberg, and has no versions. Leave out --source-version."
                )
            return current_rows, None

        table_id = self._table_id(details)
        if version is not None:
            return self._read_named_version(version), [table_id, version]

        latest = self._latest_version(provider)
        if latest is None:
            return current_rows, None
        latest_rows = self._read_version(latest)
        # Iceberg renames a column without making a snapshot, so its latest snapshot may have old names.
        # The table itself is then read, at a snapshot that is unknown to us.
        if latest_rows.schema != current_rows.schema:
            return current_rows, None
        return latest_rows, [table_id, latest]

    def _table_id(self, details: dict[str, str]) -> str | None:
        if _provider_of(details) == "delta":
            return self._run(f"DESCRIBE DETAIL {self.sql}")[0].id
        return details.get("Location")

    def _latest_version(self, provider: str) -> int | None:
        """Find Delta's latest version or Iceberg's latest snapshot, or None if nothing was ever written."""
        if provider == "delta":
            rows = self._run(f"DESCRIBE HISTORY {self.sql} LIMIT 1")
        else:
            rows = self._run(f"SELECT snapshot_id FROM {self.sql}.refs WHERE name = 'main'")
        return rows[0][0] if rows else None

    def _read_version(self, version: int) -> DataFrame:
        return self.spark.sql(f"SELECT * FROM {self.sql} VERSION AS OF {version:d}")

    def _read_named_version(self, version: int) -> DataFrame:
        try:
            rows = self._read_version(version)
            # Connect does not look at a query until something is asked of it.
            _ = rows.schema
        except PySparkException as error:
            raise InputError(
                f"{self} has no version {version}: {first_sentence_of(error)}. See its history."
            ) from error
        return rows

    # Writing.

    def check_writable(self) -> None:
        """Refuse a table that is not ours. If a killed run left ours under a draft's name, restore it."""
        details = self.details()
        if details is None:
            self._finish_renaming()
        elif _WRITTEN_PROPERTY not in details.get("Table Properties", ""):
            raise InputError(f"{self} exists and is not a table that pmivec wrote. Name a new one.")

    def replace(self, frame: DataFrame) -> None:
        """Write a frame as this table. An earlier table decides the format, and goes only at the end."""
        details = self.details()
        if details is None:
            with committing(self.spark):
                _table_writer(frame, self.sql, self._default_provider()).create()
            return

        provider = _provider_of(details)
        if provider in _VERSIONED_PROVIDERS:
            with committing(self.spark):
                _table_writer(frame, self.sql, provider).createOrReplace()
        elif self._can_relocate(frame, details):
            self._relocate(frame, details)
        else:
            self._drop_and_rename(frame, provider)

    def _default_provider(self) -> str:
        with unless_refused():
            return self.spark.conf.get("spark.sql.sources.default") or "parquet"
        # It is Databricks that hides this setting, and its default is Delta.
        return "delta"

    def _can_relocate(self, frame: DataFrame, details: dict[str, str]) -> bool:
        has_same_columns = self.spark.table(self.sql).dtypes == frame.dtypes
        # An external table's files are not ours to delete, and a Connect client cannot reach any table's.
        can_delete_files = details.get("Type") == "MANAGED" and not compat.is_connect(self.spark)
        return has_same_columns and can_delete_files

    def _relocate(self, frame: DataFrame, details: dict[str, str]) -> None:
        """Point the table at a new folder beside its own, which is one commit of the catalog.

        The rows are then copied home and the table follows, since Spark loses the files of a managed table
        that is renamed while it lives elsewhere.
        """
        provider = _provider_of(details)
        old_folder = locate_on(self.spark, details["Location"])
        # A killed run may have left the table in a temporary folder.
        home = old_folder.at(_TEMPORARY_SUFFIX.sub("", old_folder.uri))
        temporary_folder = home.at(f"{home.uri}-pmivec-{uuid.uuid4().hex}")

        self._write_and_point_at(temporary_folder, frame, provider)
        old_folder.delete()
        home.delete()
        self._write_and_point_at(home, self.spark.table(self.sql), provider)
        temporary_folder.delete()

    def _write_and_point_at(self, folder: Location, frame: DataFrame, provider: str) -> None:
        try:
            with committing(self.spark, folder.hadoop_uri):
                frame.write.format(provider).save(folder.hadoop_uri)
        except BaseException:
            quietly(folder.delete)
            raise
        escaped_uri = folder.hadoop_uri.replace("\\", "\\\\").replace("'", "\\'")
        self._run(f"ALTER TABLE {self.sql} SET LOCATION '{escaped_uri}'")
        self._run(f"REFRESH TABLE {self.sql}")

    def _drop_and_rename(self, frame: DataFrame, provider: str) -> None:
        """Write a draft table, drop the old one, and give the draft its name.

        This is for new columns, which cannot come in one commit with new files. If the run is killed
        between the last two steps, the next one calls `_finish_renaming`.
        """
        draft = self._sibling(f"{self._draft_prefix}{uuid.uuid4().hex}")
        try:
            with committing(self.spark):
                _table_writer(frame, draft, provider).create()
        except BaseException:
            quietly(self.spark.sql, f"DROP TABLE IF EXISTS {draft}")
            raise
        self._run(f"DROP TABLE {self.sql}")
        self._run(f"ALTER TABLE {draft} RENAME TO {self.sql}")

    def _finish_renaming(self) -> None:
        """Put a draft in the place of a missing table. A draft enters the catalog only when complete."""
        database = ".".join(parts_of(self.name)[:-1])
        in_database = f"IN {database}" if database else ""
        try:
            drafts = self._run(f"SHOW TABLES {in_database} LIKE '{self._draft_prefix}*'")
        except AnalysisException as error:
            raise InputError(
                f"Cannot make {self}: {first_sentence_of(error)}. Create its database first."
            ) from error
        if drafts:
            self._run(f"ALTER TABLE {self._sibling(drafts[0].tableName)} RENAME TO {self.sql}")

    @property
    def _draft_prefix(self) -> str:
        """The start of the names of this table's drafts. It has a hash, so that it is short and plain."""
        table_name = parts_of(self.name)[-1].lower()
        return f"pmivec_draft_{zlib.crc32(table_name.encode()):08x}_"

    def _sibling(self, name: str) -> str:
        """Name another table in the same database."""
        return ".".join([*parts_of(self.name)[:-1], name])


def _table_writer(frame: DataFrame, name: str, provider: str) -> DataFrameWriterV2:
    return frame.writeTo(name).using(provider).tableProperty(_WRITTEN_PROPERTY, "true")


def _provider_of(details: dict[str, str]) -> str:
    return details.get("Provider", "").lower()
