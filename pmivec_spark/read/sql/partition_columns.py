"""The columns that key=value folders give to files which our own parsers read.

Spark infers their types from the folders' names, so they are the same as for Parquet files in those folders.
"""

from contextlib import suppress

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import DataType, StringType, StructField, StructType

from pmivec_spark.read import conditions, partition_folders
from pmivec_spark.read.formats.table_records import INTERNAL
from pmivec_spark.read.sql import frames
from pmivec_spark.storage.locations import Entry

PartitionTypes = dict[str, DataType]  # by key

_LINE = INTERNAL + "line"
_FOLDER_NUMBER = INTERNAL + "folder"
# A part of a condition that has one of these words may differ between the rows of one folder of text files.
_PER_ROW_WORDS = {
    "text",
    "input_file_name",
    "monotonically_increasing_id",
    "spark_partition_id",
    "rand",
    "randn",
    "random",
    "randstr",
    "shuffle",
    "uniform",
    "uuid",
}


def infer_types(spark: SparkSession, files: list[Entry], wanted_keys: set[str]) -> PartitionTypes:
    """The types of the wanted keys, which are given in lower case. No file is opened."""
    listings = []
    for partitioning, like_files in partition_folders.group_files(files).items():
        if any(key.lower() in wanted_keys for key in partitioning.keys):
            reader = spark.read.schema(f"{_LINE} string").option("basePath", partitioning.base)
            listings.append(reader.text(frames.spark_paths(like_files)))
    if not listings:
        return {}
    schema = frames.union_by_name(listings, frames.describe_files(files)).schema
    return {field.name: field.dataType for field in schema.fields if field.name.lower() in wanted_keys}


def prune_text_files(
    spark: SparkSession, files: list[Entry], types: PartitionTypes, where: str
) -> list[Entry]:
    """Leave out the files in folders that the condition rules out. The rest must still be filtered."""
    conjuncts = [
        conjunct for conjunct in conditions.conjuncts_of(where) if _is_about_folders(conjunct, types)
    ]
    if not conjuncts:
        return files

    values_of_files = [
        tuple(partition_folders.partition_value(file.location.uri, key) for key in types) for file in files
    ]
    folder_values = list(dict.fromkeys(values_of_files))
    folders = _folder_table(spark, folder_values, types)
    for conjunct in conjuncts:
        with suppress(PySparkException):  # A wrong condition is explained when the rows are filtered.
            folders = frames.analyze(folders.where(conjunct))
    selected = {folder_values[int(row[0])] for row in folders.select(_FOLDER_NUMBER).collect()}
    return [file for file, values in zip(files, values_of_files, strict=True) if values in selected]


def _is_about_folders(conjunct: str, types: PartitionTypes) -> bool:
    words = {token.strip("`") for token in conditions.tokens_of(conjunct)}
    return any(key.lower() in words for key in types) and not words & _PER_ROW_WORDS


def _folder_table(
    spark: SparkSession, folder_values: list[tuple[str | None, ...]], types: PartitionTypes
) -> DataFrame:
    """A row for each folder, with its number and its typed columns."""
    schema = StructType([StructField(name, StringType()) for name in (_FOLDER_NUMBER, *types)])
    as_text = spark.createDataFrame(
        [(str(number), *values) for number, values in enumerate(folder_values)], schema
    )
    typed_columns = [as_text[frames.quote(key)].cast(key_type).alias(key) for key, key_type in types.items()]
    return as_text.select(_FOLDER_NUMBER, *typed_columns)
