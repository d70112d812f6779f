"""Delta tables that users give as input."""

from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from pmivec_spark.errors import InputError
from pmivec_spark.storage.delta_commits import delta_commits
from pmivec_spark.storage.locations import Location


def sql_name(table: Location) -> str:
    return "delta.`" + table.hadoop_uri.replace("`", "``") + "`"


@dataclass(frozen=True)
class DeltaSource:
    """A table at one version, so that a task that is run again reads the same rows."""

    spark: SparkSession
    location: Location
    table_id: str
    version: int
    has_change_feed: bool

    @classmethod
    def open(cls, spark: SparkSession, location: Location, version: int | None = None) -> "DeltaSource":
        versions = delta_commits(location)
        if not versions or (version is not None and version not in versions):
            raise InputError(
                f"The Delta table {location} has no version {version or 0}. See its DESCRIBE HISTORY."
            )
        spark.read.format("delta").load(location.hadoop_uri)  # fails clearly in a session without Delta
        [detail] = spark.sql(f"DESCRIBE DETAIL {sql_name(location)}").collect()
        feed = detail.properties.get("delta.enableChangeDataFeed", "").lower() == "true"
        return cls(spark, location, detail.id, max(versions) if version is None else version, feed)

    def snapshot(self) -> DataFrame:
        return (
            self.spark.read.format("delta").option("versionAsOf", self.version).load(self.location.hadoop_uri)
        )

    def changes(self, after: int) -> tuple[DataFrame, DataFrame]:
        """The rows added and the rows removed since version `after`. An update is one of each."""
        bounds = {"startingVersion": after + 1, "endingVersion": self.version}  # both inclusive
        feed = (
            self.spark.read.format("delta")
            .options(readChangeFeed=True, **bounds)
            .load(self.location.hadoop_uri)
        )
        added = feed["_change_type"].isin("insert", "update_postimage")
        extra = ("_change_type", "_commit_version", "_commit_timestamp")
        return feed.filter(added).drop(*extra), feed.filter(~added).drop(*extra)
