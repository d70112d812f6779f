"""What the readers of DataFrames share: naming nested columns, selecting roles, and tracing rows to files."""

from collections.abc import Iterator
from functools import reduce
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, DataType, StructType

from pmivec_spark.arrays import batch_of, columns_of, in_groups, joined_batches
from pmivec_spark.errors import InputError
from pmivec_spark.read import columns
from pmivec_spark.read.columns import Roles
from pmivec_spark.read.formats.parsing import Rows
from pmivec_spark.read.formats.table_records import INTERNAL
from pmivec_spark.read.pieces import PIECE_BYTES
from pmivec_spark.spark import compat
from pmivec_spark.spark.failures import first_sentence_of
from pmivec_spark.storage.locations import Entry

# This column has each row's file, as a URI, so that a message can name it.
SOURCE = INTERNAL + "source"


class FileTable(NamedTuple):
    """The rows of some files that meet --where, with their `SOURCE`, and the column for each role."""

    frame: DataFrame
    roles: Roles


class SparkLeaf(NamedTuple):
    """As `leaves.Leaf`, but with Spark's type."""

    path: tuple[str, ...]
    field_type: DataType
    array_places: tuple[int, ...]

    @property
    def type(self) -> DataType:
        if not self.array_places or isinstance(self.field_type, ArrayType):
            return self.field_type
        return ArrayType(self.field_type)


def leaves_in(
    schema: StructType, parent: tuple[str, ...] = (), array_places: tuple[int, ...] = ()
) -> dict[str, SparkLeaf]:
    """Each column, or field of a struct, by its dotted name."""
    leaves: dict[str, SparkLeaf] = {}
    for field in schema.fields:
        path = (*parent, field.name)
        field_type = field.dataType
        if isinstance(field_type, StructType):
            leaves |= leaves_in(field_type, path, array_places)
        elif isinstance(field_type, ArrayType) and isinstance(field_type.elementType, StructType):
            leaves |= leaves_in(field_type.elementType, path, (*array_places, len(parent)))
        else:
            leaves[".".join(path)] = SparkLeaf(path, field_type, array_places)
    return leaves


def names_in(frame: DataFrame) -> list[str]:
    """The dotted names of the frame's leaves. A name that two columns have appears twice."""
    return [name for field in frame.schema.fields for name in leaves_in(StructType([field]))]


def column_of(frame: DataFrame, name: str) -> Column:
    """The leaf of this dotted name. A dot may also be part of a column's own name."""
    leaf = leaves_in(frame.schema)[name]
    array_places = list(leaf.array_places)
    if isinstance(leaf.field_type, ArrayType):
        array_places.append(len(leaf.path) - 1)

    column = frame[quote(leaf.path[0])]
    for place, field_name in enumerate(leaf.path[1:], 1):
        column = column.getField(field_name)
        if place in array_places[1:]:
            # This is an array of arrays. One null among them would make `flatten` give null for all.
            column = sql.flatten(sql.array_compact(column))
    return column


def type_of(frame: DataFrame, name: str) -> pa.DataType:
    return compat.to_arrow_type(leaves_in(frame.schema)[name].type)


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def analyze(frame: DataFrame) -> DataFrame:
    """Raise any error in the query now. Spark Connect would wait until the frame is used."""
    _ = frame.schema
    return frame


def union_by_name(parts: list[DataFrame], source: str) -> DataFrame:
    """Join frames end to end. A column that some of them lack is null there."""
    try:
        return analyze(reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), parts))
    except PySparkException as error:
        raise InputError(
            f"The columns of {source} differ: {first_sentence_of(error)}. Give them one type."
        ) from error


def select_roles(frame: DataFrame, roles: Roles, source: str) -> DataFrame:
    """Keep only the roles, each under its own name, and any `SOURCE`."""
    selected = []
    for role, name in roles.items():
        columns.check_type(role, name, type_of(frame, name), source)
        selected.append(column_of(frame, name).alias(role))
    if SOURCE in frame.columns:
        selected.append(frame[SOURCE])
    return frame.select(*selected)


def describe_files(files: list[Entry]) -> str:
    first = str(files[0].location)
    return first if len(files) == 1 else f"{first} and {len(files) - 1:,} more"


def spark_paths(files: list[Entry]) -> list[str]:
    """The paths to give Spark's reader, which would silently skip a hidden file."""
    for file in files:
        if file.location.name.startswith((".", "_")):
            raise InputError(
                f"Spark does not read files whose names start with _ or a dot. Rename {file.location}."
            )
    return [file.location.spark_pattern for file in files]


def source_column() -> Column:
    """`SOURCE`, for a frame that Spark reads from files."""
    return sql.col("_metadata.file_path").alias(SOURCE)


def path_of(uri: str) -> str:
    """A file's URI as the user would write it."""
    if uri.startswith("file:"):
        return "/" + unquote(uri.removeprefix("file:")).lstrip("/")
    return unquote(uri)


def uri_of(path: str) -> str:
    """Escape a path just enough that `path_of` gives it back."""
    return path.replace("%", "%25")


def rows_by_source(batches: Iterator[pa.RecordBatch], name: str | None = None) -> Iterator[Rows]:
    """In a task, join Spark's small batches of roles into larger ones that each come from one source.

    The source is `name`, or else each row's `SOURCE`.
    """
    if name:
        runs = ((batch, name) for batch in batches)
    else:
        runs = (run for batch in batches for run in _split_by_source(batch))
    for source, source_runs in groupby(runs, itemgetter(1)):
        conformed = (columns.conform(columns_of(batch), source) for batch, _ in source_runs)
        for group in in_groups(conformed, lambda batch: batch.nbytes, PIECE_BYTES):
            yield joined_batches(group), source


def _split_by_source(batch: pa.RecordBatch) -> Iterator[Rows]:
    by_name = columns_of(batch)
    sources = pc.run_end_encode(by_name.pop(SOURCE))
    rows = batch_of(by_name)
    start = 0
    for end, uri in zip(sources.run_ends.to_pylist(), sources.values.to_pylist(), strict=True):
        yield rows[start:end], path_of(uri)
        start = end
