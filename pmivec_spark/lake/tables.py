"""The lake's two Delta tables. Only a ledger entry makes what is written here count."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from ..config import Settings
from ..kernels.arrays import strings
from ..kernels.counting.chunks import Chunk, Counted
from ..kernels.counting.condensing import scaled
from ..kernels.counting.pairs import Pairs
from ..model.export import export_parquet
from ..model.stored import StoredModel
from ..spark.compat import from_arrow_schema
from ..spark.delta import sql_name
from ..spark.flows import Engine, Flow
from ..spark.settings import temporarily
from ..storage import schemas
from ..storage.ledger import COUNTS, NAME, VECTORS, delta_commits
from ..storage.locations import Location


def append_counts(chunks: Flow[Counted], home: Location, write: str, batch: str, settings: Settings) -> None:
    resolution, unit = settings.resolution, settings.weight_unit

    def row(chunk: Chunk) -> pa.RecordBatch:
        pairs = None
        if isinstance(chunk, Counted):
            pq.write_table(
                pa.table(chunk.counts._asdict()), stream := pa.BufferOutputStream(), **schemas.PMI_WRITING
            )
            pairs = stream.getvalue().to_pybytes()
        words, occurrences = (
            pa.ListArray.from_arrays([0, len(chunk.words)], each)
            for each in (chunk.words.cast(pa.string()), chunk.occurrences)
        )
        return pa.record_batch(
            [[write], [batch], words, occurrences, [pairs], [resolution], [unit]], schema=schemas.LAKE_COUNTS
        )

    frame = chunks.flat_map(lambda chunk: filter(None, (chunk, chunk.labels))).to_frame(
        row, schemas.LAKE_COUNTS
    )
    frame.write.format("delta").mode("append").partitionBy("write").save((home / COUNTS).hadoop_uri)


def read_counts(engine: Engine, home: Location, writes: list[str], settings: Settings) -> Flow[Counted]:
    """The chunks of these writes, with weights in the unit of `settings`."""
    resolution, unit, detail = settings.resolution, settings.weight_unit, settings.detail

    def chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[Counted]:
        for row in (batch[index : index + 1] for batch in batches for index in range(len(batch))):
            own = Chunk(strings(row["words"].flatten()), np.array(row["occurrences"].flatten()))
            if row["pairs"].null_count:
                yield Counted.empty(detail=detail, labels=own)
                continue
            table = pq.ParquetFile(pa.BufferReader(row["pairs"][0].as_buffer())).read(use_threads=False)
            pairs = Pairs(*(column.to_numpy() for column in table.columns))
            chunk = Counted(own.words, own.occurrences, pairs, detail=detail)
            yield scaled(
                chunk, resolution // row["resolution"][0].as_py(), unit // row["weight_unit"][0].as_py()
            )

    return engine.read(
        _counts(engine.spark, home).filter(sql.col("write").isin(writes)).drop("write", "batch"), chunks
    )


def _counts(spark: SparkSession, home: Location) -> DataFrame:
    return spark.read.format("delta").load((home / COUNTS).hadoop_uri)


def purge_counts(spark: SparkSession, home: Location, live: set[str], before: str) -> int:
    """Delete the writes that no entry names, of those begun before the name `before`. Returns how many."""
    if not delta_commits(home / COUNTS):
        return 0
    stored = {row.write for row in _counts(spark, home).select("write").distinct().collect()}
    if dead := sorted(write for write in stored - live if NAME.fullmatch(write) and write < before):
        listed = ", ".join(f"'{write}'" for write in dead)
        spark.sql(f"DELETE FROM {sql_name(home / COUNTS)} WHERE write IN ({listed})").collect()
    return len(dead)


def write_vectors(
    spark: SparkSession, home: Location, model: StoredModel, version: int, token: str, staging: Location,
    confirm: Callable[[], None],
) -> None:  # fmt: skip
    """One Delta commit, which carries `token`, replaces the vectors table."""
    with staging.writing(durable=False) as path:
        export_parquet(model, path)
    try:
        columns: list[Any] = [sql.lit(version).alias("version"), "word", "count", "vector"]
        frame = (
            spark.read.schema(from_arrow_schema(schemas.EXPORT))
            .parquet(staging.spark_pattern)
            .select(columns)
        )
        confirm()
        frame.write.format("delta").mode("overwrite").option("userMetadata", token).save(
            (home / VECTORS).hadoop_uri
        )
    finally:
        staging.delete()


def vacuum(spark: SparkSession, table: Location, hours: int) -> None:
    if delta_commits(table):  # by default Delta lists a table's folders in 10,000 tasks
        changed = {
            "spark.databricks.delta.retentionDurationCheck.enabled": "false",
            "spark.sql.sources.parallelPartitionDiscovery.parallelism": "8",
        }
        with temporarily(spark, changed):
            spark.sql(f"VACUUM {sql_name(table)} RETAIN {hours:d} HOURS").collect()
