"""Files as DataFrames, with every file's columns and those of the partition folders."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import StringType, StructType

from pmivec_spark.arrays import strings
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read import columns
from pmivec_spark.read.columns import Leaf
from pmivec_spark.read.files import HADOOP_CODECS, compression_of
from pmivec_spark.read.formats.parquet_layouts import Footer, Partitioning, footers
from pmivec_spark.read.sql import text_dates
from pmivec_spark.spark import compat
from pmivec_spark.spark.conf import temporarily
from pmivec_spark.spark.failures import reason
from pmivec_spark.spark.flows import Engine
from pmivec_spark.storage.locations import Entry

SOURCE = "_pmivec_source"  # the column that has each row's file
_SAMPLED_ROWS = 1000
_NANOSECONDS_AS_LONG = {"spark.sql.legacy.parquet.nanosAsLong": "true"}
_AS_READ = {pa.uint8(): pa.int16(), pa.uint16(): pa.int32(), pa.uint32(): pa.int64()}


def _paths(fields: Any, path: tuple[str, ...] = ()) -> dict[str, tuple[tuple[str, ...], Any]]:
    """Each column, or field of a struct, by its path with dots: that path, and its type in Spark."""
    found: dict[str, tuple[tuple[str, ...], Any]] = {}
    for field in fields:
        own, kind = (*path, field.name), field.dataType
        found |= _paths(kind.fields, own) if isinstance(kind, StructType) else {".".join(own): (own, kind)}
    return found


def names_in(frame: DataFrame) -> list[str]:
    return [name for field in frame.schema.fields for name in _paths([field])]


def column_of(frame: DataFrame, name: str) -> Column:
    """By one of `names_in`."""
    return frame[".".join(map(quoted, _paths(frame.schema.fields)[name][0]))]


def type_of(frame: DataFrame, name: str) -> pa.DataType:
    return compat.to_arrow_type(_paths(frame.schema.fields)[name][1])


def spark_unpacks(file: Entry) -> bool:
    """Whether Spark's own readers get the file's text. They go by these exact suffixes."""
    codec = compression_of(file.location.name)
    return codec is None or (
        codec in ("gz", "bz2", *HADOOP_CODECS) and file.location.name.endswith(f".{codec}")
    )


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def path_of(uri: str) -> str:
    return "/" + unquote(uri[5:]).lstrip("/") if uri.startswith("file:") else unquote(uri)


def spark_paths(files: list[Entry]) -> list[str]:
    for file in files:
        if file.location.name[0] in "._":
            raise InputError(
                f"Spark does not read files whose names start with _ or a dot. Rename {file.location}."
            )
    return [file.location.spark_pattern for file in files]


def filtered(frame: DataFrame, where: str | None, source: str) -> DataFrame:
    """Columns of text that the condition compares are first sampled for dates."""
    if where is None:
        return frame
    kept = rows_where(frame, where, source)
    for name, (path, kind) in _paths(frame.schema.fields).items():
        if isinstance(kind, StringType) and text_dates.compares_as_text(where, path[-1]):
            sample = frame.select(column_of(frame, name)).dropna().head(_SAMPLED_ROWS)
            text_dates.check_dates(strings([row[0] for row in sample]), where, name, source)
    return kept


def rows_where(frame: DataFrame, where: str, source: str) -> DataFrame:
    """As `filtered`, for a caller that has checked the dates itself."""
    try:
        kept = frame.where(where)
        kept.schema  # noqa: B018 (Connect checks a query only when asked)
    except PySparkException as error:
        listed = ", ".join(name for name in frame.columns[:30] if not name.startswith("_pmivec"))
        raise InputError(
            f"--where does not fit {source}: {reason(error)}. "
            f"Write a condition in Spark SQL over {listed}, or --where true for every row."
        ) from error
    return kept


def by_role(frame: DataFrame, chosen: dict[str, str], source: str) -> DataFrame:
    """The chosen columns, named for their roles, and any `SOURCE`."""
    for role, name in chosen.items():
        columns.check_type(role, name, type_of(frame, name), source)
    selected = [column_of(frame, name).alias(role) for role, name in chosen.items()]
    return frame.select(*selected, *({SOURCE} & set(frame.columns)))


def parquet_columns(engine: Engine, files: list[Entry], settings: Settings) -> list[DataFrame]:
    """Only the columns that training reads, named for their roles, so that no other can be at fault."""
    groups: dict[Any, list[Entry]] = defaultdict(list)
    for file, footer, chosen in _checked(engine, files, settings)[1]:
        leaves = columns.leaves(footer.schema)
        own = {name: leaves[name] for name in chosen.values() if name in leaves}
        exact = tuple(role for role, name in chosen.items() if name in footer.in_nanoseconds)
        schema = columns.nested(
            Leaf(path, pa.int64() if name in footer.in_nanoseconds else _as_read(kind))
            for name, (path, kind) in own.items()
        )
        partitioning = Partitioning() if len(own) == len(set(chosen.values())) else Partitioning.of(file)
        groups[tuple(chosen.items()), schema, exact, partitioning].append(file)
    frames = []
    for (roles, schema, exact, partitioning), alike in groups.items():
        frame = _read(
            engine.spark.read.schema(compat.from_arrow_schema(schema)), "parquet", alike, partitioning
        )
        frame = by_role(frame, dict(roles), str(alike[0].location))
        for role in exact:
            engine.enter_context(temporarily(engine.spark, _NANOSECONDS_AS_LONG))
            frame = frame.withColumn(role, sql.expr(f"timestamp_micros(`{role}` div 1000)"))
        frames.append(frame)
    return frames


def whole_table(
    engine: Engine, kind: str, files: list[Entry], settings: Settings
) -> tuple[DataFrame, dict[str, str]]:
    """Every column, and `SOURCE`, of the rows that meet --where. Also the column for each role."""
    if kind == "csv":
        raise InputError(
            f"{files[0].location} is CSV, whose other columns have no types to keep. Use Parquet."
        )
    for file in files if kind != "parquet" else ():
        if (
            kind == "archive"
            or not spark_unpacks(file)
            or settings.input.encoding
            or settings.input.skip_bad_rows
        ):
            raise InputError(
                f"Spark's own reader must take {file.location} here, which has no --encoding or "
                "--skip-bad-rows and unpacks only .gz and .bz2. Give such a file, in UTF-8."
            )
    frames, chosen = (_parquet if kind == "parquet" else partial(_lines, kind))(engine, files, settings)
    name = str(files[0].location) + (f" and {len(files) - 1:,} more" if files[1:] else "")
    try:
        frame = reduce(partial(type(frames[0]).unionByName, allowMissingColumns=True), frames)
        frame.schema  # noqa: B018
    except PySparkException as error:
        raise InputError(f"The columns of {name} differ: {reason(error)}. Give them one type.") from error
    return filtered(frame, settings.input.where, name), columns.find_again(
        chosen, names_in(frame), settings, name
    )


def _checked(
    engine: Engine, files: list[Entry], settings: Settings
) -> tuple[dict[str, str], list[tuple[Entry, Footer, dict[str, str]]]]:
    """The first file decides the columns, and each file with rows must have them."""
    found = [
        (file, footer or Footer(compat.arrow_schema(engine.spark.read.parquet(*spark_paths([file]))), 1, ()))
        for file, footer in zip(files, footers(files), strict=True)
    ]
    found = [(file, footer) for file, footer in found if footer.rows] or found[:1]
    first, checked = _choose(list(columns.leaves(found[0][1].schema)), found[0][0], settings), []
    for file, footer in found:
        leaves, source = columns.leaves(footer.schema), str(file.location)
        chosen = columns.find_again(first, _with_keys(list(leaves), file), settings, source)
        for role, name in chosen.items():
            if name in leaves:
                columns.check_type(role, name, leaves[name].kind, source)
        checked.append((file, footer, chosen))
    return first, checked


def _with_keys(names: Sequence[str], file: Entry) -> list[str]:
    own = set(map(str.lower, names))
    return [*names, *(key for key in Partitioning.of(file).keys if key.lower() not in own)]


def _choose(names: Sequence[str], file: Entry, settings: Settings) -> dict[str, str]:
    """A partition column is used only if it is named."""
    wanted = (
        columns.event_roles(settings).values()
        if settings.input.is_event_log
        else (settings.input.column, settings.input.weight_column)
    )
    named = {(name or "").lower() for name in wanted}
    offered = [
        name
        for name in _with_keys(names, file)
        if name in names or name.lower() in named or settings.kind.is_ready_pairs
    ]
    return columns.choose(offered, settings, str(file.location))


def _as_read(kind: pa.DataType) -> pa.DataType:
    """The type that Spark gives such a column of a Parquet file."""
    if pa.types.is_large_list(kind := columns.plain_type(kind)):
        return pa.list_(_as_read(kind.value_type))
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", "UTC")
    return (_AS_READ | {pa.large_string(): pa.string(), pa.uint64(): pa.decimal128(20)}).get(kind, kind)


def _parquet(
    engine: Engine, files: list[Entry], settings: Settings
) -> tuple[list[DataFrame], dict[str, str]]:
    groups: dict[Any, list[Entry]] = defaultdict(list)
    first, checked = _checked(engine, files, settings)
    for file, footer, _ in checked:
        groups[footer.schema, footer.in_nanoseconds, Partitioning.of(file)].append(file)
    if any(footer.in_nanoseconds for _, footer, _ in checked):
        engine.enter_context(temporarily(engine.spark, _NANOSECONDS_AS_LONG))
    frames = []
    for (schema, in_nanoseconds, partitioning), alike in groups.items():
        frame = _read(engine.spark.read, "parquet", alike, partitioning)
        for name in (name for name in in_nanoseconds if dict(frame.dtypes).get(name) == "bigint"):
            epoch = (
                "TIMESTAMP '1970-01-01 00:00:00Z'"
                if schema.field(name).type.tz
                else "TIMESTAMP_NTZ '1970-01-01'"
            )
            since = f"INTERVAL '0.000001' SECOND * ({quoted(name)} div 1000)"
            frame = frame.withColumn(name, sql.expr(f"{epoch} + {since}"))
        frames.append(frame)
    return frames, first


def _lines(
    kind: str, engine: Engine, files: list[Entry], settings: Settings
) -> tuple[list[DataFrame], dict[str, str]]:
    groups: dict[Partitioning, list[Entry]] = defaultdict(list)
    for file in files:
        groups[Partitioning.of(file)].append(file)
    form = "text" if kind == "text" else "json"
    frames = [
        _read(engine.spark.read.option("mode", "FAILFAST"), form, alike, key) for key, alike in groups.items()
    ]
    if kind == "text":
        return [frame.withColumnRenamed("value", "text") for frame in frames], {"value": "text"}
    own = [name for name in names_in(frames[0]) if name not in (SOURCE, *next(iter(groups)).keys)]
    chosen = _choose(own, files[0], settings)
    for frame, alike in zip(frames, groups.values(), strict=True):
        names = [name for name in names_in(frame) if name != SOURCE]
        name = next(iter(columns.find_again(chosen, names, settings, str(alike[0].location)).values()))
        values = frame.groupBy(SOURCE).agg(sql.count(column_of(frame, name)).alias("values"))
        for row in values.where("values = 0").head(1):
            raise InputError(f"{path_of(row[0])} has no column {name!r}, or only nulls in it. Leave it out.")
    return frames, chosen


def _read(reader: Any, form: str, files: list[Entry], partitioning: Partitioning) -> DataFrame:
    if partitioning.base:
        reader = reader.option("basePath", partitioning.base)
    return (
        reader.format(form).load(spark_paths(files)).select("*", sql.col("_metadata.file_path").alias(SOURCE))
    )
