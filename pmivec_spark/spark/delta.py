"""Delta tables that users give as input."""

from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from pmivec_spark.errors import InputError
from pmivec_spark.storage.delta_commits import delta_commits
from pmivec_spark.storage.locations import Location

# Delta adds these columns to the rows of a change feed.
_FEED_COLUMNS = ("_change_type", "_commit_version", "_commit_timestamp")


@dataclass(frozen=True)
class DeltaSource:
    """A table at one version, so that a task that is run again reads the same rows."""

    spark: SparkSession
    location: Location
    # A table that is deleted and made again at the same path gets another id.
    table_id: str
    version: int
    has_change_feed: bool

    @classmethod
    def open(cls, spark: SparkSession, location: Location, version: int | None = None) -> "DeltaSource":
        """Open a table at `version`, or at its latest."""
        commits = delta_commits(location)
        if version is None:
            version = max(commits, default=0)
        if version not in commits:
            raise InputError(
                f"The Delta table {location} has no version {version}. See its DESCRIBE HISTORY."
            )

        # In a session without Delta this fails with a clear cause, and the query below would not.
        spark.read.format("delta").load(location.hadoop_uri)
        quoted_path = location.hadoop_uri.replace("`", "``")
        [detail] = spark.sql(f"DESCRIBE DETAIL delta.`{quoted_path}`").collect()
        has_change_feed = detail.properties.get("delta.enableChangeDataFeed", "").lower() == "true"
        return cls(spark, location, detail.id, version, has_change_feed)

    def snapshot(self) -> DataFrame:
        return self._read(versionAsOf=self.version)

    def changes(self, after: int) -> tuple[DataFrame, DataFrame]:
        """Give the rows added and the rows removed since version `after`. An update is one of each."""
        # Delta includes both the starting and the ending version.
        feed = self._read(readChangeFeed=True, startingVersion=after + 1, endingVersion=self.version)
        is_added = feed["_change_type"].isin("insert", "update_postimage")
        added = feed.filter(is_added).drop(*_FEED_COLUMNS)
        removed = feed.filter(~is_added).drop(*_FEED_COLUMNS)
        return added, removed

    def _read(self, **options: int | bool) -> DataFrame:
        return self.spark.read.format("delta").options(**options).load(self.location.hadoop_uri)
