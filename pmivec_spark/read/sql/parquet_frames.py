"""Parquet files as DataFrames: for --where, for whole tables, and where `parquet_files.needs_spark_sql`.

Given many files, Spark takes one file's schema for all, and silently reads a missing column as nulls. So the
driver checks every footer first, and Spark reads each group of like files apart.
"""

from collections import defaultdict
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from pmivec_spark.config import Settings
from pmivec_spark.read import columns, parquet_files
from pmivec_spark.read.formats.parquet_footers import Footer, read_footers
from pmivec_spark.read.leaves import leaves_of, schema_of
from pmivec_spark.read.parquet_files import CheckedFile
from pmivec_spark.read.partition_folders import Partitioning
from pmivec_spark.read.sql import filtering, frames
from pmivec_spark.read.sql.frames import FileTable
from pmivec_spark.spark import compat
from pmivec_spark.spark.conf import temporary_settings
from pmivec_spark.spark.flows import Engine
from pmivec_spark.storage.locations import Entry

_NANOSECONDS_AS_LONG = {"spark.sql.legacy.parquet.nanosAsLong": "true"}


class _Shape(NamedTuple):
    """What files must share for Spark to read them together."""

    schema: pa.Schema
    nanosecond_columns: tuple[str, ...]
    partitioning: Partitioning
    roles: tuple[tuple[str, str], ...] = ()


def read_roles(engine: Engine, checked_files: list[CheckedFile]) -> list[DataFrame]:
    """Read only the roles, so that no other column can be at fault. Each shape of file gives a frame."""
    files_by_shape = defaultdict(list)
    for checked in checked_files:
        files_by_shape[_shape_of_roles(checked)].append(checked.file)

    role_frames = []
    for shape, like_files in files_by_shape.items():
        frame = _load(engine, like_files, shape.partitioning, shape.schema)
        frame = frames.select_roles(frame, dict(shape.roles), str(like_files[0].location))
        for role, name in shape.roles:
            if name in shape.nanosecond_columns:
                _read_nanoseconds_as_long(engine)
                frame = frame.withColumn(role, sql.expr(f"timestamp_micros(`{role}` div 1000)"))
        role_frames.append(frame)
    return role_frames


def read_table(engine: Engine, files: list[Entry], settings: Settings) -> FileTable:
    """Read every column that any file or partition folder has, and apply --where."""
    checked_files = check_files(engine, files, settings)
    files_by_shape = defaultdict(list)
    for file, footer, _ in checked_files:
        files_by_shape[_Shape(footer.schema, footer.nanosecond_columns, Partitioning.of(file))].append(file)
    if any(shape.nanosecond_columns for shape in files_by_shape):
        _read_nanoseconds_as_long(engine)

    parts = [
        _restore_timestamps(_load(engine, like_files, shape.partitioning), shape)
        for shape, like_files in files_by_shape.items()
    ]
    source = frames.describe_files(files)
    frame = frames.union_by_name(parts, source)
    selected = filtering.apply_where(frame, settings.input.where, source)
    roles = columns.find_roles(checked_files[0].roles, frames.names_in(frame), settings, source)
    return FileTable(selected, roles)


def check_files(engine: Engine, files: list[Entry], settings: Settings) -> list[CheckedFile]:
    """Read the footers, and find each file's roles. Only an encrypted footer needs Spark SQL for that."""
    footers = [
        (file, footer or _ask_spark_for_footer(engine, file))
        for file, footer in zip(files, read_footers(files), strict=True)
    ]
    return parquet_files.check_files(footers, settings)


def _ask_spark_for_footer(engine: Engine, file: Entry) -> Footer:
    """Only Spark can open an encrypted file. It is taken to have rows."""
    frame = engine.spark.read.parquet(*frames.spark_paths([file]))
    return Footer(compat.arrow_schema(frame), row_group_sizes=[1])


def _shape_of_roles(checked: CheckedFile) -> _Shape:
    """A file's shape when its other columns, and any partition folders that give no role, are ignored."""
    leaves = leaves_of(checked.footer.schema)
    names = list(dict.fromkeys(checked.roles.values()))
    nanosecond_columns = tuple(name for name in names if name in checked.footer.nanosecond_columns)
    stored_leaves = []
    for name in names:
        if name in leaves:
            read_as = (
                pa.int64() if name in nanosecond_columns else columns.spark_type(leaves[name].field_type)
            )
            stored_leaves.append(leaves[name]._replace(field_type=read_as))

    needs_folders = len(stored_leaves) < len(names)
    partitioning = Partitioning.of(checked.file) if needs_folders else Partitioning()
    schema = schema_of(stored_leaves)
    return _Shape(schema, nanosecond_columns, partitioning, tuple(checked.roles.items()))


def _load(
    engine: Engine, files: list[Entry], partitioning: Partitioning, schema: pa.Schema | None = None
) -> DataFrame:
    reader = engine.spark.read
    if schema is not None:
        reader = reader.schema(compat.from_arrow_schema(schema))
    if partitioning.base:
        reader = reader.option("basePath", partitioning.base)
    return reader.format("parquet").load(frames.spark_paths(files)).select("*", frames.source_column())


def _read_nanoseconds_as_long(engine: Engine) -> None:
    """The setting must last until the run ends, because the frames are read lazily."""
    engine.enter_context(temporary_settings(engine.spark, _NANOSECONDS_AS_LONG))


def _restore_timestamps(frame: DataFrame, shape: _Shape) -> DataFrame:
    """Turn nanoseconds that were read as integers into timestamps, cut to microseconds."""
    for name in shape.nanosecond_columns:
        if dict(frame.dtypes).get(name) != "bigint":
            continue
        has_zone = shape.schema.field(name).type.tz
        epoch = "TIMESTAMP '1970-01-01 00:00:00Z'" if has_zone else "TIMESTAMP_NTZ '1970-01-01'"
        elapsed = f"INTERVAL '0.000001' SECOND * ({frames.quote(name)} div 1000)"
        frame = frame.withColumn(name, sql.expr(f"{epoch} + {elapsed}"))
    return frame
