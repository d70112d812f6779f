"""Text, JSON Lines and CSV as DataFrames: our own parsers read them, and Spark SQL filters the result.

The files are read once, and their records are kept on the executors. The driver gets a survey of the columns,
from which it settles their types (see `formats/table_records.py`). Nothing is shuffled.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError, NoInputError
from pmivec_spark.read import columns, conditions, files_stage, partition_folders, routes
from pmivec_spark.read.formats import parsing
from pmivec_spark.read.formats.lines import InputFile
from pmivec_spark.read.formats.parsing import WideRows
from pmivec_spark.read.formats.plain_text import TextRecords, TextSurvey
from pmivec_spark.read.formats.table_records import INTERNAL, Layout, Records, Survey
from pmivec_spark.read.leaves import leaves_of
from pmivec_spark.read.notices import tally_of
from pmivec_spark.read.sql import filtering, frames, partition_columns
from pmivec_spark.read.sql.frames import SOURCE, FileTable
from pmivec_spark.read.sql.partition_columns import PartitionTypes
from pmivec_spark.spark import sizing
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.storage.locations import Entry


@dataclass
class _Findings:
    """A survey for each class of records, since an archive may hold several formats; and the notices."""

    surveys: dict[type[Records], Survey] = field(default_factory=dict)
    tally: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, rows: WideRows) -> "_Findings":
        records, _ = rows
        if isinstance(records, pa.RecordBatch):
            return cls(tally=tally_of(records))
        return cls({type(records): records.survey()})

    @classmethod
    def total(cls, parts: Iterable["_Findings"]) -> "_Findings":
        total = cls()
        for part in parts:
            total.tally.update(part.tally)
            for records_class, survey in part.surveys.items():
                if records_class in total.surveys:
                    total.surveys[records_class].merge(survey)
                else:
                    total.surveys[records_class] = survey
        return total


def read_tables(
    engine: Engine, files: list[Entry], format_name: str, settings: Settings, every_column: bool
) -> tuple[list[FileTable], Counter[str]]:
    """Give one table, or for archives one for each format inside them; and the tally of any notices.

    A table has the roles and the columns that --where names, or `every_column`.
    """
    where = settings.input.where
    source = frames.describe_files(files)
    partition_types = partition_columns.infer_types(
        engine.spark, files, _wanted_keys(files, settings, every_column)
    )
    # Text has the same one column whatever is read. In other formats, any file can add a column or widen one.
    is_text = format_name == "text"
    files_to_read = files
    if is_text and where:
        files_to_read = partition_columns.prune_text_files(engine.spark, files, partition_types, where)

    records = _parse(engine, files_to_read, format_name, settings, every_column).keep()
    findings = records.map(_Findings.of).total(_Findings.total)
    if is_text:
        findings.surveys.setdefault(TextRecords, TextSurvey())
    if not findings.surveys:
        raise NoInputError(f"The input is empty: {source} has no rows. Check the path.")

    tables = []
    for records_class, survey in findings.surveys.items():
        layout = survey.settle(partial(partition_folders.choose_roles, file=files[0], settings=settings))
        schema = layout.schema if every_column else _needed_columns(layout, where)
        _refuse_like_names(schema, source)
        folder_types = _unhidden(partition_types, layout)
        frame = _to_frame(records, records_class, schema, folder_types)
        roles = columns.find_roles(layout.roles, frames.names_in(frame), settings, source)
        if where:
            frame = _apply_where(frame, where, source, layout, folder_types, files[0])
        tables.append(FileTable(frame, roles))
    return tables, +findings.tally


def _wanted_keys(files: list[Entry], settings: Settings, every_column: bool) -> set[str]:
    """The keys of the partition folders that become columns, in lower case."""
    keys = {key.lower() for partitioning in partition_folders.group_files(files) for key in partitioning.keys}
    if every_column:
        return keys
    role_names = {name.lower() for name in columns.named_columns(settings)}
    return {key for key in keys if key in role_names or conditions.may_name(settings.input.where, key)}


def _parse(
    engine: Engine, files: list[Entry], format_name: str, settings: Settings, every_column: bool
) -> Flow[WideRows]:
    def parse(task_files: Iterator[InputFile]) -> Iterator[WideRows]:
        for file in task_files:
            yield from parsing.read_records(file, format_name, settings, every_column)

    if not files:
        return engine.parallelize([])
    # The frame will have the partitions that the files are read in, so one large file must fill every slot.
    slot_bytes = sum(file.size for file in files) // engine.slots() + 1
    part_bytes = min(max(slot_bytes, sizing.SPREAD_FROM_BYTES), routes.PART_BYTES)
    return files_stage.read_files(engine, files, format_name, settings.input, parse, part_bytes)


def _needed_columns(layout: Layout, where: str | None) -> pa.Schema:
    """The columns that hold a role, or that the condition may name."""
    leaves = leaves_of(layout.schema)
    with_roles = {leaves[name].path[0] for name in layout.roles.values() if name in leaves}
    return pa.schema(
        column
        for column in layout.schema
        if column.name in with_roles or conditions.may_name(where, column.name)
    )


def _refuse_like_names(schema: pa.Schema, source: str) -> None:
    """Spark SQL cannot tell apart names that differ only in case."""
    for name, count in Counter(name.lower() for name in schema.names).items():
        if count > 1:
            raise InputError(f"{source} has more than one column named {name!r}. Rename all but one.")


def _unhidden(partition_types: PartitionTypes, layout: Layout) -> PartitionTypes:
    if not layout.hides_partition_columns:
        return partition_types
    file_columns = {name.lower() for name in layout.schema.names}
    return {key: key_type for key, key_type in partition_types.items() if key.lower() not in file_columns}


def _to_frame(
    records: Flow[WideRows], records_class: type[Records], schema: pa.Schema, partition_types: PartitionTypes
) -> DataFrame:
    """The records of one class, with the columns of `schema`, those of the folders, and `SOURCE`."""
    # Tasks give the folders' values as text under internal names, and Spark then casts them.
    text_names = {key: f"{INTERNAL}key{place}" for place, key in enumerate(partition_types)}
    batch_schema = pa.schema([*schema, *((name, pa.string()) for name in (*text_names.values(), SOURCE))])

    def to_batches(task_rows: Iterator[WideRows]) -> Iterator[pa.RecordBatch]:
        for batch, source in task_rows:
            if not isinstance(batch, records_class):
                continue
            constants = [partition_folders.partition_value(source, key) for key in text_names]
            constants.append(frames.uri_of(source))
            repeated = [pa.repeat(pa.scalar(value, pa.string()), batch.row_count) for value in constants]
            yield pa.record_batch([*batch.to_columns(schema), *repeated], schema=batch_schema)

    frame = records.pipe(to_batches).to_frame(lambda batch: batch, batch_schema)
    file_columns = {name.lower() for name in schema.names}
    for key, key_type in partition_types.items():
        values = frame[text_names[key]].cast(key_type)
        if key.lower() in file_columns:  # Files outside such folders keep their own values.
            values = sql.coalesce(values, frame[frames.quote(key)].cast(key_type))
        frame = frame.withColumn(key, values).drop(text_names[key])
    return frame


def _apply_where(
    frame: DataFrame, where: str, source: str, layout: Layout, partition_types: PartitionTypes, file: Entry
) -> DataFrame:
    offered_names = partition_folders.names_with_keys(layout.schema.names, file)
    selected = filtering.filter_rows(frame, where, source, offered_names)
    unchecked_names = list(partition_types) if layout.dates_are_checked else frames.names_in(frame)
    filtering.check_text_dates(frame, where, source, unchecked_names)
    return selected
